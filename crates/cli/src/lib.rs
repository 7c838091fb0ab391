#![doc = include_str!("../README.md")]

mod catalog;
mod film;
mod job;
mod launch;
mod presets;
pub mod report;
mod settings;
pub mod sweep;

pub use catalog::{ALGORITHMS, AlgorithmEntry};
pub use film::film;
pub use job::{Job, Prepared};
pub use launch::{DeviceKind, LaunchSettings};
pub use presets::{Preset, presets};
pub use settings::read_toml;
#[doc(hidden)]
pub use settings::{parse_assignment, parse_count, parse_value};
pub use tallow_core::{self, Auto, EnvSpec, Error, Policy, Result, Seed, Spaces, VecEnv};
pub use tallow_models::{Backend, PolicyFile};
pub use tallow_runner::{Ending, Observer, ProgressBar, Run, RunFolder, Summary, Trainer};
pub use toml::{Table, Value};
pub use {tallow_algorithms as algorithms, tallow_envs as envs, tallow_models as models, tallow_runner as runner};
