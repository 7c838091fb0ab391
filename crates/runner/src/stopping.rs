//! The rules that end a run before its last step.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Run;

/// A setting that can stop a run early.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum StopRule {
    /// `stop_return`.
    #[serde(rename = "stop_return")]
    Return,
    /// `stop_eval_return`.
    #[serde(rename = "stop_eval_return")]
    EvalReturn,
    /// `stop_patience`.
    #[serde(rename = "stop_patience")]
    Patience,
    /// `stop_seconds`.
    #[serde(rename = "stop_seconds")]
    Seconds,
}

/// The setting's name.
impl fmt::Display for StopRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What the rules remember.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stops {
    /// The rule that has stopped the run, until that is extended.
    pub by: Option<StopRule>,
    /// The values of these two settings that have stopped the run.
    eval_return: Option<f64>,
    seconds: Option<f64>,
    /// Evaluations since the last new best, or since patience last ran out.
    stale: u64,
    /// The step of the latest evaluation. One that is interrupted is played again, and must count once.
    evaluated_at: u64,
}

/// Whether `value` has come to a `goal` that is not the one already `reached`.
fn reaches(goal: Option<f64>, reached: &mut Option<f64>, value: impl FnOnce() -> f64) -> bool {
    let is_new = goal != *reached && goal.is_some_and(|goal| value() >= goal);
    if is_new {
        *reached = goal;
    }
    is_new
}

impl Run {
    fn stop_by(&mut self, rule: StopRule) {
        if self.ending.is_none() {
            self.history.stops.by = Some(rule);
            self.stop();
        }
    }

    pub(crate) fn stop_on_return(&mut self) {
        let mut reached = self.history.reached;
        if reaches(self.settings.stop_return, &mut reached, || self.recent_return()) {
            self.history.reached = reached;
            self.stop_by(StopRule::Return);
        }
    }

    #[inline]
    pub(crate) fn stop_on_time(&mut self) {
        if reaches(self.settings.stop_seconds, &mut self.history.stops.seconds, || self.clock.seconds()) {
            self.stop_by(StopRule::Seconds);
        }
    }

    pub(crate) fn stop_on_evaluation(&mut self, env_steps: u64, mean_return: f64, is_new_best: bool) {
        let stops = &mut self.history.stops;
        if std::mem::replace(&mut stops.evaluated_at, env_steps) == env_steps {
            return;
        }
        stops.stale = if is_new_best { 0 } else { stops.stale.saturating_add(1) };
        if reaches(self.settings.stop_eval_return, &mut stops.eval_return, || mean_return) {
            self.stop_by(StopRule::EvalReturn);
        } else if self.settings.stop_patience.is_some_and(|patience| stops.stale >= patience) {
            stops.stale = 0;
            self.stop_by(StopRule::Patience);
        }
    }
}
