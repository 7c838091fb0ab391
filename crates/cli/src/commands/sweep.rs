use std::io::{Write, stdout};
use std::num::NonZero;
use std::path::PathBuf;

use crate::Figure;
use crate::sweep::{self, RunOutcome};
use anyhow::{Result, bail};
use clap::Args;

use super::terminal::{INTERRUPTED, interrupt_flag, say};

#[derive(Args)]
pub struct Sweep {
    /// A TOML file of algorithms, envs, seeds, and tables of settings and of a grid
    file: PathBuf,
    /// The folder that holds the runs; finished ones are skipped and broken ones resumed
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Runs at a time [default: one for each core]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZero<usize>>,
    /// Run on the Ray cluster at this address
    #[arg(long, value_name = "ADDRESS")]
    ray: Option<String>,
}

impl Sweep {
    pub fn run(self) -> Result<u8> {
        let (sweep, interrupt) = (sweep::Sweep::read(&self.file)?, interrupt_flag()?);
        // Inside Python there is no program to send. The nodes then run their own copy of the package.
        let program = if tallow_envs::HOST.get().is_some() { PathBuf::new() } else { std::env::current_exe()? };
        let outcomes = match &self.ray {
            Some(address) => sweep.run_on_ray(&self.out, address, self.jobs, &program, &interrupt)?,
            None => sweep.run(&self.out, self.jobs, &interrupt)?,
        };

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
            say("interrupted; the same command carries on");
            return Ok(INTERRUPTED);
        }
        if failed > 0 {
            bail!("{failed} of {} runs failed; their errors are above", outcomes.len());
        }
        Ok(0)
    }
}
