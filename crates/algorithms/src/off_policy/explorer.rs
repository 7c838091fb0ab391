use tallow_core::{Archive, Persist, Progress, Result, Rng, Space, Status};
use tallow_models::Head;

/// The ways in which one lane can explore. Each writes legal indices, or values within ±1.
#[non_exhaustive]
pub struct Explorer<'a> {
    /// How far the run has come.
    pub progress: Progress,
    /// The exploration stream.
    pub rng: &'a mut Rng,
    /// One standard normal value for each continuous action, correlated over time if the learner asks.
    pub noise: &'a [f32],
    /// The lane's mask of legal actions, which is empty if there is none.
    pub mask: &'a [f32],
    pub(super) head: &'a Head,
    pub(super) space: &'a Space,
}

impl Explorer<'_> {
    /// The best action, by the actor's `output`.
    pub fn best(&self, output: &[f32], action: &mut [f32]) {
        self.head.best(output, action);
    }

    /// A draw from the distribution that `output` stands for, made with [`noise`](Self::noise).
    pub fn draw(self, output: &[f32], action: &mut [f32]) {
        let mut noise = self.noise.iter().copied();
        self.head.draw_with(output, self.rng, |_| noise.next().unwrap_or_default(), action);
    }

    /// An action drawn uniformly.
    pub fn random(self, action: &mut [f32]) {
        self.space.draw_legal(self.rng, self.mask, action);
    }

    /// The best action, each of whose indices is drawn uniformly instead with the chance `epsilon`.
    pub fn epsilon_greedy(self, output: &[f32], epsilon: f64, action: &mut [f32]) {
        self.best(output, action);
        self.head.perturb(epsilon, self.mask, self.rng, action);
    }
}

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
