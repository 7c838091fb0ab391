//! A search for good settings, as a series of sweeps.

mod journal;
mod space;
mod strategy;

use std::path::Path;

use tallow_core::{Error, InFile, Result, check};
use toml::{Table, Value};

pub use self::journal::{Finalist, Journal, Stage, Trial};
use self::space::Dimension;
pub use self::space::built_in_space;
use crate::sweep::{RunOutcome, Sweep};
use crate::{Job, RunFolder};

const MAX_TRIALS: usize = 10_000;
/// The fewest trials that are drawn at a time, so that the first have others to be compared with.
const MIN_BATCH: usize = 6;
/// A whole run has this many times the steps of a short one.
const SHORTENING: u64 = 4;
const FINALISTS: usize = 3;
const FRESH_SEEDS: usize = 3;

/// Trains a sweep into a folder, as [`Sweep::run`] and [`Sweep::run_on_ray`] do.
pub type Runner<'a> = dyn Fn(&Sweep, &Path) -> Result<Vec<RunOutcome>> + 'a;

/// A search, in a folder that it has locked.
#[derive(Debug)]
pub struct Search {
    /// The job that trials start from, with every setting resolved, so that a short run differs only in its length.
    base: Job,
    steps: u64,
    seed: u64,
    trials: usize,
    dimensions: Vec<Dimension>,
    journal: Journal,
    folder: RunFolder,
}

impl Search {
    /// The winner's settings, in a search's folder.
    pub const BEST: &str = "best.toml";

    /// Starts a search of `trials` trials around `job` in `out`, or carries on the same one there.
    pub fn open(job: &Job, space: Table, trials: usize, out: &Path) -> Result<Self> {
        check::count("trials", trials, MAX_TRIALS)?;
        let dimensions = space::dimensions(&space, job)?;
        // The device may exist only where the trials run.
        let mut prepared = job.clone().set("device", "cpu").prepare()?;
        let run = prepared.trainer.state().settings().clone();
        check::require("eval_freq", 0, run.eval_freq > 0, "above 0, as trials are compared by evaluation")?;
        let mut config = prepared.config;
        config.insert("device".into(), Value::try_from(job.launch()?.device).map_err(Error::other)?);
        let base = Job::new("", "").preset("none").config(config.clone())?;
        config.remove("threads");

        let folder = RunFolder::open_or_create(out)?;
        let journal = Journal::read(out)?;
        check_folder(out, journal.as_ref(), &config, &space).in_file(out)?;
        let (earlier, finalists) = journal.map(|journal| (journal.trials, journal.finalists)).unwrap_or_default();
        let journal = Journal { base: config, space, trials: earlier, finalists };
        Ok(Self { base, steps: run.steps, seed: run.seed, trials, dimensions, journal, folder })
    }

    /// Runs what is left, drawing enough trials at a time for `jobs`, and writes [`BEST`](Self::BEST).
    pub fn run(mut self, jobs: usize, runner: &Runner<'_>) -> Result<Journal> {
        loop {
            self.screen(runner)?;
            self.complete(runner)?;
            let left = self.trials.saturating_sub(self.journal.trials.len());
            if left == 0 {
                break;
            }
            self.draw(left.min(jobs.max(MIN_BATCH)))?;
        }
        if self.journal.finalists.is_empty() || !self.folder.path().join(Self::BEST).exists() {
            self.hold_final(runner)?;
        }
        Ok(self.journal)
    }

    fn draw(&mut self, count: usize) -> Result<()> {
        self.journal.finalists.clear();
        for _ in 0..count {
            let trial = match self.journal.trials.is_empty() {
                true => Trial::default(),
                false => strategy::draw(&self.journal, &self.dimensions, self.seed)?,
            };
            self.journal.trials.push(trial);
        }
        self.save()
    }

    /// Gives each new trial its short run, and prunes it or promotes it.
    fn screen(&mut self, runner: &Runner<'_>) -> Result<()> {
        let numbers = self.at(&Stage::Drawn);
        let short = |&number: &usize| {
            (format!("{number:04}-short"), self.job(number, number).set("steps", self.steps.div_ceil(SHORTENING)))
        };
        let scores = self.score(numbers.iter().map(short), "trials", runner)?;
        // A fault that every trial has is the job's or the machine's, and must not use the trials up.
        if let (Some(0), Some(Err(cause))) = (numbers.first(), scores.first())
            && scores.iter().all(Result::is_err)
        {
            return Err(Error::other(format!("every trial has failed, the first with: {cause}")));
        }
        for (&number, score) in numbers.iter().zip(&scores) {
            self.journal.trials[number].short_return = score.clone().ok();
        }
        for (number, score) in numbers.into_iter().zip(scores) {
            self.journal.trials[number].stage = match score {
                // The settings as given are what the others must beat.
                Ok(score) if number > 0 && strategy::prunes(&self.journal, score) => Stage::Pruned,
                Ok(_) => Stage::Promoted,
                Err(cause) => Stage::Failed(cause),
            };
        }
        self.save()
    }

