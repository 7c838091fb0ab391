#![doc = include_str!("../README.md")]

mod background;
#[doc(hidden)]
pub mod checkpoint;
mod clock;
mod diagnosis;
mod dir;
mod evaluation;
mod evaluator;
mod folder;
#[doc(hidden)]
pub mod logs;
mod observer;
mod progress_bar;
mod reports;
mod run;
mod settings;
mod stopping;
mod summary;
mod trainer;

pub use diagnosis::{Finding, Rival};
pub use evaluation::{Evaluation, Scores, evaluate};
pub use folder::RunFolder;
pub use observer::Observer;
pub use progress_bar::ProgressBar;
pub use reports::Reported;
pub use run::Run;
pub use settings::RunSettings;
pub use stopping::StopRule;
pub use summary::{Change, Ending, Summary};
pub use tallow_core::{
    self, Agent, Archive, Auto, EnvSpec, Episode, Error, Metrics, Obs, Outcome, Persist, Picture, Pixels, Policy,
    Progress, Result, Seed, Space, Spaces, Status, Steps, VecEnv,
};
pub use trainer::{Coach, Hosted, Parts, Stepped, Trainer};
#[doc(hidden)]
pub use {dir::write_atomically, evaluation::check_fit};
