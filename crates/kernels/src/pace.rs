//! Whether sharing some repeated work pays. For small work that depends on the machine and its load, so it is tried.

use std::time::Duration;

/// Work that takes this long is always shared.
const SURELY_PAYS: Duration = Duration::from_millis(1);
/// A trial of either way lasts at least this long, and has at least `TRIAL_PAIRS` pairs of rounds.
const TRIAL: Duration = Duration::from_millis(1);
const TRIAL_PAIRS: u32 = 4;
/// The quicker way is then kept for this many times as long as both trials took.
const KEPT_FOR: u32 = 50;

/// Rounds are timed in pairs, since two kinds may alternate, and a way's time is that of its quickest pair.
#[derive(Debug, Default)]
pub struct Pace {
    stage: Stage,
    rounds: u32,
    spent: Duration,
    previous: Duration,
    quickest: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default)]
enum Stage {
    #[default]
    TryingShared,
    TryingAlone {
        shared: Duration,
        spent: Duration,
    },
    Keeping {
        is_shared: bool,
        lasts: Duration,
    },
}

impl Pace {
    /// Whether to share the next round.
    pub fn shares(&self) -> bool {
        matches!(self.stage, Stage::TryingShared | Stage::Keeping { is_shared: true, .. })
    }

    /// Notes the time that a round `took`.
    pub fn note(&mut self, took: Duration) {
        let pair = std::mem::replace(&mut self.previous, took) + took;
        (self.rounds, self.spent) = (self.rounds.saturating_add(1), self.spent + took);
        if self.rounds < 2 {
            return;
        }
        let quickest = *self.quickest.insert(self.quickest.map_or(pair, |quickest| quickest.min(pair)));
        let is_tried = self.spent >= TRIAL && self.rounds >= 2 * TRIAL_PAIRS;
        let stage = match self.stage {
            Stage::TryingShared if is_tried && quickest >= 2 * SURELY_PAYS => Stage::TryingShared,
            Stage::TryingShared if is_tried => Stage::TryingAlone { shared: quickest, spent: self.spent },
            Stage::TryingAlone { shared, spent } if is_tried => {
                Stage::Keeping { is_shared: shared < quickest, lasts: KEPT_FOR * (spent + self.spent) }
            }
            Stage::Keeping { lasts, .. } if self.spent >= lasts => Stage::TryingShared,
            _ => return,
        };
        *self = Self { stage, ..Self::default() };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nearly_all_rounds_go_the_quicker_way_even_after_that_changes() {
        let mut pace = Pace::default();
        for (shared, alone) in [(30, 50), (70, 50), (5_000, 50_000), (200, 210)] {
            let mut round = |index: u64| {
                let shares = pace.shares();
                pace.note(Duration::from_micros((1 + index % 2) * if shares { shared } else { alone }));
                shares == (shared < alone)
            };
            assert!((0..100_000).filter(|&index| round(index)).count() > 95_000, "{shared} against {alone}");
        }
    }
}
