#![doc = include_str!("../README.md")]

mod catalog;
mod choice;
mod demos;
mod general;
mod imported;
mod job;
mod launch;
mod npz;
mod origin;
mod plan;
mod prepare;
mod presets;
mod resume;
#[doc(hidden)]
pub mod settings;
mod shape;

pub use catalog::{ALGORITHMS, AlgorithmEntry};
pub use choice::Choice;
pub use demos::read_demonstrations;
pub use job::Job;
pub use launch::{DeviceKind, LaunchSettings};
pub use prepare::Prepared;
pub use presets::{Preset, presets};
pub use settings::read_toml;
pub use tallow_algorithms::{Activation, Algorithm, Backend, Modules, Pool, Sampling, Setup};
pub use tallow_core::{
    self, Action, Agent, Archive, Auto, Env, EnvSpec, Error, Figure, Metrics, Obs, Outcome, Persist, Picture, Pixels,
    Policy, Progress, Result, Rng, Scene, Seed, Space, Spaces, Status, Steps, VecEnv,
};
pub use tallow_envs::{Serial, Threaded, TimeLimit, check_env};
pub use tallow_policy::{NetworkPolicy, PolicyFile};
pub use tallow_runner::{
    Coach, Ending, Evaluation, Observer, ProgressBar, Reported, Run, RunFolder, RunSettings, Scores, Summary, Trainer,
    evaluate,
};
pub use toml::{Table, Value};
pub use {
    tallow_algorithms as algorithms, tallow_envs as envs, tallow_models as models, tallow_policy as policy,
    tallow_runner as runner, tallow_sb3 as sb3,
};
