//! The built-in observers.

mod csv_log;
mod evaluator;
mod logs;
mod progress_bar;
mod tensorboard;

pub use evaluator::Evaluator;
pub use logs::Logs;
pub use progress_bar::ProgressBar;
