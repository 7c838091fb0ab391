use serde::{Deserialize, Serialize};

use crate::Activation;
use crate::matrix::Matrix;

/// `gemm` computes products of up to this many elements as dot products.
const DOT_PRODUCTS: usize = 256;
/// Weights beyond this number outgrow a core's own cache.
const CACHED_WEIGHTS: usize = 200_000;

/// A fully connected layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dense {
    /// The width of its input.
    pub inputs: usize,
    /// The width of its output.
    pub outputs: usize,
    /// The function applied to its output.
    pub activation: Activation,
}

impl Dense {
    fn is_thin(&self) -> bool {
        self.outputs < 8 && self.inputs > self.outputs
    }

    /// Whether threads should each take a part of the weights, or else each a part of the batch.
    pub(crate) fn is_heavy(&self) -> bool {
        self.inputs * self.outputs > CACHED_WEIGHTS
    }

    /// Products vectorise along the outputs, unless those are very few or the weights too many to repack.
    pub(crate) fn is_output_major(&self) -> bool {
        self.is_thin() || self.is_heavy()
    }

    /// The weights as an `[inputs, outputs]` matrix.
    fn matrix<'a>(&self, weights: &'a [f32]) -> Matrix<'a> {
        if self.is_output_major() {
            Matrix::new(weights, self.inputs).transposed()
        } else {
            Matrix::new(weights, self.outputs)
        }
    }

    fn multiply(&self, left: Matrix<'_>, weights: Matrix<'_>, product: &mut [f32]) {
        if self.is_heavy() { left.times_shared(weights, product) } else { left.times(weights, product) }
    }

    pub(crate) fn forward(&self, weights: &[f32], biases: &[f32], input: &[f32], output: &mut [f32]) {
        let rows = if self.is_thin() { DOT_PRODUCTS / self.outputs } else { input.len() };
        for (input, output) in input.chunks(rows * self.inputs).zip(output.chunks_mut(rows * self.outputs)) {
            self.multiply(Matrix::new(input, self.inputs), self.matrix(weights), output);
        }
        self.activation.apply(biases, output);
    }

    pub(crate) fn input_gradient(&self, weights: &[f32], delta: &[f32], gradient: &mut [f32]) {
        self.multiply(Matrix::new(delta, self.outputs), self.matrix(weights).transposed(), gradient);
    }

    pub(crate) fn weight_gradient(&self, input: &[f32], delta: &[f32], first_row: usize, gradient: &mut [f32]) {
        let (input, delta) = (Matrix::new(input, self.inputs), Matrix::new(delta, self.outputs));
        let (left, right, width) =
            if self.is_output_major() { (delta, input, self.inputs) } else { (input, delta, self.outputs) };
        left.transposed().rows(first_row..first_row + gradient.len() / width).times(right, gradient);
    }
}
