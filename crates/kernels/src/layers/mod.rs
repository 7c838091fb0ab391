//! One file for each kind of layer, which names its tensors and computes its passes.

mod activate;
mod affine;
mod batch_norm;
mod cell;
mod conv;
mod dense;
mod layer_norm;
mod patches;
mod recurrent;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use self::activate::Activate;
pub use self::batch_norm::BatchNorm;
pub use self::cell::Cell;
pub use self::conv::Conv;
pub use self::dense::Dense;
pub use self::layer_norm::LayerNorm;
pub use self::recurrent::Recurrent;
use crate::{Activation, Input, Layout, Mode, Pass, TensorSpec};

/// One layer of a network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layer {
    /// A fully connected layer.
    Dense(Dense),
    /// A convolution.
    Conv(Conv),
    /// An activation on its own.
    Activate(Activate),
    /// Normalisation within each row.
    LayerNorm(LayerNorm),
    /// Normalisation within each column.
    BatchNorm(BatchNorm),
    /// A layer with memory.
    Recurrent(Recurrent),
}

impl Layer {
    #[inline]
    pub(crate) fn kernel(&self) -> &dyn Kernel {
        match self {
            Self::Dense(dense) => dense,
            Self::Conv(conv) => conv,
            Self::Activate(activate) => activate,
            Self::LayerNorm(norm) => norm,
            Self::BatchNorm(norm) => norm,
            Self::Recurrent(recurrent) => recurrent,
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
        { *self }.fused_activation().is_some_and(|activation| !activation.can_be_fused())
    }

    /// The function that it applies to its output, unless that is all that it does.
    pub fn fused_activation(&mut self) -> Option<&mut Activation> {
        match self {
            Self::Dense(Dense { activation, .. })
            | Self::Conv(Conv { activation, .. })
            | Self::LayerNorm(LayerNorm { activation, .. })
            | Self::BatchNorm(BatchNorm { activation, .. }) => Some(activation),
            Self::Activate(_) | Self::Recurrent(_) => None,
        }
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

/// All rows of one layer, once the backward pass has been through it.
#[derive(Clone, Copy)]
pub(crate) struct Deltas<'a> {
    pub parameters: &'a [f32],
    pub input: Input<'a>,
    /// What the backward pass left in [`Backward::delta`].
    pub delta: &'a [f32],
    pub mode: Mode,
}

/// What a network needs of a layer. The three sizes saturate, so that an untrusted description can be checked.
pub(crate) trait Kernel: Sync {
    fn inputs(&self) -> usize;

    fn outputs(&self) -> usize;

    /// More room for each row, after the whole matrix of its outputs or of their gradient. With any, it gets all rows at once.
    fn scratch(&self) -> usize {
        0
    }

    fn parameters(&self) -> usize;

    fn tensors(&self, layout: Layout) -> Vec<TensorSpec>;

    /// Multiply-adds for one row.
    fn cost(&self) -> usize;

    /// Whether threads may each take a block of rows. A layer that shares out its own work says no.
    fn splits_by_rows(&self) -> bool {
        true
    }

    /// Whether a row's output depends on the other rows, in training.
    fn mixes_rows(&self) -> bool {
        false
    }

    /// Whether it can read [`Input::Bytes`].
    fn reads_bytes(&self) -> bool {
        false
    }

    fn forward(&self, parameters: &[f32], layout: Layout, input: Input<'_>, output: &mut [f32], pass: Pass<'_>);

    fn backward(&self, parameters: &[f32], rows: Backward<'_>, pass: Pass<'_>);

    /// Cuts its parameters, in order, into the parts whose gradients are found side by side for a batch of `rows`.
    fn gradient_parts(&self, rows: usize, part: &mut dyn FnMut(Range<usize>));

    /// The gradient of the part that begins at parameter `start`.
    fn parameter_gradient(&self, rows: Deltas<'_>, start: usize, gradient: &mut [f32]);

    /// Moves its running statistics toward those of a batch.
    fn track(&self, _parameters: &mut [f32], _input: Input<'_>) {}
}

fn product<const N: usize>(factors: [usize; N]) -> usize {
    factors.into_iter().fold(1, usize::saturating_mul)
}
