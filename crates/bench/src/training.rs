use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Deserialize;
use tallow::{Job, Obs, Seed, Spaces, Steps, VecEnv, envs};
use toml::Table;

use crate::measure::{Measurement, resident_bytes};

/// Training in steady state, logging to a folder as by default. The peers neither evaluate nor save, so nor does this.
#[derive(Deserialize)]
pub struct Training {
    pub algorithm: String,
    pub env: String,
    pub n_envs: u32,
    pub warm: u32,
    pub steps: u32,
    /// The microseconds for which each step sleeps, as a slow simulator's would.
    pub sleep: Option<u64>,
}

struct Sleepy(Box<dyn VecEnv>, Duration);

impl VecEnv for Sleepy {
    fn spaces(&self) -> &Spaces {
        self.0.spaces()
    }

    fn lanes(&self) -> usize {
        self.0.lanes()
    }

    fn reset(&mut self, seed: Seed) -> tallow::Result<()> {
        self.0.reset(seed)
    }

    fn obs(&self) -> Obs<'_> {
        self.0.obs()
    }

    fn step<'a>(&'a mut self, actions: &'a [f32]) -> tallow::Result<Steps<'a>> {
        std::thread::sleep(self.1);
        self.0.step(actions)
    }
}

impl Training {
    pub fn measure(&self, settings: &Table, device: &str) -> Result<Measurement> {
        let (folder, end) = (tempfile::tempdir()?, u64::from(self.warm + self.steps));
        // One more step is planned than is taken, which leaves out the saving at the end.
        let job = Job::new(&self.algorithm, &self.env).preset("none").config(settings.clone())?;
        let job = job
            .set("n_envs", self.n_envs)
            .set("steps", self.warm + self.steps + self.n_envs)
            .set("eval_freq", 0)
            .set("device", device);
        let sleepy = |pause, lanes| Ok(Sleepy(envs::make(&job.env_spec()?, lanes, 1)?, Duration::from_micros(pause)));
        let prepared = self.sleep.map_or_else(|| job.prepare(), |pause| job.prepare_on(|lanes| sleepy(pause, lanes)));
        let mut trainer = prepared?.start_in(folder.path())?;
        let mut run_to = |env_steps| {
            while trainer.progress().env_steps < env_steps && trainer.step()? {}
            anyhow::Ok((trainer.progress().env_steps, Instant::now()))
        };
        let (first, _) = run_to(self.warm.into())?;
        let (memory, start) = (resident_bytes()?, Instant::now());
        let (last, stop) = run_to(end)?;
        let mut notes = Measurement::default().notes;
        if self.steps >= 1_000_000 {
            notes.extend([
                ("MB resident when warm".into(), memory / 1e6),
                ("MB resident at the end".into(), resident_bytes()? / 1e6),
            ]);
        }
        Ok(Measurement { rate: (last - first) as f64 / (stop - start).as_secs_f64(), notes })
    }
}
