use std::io::{Write, stdout};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crate::sweep::{self, RunOutcome};
use crate::{Error, Figure, Pool};
use anyhow::{Result, bail};
use clap::Args;

use super::terminal::{INTERRUPTED, interrupt_flag, say};

pub const CARRY_ON: &str = "interrupted; the same command carries on";

#[derive(Args)]
pub struct Sweep {
    /// A TOML file of algorithms, envs, seeds, and tables of settings and of a grid
    file: PathBuf,
    /// The folder that holds the runs; finished ones are skipped and broken ones resumed
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    workers: Workers,
}

/// The flags that say where a sweep's runs are trained.
#[derive(Args)]
pub struct Workers {
    /// Runs at a time [default: one for each core]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZero<usize>>,
    /// Run on the Ray cluster at this address
    #[arg(long, value_name = "ADDRESS")]
    ray: Option<String>,
}

impl Workers {
    pub fn count(&self) -> usize {
        self.jobs.map_or_else(Pool::cores, NonZero::get)
    }

    pub fn run(&self, sweep: &sweep::Sweep, out: &Path, interrupt: &Arc<AtomicBool>) -> Result<Vec<RunOutcome>, Error> {
        let Some(address) = &self.ray else { return sweep.run(out, self.jobs, interrupt) };
        // Inside Python there is no program to send. The nodes then run their own copy of the package.
        let program = if tallow_envs::HOST.get().is_some() { PathBuf::new() } else { std::env::current_exe()? };
        sweep.run_on_ray(out, address, self.jobs, &program, interrupt)
    }
}

impl Sweep {
    pub fn run(self) -> Result<u8> {
        let (sweep, interrupt) = (sweep::Sweep::read(&self.file)?, interrupt_flag()?);
        let outcomes = self.workers.run(&sweep, &self.out, &interrupt)?;

        let (mut table, mut counts) = (super::table(&["RUN", "STATUS", "STEPS", "LAST RETURN", "BEST RETURN"]), [0; 4]);
        let score = |score: Option<Figure>| score.map_or(String::new(), |score| score.to_string());
        for ((name, _), outcome) in sweep.runs().iter().zip(&outcomes) {
            let (kind, status, summary) = match outcome {
                RunOutcome::Finished(summary) => (0, "finished", Some(summary)),
                RunOutcome::Skipped(summary) => (1, "skipped", Some(summary)),
                RunOutcome::Failed(_) => (2, "failed", None),
                _ => (3, "interrupted", None),
            };
            counts[kind] += 1;
            let results = summary.map(|run| {
                [
                    run.env_steps.to_string(),
                    score(run.last_score().or(run.recent_return.map(Figure::new))),
                    score(run.best_score()),
                ]
            });
            table.add_row([name.clone(), status.into()].into_iter().chain(results.unwrap_or_default()));
        }
        let [finished, skipped, failed, interrupted] = counts;
        writeln!(
            stdout(),
            "{}\n{finished} finished, {skipped} skipped, {failed} failed, {interrupted} interrupted",
            table.trim_fmt()
        )?;
        if interrupted > 0 {
            say(CARRY_ON);
            return Ok(INTERRUPTED);
        }
        if failed > 0 {
            bail!("{failed} of {} runs failed; their errors are above", outcomes.len());
        }
        Ok(0)
    }
}
