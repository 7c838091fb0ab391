use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tallow_core::{Auto, GoalParts, Progress, Result, Schedule, Spaces, check};
use tallow_replay::{GoalChoice, Hindsight, Replay, ReplaySettings, Sampling};

use super::ActionNoise;

/// How an off-policy algorithm stores experience, and when it learns from it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct OffPolicySettings {
    /// Adam's step size: a number, or `lin_X` to fall from X to 0.
    pub learning_rate: Schedule,
    /// The discount for each step.
    pub gamma: f64,
    /// Transitions in one update.
    pub batch_size: usize,
    /// The most transitions kept, over all environments.
    pub buffer_size: usize,
    /// Environment steps before learning begins.
    pub learning_starts: u64,
    /// Take those steps at random, or else as the policy explores.
    pub random_warm_up: bool,
    /// Updates at the start after which the policy is put back, so that only its critics learn.
    pub critic_warm_up: u64,
    /// Further updates in which its actions may differ from the first ones by a distance that grows to 1; or `none`.
    pub tether: Option<u64>,
    /// The chance that a random action repeats the one before, which carries the warm-up further.
    pub warm_up_repetition: f64,
    /// Noise that is added to continuous actions, as `{mean=[0], sigma=[0.1], pull=1}`; or `none`.
    pub action_noise: Option<ActionNoise>,
    /// Vector steps, or episodes, between rounds of updates.
    pub train_freq: u64,
    /// Which of those: `step` or `episode`.
    pub train_freq_unit: Unit,
    /// Updates in each round; -1 for one per environment step.
    pub gradient_steps: i64,
    /// The most rewards summed into one target.
    pub n_steps: usize,
    /// The Polyak rate of target networks; 1 copies them.
    pub tau: f64,
    /// How transitions are drawn: `uniform`, `proportional` or `rank`.
    pub replay: Sampling,
    /// How strongly priorities count (α), from 0 to 1.
    pub priority_exponent: f64,
    /// The importance weights' exponent (β) at the start. It rises to 1 by the end.
    pub importance_exponent: f64,
    /// Added to each proportional priority.
    pub priority_epsilon: f64,
    /// Also store each episode as if it had aimed at what it achieved; `auto` does wherever the environment has goals.
    pub her: Auto<bool>,
    /// The other goals that each step is stored with.
    pub her_goals: usize,
    /// Which of its episode's steps achieved them: `future`, `final` or `episode`.
    pub her_strategy: GoalChoice,
}

/// What `train_freq` counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    /// Steps of all lanes together.
    Step,
    /// Episodes that have ended in any lane.
    Episode,
}

impl Default for OffPolicySettings {
    fn default() -> Self {
        let ReplaySettings { capacity, gamma, n_steps, sampling, priority_exponent, priority_epsilon, .. } =
            ReplaySettings::new(1_000_000);
        Self {
            learning_rate: 3e-4.into(),
            gamma,
            batch_size: 256,
            buffer_size: capacity,
            learning_starts: 100,
            random_warm_up: true,
            critic_warm_up: 0,
            tether: None,
            warm_up_repetition: 0.0,
            action_noise: None,
            train_freq: 1,
            train_freq_unit: Unit::Step,
            gradient_steps: 1,
            n_steps,
            tau: 0.005,
            replay: sampling,
            priority_exponent,
            importance_exponent: 0.4,
            priority_epsilon,
            her: Auto::Auto,
            her_goals: 4,
            her_strategy: GoalChoice::Future,
        }
    }
}

impl OffPolicySettings {
    pub(crate) fn acts_at_random(&self, progress: Progress) -> bool {
        self.random_warm_up && progress.env_steps < self.learning_starts
    }

    pub(super) fn hindsight(&self, spaces: &Spaces, replay: ReplaySettings) -> Result<Option<Hindsight>> {
        let applies = self.her.fixed().unwrap_or(GoalParts::of(&spaces.obs).is_some() && spaces.frame_stack.is_none());
        applies.then(|| Hindsight::new(spaces, replay, self.her_goals, self.her_strategy)).transpose()
    }

    /// Checks every setting, and returns the buffer's.
    pub(super) fn replay_settings(&self, lanes: usize) -> Result<ReplaySettings> {
        check::positive("learning_rate", self.learning_rate.initial())?;
        check::count("batch_size", self.batch_size, Replay::MAX_BATCH_SIZE)?;
        check::count("buffer_size", self.buffer_size, ReplaySettings::MAX_CAPACITY)?;
        check::fraction("warm_up_repetition", self.warm_up_repetition)?;
        self.tether.map_or(Ok(()), |updates| check::nonzero("tether", updates))?;
        check::nonzero("train_freq", self.train_freq)?;
        check::require(
            "gradient_steps",
            self.gradient_steps,
            self.gradient_steps >= 1 || self.gradient_steps == -1,
            "at least 1, or -1",
        )?;
        check::require("tau", self.tau, self.tau > 0.0 && self.tau <= 1.0, "above 0 and at most 1")?;
        check::fraction("importance_exponent", self.importance_exponent)?;
        let settings = ReplaySettings::new(self.buffer_size)
            .with_lanes(lanes)
            .with_returns(self.n_steps, self.gamma)
            .with_sampling(self.replay)
            .with_priorities(self.priority_exponent, self.priority_epsilon);
        settings.validate()?;
        Ok(settings)
    }
}
