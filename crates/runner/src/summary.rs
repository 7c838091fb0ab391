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
