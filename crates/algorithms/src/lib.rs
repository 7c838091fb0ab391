#![doc = include_str!("../README.md")]

mod a2c;
mod algorithm;
mod cloning;
mod demonstrations;
mod dqn;
mod epsilon;
mod estimate;
mod memory;
mod munchausen;
mod network;
pub mod off_policy;
pub mod on_policy;
mod player;
mod ppo;
mod pqn;
#[cfg(test)]
mod reference;
mod reinforce;
mod reward_scale;
mod sac;
mod sac_v;
mod setup;
mod soft;
mod start;
mod td3;
mod trained;
mod tunable;
mod xqc;

pub use a2c::{A2c, A2cSettings};
pub use algorithm::Algorithm;
pub use cloning::Cloned;
pub use demonstrations::Demonstrations;
pub use dqn::{Dqn, DqnSettings};
pub use munchausen::MunchausenSettings;
pub use network::NetworkSettings;
pub use ppo::{Ppo, PpoSettings};
pub use pqn::{Pqn, PqnSettings};
pub use reinforce::{Reinforce, ReinforceSettings};
pub use sac::{Sac, SacSettings};
pub use sac_v::{SacV, SacVSettings};
pub use setup::Setup;
pub use start::Start;
pub use tallow_core::{
    self, Agent, Archive, Auto, EnvSpec, Metrics, Obs, Persist, Pixels, Policy, Progress, Rng, Schedule, Seed, Space,
    Spaces, Status, Steps, VecEnv,
};
pub use tallow_models::{
    self as models, Activation, Backend, Context, CoreError, CoreResult, Error, Factor, Head, Modules, Pool, Result,
    Stem, Weights,
};
pub use tallow_replay::Sampling;
pub use td3::{Td3, Td3Settings};
#[doc(hidden)]
pub use tunable::Trainables;
pub use tunable::{Parameters, Share, Tunable};
pub use xqc::{Xqc, XqcSettings};
