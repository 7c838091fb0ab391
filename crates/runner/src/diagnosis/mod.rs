//! Sets a run's final score beside those of random play, of a constant action, and of sampling.

mod blind;
mod bout;
mod verdict;

use std::fmt;

use serde::{Deserialize, Serialize};
use tallow_core::{Error, Figure, Result, VecEnv};

use self::bout::Bout;
use crate::{Evaluation, Run, Scores, StopRule};

/// Each of the three rivals, and the choice of the constant, may take the run's steps divided by this.
const STEPS_PER_RIVAL_STEP: u64 = 25;
/// A policy that succeeds this often has solved its task, whatever else could.
const SOLVED: f64 = 0.9;

/// A sign that a run has not learned what it should. Its text says what to try.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// What did as well as the policy's best actions or, if that is sampling, far better.
    pub rival: Rival,
    /// Its mean return.
    pub rival_return: f64,
    /// The policy's, from the same starts.
    pub policy_return: f64,
    /// The episodes behind each.
    pub episodes: usize,
}

/// A way to play that a trained policy's best actions should beat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Rival {
    /// Uniform draws among the legal actions.
    Random,
    /// This action, wherever it is legal.
    Constant(Vec<f32>),
    /// Draws from the last policy's own distribution.
    Sampling,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const ADVICE: &str = "try `normalize=auto` if that is off, more `steps`, more exploration, or `tallow tune`";
        let [ours, theirs] = [self.policy_return, self.rival_return].map(Figure::new);
        let scores = format!("{ours} against {theirs} over {} episodes", self.episodes);
        match &self.rival {
            Rival::Random => write!(
                f,
                "the policy is no better than random play ({scores}); {ADVICE}, and check that the observation shows \
                 what the reward depends on"
            ),
            Rival::Constant(action) => write!(
                f,
                "the policy is no better than the constant action {action:?} ({scores}); unless one action is all \
                 that the task needs, {ADVICE}"
            ),
            Rival::Sampling => write!(
                f,
                "the policy's best actions score far below sampling from it ({scores}); draw its actions, as \
                 `tallow eval --stochastic` does, or try more `steps`, a lower `ent_coef`, or `recurrent` or \
                 `frame_stack` if the observation hides part of the state"
            ),
        }
    }
}

/// What stands out about `ours`, which are a policy's scores in `exam`.
pub fn diagnose(run: &mut Run, env: &mut dyn VecEnv, exam: &Evaluation<'_>, ours: &Scores) -> Result<Vec<Finding>> {
    let has_reached_goal = matches!(run.history.stops.by, Some(StopRule::Return | StopRule::EvalReturn));
    let is_solved = has_reached_goal || ours.reported.success_rate.is_some_and(|rate| rate >= SOLVED);
    let allowance = run.progress.env_steps / STEPS_PER_RIVAL_STEP;
    let Some(bout) = Bout::within(allowance, env, exam, ours).filter(|_| !is_solved) else { return Ok(Vec::new()) };
    match bout.play_all(run.policy(), env) {
        Ok(returns) => Ok(returns.findings(is_short_of_possible(run, ours))),
        Err(Error::Interrupted) => Err(Error::Interrupted),
        // A simulator that fails on actions which the policy never takes must not cost the run its results.
        Err(cause) => {
            run.notices.push(format!("the policy could not be compared with random and constant play: {cause}"));
            Ok(Vec::new())
        }
    }
}

/// Whether a policy that always scores the same is known to miss something.
fn is_short_of_possible(run: &Run, ours: &Scores) -> bool {
    let was_beaten = run.history.highest_return.is_some_and(|highest| highest > ours.returns[0]);
    ours.std_return == 0.0 && (was_beaten || ours.reported.success_rate == Some(0.0))
}
