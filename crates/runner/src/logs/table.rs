//! `progress.csv`, with a column for each tag.

use std::io;

use tallow_core::{Error, Metrics, Result};

use super::STEPS;
use super::events::kept;

/// The tags of `rows`: the step, then the others in the order in which they turn up.
pub fn columns(rows: &[Metrics]) -> Vec<String> {
    let mut columns = vec![STEPS.to_string()];
    for (tag, _) in rows.iter().flat_map(Metrics::iter) {
        if !columns.iter().any(|column| column == tag) {
            columns.push(tag.into());
        }
    }
    columns
}

/// The text of `rows`, after that of the headings if it is to be `whole`.
pub fn write(columns: &[String], rows: &[Metrics], whole: bool) -> io::Result<Vec<u8>> {
    let cell = |value: f64| match kept(value) {
        count if count.fract() == 0.0 && count.abs() < 1e15 => format!("{count}"),
        other => format!("{:?}", other as f32),
    };
    let mut writer = csv::Writer::from_writer(Vec::new());
    if whole {
        writer.write_record(columns)?;
    }
    for row in rows {
        writer.write_record(columns.iter().map(|tag| row.get(tag).map(cell).unwrap_or_default()))?;
    }
    writer.into_inner().map_err(csv::IntoInnerError::into_error)
}

/// Whether `text` is just what was written for some first of `rows`, or a start of that.
pub fn is_unedited(text: &[u8], rows: &[Metrics]) -> io::Result<bool> {
    let lines = text.split_inclusive(|&byte| byte == b'\n').count();
    let rows = &rows[..lines.saturating_sub(1).min(rows.len())];
    Ok(write(&columns(rows), rows, true)?.starts_with(text))
}

/// The rows, in the order of their steps.
pub fn read(text: &[u8]) -> Result<Vec<Metrics>> {
    let mut reader = csv::ReaderBuilder::new().flexible(true).trim(csv::Trim::All).from_reader(text);
    let tags = reader.headers().map_err(io::Error::from)?.clone();
    if !tags.iter().any(|tag| tag == STEPS) {
        return Err(Error::Format(format!("it has no comma-separated column `{STEPS}`")));
    }
    let (mut rows, mut torn) = (Vec::new(), None);
    for record in reader.records() {
        // Only the last line may be cut short, by a kill or by a run that is still writing it.
        torn.take().map_or(Ok(()), Err)?;
        let record = record.map_err(io::Error::from)?;
        let cells = tags.iter().zip(&record).filter(|(_, cell)| !cell.is_empty());
        match cells.map(|(tag, cell)| Some((tag.to_string(), cell.parse().ok()?))).collect::<Option<Metrics>>() {
            Some(row) if record.len() == tags.len() => rows.extend(row.get(STEPS).map(|step| (step, row))),
            _ => {
                let (line, count) = (record.position().map_or(0, csv::Position::line), tags.len());
                let reason = format!("line {line} does not have a number or nothing in each of the {count} columns");
                torn = Some(Error::Format(reason));
            }
        }
    }
    rows.sort_by(|(first, _), (second, _)| first.total_cmp(second));
    Ok(rows.into_iter().map(|(_, row)| row).collect())
}
