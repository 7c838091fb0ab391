//! Distributions over actions: densities on tensors for learning, and draws on slices for acting.
//!
//! As in [`loss`](crate::loss), the hot operations have a plain form and a fused one.
//! Every per-row result is a column, `[rows, 1]`.

mod atoms;
mod categorical;
mod gaussian;

pub use tallow_policy::argmax;

pub use self::atoms::Atoms;
pub use self::categorical::{Categorical, Choices};
pub use self::gaussian::{Gaussian, SquashedSample, softplus};
