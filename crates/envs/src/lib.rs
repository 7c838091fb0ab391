//! Native environments, a bridge to Gymnasium and Atari, vector stepping, and a checker for your own environment.
//!
//! ```
//! use tallow_envs::{CartPole, Seed, Serial, TimeLimit, VecEnv};
//!
//! let mut env = Serial::new(2, || TimeLimit::new(CartPole::default(), 500))?;
//! env.reset(Seed(0))?;
//! let steps = env.step(&[0.0, 1.0])?;
//! assert_eq!(steps.reward, [1.0, 1.0]);
//! # Ok::<(), tallow_envs::Error>(())
//! ```

mod catch;
mod check;
mod classic;
mod probe;
mod python;
mod registry;
mod serial;
mod threaded;
mod time_limit;

pub use catch::Catch;
pub use check::check_env;
pub use classic::{Acrobot, CartPole, MountainCar, MountainCarContinuous, Pendulum};
pub use probe::Probe;
pub use python::{PythonEnv, interpreter};
pub use registry::{make, names};
pub use serial::{MAX_LANES, Serial};
pub use tallow_core::{
    Action, Archive, Env, EnvSpec, Episode, Error, Obs, Outcome, Persist, Picture, Pixels, Result, Rng, Scene, Seed,
    Space, Spaces, Status, Steps, VecEnv,
};
pub use threaded::Threaded;
pub use time_limit::TimeLimit;

/// The colours in which native environments draw themselves.
const INK: tallow_core::Colour = [40, 48, 64];
const ACCENT: tallow_core::Colour = [224, 122, 40];
const FAINT: tallow_core::Colour = [168, 176, 188];
