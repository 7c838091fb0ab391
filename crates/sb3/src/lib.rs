#![doc = include_str!("../README.md")]

mod algorithm;
mod attributes;
mod describe;
mod file;
mod gym;
mod hyperparameters;
mod inputs;
mod layer;
mod model;
mod networks;
mod normalizer;
mod parameters;
mod pickle;
mod settings;
mod tensors;
mod zoo;

pub use model::{Model, SavedModel};
pub use parameters::Parameters;
pub use tallow_core::{self, Error, Obs, Policy, Result, Spaces};
pub use tallow_policy::{Array, NetworkPolicy};
pub use toml::Table;
pub use zoo::{ZooEntry, ZooFile};
