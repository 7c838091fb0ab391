//! A grid of runs, on this machine's cores or on a Ray cluster.

mod grid;
mod ray;

use std::io::Write;
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use indicatif::{ProgressBar, ProgressStyle};
use tallow_core::{Error, InFile, Result, printable};
use tallow_runner::{Ending, Run, RunFolder, Summary};
use toml::Table;

use crate::{Job, Pool, read_toml};

/// The overall bar has this many ticks for each run.
const TICKS: u64 = 100;

/// How one run of a sweep went.
#[derive(Debug)]
#[non_exhaustive]
pub enum RunOutcome {
    /// It ran to its end.
    Finished(Summary),
    /// It had finished before.
    Skipped(Summary),
    /// It failed, with this error.
    Failed(String),
    /// It was stopped or never begun.
    Interrupted,
}

/// The runs of a sweep file.
#[derive(Clone, Debug)]
pub struct Sweep(Vec<(String, Job)>);

impl Sweep {
    /// Reads a sweep file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(read_toml(&path)?).in_file(path)
    }

    /// From the contents of a sweep file.
    pub fn new(table: Table) -> Result<Self> {
        grid::expand(table).map(Self)
    }

    pub(crate) fn of(runs: Vec<(String, Job)>) -> Self {
        Self(runs)
    }

    /// Each run's folder name and job.
    pub fn runs(&self) -> &[(String, Job)] {
        &self.0
    }

    /// Trains every unfinished run into `out`, `jobs` at a time, with progress on standard error.
    ///
    /// The cores are shared out between the jobs. Setting `interrupt` checkpoints and stops them all.
    pub fn run(
        &self,
        out: &Path,
        jobs: Option<NonZero<usize>>,
        interrupt: &Arc<AtomicBool>,
    ) -> Result<Vec<RunOutcome>> {
        let (board, threads, next) = (Board::new(self, out)?, Pool::cores(), AtomicUsize::new(0));
        let pending: Vec<_> = board.pending().collect();
        let jobs = jobs.map_or(threads, NonZero::get).min(pending.len()).max(1);
        let work = |cores| {
            while let Some(&index) =
                pending.get(next.fetch_add(1, Ordering::Relaxed)).filter(|_| !interrupt.load(Ordering::Relaxed))
            {
                let ((name, job), ticks) = (&self.0[index], Arc::<AtomicUsize>::default());
                let result = catch_unwind(AssertUnwindSafe(|| {
                    train(job, cores, &out.join(name), &board.bar, &ticks, interrupt)
                }));
                board.bar.dec(ticks.load(Ordering::Relaxed) as u64);
                board.record(index, result.unwrap_or_else(|_| Err(Error::other("the run panicked"))));
            }
        };
        std::thread::scope(|scope| shares(threads, jobs).for_each(|cores| drop(scope.spawn(move || work(cores)))));
        Ok(board.finish())
    }
}

/// The cores of each of `jobs`: at least one, and together all.
fn shares(cores: usize, jobs: usize) -> impl Iterator<Item = usize> {
    (0..jobs).map(move |job| ((cores + job) / jobs).max(1))
}

fn train(
    job: &Job,
    cores: usize,
    folder: &Path,
    bar: &ProgressBar,
    ticks: &Arc<AtomicUsize>,
    interrupt: &Arc<AtomicBool>,
) -> Result<Summary> {
    let trainer = if folder.join(RunFolder::CONFIG).exists() {
        Job::resume(folder, &Table::from_iter([("threads".into(), (cores as i64).into())]))?
    } else {
        let mut job = job.clone();
        job.cores = Some(cores);
        let prepared = job.prepare()?;
        let choice = prepared.choice.as_ref().map(ToString::to_string);
        Some(prepared.start_in(folder)?.with_notices(choice))
    };
    let Some(trainer) = trainer else { return finished(folder) };
    let (bar, ticks, name) = (bar.clone(), ticks.clone(), folder.file_name().unwrap_or_default().to_owned());
    let tick = move |run: &mut Run| {
        run.take_notices().iter().for_each(|notice| say(&bar, &format!("{}: {notice}", name.display())));
        let now = (run.progress().fraction() * TICKS as f64) as usize;
        if now > ticks.load(Ordering::Relaxed) {
            bar.inc((now - ticks.swap(now, Ordering::Relaxed)) as u64);
        }
        Ok(())
    };
    trainer.observed_by(tick).interrupted_by(interrupt.clone()).train()
}

