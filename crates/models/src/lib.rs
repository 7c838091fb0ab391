//! Networks, distributions, optimizers and policy files for reinforcement learning on candle.
//!
//! On the CPU a whole [`Network`] is one node in candle's graph. On other devices the same
//! [`Architecture`] runs as candle-nn operations. Losses are ordinary tensor code either way.
//!
//! ```
//! use tallow_models::{Activation, Architecture, Backend, Init, Network, Optimizer, Rule, Seed, Space};
//!
//! let backend = Backend::cpu();
//! let architecture = Architecture::new(&Space::uniform(1, -1.0, 1.0)).branch("fit", &[16], Activation::Tanh, 1);
//! let network = Network::new(architecture, &Init::Uniform, Seed(0), &backend)?;
//! let mut optimizer = Optimizer::new([&network], Rule::adam(1e-8), &backend)?;
//!
//! let x = backend.tensor(&[-1.0, 0.0, 1.0], (3, 1))?;
//! for _ in 0..500 {
//!     let [y] = network.forward(&x)?;
//!     optimizer.minimize(&(y - x.sqr()?)?.sqr()?.mean_all()?, 0.02)?;
//! }
//! let [y] = network.forward(&x)?;
//! assert!(y.to_vec2::<f32>()?[1][0].abs() < 0.05);
//! # Ok::<(), tallow_models::Error>(())
//! ```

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
pub use capture::{Captures, HostInputs};
pub use encoder::Encoder;
pub use error::{Error, Result};
pub use host::{persist_tensor, scalar, values};
pub use init::Init;
pub use network::{Modules, Network};
pub use optimizer::{Optimizer, Rule, Trainable};
pub use policy::NetworkPolicy;
pub use policy_file::PolicyFile;
pub use tallow_core::{Archive, EnvSpec, Obs, Persist, Policy, Rng, Seed, Space, Spaces};
pub use tallow_kernels::{Activation, Conv, Dense, Layer, set_threads, threads};
pub use {candle_core, candle_nn};