    /// Gives each promoted trial its whole run.
    fn complete(&mut self, runner: &Runner<'_>) -> Result<()> {
        let numbers = self.at(&Stage::Promoted);
        let runs = numbers.iter().map(|&number| (format!("{number:04}"), self.job(number, number)));
        let scores = self.score(runs, "trials", runner)?;
        for (number, score) in numbers.into_iter().zip(scores) {
            let trial = &mut self.journal.trials[number];
            trial.full_return = score.clone().ok();
            trial.stage = score.map_or_else(Stage::Failed, |_| Stage::Complete);
        }
        self.save()
    }

    /// Runs the best trials again, as the luck that put them first does not come again on other seeds.
    fn hold_final(&mut self, runner: &Runner<'_>) -> Result<()> {
        let mut numbers = self.journal.ranking();
        numbers.retain(|&number| self.journal.trials[number].stage == Stage::Complete);
        numbers.truncate(FINALISTS);
        let entries = numbers.iter().flat_map(|&number| (0..FRESH_SEEDS).map(move |repeat| (number, repeat)));
        let runs =
            entries.map(|(number, repeat)| (format!("{number:04}-{repeat}"), self.job(number, MAX_TRIALS + repeat)));
        let scores = self.score(runs, "finalists", runner)?;
        let finalist = |(trial, scores): (usize, &[Result<f64, String>])| {
            Some(Finalist { trial, returns: scores.iter().cloned().collect::<Result<_, _>>().ok()? })
        };
        let mut finalists: Vec<_> = numbers.into_iter().zip(scores.chunks(FRESH_SEEDS)).filter_map(finalist).collect();
        finalists.sort_by(|first, second| second.mean().total_cmp(&first.mean()));
        let winner = finalists.first().ok_or_else(|| Error::other("no trial has finished on every fresh seed"))?;
        let best = self.job(winner.trial, 0).set("threads", "auto").to_config();
        self.folder.write(Self::BEST, best.to_string().as_bytes())?;
        self.journal.finalists = finalists;
        self.save()
    }

    fn at(&self, stage: &Stage) -> Vec<usize> {
        (0..self.journal.trials.len()).filter(|&number| self.journal.trials[number].stage == *stage).collect()
    }

    /// A trial's job, with the seed that lies `offset` past the search's.
    fn job(&self, number: usize, offset: usize) -> Job {
        let mut job = self.base.clone().set("seed", (self.seed + offset as u64) & i64::MAX as u64);
        job.settings.extend(self.journal.trials[number].settings.clone());
        job
    }

    /// Trains `runs` under the folder `inner`, and returns each one's score or error.
    fn score(
        &self,
        runs: impl Iterator<Item = (String, Job)>,
        inner: &str,
        runner: &Runner<'_>,
    ) -> Result<Vec<Result<f64, String>>> {
        let score = |outcome| match outcome {
            RunOutcome::Finished(summary) | RunOutcome::Skipped(summary) => {
                Ok(summary.mean_return.ok_or_else(|| "it has no score".into()))
            }
            RunOutcome::Failed(cause) => Ok(Err(cause)),
            RunOutcome::Interrupted => Err(Error::Interrupted),
        };
        runner(&Sweep::of(runs.collect()), &self.folder.path().join(inner))?.into_iter().map(score).collect()
    }

    fn save(&self) -> Result<()> {
        let text = serde_json::to_string_pretty(&self.journal).map_err(Error::other)? + "\n";
        self.folder.write(Journal::FILE, text.as_bytes())
    }
}

/// Refuses a folder whose files are not those of this very search.
fn check_folder(out: &Path, journal: Option<&Journal>, base: &Table, space: &Table) -> Result<()> {
    let obstacle = match journal {
        // A point's coordinates follow the order of the keys.
        Some(journal) if !journal.space.iter().eq(space) => Some("a search of another space".into()),
        Some(journal) => {
            let differs = |key: &&String| journal.base.get(*key) != base.get(*key);
            base.keys().chain(journal.base.keys()).find(differs).map(|key| format!("a search with another `{key}`"))
        }
        None => {
            let names = [Search::BEST, RunFolder::CONFIG, "trials", "finalists"];
            names.into_iter().find(|name| out.join(name).exists()).map(|name| format!("`{name}`, but no search"))
        }
    };
    obstacle.map_or(Ok(()), |what| Err(Error::Setting(format!("it holds {what}; choose another folder"))))
}
