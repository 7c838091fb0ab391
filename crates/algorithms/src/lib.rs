//! DQN, Soft and Munchausen DQN, REINFORCE, A2C, PPO, both forms of SAC, and TD3.
//!
//! Each algorithm is one file of tensor operations that runs on any device. Its settings have
//! Stable-Baselines3's names and defaults, and [`build`](Algorithm::build) an [`Agent`].
//!
//! ```
//! use tallow_algorithms::{Algorithm, PpoSettings, Setup};
//! use tallow_envs::{Probe, Serial};
//! use tallow_runner::{RunSettings, Trainer};
//!
//! let env = Serial::new(4, Probe::bandit)?;
//! let mut settings = PpoSettings::default();
//! settings.critic.n_steps = 64;
//! let agent = settings.build(Setup::new(&env, 0))?;
//! let summary = Trainer::new(env, agent, RunSettings::new(5_000))?.train()?;
//! assert!(summary.recent_return > Some(0.9));
//! # Ok::<(), tallow_runner::Error>(())
//! ```
//!
//! To add an off-policy algorithm, implement [`off_policy::Learner`].

mod a2c;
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
pub use tallow_core::{Agent, Archive, Auto, Metrics, Persist, Policy, Progress, Rng, Schedule, Seed, Space, Spaces};
pub use tallow_models::{self as models, Activation, Backend, Error, Modules, Result, Stem};
pub use tallow_replay::Sampling;
pub use td3::{Td3, Td3Settings};
