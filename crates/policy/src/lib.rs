#![doc = include_str!("../README.md")]

mod architecture;
mod encoder;
mod file;
mod format;
mod head;
mod infer;
#[cfg(feature = "onnx")]
mod onnx;
mod policy;
mod weights;

pub use architecture::{Architecture, Branch, Stem};
pub use encoder::Encoder;
pub use file::PolicyFile;
pub use head::{Factor, Head, argmax};
#[doc(hidden)]
pub use infer::as_input;
pub use infer::{Frozen, Infer, Loader};
pub use policy::NetworkPolicy;
pub use tallow_core::{self, EnvSpec, Error, Obs, Pixels, Policy, Result, Rng, Seed, Space, Spaces};
pub use tallow_kernels::{Activation, Conv, Dense, Input, Layer, Pool};
pub use weights::{Array, Weights};
