//! From the returns of a policy and its rivals, on the same starts, to findings.

use tallow_core::mean_and_variance;

use super::{Finding, Rival};

/// Normal deviates for claiming a difference, which several pairs have a chance to show, and for bounding one.
const TO_CLAIM: f64 = 3.0;
const TO_BOUND: f64 = 2.0;
/// A difference matters from this share of the spread between the highest and the lowest mean.
const MARGIN: f64 = 0.25;

pub struct Returns {
    pub ours: Vec<f64>,
    pub rivals: Vec<(Rival, Vec<f64>)>,
}

/// The mean difference between two ways to play, on the starts that both played.
struct Lead {
    mean: f64,
    error: f64,
    freedom: f64,
}

impl Lead {
    fn of(first: &[f64], second: &[f64]) -> Self {
        let (mean, variance) = mean_and_variance(first.iter().zip(second).map(|(first, second)| first - second));
        let freedom = (first.len().min(second.len()) - 1) as f64;
        Self { mean, error: (variance / freedom).sqrt(), freedom }
    }

    fn reach(&self, deviates: f64) -> f64 {
        student(deviates, self.freedom) * self.error
    }

    fn is_clear(&self) -> bool {
        self.mean > self.reach(TO_CLAIM)
    }
}

/// Student's t with the tail of the normal deviate `z`, from z² ≈ (ν − ½) ln(1 + t²/ν) (Wallace 1959).
fn student(z: f64, freedom: f64) -> f64 {
    (freedom * (z * z / (freedom - 0.5)).exp_m1()).sqrt()
}

fn mean(returns: &[f64]) -> f64 {
    mean_and_variance(returns.iter().copied()).0
}

impl Returns {
    /// A failure to show a lead is not enough: the lead must be shown to be small, and actions to matter.
    ///
    /// They do if two ways to play clearly differ, or if `more_is_possible`.
    pub fn findings(&self, more_is_possible: bool) -> Vec<Finding> {
        let all = || self.rivals.iter().map(|(_, returns)| &returns[..]).chain([&self.ours[..]]);
        let leads = || all().flat_map(|first| all().map(move |second| Lead::of(first, second)));
        let actions_matter = more_is_possible || leads().any(|lead| lead.is_clear());
        let spread = leads().map(|lead| lead.mean).fold(0.0, f64::max);

        let (sampling, blind): (Vec<_>, Vec<_>) = self.rivals.iter().partition(|(rival, _)| *rival == Rival::Sampling);
        let is_far_ahead = |lead: Lead| !blind.is_empty() && lead.is_clear() && lead.mean > MARGIN * spread;
        let is_no_lead = |lead: Lead| lead.mean <= lead.error && lead.mean + lead.reach(TO_BOUND) <= MARGIN * spread;
        let sampling = sampling.iter().find(|(_, theirs)| is_far_ahead(Lead::of(theirs, &self.ours)));
        let blind = blind.iter().find(|(_, theirs)| actions_matter && is_no_lead(Lead::of(&self.ours, theirs)));
        let finding = |(rival, theirs): &&(Rival, Vec<f64>)| Finding {
            rival: rival.clone(),
            rival_return: mean(theirs),
            policy_return: mean(&self.ours[..theirs.len()]),
            episodes: theirs.len(),
        };
        blind.into_iter().chain(sampling).map(finding).collect()
    }
}

#[cfg(test)]
mod tests {
    use tallow_core::Seed;

    use super::*;

    #[test]
    fn students_t_is_close_to_its_tables() {
        for (z, freedom, expected) in [(1.96, 4.0, 2.776), (1.96, 30.0, 2.042), (3.09, 9.0, 4.297)] {
            assert!((student(z, freedom) / expected - 1.0).abs() < 0.02, "{z}, {freedom}");
        }
    }

    /// In how many of 2,000 runs there is a finding, if the policy, random play, a constant and sampling have these means.
    fn alarms(episodes: usize, means: [f64; 4]) -> usize {
        let mut rng = Seed(0).rng();
        let has_finding = |_: &u32| {
            let [ours, theirs @ ..] =
                means.map(|mean| (0..episodes).map(|_| mean + f64::from(rng.normal())).collect::<Vec<_>>());
            let rivals = [Rival::Random, Rival::Constant(vec![0.0]), Rival::Sampling].into_iter().zip(theirs).collect();
            !Returns { ours, rivals }.findings(false).is_empty()
        };
        (0..2_000).filter(has_finding).count()
    }

    #[test]
    fn noise_seldom_raises_an_alarm_and_does_not_hide_a_failure() {
        for episodes in [3, 10, 50] {
            for lead in [0.0, 0.3, 1.0, 5.0] {
                let count = alarms(episodes, [lead, 0.0, 0.0, lead]);
                assert!(count < 30, "{count} alarms with {episodes} episodes and a lead of {lead}");
            }
        }
        assert!(alarms(20, [0.0, 2.0, 0.0, 0.0]) > 1_900);
        assert!(alarms(20, [0.0, -5.0, 0.0, 0.0]) > 1_500);
        assert!(alarms(20, [3.0, 0.0, 0.0, 6.0]) > 1_900);
    }
}
