#![doc = include_str!("../README.md")]

mod architecture;
#[doc(hidden)]
pub mod bundle;
mod encoder;
mod file;
mod format;
mod head;
mod infer;
mod majority;
#[cfg(feature = "onnx")]
mod onnx;
mod policy;
mod stack;
mod states;
mod stem;
mod weights;

pub use architecture::{Architecture, Branch, Extractor};
pub use encoder::Encoder;
pub use file::PolicyFile;
pub use head::{Factor, Head, argmax};
#[doc(hidden)]
pub use infer::as_input;
pub use infer::{Frozen, Infer, Inferred, Loader};
pub use policy::{NetworkPolicy, Row};
#[doc(hidden)]
pub use stack::FrameStack;
pub use states::States;
pub use stem::Stem;
pub use tallow_core::{self, EnvSpec, Error, Obs, Pixels, Policy, Result, Rng, Seed, Space, Spaces};
pub use tallow_kernels::{
    Activate, Activation, BatchNorm, Cell, Conv, Dense, Input, Layer, LayerNorm, Pool, Recurrent,
};
pub use weights::{Array, Weights};
