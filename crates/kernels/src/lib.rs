//! CPU arithmetic on slices: network passes and optimizer steps, with no tensors.
//!
//! Instructions are chosen at run time. Work is split by its shape alone, so results are the
//! same, bit for bit, for any number of threads.
//!
//! Slices of the wrong length are a fault in the calling code, and panic.
//!
//! ```
//! use tallow_kernels::{Activation, Dense, Input, Layer, Net, Tape};
//!
//! // y = relu(2a − b + 1), for two rows.
//! let layer = Layer::Dense(Dense { inputs: 2, outputs: 1, activation: Activation::Relu });
//! let (net, mut tape) = (Net::new(&[], 0, &[vec![layer]]), Tape::default());
//! net.forward(&[2.0, -1.0, 1.0], Input::Floats(&[3.0, 4.0, 0.0, 9.0]), &[], 1, &mut tape);
//! assert_eq!(tape.output(0), [3.0, 0.0]);
//! ```

mod activation;
mod buffer;
mod chain;
mod conv;
mod dense;
pub mod elementwise;
mod layer;
mod matrix;
mod net;
pub mod optim;
mod pool;
mod simd;

pub use activation::Activation;
pub use buffer::Buffer;
pub use conv::Conv;
pub use dense::Dense;
pub use layer::{Input, Layer};
pub use matrix::orthonormalize;
pub use net::{Gradients, Net, Tape};
pub use pool::{set_threads, threads};
