use tallow_core::{Archive, Auto, Persist, Result, RunningStats, Steps};
use tallow_models::Encoder;

use crate::Share;

/// What rewards are divided by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// The standard deviation of the discounted return, after which they are clipped, as in `VecNormalize`.
    Clipped,
    /// That deviation, with no constant that has a unit.
    Return,
    /// The root mean square of the rewards that are not 0. Temperatures are usually chosen for rewards of about 1.
    Reward,
}

impl Measure {
    /// The one that the setting `normalize` asks for, where `auto` stands for `scale_free`.
    pub fn of(normalize: Auto<bool>, scale_free: Self) -> Option<Self> {
        normalize.fixed().map_or(Some(scale_free), |normalize| normalize.then_some(Self::Clipped))
    }
}

/// Divides rewards by a running measure of their size.
#[derive(Clone)]
pub struct RewardScale {
    measure: Measure,
    gamma: f32,
    returns: Vec<f32>,
    /// Of the returns or of the rewards, whichever is measured.
    stats: RunningStats,
    /// The size of the largest reward so far.
    largest: f32,
    /// What no scaled return may pass, if anything.
    bound: Option<f32>,
    /// The size of the largest return so far, which only a bound needs.
    largest_return: f32,
}

impl RewardScale {
    pub fn new(measure: Measure, lanes: usize, gamma: f64) -> Self {
        let (returns, stats) = (vec![0.0; lanes], RunningStats::new(1));
        Self { measure, gamma: gamma as f32, returns, stats, largest: 0.0, bound: None, largest_return: 0.0 }
    }

    /// Divides by more, where that keeps every return so far within ±`bound`, as in FlashSAC.
    pub fn within(self, bound: f64) -> Self {
        Self { bound: Some(bound as f32), ..self }
    }

    pub fn observe(&mut self, steps: &Steps<'_>) {
        self.returns.iter_mut().zip(steps.reward).for_each(|(total, reward)| *total = self.gamma * *total + reward);
        match self.measure {
            Measure::Clipped | Measure::Return => self.stats.update(&self.returns),
            Measure::Reward => {
                steps.reward.iter().filter(|&&reward| reward != 0.0).for_each(|&reward| self.stats.update(&[reward]));
            }
        }
        let largest = |so_far: f32, values: &[f32]| values.iter().fold(so_far, |most, value| most.max(value.abs()));
        self.largest = largest(self.largest, steps.reward);
        self.largest_return = largest(self.largest_return, &self.returns);
        self.returns
            .iter_mut()
            .zip(steps.status)
            .filter(|(_, status)| status.ends_episode())
            .for_each(|(total, _)| *total = 0.0);
    }

    /// Has `observe` add the steps of one lane that is none of its own.
    pub fn with_one_lane<T>(&mut self, observe: impl FnOnce(&mut Self) -> T) -> T {
        let returns = std::mem::replace(&mut self.returns, vec![0.0]);
        let outcome = observe(self);
        self.returns = returns;
        outcome
    }

    /// Goes on from what `other` has seen, if it measures the same.
    pub fn take_on(&mut self, other: &Self) {
        if self.measure == other.measure {
            *self = Self { returns: self.returns.clone(), gamma: self.gamma, bound: self.bound, ..other.clone() };
        }
    }

    pub fn truncate_episodes(&mut self) {
        self.returns.fill(0.0);
    }

    /// What rewards are multiplied by, but for any bound.
    fn factor(&self) -> f32 {
        let variance = if self.stats.count() > 1 { self.stats.variance(0) } else { 0.0 };
        let size = match self.measure {
            // Returns that have all been equal say nothing of their scale.
            Measure::Clipped => return (if variance > 0.0 { variance } else { 1.0 } + 1e-8).sqrt().recip() as f32,
            Measure::Return => variance.sqrt(),
            Measure::Reward => variance.sqrt().hypot(self.stats.mean(0)),
        };
        // Clipping would change which policy is best, so an outlier makes all rewards smaller instead.
        (size.max(f64::from(self.largest / Encoder::CLIP)).recip() as f32).min(f32::MAX)
    }

