#![doc = include_str!("../README.md")]

mod catch;
mod check;
mod classic;
mod lanes;
mod maker;
mod probe;
mod python;
mod registry;
mod serial;
mod threaded;
mod time_limit;

pub use catch::Catch;
pub use check::check_env;
pub use classic::{Acrobot, CartPole, MountainCar, MountainCarContinuous, Pendulum};
pub use lanes::MAX_LANES;
pub use maker::{Copies, Maker, make};
pub use probe::Probe;
pub use python::PythonEnv;
#[doc(hidden)]
pub use python::{Guest, HOST, ON_SIGNAL, Raised, SOURCES, Verb, interpreter};
pub use registry::names;
pub use serial::Serial;
pub use tallow_core::{
    self, Action, Archive, Color, Element, Env, EnvSpec, Episode, Error, Lanes, Metrics, Obs, Outcome, Persist,
    Picture, Pixels, Played, Result, Rng, Scene, Seed, Space, Spaces, Status, Steps, VecEnv,
};
pub use threaded::Threaded;
pub use time_limit::TimeLimit;

/// The colours in which native environments draw themselves.
const INK: tallow_core::Color = [40, 48, 64];
const ACCENT: tallow_core::Color = [224, 122, 40];
const FAINT: tallow_core::Color = [168, 176, 188];
