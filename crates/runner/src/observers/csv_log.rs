use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use tallow_core::{Error, InFile, Metrics, Result};

use crate::write_atomically;

/// A CSV file with a column for each tag. When a new tag turns up, the file is rewritten with it.
pub struct CsvLog {
    path: PathBuf,
    columns: Vec<String>,
    rows: u64,
    writer: csv::Writer<File>,
}

impl CsvLog {
    /// Keeps the first `rows` rows of the file, or as many as are left of it.
    pub fn open(path: PathBuf, rows: u64) -> Result<Self> {
        let mut columns = vec!["time/total_timesteps".to_string()];
        let rows = if rows > 0 && path.exists() {
            let mut reader = csv::Reader::from_path(&path).map_err(io::Error::from).in_file(&path)?;
            columns = reader.headers().map_err(io::Error::from).in_file(&path)?.iter().map(String::from).collect();
            rows
        } else {
            0
        };
        let (rows, writer) = rewrite(&path, &columns, rows)?;
        Ok(Self { path, columns, rows, writer })
    }

    /// Returns the number of rows.
    pub fn append(&mut self, row: &Metrics) -> Result<u64> {
        let known = self.columns.len();
        for (tag, _) in row.iter() {
            if !self.columns.iter().any(|column| column == tag) {
                self.columns.push(check_tag(tag)?.into());
            }
        }
        if self.columns.len() > known {
            (self.rows, self.writer) = rewrite(&self.path, &self.columns, self.rows)?;
        }
        let cells = self.columns.iter().map(|tag| row.get(tag).map(cell).unwrap_or_default());
        self.writer
            .write_record(cells)
            .map_err(io::Error::from)
            .and_then(|()| self.writer.flush())
            .in_file(&self.path)?;
        self.rows += 1;
        Ok(self.rows)
    }

    pub fn sync(&self) -> Result<()> {
        self.writer.get_ref().sync_data().in_file(&self.path)
    }
}

/// Whole numbers in full, and others to the precision that TensorBoard keeps.
fn cell(value: f64) -> String {
    if value.fract() == 0.0 && value.abs() < 1e15 { format!("{value}") } else { format!("{:?}", value as f32) }
}

/// A tag that begins with a letter cannot be taken for a formula by a spreadsheet.
fn check_tag(tag: &str) -> Result<&str> {
    if tag.starts_with(char::is_alphabetic) {
        Ok(tag)
    } else {
        Err(Error::Input(format!("the tag {tag:?} must begin with a letter")))
    }
}

/// Replaces the file with its first `rows` rows under `columns`, and opens it for appending.
fn rewrite(path: &Path, columns: &[String], rows: u64) -> Result<(u64, csv::Writer<File>)> {
    let mut kept = 0;
    write_atomically(path, |file| {
        let mut copy = || {
            let mut writer = csv::Writer::from_writer(&mut *file);
            writer.write_record(columns)?;
            if rows > 0 {
                for record in csv::Reader::from_path(path)?.into_records().take(rows as usize) {
                    writer.write_record(record?.iter().chain(std::iter::repeat("")).take(columns.len()))?;
                    kept += 1;
                }
            }
            writer.flush()
        };
        Ok(copy()?)
    })?;
    Ok((kept, csv::Writer::from_writer(File::options().append(true).open(path).in_file(path)?)))
}
