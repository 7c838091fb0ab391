#![doc = include_str!("../README.md")]

mod film;
pub mod report;
pub mod sweep;

pub use film::film;
pub use tallow::*;
