#![doc = include_str!("../README.md")]

mod backend;
mod capture;
mod context;
#[cfg(feature = "cuda")]
mod cuda;
pub mod distribution;
mod error;
#[doc(hidden)]
pub mod formula;
mod gradient;
mod host;
mod init;
pub mod loss;
mod network;
mod node;
mod optimizer;
mod tape;
mod trainable;

pub use backend::{Backend, Interrupt};
pub use candle_core::{Tensor, Var};
pub use context::Context;
#[doc(hidden)]
pub use context::Inputs;
pub use error::{Error, Result};
pub use host::{mean_value, persist_tensor, values};
pub use init::Init;
pub use network::{Modules, Network};
pub use optimizer::{Optimizer, Rule};
pub use tallow_core::{
    self, Archive, EnvSpec, Error as CoreError, Obs, Persist, Pixels, Policy, Result as CoreResult, Rng, RunningStats,
    Seed, Space, Spaces,
};
pub use tallow_policy::{
    self, Activate, Activation, Architecture, Array, BatchNorm, Branch, Cell, Conv, Dense, Encoder, Extractor, Factor,
    Head, Layer, LayerNorm, NetworkPolicy, PolicyFile, Pool, Recurrent, Stem, Weights,
};
pub use trainable::Trainable;
pub use {candle_core, candle_nn};
