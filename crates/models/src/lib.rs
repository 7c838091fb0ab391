#![doc = include_str!("../README.md")]

mod architecture;
mod backend;
mod capture;
pub mod distribution;
mod encoder;
mod error;
mod gradient;
mod host;
mod init;
pub mod loss;
mod network;
mod node;
mod onnx;
mod optimizer;
mod policy;
mod policy_file;

pub use architecture::{Architecture, Branch, Stem};
pub use backend::Backend;
pub use candle_core::{Tensor, Var};
#[doc(hidden)]
pub use capture::{Captures, HostInputs};
pub use encoder::Encoder;
pub use error::{Error, Result};
pub use host::{mean_value, persist_tensor, values};
pub use init::Init;
pub use network::{Modules, Network};
pub use optimizer::{Optimizer, Rule, Trainable};
pub use policy::NetworkPolicy;
pub use policy_file::PolicyFile;
pub use tallow_core::{
    self, Archive, EnvSpec, Error as CoreError, Obs, Persist, Pixels, Policy, Result as CoreResult, Rng, RunningStats,
    Seed, Space, Spaces,
};
pub use tallow_kernels::{Activation, Conv, Dense, Layer, set_threads, threads};
pub use {candle_core, candle_nn};
