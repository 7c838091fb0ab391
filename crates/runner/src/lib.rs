#![doc = include_str!("../README.md")]

mod checkpoint;
mod evaluation;
mod folder;
mod observer;
mod observers;
mod settings;
mod summary;
mod trainer;

pub use evaluation::{Scores, evaluate};
pub use folder::RunFolder;
pub use observer::{Observer, Run};
pub use observers::ProgressBar;
pub use settings::RunSettings;
pub use summary::{Ending, Summary};
pub use tallow_core::{
    self, Agent, Archive, Auto, EnvSpec, Episode, Error, Metrics, Obs, Persist, Picture, Pixels, Policy, Progress,
    Result, Seed, Space, Spaces, Status, Steps, VecEnv,
};
pub use trainer::Trainer;
#[doc(hidden)]
pub use {evaluation::check_fit, folder::write_atomically};
