#![doc = include_str!("../README.md")]

mod batch;
mod frames;
mod hindsight;
mod observations;
mod priorities;
mod queue;
mod ranking;
mod replay;
mod rollout;
mod settings;
mod slab;
mod sum_tree;

pub use batch::Batch;
pub use hindsight::{GoalChoice, Hindsight};
pub use queue::NStepQueue;
pub use replay::Replay;
pub use rollout::Rollout;
pub use settings::{ReplaySettings, Sampling};
pub use sum_tree::SumTree;
pub use tallow_core::{
    self, Archive, Element, Episode, Error, Obs, ObsBuffer, Persist, Pixels, Result, Rng, Seed, Space, Spaces, Status,
    Steps,
};
