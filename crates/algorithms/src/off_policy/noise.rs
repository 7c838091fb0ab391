//! Exploration noise that persists from step to step.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tallow_core::{Archive, Persist, Result, Rng, Status, check};

/// Standard normal noise whose correlation from one step to the next is ρ: εₜ = ρ·εₜ₋₁ + √(1 − ρ²)·ξₜ.
///
/// This is red noise. Unlike white noise, it pushes one way for long enough to get somewhere
/// (Eberhard et al. 2023). Each episode starts it afresh.
pub(super) struct ColouredNoise {
    correlation: f32,
    width: usize,
    /// Each lane's last values; NaN at the start of an episode.
    values: Vec<f32>,
}

impl ColouredNoise {
    pub fn new(lanes: usize, width: usize, correlation: f64) -> Self {
        Self { correlation: correlation as f32, width, values: vec![f32::NAN; lanes * width] }
    }

    pub fn next(&mut self, lane: usize, rng: &mut Rng) -> &[f32] {
        let (keep, fresh) = (self.correlation, (1.0 - self.correlation.powi(2)).sqrt());
        let values = &mut self.values[lane * self.width..][..self.width];
        for value in &mut *values {
            *value = if value.is_nan() { rng.normal() } else { keep * *value + fresh * rng.normal() };
        }
        values
    }

    pub fn end_episodes(&mut self, status: impl Iterator<Item = Status>) {
        let lanes = self.values.chunks_exact_mut(self.width.max(1)).zip(status);
        lanes.filter(|(_, status)| status.ends_episode()).for_each(|(values, _)| values.fill(f32::NAN));
    }
}

impl Persist for ColouredNoise {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        archive.slice("exploration noise", &mut self.values)
    }
}

/// Noise x that is added to continuous actions, in units of half their range: x ← x + `pull`·(`mean` − x) + `sigma`·ξ.
///
/// Each episode starts it at 0. A `pull` of 1 gives independent draws, and a small one an Ornstein-Uhlenbeck process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ActionNoise {
    /// One value for all of an action's, or one for each.
    pub mean: Vec<f64>,
    /// Likewise.
    pub sigma: Vec<f64>,
    /// From 0 to 1.
    pub pull: f64,
}

impl ActionNoise {
    pub(super) fn validate(&self, width: usize) -> Result<()> {
        let fits = |values: &[f64]| [1, width].contains(&values.len()) && values.iter().all(|value| value.is_finite());
        let holds = width > 0 && fits(&self.mean) && fits(&self.sigma) && (0.0..=1.0).contains(&self.pull);
        let expected = format_args!(
            "for {width} continuous values: one finite mean and sigma for all or for each, and a pull up to 1"
        );
        check::require("action_noise", format_args!("{self:?}"), holds, expected)
    }

    /// Moves one lane's `noise` on, and adds it to its `action`.
    pub(super) fn add(&self, noise: &mut [f32], rng: &mut Rng, action: &mut [f32]) {
        let laws = self.mean.iter().cycle().zip(self.sigma.iter().cycle());
        for ((noise, action), (&mean, &sigma)) in noise.iter_mut().zip(action).zip(laws) {
            *noise += self.pull as f32 * (mean as f32 - *noise) + sigma as f32 * rng.normal();
            *action = (*action + *noise).clamp(-1.0, 1.0);
        }
    }
}

#[cfg(test)]
mod tests {
    use tallow_core::{Seed, mean_and_variance};

    use super::*;

    #[test]
    fn noise_has_unit_variance_and_is_correlated_only_within_an_episode() {
        for (status, expected) in [(Status::Running, 0.8), (Status::Truncated, 0.0)] {
            let (mut noise, mut rng) = (ColouredNoise::new(1, 1, 0.8), Seed(0).rng());
            let draw = |_| {
                noise.end_episodes([status].into_iter());
                noise.next(0, &mut rng)[0]
            };
            let values: Vec<_> = (0..100_000).map(draw).collect();
            let (correlation, _) = mean_and_variance(values.windows(2).map(|pair| pair[0] * pair[1]));
            let (_, variance) = mean_and_variance(values.iter().copied());
            assert!(
                (variance - 1.0).abs() < 0.03 && (correlation - expected).abs() < 0.03,
                "{variance}, {correlation}"
            );
        }
    }
}
