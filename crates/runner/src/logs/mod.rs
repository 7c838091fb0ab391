//! Rows of scalars, in TensorBoard's event file and in a CSV file that is made from it.

mod events;
mod table;

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::path::Path;

use tallow_core::{Archive, Error, InFile, Metrics, Persist, Result, mean_and_variance};

use crate::folder::read_if_there;
use crate::{Run, RunFolder};

/// The tag of a row's environment steps.
pub const STEPS: &str = "time/total_timesteps";
/// The tag of its seconds of training.
pub const SECONDS: &str = "time/time_elapsed";

/// The rows that the run in `folder` has logged: from its event file or, if that is lost, from `progress.csv`.
pub fn read(folder: &Path) -> Result<Vec<Metrics>> {
    /// More than any record that a kill may have cut short.
    const TORN_BYTES: usize = 1 << 14;
    let (events, table) = (folder.join(RunFolder::EVENTS), folder.join(RunFolder::PROGRESS));
    let (rows, unread) = events::read(&read_if_there(File::open(&events)).in_file(&events)?);
    if (rows.is_empty() || unread > TORN_BYTES) && table.exists() {
        return table::read(&std::fs::read(&table).in_file(&table)?).in_file(&table);
    }
    Ok(rows)
}

/// Adds a row to the event file in `folder`, for a front end that keeps its own logs.
pub fn append(folder: &Path, row: &Metrics) -> Result<()> {
    let path = folder.join(RunFolder::EVENTS);
    let attempt = || {
        let mut file = File::options().create(true).append(true).open(&path)?;
        let opening = if file.metadata()?.len() == 0 { events::opening() } else { Vec::new() };
        file.write_all(&[opening, events::record(row)].concat())
    };
    attempt().in_file(&path)
}

#[derive(Default)]
pub(crate) struct Logs {
    /// The rows, and the event file's bytes. On resuming, whatever lies beyond is dropped.
    written: (u64, u64),
    files: Option<Files>,
}

struct Files {
    events: File,
    table: File,
    columns: Vec<String>,
    table_bytes: u64,
}

impl Logs {
    pub fn open(&mut self, run: &mut Run) -> Result<()> {
        let Some(folder) = run.folder.as_ref().filter(|_| run.settings.log_freq != 0) else { return Ok(()) };
        let stored = folder.read(RunFolder::EVENTS)?;
        let (rows, log) = match stored.get(..self.written.1 as usize).map(|log| (events::read(log), log)) {
            Some(((rows, 0), log)) if !log.is_empty() => (rows, log.to_vec()),
            _ => {
                let mut rows = table::read(&folder.read(RunFolder::PROGRESS)?).unwrap_or_default();
                rows.retain(|row| row.get(STEPS).is_some_and(|step| step <= run.progress.env_steps as f64));
                let log = [events::opening()].into_iter().chain(rows.iter().map(events::record)).flatten().collect();
                (rows, log)
            }
        };
        run.notices.extend(keep_edits(folder, &events::read(&stored).0)?);
        let (table, columns, table_bytes) = write_table(folder, &rows)?;
        let mut events = folder.open_to_extend(RunFolder::EVENTS)?;
        let unchanged = if stored.starts_with(&log) { log.len() } else { 0 };
        let cut = events.set_len(unchanged as u64).and_then(|()| events.seek(SeekFrom::End(0)));
        cut.and_then(|_| events.write_all(&log[unchanged..])).in_file(folder.path().join(RunFolder::EVENTS))?;
        self.written = (rows.len() as u64, log.len() as u64);
        self.files = Some(Files { events, table, columns, table_bytes });
        Ok(())
    }

