use tallow_core::{Archive, Persist, Result, RunningStats, Steps};
use tallow_models::Encoder;

/// Divides rewards by the running standard deviation of the discounted return, as `VecNormalize` does.
pub struct RewardScale {
    gamma: f32,
    returns: Vec<f32>,
    stats: RunningStats,
}

impl RewardScale {
    pub fn new(lanes: usize, gamma: f64) -> Self {
        Self { gamma: gamma as f32, returns: vec![0.0; lanes], stats: RunningStats::new(1) }
    }

    pub fn observe(&mut self, steps: &Steps<'_>) {
        self.returns.iter_mut().zip(steps.reward).for_each(|(total, reward)| *total = self.gamma * *total + reward);
        self.stats.update(&self.returns);
        self.returns
            .iter_mut()
            .zip(steps.status)
            .filter(|(_, status)| status.ends_episode())
            .for_each(|(total, _)| *total = 0.0);
    }

    pub fn truncate_episodes(&mut self) {
        self.returns.fill(0.0);
    }

    /// Scales rewards that are each the sum of up to `steps` steps' rewards. Only single ones are clipped.
    pub fn apply(&self, rewards: &mut [f32], steps: usize) {
        // Returns that have all been equal say nothing of their scale.
        let variance = Some(self.stats.variance(0)).filter(|&variance| variance > 0.0).unwrap_or(1.0);
        let scale = (variance + 1e-8).sqrt().recip() as f32;
        let limit = if steps == 1 { Encoder::CLIP } else { f32::MAX };
        rewards.iter_mut().for_each(|reward| *reward = (*reward * scale).clamp(-limit, limit));
    }
}

impl Persist for RewardScale {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        archive.slice("discounted returns", &mut self.returns)?;
        self.stats.persist(archive)
    }
}

#[cfg(test)]
mod tests {
    use tallow_core::Status;

    use super::*;

    #[test]
    fn rewards_are_divided_by_the_deviation_of_returns_that_restart_with_each_episode() {
        let mut scale = RewardScale::new(1, 0.5);
        // The returns are 2, 5, 2 and 7: a variance of 4.5.
        for (reward, status) in
            [(2.0, Status::Running), (4.0, Status::Truncated), (2.0, Status::Running), (6.0, Status::Running)]
        {
            scale.observe(&Steps::new(&[0.0], &[0.0], &[reward], &[0.0], &[status]));
        }
        let mut rewards = [3.0, 1e3];
        scale.apply(&mut rewards, 1);
        assert!((rewards[0] - 2_f32.sqrt()).abs() < 1e-6 && rewards[1] == 10.0, "{rewards:?}");
    }
}
