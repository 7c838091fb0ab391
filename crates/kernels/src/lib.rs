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
mod output;
mod pace;
mod pass;
mod pool;
mod simd;
mod sparse;
mod tensor;
mod transpose;

pub use activation::Activation;
#[doc(hidden)]
pub use buffer::Buffer;
pub use input::{Input, PIXEL_SCALE};
pub use layers::{Activate, BatchNorm, Cell, Conv, Dense, Layer, LayerNorm, Recurrent};
pub use net::{Gradients, Net, Tape};
#[doc(hidden)]
pub use orthonormal::orthonormalize;
pub use pass::{Mode, Pass};
pub use pool::Pool;
pub use tensor::{Layout, Role, TensorSpec};
