#![doc = include_str!("../README.md")]

mod checkpoint;
mod clock;
mod evaluation;
mod folder;
mod observer;
mod observers;
mod run;
mod settings;
mod summary;
mod trainer;

pub use evaluation::{Scores, evaluate};
pub use folder::RunFolder;
pub use observer::Observer;
pub use observers::ProgressBar;
pub use run::Run;
pub use settings::RunSettings;
pub use summary::{Ending, Summary};
pub use tallow_core::{
    self, Agent, Archive, Auto, EnvSpec, Episode, Error, Metrics, Obs, Outcome, Persist, Picture, Pixels, Policy,
    Progress, Result, Seed, Space, Spaces, Status, Steps, VecEnv,
};
pub use trainer::{Coach, Hosted, Parts, Stepped, Trainer};
#[doc(hidden)]
pub use {evaluation::check_fit, folder::write_atomically};
