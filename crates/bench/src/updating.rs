use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;
use tallow::Job;
use tallow_envs::{Action, Env, Outcome, Pixels, Rng, Serial, Space, Spaces};
use toml::Table;

use crate::measure::{Measurement, calls_per_second};

const ACTIONS: usize = 6;

/// Atari's spaces, or else HalfCheetah's.
pub fn spaces(pixels: bool) -> Spaces {
    if pixels {
        Spaces::new(Space::Pixels(Pixels { frames: 4, height: 84, width: 84, channels: 1 }), Space::Discrete(ACTIONS))
    } else {
        Spaces::new(Space::bounded(17, -1.0, 1.0), Space::bounded(ACTIONS, -1.0, 1.0))
    }
}

/// Updates alone, on an environment that costs almost nothing and needs no Python.
#[derive(Deserialize)]
pub struct Updating {
    pub algorithm: String,
    /// Atari's spaces, or else HalfCheetah's.
    pub pixels: bool,
}

impl Updating {
    pub fn measure(&self, settings: &Table, device: &str, with_notes: bool) -> Result<Measurement> {
        let job = Job::new(&self.algorithm, "noise").config(settings.clone())?;
        let job = job.set("steps", i64::MAX).set("eval_freq", 0).set("log_freq", 0).set("device", device);
        let mut measurement = Measurement { rate: self.rate(&job)?, ..Default::default() };
        if with_notes && device == "cuda" {
            measurement.notes.insert("per s with cuda_graphs".into(), self.rate(&job.set("cuda_graphs", true))?);
        }
        Ok(measurement)
    }

    fn rate(&self, job: &Job) -> Result<f64> {
        let mut trainer = if self.pixels {
            job.prepare_on(|lanes| Serial::new(lanes, || Screen(0)))?.trainer
        } else {
            job.prepare_on(|lanes| Serial::new(lanes, || Body(0.0)))?.trainer
        };
        let mut round = || {
            let before = trainer.summary().updates;
            while trainer.summary().updates == before && trainer.step()? {}
            anyhow::Ok(trainer.summary().updates - before)
        };
        // Each round starts by acting, which waits for the device to finish the round before.
        Ok(round()? as f64 * calls_per_second(Duration::from_secs(3), || round().map(drop))?)
    }
}

/// A stack of frames, each of one shade.
struct Screen(u32);

impl Env for Screen {
    type Obs = u8;

    fn spaces(&self) -> Spaces {
        spaces(true)
    }

    fn reset(&mut self, _: &mut Rng) {}

    fn step(&mut self, _: Action<'_>, rng: &mut Rng) -> Outcome {
        self.0 = self.0 << 8 | rng.below(256) as u32;
        Outcome::new(rng.normal(), false)
    }

    fn observe(&self, obs: &mut [u8]) {
        obs.chunks_mut(84 * 84).zip(self.0.to_be_bytes()).for_each(|(frame, shade)| frame.fill(shade));
    }
}

/// Seventeen equal values.
struct Body(f32);

impl Env for Body {
    type Obs = f32;

    fn spaces(&self) -> Spaces {
        spaces(false)
    }

    fn reset(&mut self, _: &mut Rng) {}

    fn step(&mut self, _: Action<'_>, rng: &mut Rng) -> Outcome {
        self.0 = rng.uniform(-1.0, 1.0) as f32;
        Outcome::new(rng.normal(), false)
    }

    fn observe(&self, obs: &mut [f32]) {
        obs.fill(self.0);
    }
}
