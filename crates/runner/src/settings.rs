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
    /// Stop once an evaluation averages this much; or `none`.
    pub stop_eval_return: Option<f64>,
    /// Stop after this many evaluations in a row without a new best; or `none`.
    pub stop_patience: Option<u64>,
    /// Stop after this many seconds of training, less evaluation; or `none`.
    pub stop_seconds: Option<f64>,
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
            stop_eval_return: None,
            stop_patience: None,
            stop_seconds: None,
        }
    }

    /// Refuses values that are out of range.
    pub fn validate(&self) -> Result<()> {
        check::nonzero("steps", self.steps)?;
        check::count("eval_episodes", self.eval_episodes, Self::MAX_EVAL_EPISODES)?;
        for (key, goal) in [("stop_return", self.stop_return), ("stop_eval_return", self.stop_eval_return)] {
            goal.map_or(Ok(()), |goal| check::require(key, goal, goal.is_finite(), "a finite number, or none"))?;
        }
        self.stop_patience.map_or(Ok(()), |patience| check::nonzero("stop_patience", patience))?;
        self.stop_seconds.map_or(Ok(()), |seconds| check::positive("stop_seconds", seconds))?;
        let can_stop = self.eval_freq > 0 || (self.stop_eval_return.is_none() && self.stop_patience.is_none());
        check::require("eval_freq", 0, can_stop, "above 0 if `stop_eval_return` or `stop_patience` is set")
    }
}

impl Default for RunSettings {
    fn default() -> Self {
        Self::new(100_000, 0)
    }
}
