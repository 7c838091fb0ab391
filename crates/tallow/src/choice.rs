//! The algorithm that `auto` stands for.

use std::fmt;

use tallow_core::Spaces;
use tallow_policy::Stem;

/// Up to this many steps, each is worth learning from many times.
const FEW_STEPS: u64 = 300_000;

/// An algorithm that suits a problem. It depends only on the spaces and the number of steps.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Choice {
    /// The algorithm's name.
    pub algorithm: &'static str,
    /// Why it suits.
    pub reason: String,
}

impl Choice {
    /// The algorithms that may be chosen.
    pub(crate) const CANDIDATES: [&str; 3] = ["ppo", "dqn", "xqc"];

    pub(crate) fn for_memory() -> Self {
        Self { algorithm: "ppo", reason: "the policy is to be recurrent".into() }
    }

    pub(crate) fn for_start(algorithm: &'static str) -> Self {
        Self { algorithm, reason: "the policy to start from is its own".into() }
    }

    pub(crate) fn for_demonstrations() -> Self {
        Self {
            algorithm: "ppo",
            reason: "it clones any kind of action, and needs no rewards among the demonstrations".into(),
        }
    }

    /// The choice for a run of `steps` steps.
    pub fn new(spaces: &Spaces, steps: u64) -> Self {
        let action = &spaces.action;
        let (algorithm, reason) = if !action.is_continuous() && action.width() > 1 {
            ("ppo", "an action has several parts".into())
        } else if action.is_continuous() && spaces.obs.widths().pixels > 0 {
            ("ppo", "replay is slow for continuous actions from images".into())
        } else if spaces.obs.inputs().iter().any(|part| Stem::Auto.resolve(&part.space) == Stem::Grid) {
            ("ppo", "on a grid, a greedy policy easily gets stuck".into())
        } else if steps > FEW_STEPS {
            ("ppo", format!("{steps} steps are enough to learn without replay, which is faster"))
        } else if action.is_continuous() {
            ("xqc", format!("actions are continuous, and {steps} steps are few enough to need replay"))
        } else {
            ("dqn", format!("actions are discrete, and {steps} steps are few enough to need replay"))
        };
        Self { algorithm, reason }
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "auto chose {}, as {}", self.algorithm, self.reason)
    }
}