    /// Scales rewards that are each the sum of up to `steps` steps' rewards.
    ///
    /// A sum is clipped as a single reward is, unless none of its terms can need that.
    pub fn apply(&self, rewards: &mut [f32], steps: usize) {
        let scale = self.factor().min(self.bound.map_or(f32::MAX, |bound| bound / self.largest_return));
        let clips = self.measure == Measure::Clipped && (steps == 1 || self.largest * scale > Encoder::CLIP);
        let limit = if clips { Encoder::CLIP } else { f32::MAX };
        rewards.iter_mut().for_each(|reward| *reward = (*reward * scale).clamp(-limit, limit));
    }

    pub fn persist_share(&mut self, share: Share, archive: &mut Archive<'_>) -> Result<()> {
        match share {
            Share::Learned => {
                archive.value("largest reward", &mut self.largest).and_then(|()| self.persist_returns(archive))
            }
            Share::Lanes => archive.slice("discounted returns", &mut self.returns),
            Share::Buffer => Ok(()),
        }
    }

    /// Saves or restores what is known of past returns.
    fn persist_returns(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        if self.measure != Measure::Clipped {
            archive.expect("rewards are free of scale", &true)?;
        }
        self.stats.persist(archive)?;
        self.bound.map_or(Ok(()), |_| archive.value("largest return", &mut self.largest_return))
    }
}

impl Persist for RewardScale {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        archive.expect_description("gamma", &self.gamma)?;
        archive.description("largest reward", &mut self.largest)?;
        archive.slice("discounted returns", &mut self.returns)?;
        self.persist_returns(archive)
    }
}

#[cfg(test)]
mod tests {
    use tallow_core::Status;

    use super::*;

    #[test]
    fn rewards_are_divided_by_the_deviation_of_returns_that_restart_with_each_episode() {
        let mut scale = RewardScale::new(Measure::Clipped, 1, 0.5);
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

    #[test]
    fn a_measure_that_is_free_of_scale_skips_zeros_and_shrinks_for_an_outlier_in_place_of_clipping() {
        let scaled = |measure, seen: &[f32], unit: f32| {
            let mut scale = RewardScale::new(measure, 1, 0.0);
            for reward in seen {
                scale.observe(&Steps::new(&[0.0], &[0.0], &[reward * unit], &[0.0], &[Status::Running]));
            }
            let mut rewards = [100.0 * unit];
            scale.apply(&mut rewards, 1);
            rewards[0]
        };
        let rare = [vec![0.0; 9_999], vec![50.0]].concat();
        for unit in [1e-9, 1.0, 1e9] {
            for (measure, seen, expected) in [
                (Measure::Reward, &[0.0, 1.0, 0.0, -7.0][..], 20.0),
                (Measure::Reward, &rare, 2.0),
                (Measure::Return, &[3.0, 7.0], 50.0),
                (Measure::Return, &rare, 20.0),
            ] {
                assert!((scaled(measure, seen, unit) - expected).abs() < 1e-4, "{measure:?} in units of {unit}");
            }
        }
    }

    #[test]
    fn a_bound_applies_only_where_a_return_would_pass_it() {
        // The returns are −6 and −8: a deviation of 1.
        for (bound, expected) in [(2.0, 0.25), (10.0, 1.0)] {
            let mut scale = RewardScale::new(Measure::Clipped, 1, 0.5).within(bound);
            for reward in [-6.0, -5.0] {
                scale.observe(&Steps::new(&[0.0], &[0.0], &[reward], &[0.0], &[Status::Running]));
            }
            let mut rewards = [1.0];
            scale.apply(&mut rewards, 1);
            assert_eq!(rewards, [expected]);
        }
    }

    #[test]
    fn a_sum_that_may_hold_an_outlier_is_bounded_and_one_of_ordinary_rewards_is_not() {
        for (usual, last, sum, expected) in [(0.0, 1.0, 1.0, 10.0), (1.0, -1.0, 100.0, 100.0)] {
            let mut scale = RewardScale::new(Measure::Clipped, 1, 0.0);
            for reward in (0..10_000).map(|step| usual * [1.0, -1.0][step % 2]).chain([last]) {
                scale.observe(&Steps::new(&[0.0], &[0.0], &[reward], &[0.0], &[Status::Running]));
            }
            let mut sums = [sum];
            scale.apply(&mut sums, 200);
            assert!((sums[0] - expected).abs() < 1e-3, "{sums:?}");
        }
    }
}
