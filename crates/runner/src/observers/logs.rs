use tallow_core::{Archive, Persist, Result, mean_and_variance};

use super::csv_log::CsvLog;
use super::tensorboard::EventLog;
use crate::{Run, RunFolder};

/// Writes each row of scalars to the CSV file and the TensorBoard file.
#[derive(Default)]
pub struct Logs {
    /// The CSV's rows and the event file's bytes. On resuming, whatever lies beyond is dropped.
    written: (u64, u64),
    files: Option<(CsvLog, EventLog)>,
}

impl Logs {
    pub fn open(&mut self, run: &Run) -> Result<()> {
        if let Some(folder) = run.folder.as_ref().filter(|_| run.settings.log_freq != 0) {
            let (path, (rows, bytes)) = (folder.path(), self.written);
            self.files = Some((
                CsvLog::open(path.join(RunFolder::PROGRESS), rows)?,
                EventLog::open(path.join(RunFolder::EVENTS), bytes)?,
            ));
        }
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
        run.row.record("time/episodes", summary.episodes as f64);
        run.row.record("time/fps", (summary.env_steps as f64 / summary.train_seconds.max(1e-9)).round());
        run.row.record("train/n_updates", summary.updates as f64);
        run.agent.report(&mut run.row);
    }

    /// Completes this step's row, which has some scalars, and writes it.
    pub fn write(&mut self, run: &mut Run) -> Result<()> {
        let summary = run.summary();
        run.row.record("time/total_timesteps", summary.env_steps as f64);
        run.row.record("time/time_elapsed", (summary.train_seconds * 1e3).round() / 1e3);
        if let Some((csv, events)) = &mut self.files {
            self.written = (csv.append(&run.row)?, events.append(summary.env_steps, &run.row)?);
        }
        Ok(())
    }

    /// Makes sure that the rows which a checkpoint counts outlive a power cut.
    pub fn sync(&self) -> Result<()> {
        self.files.as_ref().map_or(Ok(()), |(csv, events)| csv.sync().and_then(|()| events.sync()))
    }
}

impl Persist for Logs {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        archive.value("log lengths", &mut self.written)
    }
}
