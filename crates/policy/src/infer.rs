//! What runs a policy's network.

use std::sync::Arc;

use tallow_core::{Obs, Result, check};
use tallow_kernels::{Buffer, Input, Layout, Net, Pass, Pool, Tape};

use crate::{Architecture, Weights};

/// Runs a network's first branch. [`Frozen`] does so on its own, and `tallow-models` for a network in training.
pub trait Infer: Send + Sync {
    /// The layers.
    fn architecture(&self) -> &Architecture;

    /// Runs whole rows of `input`. `side` is empty unless the network is [recurrent](crate::Recurrent).
    fn infer(&mut self, input: Input<'_>, side: &[f32]) -> Result<Inferred<'_>>;

    /// A copy of the weights.
    fn weights(&self) -> Result<Weights>;

    /// The network as it is now, which no training changes.
    fn snapshot(&self) -> Box<dyn Infer>;

    /// A network of the same kind with other weights.
    fn with_weights(&self, weights: Weights) -> Result<Box<dyn Infer>> {
        BuiltIn.load(weights)
    }

    /// Shares later passes between the threads of `pool`, if it can.
    fn use_pool(&mut self, _pool: Pool) {}
}

/// What the first branch makes of some rows.
#[derive(Clone, Copy, Debug)]
pub struct Inferred<'a> {
    /// Each row's outputs.
    pub outputs: &'a [f32],
    /// The state that each row leaves, if the branch is recurrent.
    pub states: &'a [f32],
}

/// Encoded observations as a network's input.
#[doc(hidden)]
#[inline]
pub fn as_input(encoded: Obs<'_>) -> Input<'_> {
    encoded.floats().map_or(Input::Bytes(encoded.as_bytes()), Input::Floats)
}

/// Makes weights runnable. `tallow_models::Modules` is a loader that can build a user's own modules.
pub trait Loader {
    /// A network with these weights.
    fn load(&self, weights: Weights) -> Result<Box<dyn Infer>>;
}

/// A network of built-in layers whose weights never change. Clones share them, and run independently.
pub struct Frozen {
    shared: Arc<Shared>,
    pool: Pool,
    tape: Tape,
}

struct Shared {
    architecture: Architecture,
    net: Net,
    parameters: Buffer,
}

tallow_core::brief_debug!(Frozen, |this| architecture: this.architecture());

impl Frozen {
    /// A network that runs on the caller's thread alone.
    pub fn new(weights: Weights) -> Result<Self> {
        let flat = weights.pack(Layout::Acting)?;
        let (architecture, mut parameters) = (weights.architecture, Buffer::zeros(flat.len()));
        check::length("the side input", 0, architecture.foreign_inputs())?;
        parameters.copy_from_slice(&flat);
        let shared = Arc::new(Shared { net: architecture.net(Layout::Acting), architecture, parameters });
        Ok(Self { shared, pool: Pool::default(), tape: Tape::default() })
    }
}

impl Clone for Frozen {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), pool: self.pool.clone(), tape: Tape::default() }
    }
}

impl From<Frozen> for Box<dyn Infer> {
    fn from(network: Frozen) -> Self {
        Box::new(network)
    }
}

impl Infer for Frozen {
    fn architecture(&self) -> &Architecture {
        &self.shared.architecture
    }

    fn infer(&mut self, input: Input<'_>, side: &[f32]) -> Result<Inferred<'_>> {
        let Shared { architecture, net, parameters } = &*self.shared;
        check::length("the side input", side.len(), architecture.rows(input)? * architecture.side_inputs)?;
        net.forward(parameters, input, side, Pass::new(1, &self.pool), &mut self.tape);
        Ok(Inferred { outputs: self.tape.output(0), states: net.states(&self.tape, 0) })
    }

    fn weights(&self) -> Result<Weights> {
        let tensors = Weights::unpack(self.architecture(), Layout::Acting, &self.shared.parameters).collect();
        Weights::new(self.architecture().clone(), tensors, Vec::new())
    }

    fn snapshot(&self) -> Box<dyn Infer> {
        self.clone().into()
    }

    fn use_pool(&mut self, pool: Pool) {
        self.pool = pool;
    }
}

/// A clone is a [`snapshot`](Infer::snapshot).
impl Clone for Box<dyn Infer> {
    fn clone(&self) -> Self {
        self.snapshot()
    }
}

impl Loader for Box<dyn Infer> {
    fn load(&self, weights: Weights) -> Result<Box<dyn Infer>> {
        self.with_weights(weights)
    }
}

/// The loader of built-in layers alone.
pub(crate) struct BuiltIn;

impl Loader for BuiltIn {
    fn load(&self, weights: Weights) -> Result<Box<dyn Infer>> {
        Frozen::new(weights).map(Into::into)
    }
}
