#![doc = include_str!("../README.md")]

mod activation;
mod buffer;
mod chain;
#[doc(hidden)]
pub mod elementwise;
mod input;
mod layers;
mod matrix;
mod net;
pub mod optim;
mod orthonormal;
mod pool;
mod simd;
mod tensor;

pub use activation::Activation;
#[doc(hidden)]
pub use buffer::Buffer;
pub use input::{Input, PIXEL_SCALE};
pub use layers::{Activate, Conv, Dense, Layer};
pub use net::{Gradients, Net, Pass, Tape};
#[doc(hidden)]
pub use orthonormal::orthonormalize;
pub use pool::Pool;
pub use tensor::{Layout, Role, TensorSpec};
