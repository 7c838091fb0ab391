//! The vocabulary that Tallow's crates share. It knows nothing of tensors.
//!
//! An [`Env`] is one simulation; a [`VecEnv`] steps many and lends the resulting [`Steps`].
//! A [`Policy`] acts, and an [`Agent`] also explores and learns. Everything stateful saves
//! itself through [`Persist`], and all randomness descends from one [`Seed`].
//!
//! ```
//! use tallow_core::{Action, Env, Outcome, Rng, Space, Spaces};
//!
//! /// Guess the side that a coin shows.
//! struct Coin(usize);
//!
//! impl Env for Coin {
//!     type Obs = f32;
//!
//!     fn spaces(&self) -> Spaces {
//!         Spaces::new(Space::uniform(1, 0.0, 1.0), Space::Discrete(2))
//!     }
//!     fn reset(&mut self, rng: &mut Rng) {
//!         self.0 = rng.below(2);
//!     }
//!     fn step(&mut self, action: Action, _: &mut Rng) -> Outcome {
//!         Outcome::new(f32::from(action.index() == self.0), true)
//!     }
//!     fn observe(&self, obs: &mut [f32]) {
//!         obs[0] = self.0 as f32;
//!     }
//! }
//! ```

mod agent;
pub mod check;
mod checksum;
mod env;
mod error;
mod metrics;
mod obs;
mod persist;
mod picture;
mod random;
mod setting;
mod space;
mod stats;
mod vec_env;

pub use agent::{Agent, Policy, Progress};
pub use checksum::{CHECKSUM_BYTES, Sealer, verify_checksum};
pub use env::{Action, Env, EnvSpec, Outcome, Status};
pub use error::{Error, InFile, Result};
pub use metrics::Metrics;
pub use obs::{Element, Obs, ObsBuffer};
pub use persist::{Archive, Persist};
pub use picture::{Colour, Picture, Scene, Stroke};
pub use random::{Rng, Seed};
pub use setting::{Auto, Schedule};
pub use space::{Pixels, Presentation, Space, Spaces};
pub use stats::{RunningStats, mean_and_variance};
pub use vec_env::{Episode, Steps, VecEnv};
pub use {bytemuck, rand, serde, serde_json};
