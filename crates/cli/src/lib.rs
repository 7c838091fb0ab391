//! Turns names, presets and settings into a run. The `tallow` program is a thin layer over this.
//!
//! ```
//! let job = tallow_cli::Job::new("dqn", "CartPole-v1").set("steps", 500).set("double", true);
//! let summary = job.prepare()?.trainer.train()?;
//! assert_eq!(summary.env_steps, 500);
//! # Ok::<(), tallow_cli::Error>(())
//! ```

mod catalog;
mod film;
mod job;
mod launch;
mod presets;
pub mod report;
mod settings;
pub mod sweep;

pub use catalog::{ALGORITHMS, AlgorithmEntry};
pub use film::{MAX_FILM_FRAMES, film};
pub use job::{Job, Prepared};
pub use launch::{DeviceKind, LaunchSettings};
pub use presets::{Preset, presets};
pub use settings::{parse_assignment, parse_count, parse_value, read_toml};
pub use tallow_core::{EnvSpec, Error, Result};
pub use tallow_runner::{RunFolder, Summary, Trainer};
pub use toml::{Table, Value};
