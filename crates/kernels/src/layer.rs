use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::simd::vectorised;
use crate::{Activation, Conv, Dense};

/// Rows of a network's input.
#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    /// Values as they are.
    Floats(&'a [f32]),
    /// Pixels, for which 255 stands for 1. Only a convolution reads them.
    Bytes(&'a [u8]),
}

impl<'a> Input<'a> {
    pub(crate) fn len(self) -> usize {
        match self {
            Self::Floats(values) => values.len(),
            Self::Bytes(values) => values.len(),
        }
    }

    pub(crate) fn rows(self, rows: &Range<usize>, width: usize) -> Self {
        let range = rows.start * width..rows.end * width;
        match self {
            Self::Floats(values) => Self::Floats(&values[range]),
            Self::Bytes(values) => Self::Bytes(&values[range]),
        }
    }

    pub(crate) fn floats(self) -> &'a [f32] {
        let Self::Floats(values) = self else { panic!("only a convolution reads bytes") };
        values
    }
}

/// One layer of a network. Its parameters are its weights, then its biases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Layer {
    /// A fully connected layer.
    Dense(Dense),
    /// A convolution.
    Conv(Conv),
}

/// Saturates, so that the sizes of an untrusted description can be checked against a limit.
fn product<const N: usize>(factors: [usize; N]) -> usize {
    factors.into_iter().fold(1, usize::saturating_mul)
}

impl Layer {
    /// Values in one row of its input.
    pub fn inputs(&self) -> usize {
        match self {
            Self::Dense(dense) => dense.inputs,
            Self::Conv(conv) => product([conv.planes, conv.height, conv.width, conv.channels]),
        }
    }

    /// Values in one row of its output.
    pub fn outputs(&self) -> usize {
        match self {
            Self::Dense(dense) => dense.outputs,
            Self::Conv(conv) => product(conv.output_size()).saturating_mul(conv.filters),
        }
    }

    /// The number of inputs that each unit weighs.
    pub fn fan_in(&self) -> usize {
        match self {
            Self::Dense(dense) => dense.inputs,
            Self::Conv(conv) => product([conv.planes, conv.kernel, conv.kernel, conv.channels]),
        }
    }

    /// The number of units or filters, each with one bias.
    pub fn units(&self) -> usize {
        match self {
            Self::Dense(dense) => dense.outputs,
            Self::Conv(conv) => conv.filters,
        }
    }

    /// The number of weights.
    pub fn weights(&self) -> usize {
        self.fan_in().saturating_mul(self.units())
    }

    /// The number of weights and biases.
    pub fn parameters(&self) -> usize {
        self.weights().saturating_add(self.units())
    }

    /// The function applied to its output.
    pub fn activation(&self) -> Activation {
        let (Self::Dense(Dense { activation, .. }) | Self::Conv(Conv { activation, .. })) = self;
        *activation
    }

    /// Whether weights are stored `[units, fan_in]`, or else `[fan_in, units]`.
    ///
    /// A convolution's inputs are ordered by plane, kernel row, kernel column and channel.
    #[doc(hidden)]
    pub fn is_output_major(&self) -> bool {
        matches!(self, Self::Dense(dense) if dense.is_output_major())
    }

    /// Whether the layer shares its own passes between threads.
    pub(crate) fn is_heavy(&self) -> bool {
        !matches!(self, Self::Dense(dense) if !dense.is_heavy())
    }

    /// Multiply-adds for one row.
    pub(crate) fn cost(&self) -> usize {
        self.fan_in() * self.outputs()
    }

    /// The width of a stored row of weights, and the multiple of rows in which their gradient is computed.
    pub(crate) fn stored_rows(&self) -> (usize, usize) {
        match self {
            Self::Conv(conv) => (conv.filters, conv.run_len()),
            Self::Dense(dense) => (if dense.is_output_major() { dense.inputs } else { dense.outputs }, 1),
        }
    }

    pub(crate) fn forward(&self, parameters: &[f32], input: Input<'_>, output: &mut [f32]) {
        let (weights, biases) = parameters.split_at(self.weights());
        match self {
            Self::Dense(dense) => dense.forward(weights, biases, input.floats(), output),
            Self::Conv(conv) => conv.forward(weights, biases, input, output),
        }
    }

    /// From `delta`, the gradient before the activation, to the gradient of the input.
    pub(crate) fn input_gradient(&self, parameters: &[f32], delta: &[f32], gradient: &mut [f32]) {
        let weights = &parameters[..self.weights()];
        match self {
            Self::Dense(dense) => dense.input_gradient(weights, delta, gradient),
            Self::Conv(conv) => conv.input_gradient(weights, delta, gradient),
        }
    }

    /// The gradient of the stored rows of weights from `first_row` on.
    pub(crate) fn weight_gradient(&self, input: Input<'_>, delta: &[f32], first_row: usize, gradient: &mut [f32]) {
        match self {
            Self::Dense(dense) => dense.weight_gradient(input.floats(), delta, first_row, gradient),
            Self::Conv(conv) => conv.weight_gradient(input, delta, first_row, gradient),
        }
    }

    pub(crate) fn bias_gradient(&self, delta: &[f32], gradient: &mut [f32]) {
        gradient.fill(0.0);
        vectorised!(for row in delta.chunks_exact(self.units()) {
            for (sum, value) in gradient.iter_mut().zip(row) {
                *sum += value;
            }
        });
    }
}
