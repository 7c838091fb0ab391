use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::sweep::{CARRY_ON, Workers};
use super::terminal::{INTERRUPTED, interrupt_flag, quoted, say};
use super::train::{JobFlags, follow};
use crate::tune::{Journal, Search, built_in_space};
use crate::{Error, Job, read_toml};

#[derive(Args)]
pub struct Tune {
    #[command(flatten)]
    job: JobFlags,
    /// How many choices of settings to try, those of earlier calls included
    #[arg(long, value_name = "N")]
    trials: usize,
    /// The search's folder; the same command carries on in it
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// A TOML file of the settings to vary, each a list or a range [default: the algorithm's own]
    #[arg(long, value_name = "FILE")]
    space: Option<PathBuf>,
    #[command(flatten)]
    workers: Workers,
}

impl Tune {
    pub fn run(self) -> Result<u8> {
        let pinned: Vec<_> = self.job.set.iter().map(|(key, _)| key.clone()).collect();
        let mut job = self.job.into_job()?;
        if job.algorithm == Job::AUTO {
            // The device may exist only where the trials run.
            let choice = job.clone().set("device", "cpu").prepare()?.choice;
            follow(choice.as_ref(), &mut job);
        }
        let mut space = self.space.as_ref().map_or_else(|| built_in_space(&job.algorithm), read_toml)?;
        if job.from.is_some() && self.space.is_none() {
            space.retain(|key, _| !["net_arch", "activation", "normalize"].contains(&key));
        }
        for key in pinned.iter().filter(|key| space.remove(*key).is_some()) {
            say(format_args!("`{key}` stays as --set gives it, and is not searched"));
        }
        let (search, interrupt) = (Search::open(&job, space, self.trials, &self.out)?, interrupt_flag()?);
        say(format_args!("tuning {} on {} in {}", job.algorithm, job.env, self.out.display()));
        let journal = match search.run(self.workers.count(), &|sweep, out| self.workers.run(sweep, out, &interrupt)) {
            Err(Error::Interrupted) => {
                say(CARRY_ON);
                return Ok(INTERRUPTED);
            }
            journal => journal?,
        };

        writeln!(stdout(), "{}", super::table_of(Journal::COLUMNS, journal.rows()).trim_fmt())?;
        if let Some(winner) = journal.finalists.first() {
            let (trial, score, seeds) = (winner.trial, winner.score(), winner.returns.len());
            writeln!(stdout(), "best: trial {trial}, with mean return {score} over {seeds} fresh seeds")?;
        }
        let best = self.out.join(Search::BEST);
        writeln!(stdout(), "train it with: tallow train --config {}", quoted(&best.to_string_lossy()))?;
        Ok(0)
    }
}
