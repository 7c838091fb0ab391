//! Experience storage for reinforcement learning, with no tensor library behind it.
//!
//! [`Replay`] is a ring of transitions. Uniform, proportional and rank-based [`Sampling`],
//! n-step returns over any number of lanes, and storage that keeps each image once all
//! combine freely. [`Rollout`] and [`Queue`] serve on-policy learners.
//!
//! A [`Batch`] carries `discount` and `weight`, never a `done` flag. Every target is
//! `reward + discount * value(next_obs)`, across time limits and episode tails alike.
//!
//! ```
//! use tallow_replay::{Batch, Replay, ReplaySettings, Sampling, Seed, Space, Spaces, Status, Steps};
//!
//! let spaces = Spaces::new(Space::uniform(2, -1.0, 1.0), Space::Discrete(3));
//! let settings = ReplaySettings { sampling: Sampling::Proportional, ..ReplaySettings::new(1_000) };
//! let mut replay = Replay::new(&spaces, settings)?;
//! replay.push(&Steps::new(&[0.1, 0.2], &[2.0], &[1.0], &[0.3, 0.4], &[Status::Terminated]))?;
//!
//! let (mut batch, mut rng) = (Batch::default(), Seed(0).rng());
//! replay.sample(1, &mut rng, &mut batch)?;
//! assert_eq!((batch.reward[0], batch.discount[0]), (1.0, 0.0));
//! replay.update_priorities(&batch.ids, &[0.5])?;
//! # Ok::<(), tallow_replay::Error>(())
//! ```

mod batch;
mod frames;
mod priorities;
mod queue;
mod ranking;
mod replay;
mod rollout;
mod settings;
mod slab;
mod sum_tree;

pub use batch::Batch;
pub use queue::Queue;
pub use replay::Replay;
pub use rollout::Rollout;
pub use settings::{ReplaySettings, Sampling};
pub use sum_tree::SumTree;
pub use tallow_core::{
    Archive, Error, Obs, ObsBuffer, Persist, Pixels, Result, Rng, Seed, Space, Spaces, Status, Steps,
};
