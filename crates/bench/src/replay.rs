use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Deserialize;
use tallow_replay::{
    Batch, Persist, Pixels, Replay, ReplaySettings, Rng, Sampling, Seed, Space, Spaces, Status, Steps,
};

use crate::measure::{Measurement, calls_per_second, resident_bytes};

/// Sampling from a full buffer of vectors, and updating priorities if it has them.
#[derive(Deserialize)]
pub struct Vectors {
    sampling: Sampling,
    size: usize,
}

/// The same for stacks of Atari's size, and the memory that they take.
#[derive(Deserialize)]
pub struct Frames {
    size: usize,
    episode_steps: usize,
}

struct Sampler {
    batch: Batch,
    rng: Rng,
    priorities: Vec<f32>,
}

impl Sampler {
    fn new(rows: usize) -> Self {
        Self { batch: Batch::default(), rng: Seed(0).rng(), priorities: vec![0.0; rows] }
    }

    fn round(&mut self, replay: &mut Replay) -> Result<()> {
        replay.sample(self.priorities.len(), &mut self.rng, &mut self.batch)?;
        if replay.settings().sampling != Sampling::Uniform {
            self.priorities.fill_with(|| self.rng.uniform(0.01, 1.01) as f32);
            replay.update_priorities(&self.batch.ids, &self.priorities)?;
        }
        Ok(())
    }

    /// Samples per second.
    fn time(&mut self, replay: &mut Replay) -> Result<f64> {
        replay.set_importance_exponent(0.4)?;
        Ok(calls_per_second(Duration::from_secs(2), || self.round(replay))? * self.priorities.len() as f64)
    }
}

impl Vectors {
    pub fn measure(&self, with_notes: bool) -> Result<Measurement> {
        let rate = self.at_size(self.size)?;
        let mut notes = Measurement::default().notes;
        for (label, size) in
            [("0.1M", 100_000), ("1M", 1_000_000), ("10M", 10_000_000)].into_iter().filter(|_| with_notes)
        {
            notes.insert(
                format!("ns a sample at {label}"),
                1e9 / if size == self.size { rate } else { self.at_size(size)? },
            );
        }
        Ok(Measurement { rate, notes })
    }

    fn at_size(&self, size: usize) -> Result<f64> {
        let spaces = Spaces::new(Space::bounded(17, 0.0, 1.0), Space::bounded(6, 0.0, 1.0));
        let mut replay = Replay::new(&spaces, ReplaySettings::new(size).with_sampling(self.sampling))?;
        let mut rng = Seed(1).rng();
        let push = |replay: &mut Replay| {
            replay.push(&Steps::new(&[0.5; 17], &[0.5; 6], &[0.5], &[0.5; 17], &[Status::Running]))
        };
        for id in 0..size as u64 {
            push(&mut replay)?;
            replay.update_priorities(&[id], &[rng.uniform(0.01, 1.01) as f32])?;
        }
        Sampler::new(256).time(&mut replay)
    }
}

impl Frames {
    pub fn measure(&self) -> Result<Measurement> {
        let (pixels, before) = (Pixels { frames: 4, height: 84, width: 84, channels: 1 }, resident_bytes()?);
        let settings = ReplaySettings::new(self.size).with_returns(3, 0.99).with_sampling(Sampling::Proportional);
        let mut replay = Replay::new(&Spaces::new(Space::Pixels(pixels), Space::Discrete(6)), settings)?;
        // Five frames, of which the first four are the observation and the last four its successor. No two are equal.
        let (frame, mut window, mut time) = (pixels.frame_len(), vec![0_u8; 5 * pixels.frame_len()], 0_usize);
        let mut push = |replay: &mut Replay| {
            window.copy_within(frame.., 0);
            if time.is_multiple_of(self.episode_steps) {
                window.chunks_exact_mut(frame).for_each(|frame| frame[..8].copy_from_slice(&(!time).to_le_bytes()));
            }
            time += 1;
            window[4 * frame..][..8].copy_from_slice(&time.to_le_bytes());
            let status = [Status::from_flags(time.is_multiple_of(self.episode_steps), false)];
            replay.push(&Steps::new(&window[..4 * frame], &[0.0], &[0.0], &window[frame..], &status))
        };
        (0..self.size + self.size / 10).try_for_each(|_| push(&mut replay))?;
        let bytes = (resident_bytes()? - before) / self.size as f64;
        let rate = Sampler::new(32).time(&mut replay)?;

        let (folder, started) = (tempfile::tempdir()?, Instant::now());
        let mut saving_bytes = 0.0;
        tallow_runner::write_atomically(&folder.path().join("buffer"), |file| {
            let mut file = tallow_core::Sealer::new(file);
            replay.persist(&mut tallow_replay::Archive::saving(&mut file))?;
            saving_bytes = resident_bytes().unwrap_or(f64::NAN) - before - bytes * self.size as f64;
            Ok(file.seal().map(drop)?)
        })?;
        let notes = [
            ("bytes a transition", bytes),
            ("seconds to save", started.elapsed().as_secs_f64()),
            ("MB more while saving", saving_bytes / 1e6),
        ];
        Ok(Measurement { rate, notes: notes.map(|(name, value)| (name.into(), value)).into() })
    }
}
