//! What runs on NVIDIA's GPUs in place of candle's operations, through the `cudarc` that candle exposes.
//!
//! Products are cuBLAS's. Every other kernel is written here as text, for its own sizes, and compiled on first use.
#![allow(unsafe_code)]

mod device;
pub mod formula;
pub mod graph;
mod kernel;
pub mod layers;
mod memory;
pub mod node;
mod product;
pub mod sums;
mod upload;

pub use self::device::open_device;
pub use self::product::linear;
pub use self::upload::Uploads;
