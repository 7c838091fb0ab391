use tallow_core::{Progress, Rng, Space};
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
