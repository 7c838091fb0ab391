#![doc = include_str!("../README.md")]

mod commands;
mod film;
mod program;
pub mod report;
pub mod sweep;
pub mod tune;

pub use film::film;
pub use program::run_program;
pub use tallow::*;
