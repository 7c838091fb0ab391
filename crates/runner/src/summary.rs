use std::fmt;

use serde::{Deserialize, Serialize};
use tallow_core::Figure;

use crate::{Finding, StopRule};

/// Why a run stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ending {
    /// It took all its steps.
    Completed,
    /// A [`StopRule`] or an observer stopped it.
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
    /// The setting that stopped it early, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped_by: Option<StopRule>,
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
    /// The last policy's mean return.
    ///
    /// Once the run has ended, this and `best_return` are from episodes that played no part in choosing a policy.
    /// Until then they are from those on which policies are compared, and have no errors.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mean_return: Option<f64>,
    /// Its standard error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mean_return_error: Option<f64>,
    /// The best policy's mean return.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub best_return: Option<f64>,
    /// Its standard error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub best_return_error: Option<f64>,
    /// The step at which the best policy was taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub best_env_steps: Option<u64>,
    /// The share of the last policy's episodes that succeeded, if the environment says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub success_rate: Option<f64>,
    /// That of the best policy's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub best_success_rate: Option<f64>,
    /// The episodes behind each final score.
    #[serde(default)]
    pub scored_episodes: usize,
    /// How many of the last policy's were cut off, and scored as they stood.
    #[serde(default)]
    pub cut_episodes: usize,
    /// How many of the best policy's were.
    #[serde(default)]
    pub best_cut_episodes: usize,
    /// Signs that the run has not learned what it should, once it has ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    /// The steps at which the episodes under way were lost, and new ones started.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub restarts: Vec<u64>,
    /// The settings that were changed on the way.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
}

/// A setting that was changed in the course of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    /// The step from which the new value applied.
    pub env_steps: u64,
    /// The setting.
    pub key: String,
    /// Its old value.
    pub from: serde_json::Value,
    /// Its new one.
    pub to: serde_json::Value,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` was changed from {} to {}", self.key.escape_debug(), self.from, self.to)
    }
}

impl Summary {
    /// The last policy's mean return, with its error.
    pub fn last_score(&self) -> Option<Figure> {
        self.mean_return.map(|mean| Figure::new(mean).within(self.mean_return_error))
    }

    /// The best policy's.
    pub fn best_score(&self) -> Option<Figure> {
        self.best_return.map(|mean| Figure::new(mean).within(self.best_return_error))
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} steps and {} updates in {:.1} s", self.env_steps, self.updates, self.train_seconds)?;
        let training = self.recent_return.map(Figure::new);
        let scores = [("training", training), ("evaluation", self.last_score()), ("best", self.best_score())];
        scores.iter().try_for_each(|(name, score)| score.map_or(Ok(()), |score| write!(f, ", {name} return {score}")))
    }
}
