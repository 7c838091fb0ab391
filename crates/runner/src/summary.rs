use std::fmt;

use serde::{Deserialize, Serialize};

/// Why a run stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ending {
    /// It took all its steps.
    Completed,
    /// It reached `stop_return`, or an observer stopped it.
    Stopped,
    /// It was interrupted, and can be resumed.
    Interrupted,
}

/// What a run achieved. A run folder holds it as `summary.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// Why the run stopped; `None` while it goes on.
    pub ending: Option<Ending>,
    /// Environment steps taken.
    pub env_steps: u64,
    /// Minibatches trained on.
    pub updates: u64,
    /// Training episodes finished.
    pub episodes: u64,
    /// Time in the loop, less evaluation.
    pub train_seconds: f64,
    /// The mean return of the last 100 training episodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recent_return: Option<f64>,
    /// The mean return in the latest evaluation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mean_return: Option<f64>,
    /// The highest mean return in any evaluation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub best_return: Option<f64>,
    /// The step of that evaluation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub best_env_steps: Option<u64>,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} steps and {} updates in {:.1} s", self.env_steps, self.updates, self.train_seconds)?;
        let scores = [("training", self.recent_return), ("evaluation", self.mean_return), ("best", self.best_return)];
        scores
            .iter()
            .try_for_each(|(name, score)| score.map_or(Ok(()), |score| write!(f, ", {name} return {score:.2}")))
    }
}