fn say(bar: &ProgressBar, line: &str) {
    // A closed pipe is no reason to stop training.
    let _ = bar.suspend(|| writeln!(std::io::stderr(), "{}", printable(line)));
}

fn finished(folder: &Path) -> Result<Summary> {
    RunFolder::summary(folder)?.ok_or_else(|| Error::other("the run left no summary"))
}

/// Each run's outcome so far, and the overall progress bar.
struct Board<'a> {
    sweep: &'a Sweep,
    outcomes: Vec<OnceLock<RunOutcome>>,
    bar: ProgressBar,
    ended: AtomicUsize,
}

impl<'a> Board<'a> {
    fn new(sweep: &'a Sweep, out: &Path) -> Result<Self> {
        std::fs::create_dir_all(out).in_file(out)?;
        let earlier = |(name, _): &(String, Job)| match RunFolder::summary(out.join(name)) {
            Ok(Some(summary)) => RunOutcome::Skipped(summary).into(),
            // An unreadable summary fails that run when its turn comes.
            _ => OnceLock::new(),
        };
        let style = ProgressStyle::with_template("{bar:24} {percent:>3}% {msg}, {eta} left").map_err(Error::other)?;
        let board = Self {
            sweep,
            outcomes: sweep.0.iter().map(earlier).collect(),
            bar: ProgressBar::no_length().with_style(style),
            ended: 0.into(),
        };
        let pending = board.pending().count();
        board.ended.store(sweep.0.len() - pending, Ordering::Relaxed);
        board.bar.set_length(TICKS * pending as u64);
        board.bar.set_message(format!("{} of {} runs", sweep.0.len() - pending, sweep.0.len()));
        Ok(board)
    }

    fn pending(&self) -> impl Iterator<Item = usize> {
        (0..self.outcomes.len()).filter(|&index| self.outcomes[index].get().is_none())
    }

    fn record(&self, index: usize, result: Result<Summary>) {
        let (outcome, news) = match result {
            Ok(summary) if summary.ending == Some(Ending::Interrupted) => return,
            Err(Error::Interrupted) => return,
            Ok(summary) if !summary.restarts.is_empty() => {
                let news = format!("finished, with new episodes from step {:?}", summary.restarts);
                (RunOutcome::Finished(summary), news)
            }
            Ok(summary) => (RunOutcome::Finished(summary), "finished".into()),
            Err(error) => (RunOutcome::Failed(error.to_string()), format!("failed: {error}")),
        };
        self.outcomes[index].get_or_init(|| outcome);
        let count = format!("{} of {} runs", self.ended.fetch_add(1, Ordering::Relaxed) + 1, self.outcomes.len());
        say(&self.bar, &format!("{count}: {} {news}", self.sweep.0[index].0));
        self.bar.set_message(count);
        self.bar.inc(TICKS);
    }

    fn finish(self) -> Vec<RunOutcome> {
        self.bar.finish_and_clear();
        self.outcomes.into_iter().map(|outcome| outcome.into_inner().unwrap_or(RunOutcome::Interrupted)).collect()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_core_is_some_jobs() {
        let shares = |cores, jobs| super::shares(cores, jobs).collect::<Vec<_>>();
        assert_eq!([shares(64, 4), shares(8, 3), shares(2, 3)], [&[16; 4][..], &[2, 3, 3], &[1; 3]]);
    }
}
