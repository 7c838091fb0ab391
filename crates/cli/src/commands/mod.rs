//! One module for each verb, and what they share. Results go to standard output, and progress to standard error.

mod environment;
pub mod eval;
pub mod export;
pub mod import;
pub mod list;
pub mod report;
pub mod sweep;
pub mod terminal;
pub mod train;
pub mod tune;

use std::io::Write;
use std::path::Path;

use tallow_core::{Error, InFile, Result};

/// Writes a result. The name must end in `extension`, so that a slip cannot overwrite a policy or a log.
fn write_output(path: &Path, extension: &str, make: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    if !path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension)) {
        return Err(Error::Setting(format!("the name must end in .{extension}"))).in_file(path);
    }
    path.parent().map_or(Ok(()), std::fs::create_dir_all).in_file(path)?;
    tallow_runner::write_atomically(path, make)
}

/// A table of users' text, whose control characters must not reach the terminal.
fn table_of(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> comfy_table::Table {
    let mut table = table(header);
    table.add_rows(rows.map(|row| row.into_iter().map(|cell| cell.replace(char::is_control, "?"))));
    table
}

fn table(header: &[&str]) -> comfy_table::Table {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header);
    table
}
