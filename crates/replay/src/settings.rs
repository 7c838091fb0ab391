use serde::{Deserialize, Serialize};
use tallow_core::{Result, Space, Spaces, check};

use crate::observations::Observations;
use crate::queue::Layout;

/// How a [`Replay`](crate::Replay) chooses transitions (Schaul et al. 2016).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Sampling {
    /// Each is as likely as any other.
    #[default]
    Uniform,
    /// In proportion to (priority + ε)^α.
    Proportional,
    /// In proportion to (1 / rank)^α, where rank 1 has the highest priority.
    ///
    /// Ranks are made exact before a sample whenever the pushes and updates since the last sort
    /// number an eighth of the stored transitions. In between, a rank is a position in a binary
    /// heap: a changed transition moves at once, and rank 1 is always exact.
    Rank,
}

/// What a [`Replay`](crate::Replay) stores and how it samples.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct ReplaySettings {
    /// The most transitions kept, over all lanes.
    pub capacity: usize,
    /// The number of environments in each push.
    pub lanes: usize,
    /// The most rewards summed into one transition.
    pub n_steps: usize,
    /// The discount for each step.
    pub gamma: f64,
    /// How transitions are chosen.
    pub sampling: Sampling,
    /// α, from 0 (uniform) to 1 (fully prioritized).
    pub priority_exponent: f64,
    /// ε, which keeps a transition without error from never being drawn again.
    pub priority_epsilon: f64,
}

impl ReplaySettings {
    /// The largest `capacity`.
    pub const MAX_CAPACITY: usize = u32::MAX as usize;
    /// The largest `n_steps`.
    pub const MAX_N_STEPS: usize = 10_000;

    /// One lane of one-step transitions, sampled uniformly, with γ = 0.99, α = 0.6 and ε = 1e-6.
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            lanes: 1,
            n_steps: 1,
            gamma: 0.99,
            sampling: Sampling::Uniform,
            priority_exponent: 0.6,
            priority_epsilon: 1e-6,
        }
    }

    /// Takes a step of this many environments in each push.
    pub fn with_lanes(self, lanes: usize) -> Self {
        Self { lanes, ..self }
    }

    /// Sums up to `n_steps` rewards into each transition, discounted by `gamma`.
    pub fn with_returns(self, n_steps: usize, gamma: f64) -> Self {
        Self { n_steps, gamma, ..self }
    }

    /// Chooses transitions this way.
    pub fn with_sampling(self, sampling: Sampling) -> Self {
        Self { sampling, ..self }
    }

    /// Uses this α and ε, if sampling is by priority.
    pub fn with_priorities(self, priority_exponent: f64, priority_epsilon: f64) -> Self {
        Self { priority_exponent, priority_epsilon, ..self }
    }

    /// About how many bytes a full buffer takes, if images follow one another in long episodes.
    pub fn estimated_bytes(&self, spaces: &Spaces) -> f64 {
        self.estimated_bytes_with(spaces, 1.0)
    }

    /// The same, if each step brings this many `new_frames`, as [`NStepQueue::frames`](crate::NStepQueue::frames) can tell.
    pub fn estimated_bytes_with(&self, spaces: &Spaces, new_frames: f64) -> f64 {
        let frame = Observations::new(spaces).frame_bytes();
        let priority = match self.sampling {
            Sampling::Uniform => 0,
            Sampling::Proportional => 10,
            Sampling::Rank => 12,
        };
        let rows = self.capacity as f64 + 2.0 * self.lanes as f64 * self.n_steps as f64;
        rows * ((4 * Layout::new(spaces).row() + priority) as f64 + new_frames * frame as f64)
    }

    /// Refuses values that are out of range.
    pub fn validate(&self) -> Result<()> {
        check::count("capacity", self.capacity, Self::MAX_CAPACITY)?;
        check::count("n_steps", self.n_steps, Self::MAX_N_STEPS)?;
        check::count("lanes", self.lanes, Space::MAX_SIZE)?;
        check::fraction("gamma", self.gamma)?;
        check::fraction("priority_exponent", self.priority_exponent)?;
        let epsilon = self.priority_epsilon;
        check::require("priority_epsilon", epsilon, (1e-30..=1e30).contains(&epsilon), "between 1e-30 and 1e30")
    }
}
