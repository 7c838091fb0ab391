#![doc = include_str!("../README.md")]

mod a2c;
mod actions;
mod context;
mod dqn;
mod munchausen;
pub mod off_policy;
pub mod on_policy;
mod ppo;
#[cfg(test)]
mod reference;
mod reinforce;
mod reward_scale;
mod sac;
mod sac_v;
mod setup;
mod soft;
mod td3;

pub use a2c::{A2c, A2cSettings};
pub use context::Context;
pub use dqn::{Dqn, DqnSettings};
pub use munchausen::MunchausenSettings;
pub use ppo::{Ppo, PpoSettings};
pub use reinforce::{Reinforce, ReinforceSettings};
pub use sac::{Sac, SacSettings};
pub use sac_v::{SacV, SacVSettings};
pub use setup::{Algorithm, NetworkSettings, Setup};
pub use tallow_core::{
    self, Agent, Archive, Auto, EnvSpec, Metrics, Obs, Persist, Pixels, Policy, Progress, Rng, Schedule, Seed, Space,
    Spaces, Status, Steps, VecEnv,
};
pub use tallow_models::{self as models, Activation, Backend, CoreError, CoreResult, Error, Modules, Result, Stem};
pub use tallow_replay::Sampling;
pub use td3::{Td3, Td3Settings};
