#![doc = include_str!("../README.md")]

mod activation;
mod buffer;
mod chain;
mod conv;
mod dense;
#[doc(hidden)]
pub mod elementwise;
mod layer;
mod matrix;
mod net;
pub mod optim;
mod pool;
mod simd;

pub use activation::Activation;
#[doc(hidden)]
pub use buffer::Buffer;
pub use conv::Conv;
pub use dense::Dense;
pub use layer::{Input, Layer};
#[doc(hidden)]
pub use matrix::orthonormalize;
pub use net::{Gradients, Net, Tape};
pub use pool::{set_threads, threads};
