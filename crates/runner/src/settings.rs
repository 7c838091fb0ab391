use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tallow_core::{Auto, Result, check};

/// How long a run lasts, and what happens along the way. All intervals count environment steps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RunSettings {
    /// Environment steps to take, over all environments.
    pub steps: u64,
    /// The root of all random streams. From Rust, give the agent's `Setup` the same one.
    pub seed: u64,
    /// Steps between evaluations, with one more at the end; 0 for none.
    pub eval_freq: u64,
    /// Episodes in each evaluation.
    pub eval_episodes: usize,
    /// Steps between rows of the logs, with one more at the end; 0 for none.
    pub log_freq: u64,
    /// Steps between checkpoints, with one more at the end; 0 for none unless interrupted; `auto` spends about 1% of the time.
    pub checkpoint_freq: Auto<u64>,
    /// Stop once the last 100 training episodes average this much; or `none`.
    pub stop_return: Option<f64>,
}

impl RunSettings {
    /// The most episodes in one evaluation.
    pub(crate) const MAX_EVAL_EPISODES: usize = 1_000_000;

    /// The defaults, for a run of `steps` environment steps.
    pub fn new(steps: u64, seed: u64) -> Self {
        Self {
            steps,
            seed,
            eval_freq: 10_000,
            eval_episodes: 10,
            log_freq: 1_000,
            checkpoint_freq: Auto::Auto,
            stop_return: None,
        }
    }

    /// Refuses values that are out of range.
    pub fn validate(&self) -> Result<()> {
        check::nonzero("steps", self.steps)?;
        check::count("eval_episodes", self.eval_episodes, Self::MAX_EVAL_EPISODES)?;
        self.stop_return
            .map_or(Ok(()), |goal| check::require("stop_return", goal, goal.is_finite(), "a finite number, or none"))
    }
}

impl Default for RunSettings {
    fn default() -> Self {
        Self::new(100_000, 0)
    }
}
