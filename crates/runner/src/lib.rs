//! The training loop, with evaluation, logs and checkpoints. It knows agents only through [`Agent`].
//!
//! ```no_run
//! use tallow_runner::{Agent, ProgressBar, RunFolder, RunSettings, Trainer, VecEnv};
//!
//! fn train(env: impl VecEnv + 'static, eval_env: impl VecEnv + 'static, agent: impl Agent + 'static) -> tallow_runner::Result<()> {
//!     let summary = Trainer::new(env, agent, RunSettings::new(100_000))?
//!         .evaluate_on(eval_env)?
//!         // This starts a run, or resumes the one that the folder holds.
//!         .in_folder(RunFolder::open_or_create("runs/first")?)
//!         .observed_by(ProgressBar::default())
//!         .train()?;
//!     println!("{:?}", summary.best_return);
//!     Ok(())
//! }
//! ```

mod checkpoint;
mod evaluation;
mod folder;
mod observer;
mod observers;
mod settings;
mod summary;
mod trainer;

pub use checkpoint::CHECKPOINT_VERSION;
pub use evaluation::{MAX_EVALUATION_STEPS, Scores, check_fit, evaluate};
pub use folder::{RunFolder, write_atomically};
pub use observer::{Observer, Run};
pub use observers::ProgressBar;
pub use settings::RunSettings;
pub use summary::{Ending, Summary};
pub use tallow_core::{Agent, Archive, Auto, EnvSpec, Episode, Error, Metrics, Policy, Progress, Result, Seed, VecEnv};
pub use trainer::Trainer;
