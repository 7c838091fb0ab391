use candle_core::Tensor;
use tallow_core::{Archive, Error, Obs, Persist, RunningStats, Space};

use crate::{Backend, Result};

/// Turns observations into a network's input.
///
/// An index becomes one-hot, pixels stay bytes, and a vector is standardised if that was asked for.
#[derive(Clone, Debug)]
pub struct Encoder {
    space: Space,
    stats: Option<RunningStats>,
    scaling: Vec<(f32, f32)>,
}

impl Encoder {
    /// Standardised values are clipped to this size, as in Stable-Baselines3.
    pub const CLIP: f32 = 10.0;

    /// With `normalize`, a continuous space is standardised by running statistics.
    pub fn new(space: &Space, normalize: bool) -> Self {
        let stats = (normalize && matches!(space, Space::Continuous { .. })).then(|| RunningStats::new(space.width()));
        Self::with_stats(space, stats)
    }

    pub(crate) fn with_stats(space: &Space, stats: Option<RunningStats>) -> Self {
        let mut encoder = Self { space: space.clone(), stats, scaling: Vec::new() };
        encoder.refresh();
        encoder
    }

    /// The running statistics, if observations are standardised.
    pub fn stats(&self) -> Option<&RunningStats> {
        self.stats.as_ref()
    }

    /// Each column's mean, and the reciprocal of its standard deviation; empty without statistics.
    pub fn scaling(&self) -> &[(f32, f32)] {
        &self.scaling
    }

    /// Adds observations to the statistics. Nothing else changes them.
    pub fn observe(&mut self, obs: Obs<'_>) {
        if let (Some(stats), Some(values)) = (&mut self.stats, obs.floats()) {
            stats.update(values);
            self.refresh();
        }
    }

    fn refresh(&mut self) {
        let Some(stats) = &self.stats else { return };
        let scaling = |column| (stats.mean(column) as f32, (stats.variance(column) + 1e-8).sqrt().recip() as f32);
        self.scaling.clear();
        self.scaling.extend((0..stats.width()).map(scaling));
    }

    /// The network's input: the observations themselves, or `features` overwritten with their encoding.
    pub fn encode<'a>(&self, obs: Obs<'a>, features: &'a mut Vec<f32>) -> Result<Obs<'a>> {
        features.clear();
        match (&self.space, obs) {
            (&Space::Discrete(choices), Obs::Floats(indices)) => {
                if !self.space.contains(indices) {
                    return Err(Error::Input(format!("an observation is not an index below {choices}")).into());
                }
                features.resize(indices.len() * choices, 0.0);
                features.chunks_exact_mut(choices).zip(indices).for_each(|(row, &index)| row[index as usize] = 1.0);
            }
            (_, Obs::Floats(values)) if self.stats.is_some() => {
                let standardise = |(value, (mean, scale)): (&f32, &(f32, f32))| {
                    ((value - mean) * scale).clamp(-Self::CLIP, Self::CLIP)
                };
                for row in values.chunks(self.scaling.len()) {
                    features.extend(row.iter().zip(&self.scaling).map(standardise));
                }
            }
            _ => return Ok(obs),
        }
        Ok(Obs::Floats(features))
    }

    /// The network's input as a tensor `[rows, inputs]`. Pixels reach the device as `u8`.
    pub fn tensor(&self, obs: Obs<'_>, backend: &Backend) -> Result<Tensor> {
        let shape = (obs.len() / self.space.width(), self.space.units());
        match self.encode(obs, &mut Vec::new())? {
            Obs::Floats(values) => backend.tensor(values, shape),
            pixels => Ok(Tensor::from_slice(&pixels.as_bytes()[..shape.0 * shape.1], shape, backend.device())?),
        }
    }
}

impl Persist for Encoder {
    fn persist(&mut self, archive: &mut Archive<'_>) -> tallow_core::Result<()> {
        self.stats.persist(archive)?;
        self.refresh();
        Ok(())
    }
}
