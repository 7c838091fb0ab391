//! One file for each kind of layer, which names its tensors and computes its passes.

mod activate;
mod affine;
mod conv;
mod dense;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use self::activate::Activate;
pub use self::conv::Conv;
pub use self::dense::Dense;
use crate::{Input, Layout, Pool, TensorSpec};

/// One layer of a network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Layer {
    /// A fully connected layer.
    Dense(Dense),
    /// A convolution.
    Conv(Conv),
    /// An activation on its own.
    Activate(Activate),
}

impl Layer {
    #[inline]
    pub(crate) fn kernel(&self) -> &dyn Kernel {
        match self {
            Self::Dense(dense) => dense,
            Self::Conv(conv) => conv,
            Self::Activate(activate) => activate,
        }
    }

    /// Values in one row of its input.
    pub fn inputs(&self) -> usize {
        self.kernel().inputs()
    }

    /// Values in one row of its output.
    pub fn outputs(&self) -> usize {
        self.kernel().outputs()
    }

    /// The number of values in all its tensors.
    pub fn parameters(&self) -> usize {
        self.kernel().parameters()
    }

    /// Whether it has an activation that [cannot be fused](crate::Activation::can_be_fused) with it.
    pub fn needs_own_activation(&self) -> bool {
        matches!(self, Self::Dense(Dense { activation, .. }) | Self::Conv(Conv { activation, .. }) if !activation.can_be_fused())
    }

    /// Its tensors, in the order in which the flat parameter vector holds them.
    pub fn tensors(&self, layout: Layout) -> Vec<TensorSpec> {
        self.kernel().tensors(layout)
    }
}

/// Some rows of one layer's backward pass.
pub(crate) struct Backward<'a> {
    pub input: Input<'a>,
    pub output: &'a [f32],
    /// The output's gradient, to be turned into what the parameters' gradient needs.
    pub delta: &'a mut [f32],
    /// The place for the input's gradient, if that is wanted.
    pub for_input: Option<&'a mut [f32]>,
}

/// What a network needs of a layer. The three sizes saturate, so that an untrusted description can be checked.
pub(crate) trait Kernel: Sync {
    fn inputs(&self) -> usize;

    fn outputs(&self) -> usize;

    fn parameters(&self) -> usize;

    fn tensors(&self, layout: Layout) -> Vec<TensorSpec>;

    /// Multiply-adds for one row.
    fn cost(&self) -> usize;

    /// Whether threads may each take a block of rows. A layer that mixes rows, or shares out its own work, says no.
    fn splits_by_rows(&self) -> bool {
        true
    }

    /// Whether it can read [`Input::Bytes`].
    fn reads_bytes(&self) -> bool {
        false
    }

    fn forward(&self, parameters: &[f32], layout: Layout, input: Input<'_>, output: &mut [f32], pool: &Pool);

    fn backward(&self, parameters: &[f32], rows: Backward<'_>, pool: &Pool);

    /// Cuts its parameters, in order, into the parts whose gradients are found side by side for a batch of `rows`.
    fn gradient_parts(&self, rows: usize, part: &mut dyn FnMut(Range<usize>));

    /// The gradient of the part that begins at parameter `start`.
    fn parameter_gradient(&self, input: Input<'_>, delta: &[f32], start: usize, gradient: &mut [f32]);
}

fn product<const N: usize>(factors: [usize; N]) -> usize {
    factors.into_iter().fold(1, usize::saturating_mul)
}
