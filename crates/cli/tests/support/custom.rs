//! A run that only Rust can build: its actor is a module of the user's, and it has an observer with state.

use std::path::Path;

use tallow_cli::algorithms::{Algorithm, Archive, Modules, SacSettings, Setup};
use tallow_cli::envs::{Pendulum, Serial, TimeLimit, VecEnv};
use tallow_cli::models::candle_nn::{func, linear};
use tallow_cli::runner::RunSettings;
use tallow_cli::{Observer, Result, Run, RunFolder, Trainer};

pub fn modules() -> Modules {
    Modules::default().with("actor", |inputs, outputs, variables| {
        let (first, last) = (linear(inputs, 3, variables.pp("first"))?, linear(3, outputs, variables.pp("last"))?);
        Ok(func(move |input| input.apply(&first)?.sin()?.apply(&last)))
    })
}

/// Counts steps, under a name that one of Tallow's own records has too.
struct Counter(u64);

impl Observer for Counter {
    fn after_step(&mut self, run: &mut Run) -> Result<()> {
        self.0 += 1;
        assert_eq!(self.0, run.progress().env_steps);
        Ok(())
    }

    fn persist(&mut self, archive: &mut Archive) -> Result<()> {
        archive.value("network", &mut self.0)
    }
}

pub fn trainer(folder: &Path, steps: u64) -> Result<Trainer> {
    let env = Serial::new(1, || TimeLimit::new(Pendulum::default(), 30))?;
    let mut settings = SacSettings::for_spaces(env.spaces());
    settings.network.net_arch = vec![3];
    settings.off_policy.buffer_size = 40;
    settings.off_policy.batch_size = 4;
    let agent = settings.build(Setup::new(&env, 0).with_modules(modules()))?;
    let mut run = RunSettings::new(steps, 0);
    run.log_freq = 0;
    Trainer::new(env, agent, run)?.observed_by(Counter(0)).in_folder(RunFolder::open_or_create(folder)?)
}
