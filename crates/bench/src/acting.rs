use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;
use tallow::{EnvSpec, Job, Policy, PolicyFile, Seed};
use tallow_core::ObsBuffer;
use toml::Table;

use crate::measure::{Measurement, calls_per_second};
use crate::updating::spaces;

/// Reading the clock takes as long as a small network does.
const CALLS_PER_LOOK: usize = 100;

/// Single observations through a loaded policy file, on one thread.
#[derive(Deserialize)]
pub struct Acting {
    pub algorithm: String,
    /// Atari's spaces, or else HalfCheetah's.
    pub pixels: bool,
}

impl Acting {
    pub fn measure(&self, settings: &Table) -> Result<Measurement> {
        let (job, spaces) = (Job::new(&self.algorithm, "noise").config(settings.clone())?, spaces(self.pixels));
        let bytes = job.prepare_coach(&spaces)?.trainer.policy().to_bytes(&EnvSpec::default())?;
        let (mut policy, mut rng) = (PolicyFile::parse(&bytes)?.policy, Seed(0).rng());
        let (mut obs, mut action) = (ObsBuffer::default(), vec![0.0; spaces.action.width()]);
        obs.resize(&spaces.obs, 1);
        obs.view_mut().floats.fill_with(|| rng.normal());
        obs.view_mut().pixels.fill_with(|| rng.below(256) as u8);
        let act = || Ok((0..CALLS_PER_LOOK).try_for_each(|_| policy.act(obs.view(), &mut action))?);
        let rate = CALLS_PER_LOOK as f64 * calls_per_second(Duration::from_secs(1), act)?;
        Ok(Measurement { rate, notes: [("µs for each".into(), 1e6 / rate)].into() })
    }
}