    /// Puts the agent's scalars and the run's own in this step's row.
    pub fn collect(run: &mut Run) {
        let summary = run.summary();
        if let Some(recent_return) = summary.recent_return {
            let (length, _) = mean_and_variance(run.recent_episodes().map(|episode| episode.length as f64));
            run.row.record("rollout/ep_rew_mean", recent_return);
            run.row.record("rollout/ep_len_mean", length);
        }
        run.recent_reports().record("rollout/success_rate", "info/", &mut run.row);
        run.row.record("time/episodes", summary.episodes as f64);
        run.row.record("time/fps", (summary.env_steps as f64 / summary.train_seconds.max(1e-9)).round());
        run.row.record("train/n_updates", summary.updates as f64);
        run.agent.report(&mut run.row);
    }

    /// Completes this step's row.
    pub fn stamp(run: &mut Run) {
        run.row.record(STEPS, run.progress.env_steps as f64);
        run.row.record(SECONDS, (run.clock.seconds() * 1e3).round() / 1e3);
    }

    /// Writes the run's row, which is complete.
    pub fn write(&mut self, run: &mut Run) -> Result<()> {
        let (Some(files), Some(folder)) = (&mut self.files, &run.folder) else { return Ok(()) };
        let is_new = |tag: &str| !files.columns.iter().any(|column| column == tag);
        // A tag that begins with a letter cannot be taken for a formula by a spreadsheet.
        if let Some((tag, _)) = run.row.iter().find(|(tag, _)| !tag.starts_with(char::is_alphabetic)) {
            return Err(Error::Input(format!("the tag {tag:?} must begin with a letter")));
        }
        let record = events::record(&run.row);
        // Writing at the counted length covers whatever a failed write has left.
        let placed = files.events.seek(SeekFrom::Start(self.written.1));
        placed.and_then(|_| files.events.write_all(&record)).in_file(folder.path().join(RunFolder::EVENTS))?;
        self.written = (self.written.0 + 1, self.written.1 + record.len() as u64);

        if run.row.iter().any(|(tag, _)| is_new(tag)) || !files.table_is_ours(folder) {
            let (rows, _) = events::read(&folder.read(RunFolder::EVENTS)?);
            run.notices.extend(keep_edits(folder, &rows)?);
            (files.table, files.columns, files.table_bytes) = write_table(folder, &rows)?;
            return Ok(());
        }
        let line = table::write(&files.columns, std::slice::from_ref(&run.row), false)?;
        files.table_bytes += line.len() as u64;
        files.table.write_all(&line).in_file(folder.path().join(RunFolder::PROGRESS))
    }

    /// Makes sure that the rows which a checkpoint counts outlive a power cut.
    pub fn sync(&self) -> Result<()> {
        Ok(self.files.as_ref().map_or(Ok(()), |files| files.events.sync_data())?)
    }
}

impl Files {
    /// False once something else, such as a spreadsheet, has saved over the table.
    fn table_is_ours(&self, folder: &RunFolder) -> bool {
        folder.holds(RunFolder::PROGRESS, &self.table)
            && self.table.metadata().is_ok_and(|file| file.len() == self.table_bytes)
    }
}

/// Copies a table that someone has edited to a name of its own, and says so.
fn keep_edits(folder: &RunFolder, rows: &[Metrics]) -> Result<Option<String>> {
    let text = folder.read(RunFolder::PROGRESS)?;
    if table::is_unedited(&text, rows)? {
        return Ok(None);
    }
    let name =
        (1..).map(|number| format!("progress-edited-{number}.csv")).find(|name| !folder.has(name)).unwrap_or_default();
    folder.write(&name, &text)?;
    Ok(Some(format!("{} had been edited; that version is now {name}", RunFolder::PROGRESS)))
}

/// Replaces the table, and returns it open at its end, with its columns and its length.
fn write_table(folder: &RunFolder, rows: &[Metrics]) -> Result<(File, Vec<String>, u64)> {
    let columns = table::columns(rows);
    folder.write(RunFolder::PROGRESS, &table::write(&columns, rows, true)?)?;
    let mut file = folder.open_to_extend(RunFolder::PROGRESS)?;
    let len = file.seek(SeekFrom::End(0))?;
    Ok((file, columns, len))
}

impl Persist for Logs {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        archive.value("log lengths", &mut self.written)
    }
}
