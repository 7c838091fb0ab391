use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Element, Metrics, Persist, Picture, Rng, Spaces};

/// One simulation. Wrap it in a time limit if its episodes may not end.
pub trait Env: Send + 'static {
    /// `f32`, or `u8` if the observation has only images.
    type Obs: Element;

    /// What the environment shows and accepts. This never changes.
    fn spaces(&self) -> Spaces;

    /// Starts an episode. Draw all randomness from `rng`, so that runs repeat.
    fn reset(&mut self, rng: &mut Rng);

    /// Applies an action, which is always a member of the action space.
    fn step(&mut self, action: Action<'_>, rng: &mut Rng) -> Outcome;

    /// Writes every value of the current observation.
    fn observe(&self, obs: &mut [Self::Obs]);

    /// Writes the images of an observation that also has other parts, which [`observe`](Self::observe) writes.
    fn observe_images(&self, _pixels: &mut [u8]) {}

    /// Records numbers about the episode that has just ended, for the logs. `is_success` gives a success rate.
    fn report(&self, _info: &mut Metrics) {}

    /// What a step that led to the goal `achieved` would have come to, had the goal been `desired`.
    ///
    /// With this, and observations that have the parts `achieved_goal` and `desired_goal`, replay learns in hindsight.
    fn judge(&self, _achieved: &[f32], _desired: &[f32]) -> Option<Outcome> {
        None
    }

    /// The most steps in an episode, if there is such a limit.
    fn episode_limit(&self) -> Option<u64> {
        None
    }

    /// What the environment looks like now, for films.
    fn draw(&self) -> Option<Picture> {
        None
    }

    /// The state that a checkpoint keeps. Without it, a resumed run starts a new episode.
    fn saved_state(&mut self) -> Option<&mut dyn Persist> {
        None
    }
}

/// One action, in the environment's own units.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Action<'a>(&'a [f32]);

impl<'a> Action<'a> {
    /// A continuous action's values, or a discrete action's index as a single number. There must be at least one.
    pub fn new(values: &'a [f32]) -> Self {
        Self(values)
    }

    /// The choice, in a discrete space.
    #[inline]
    pub fn index(self) -> usize {
        self.0[0] as usize
    }

    /// The choice that is the value at `position`, in a space with several.
    ///
    /// # Panics
    /// If there is no such value.
    pub fn choice(self, position: usize) -> usize {
        self.0[position] as usize
    }

    /// All its values, part after part.
    pub fn values(self) -> &'a [f32] {
        self.0
    }
}

/// Where an episode stands after a step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    /// It goes on.
    #[default]
    Running,
    /// It reached an end of the task: no reward can follow.
    Terminated,
    /// It was cut off from outside, as by a time limit: its last state still has a value.
    Truncated,
}

impl Status {
    /// From Gymnasium's two flags. A real end outranks a time limit that falls on the same step.
    #[inline]
    pub fn from_flags(terminated: bool, truncated: bool) -> Self {
        match (terminated, truncated) {
            (true, _) => Self::Terminated,
            (false, true) => Self::Truncated,
            (false, false) => Self::Running,
        }
    }

    /// Whether the next step belongs to a new episode.
    #[inline]
    pub fn ends_episode(self) -> bool {
        self != Self::Running
    }
}

/// The result of one step.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outcome {
    /// The step's reward.
    pub reward: f32,
    /// Whether the episode goes on.
    pub status: Status,
}

impl Outcome {
    /// A reward, and whether the task has ended. A time limit is no such end: see [`truncated_if`](Self::truncated_if).
    #[inline]
    pub fn new(reward: f32, terminated: bool) -> Self {
        Self { reward, status: Status::from_flags(terminated, false) }
    }

    /// Cuts the episode off from outside, unless it has ended by itself.
    #[inline]
    #[must_use]
    pub fn truncated_if(self, truncated: bool) -> Self {
        if truncated && self.status == Status::Running { Self { status: Status::Truncated, ..self } } else { self }
    }
}

/// The name and arguments from which an environment is made. Policy files carry one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct EnvSpec {
    /// The name, such as `CartPole-v1`. Empty for an environment that has none.
    pub name: String,
    /// Arguments for its constructor.
    pub args: BTreeMap<String, serde_json::Value>,
    /// The Gymnasium wrappers around it, innermost first, each as `module:NAME` or `module:NAME(key=value)`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub wrappers: Vec<String>,
    /// The seed of Python's global generators while each copy is constructed.
    pub seed: u64,
    /// Whether Tallow may adapt a Python environment to learning, as by finding its masks and images.
    pub adapt: bool,
    /// Whether it also looks for masks in `info`.
    pub masks_in_info: bool,
}

impl Default for EnvSpec {
    fn default() -> Self {
        Self::named("")
    }
}

impl EnvSpec {
    /// An environment without arguments.
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            args: BTreeMap::new(),
            wrappers: Vec::new(),
            seed: 0,
            adapt: true,
            masks_in_info: true,
        }
    }

    /// The same, with one more argument.
    #[must_use]
    pub fn with_arg(mut self, key: &str, value: impl Into<serde_json::Value>) -> Self {
        self.args.insert(key.into(), value.into());
        self
    }
}
