use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Backward, Deltas, Kernel, affine, product};
use crate::matrix::{DOT_PRODUCTS, Matrix};
use crate::{Activation, Input, Layout, Pass, Role, TensorSpec};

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
    fn is_heavy(&self) -> bool {
        self.inputs * self.outputs > CACHED_WEIGHTS
    }

    /// Products vectorise along the outputs, unless those are very few or the weights too many to repack.
    fn is_output_major(&self) -> bool {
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

    fn multiply(&self, left: Matrix<'_>, weights: Matrix<'_>, product: &mut [f32], pass: Pass<'_>) {
        match self.is_heavy() {
            true => left.times_shared(weights, product, pass.pool),
            false => left.times_in_blocks(weights, product, pass.block_rows),
        }
    }

    /// The shape of the weights as they are stored for training.
    fn stored(&self) -> [usize; 2] {
        if self.is_output_major() { [self.outputs, self.inputs] } else { [self.inputs, self.outputs] }
    }
}

impl Kernel for Dense {
    fn inputs(&self) -> usize {
        self.inputs
    }

    fn outputs(&self) -> usize {
        self.outputs
    }

    fn parameters(&self) -> usize {
        self.cost().saturating_add(self.outputs)
    }

    fn tensors(&self, layout: Layout) -> Vec<TensorSpec> {
        let shape = [self.outputs, self.inputs];
        let order = if layout == Layout::Acting || self.is_output_major() { [0, 1] } else { [1, 0] };
        vec![
            TensorSpec::new("weight", &shape, Role::Weight).stored_as(&shape, &order),
            TensorSpec::new("bias", &[self.outputs], Role::Bias { fan_in: self.inputs }),
        ]
    }

    fn cost(&self) -> usize {
        product([self.inputs, self.outputs])
    }

    fn splits_by_rows(&self) -> bool {
        !self.is_heavy()
    }

    fn forward(&self, parameters: &[f32], layout: Layout, input: Input<'_>, output: &mut [f32], pass: Pass<'_>) {
        let ((weights, biases), input) = (parameters.split_at(self.cost()), input.floats());
        match layout {
            Layout::Acting => Matrix::new(input, self.inputs).dots(Matrix::new(weights, self.inputs), output),
            Layout::Training if self.is_thin() => {
                let [inputs, outputs] = [self.inputs, self.outputs].map(|width| width.saturating_mul(pass.block_rows));
                let pass = Pass { block_rows: DOT_PRODUCTS / self.outputs, ..pass };
                for (input, output) in input.chunks(inputs).zip(output.chunks_mut(outputs)) {
                    self.multiply(Matrix::new(input, self.inputs), self.matrix(weights), output, pass);
                }
            }
            Layout::Training => self.multiply(Matrix::new(input, self.inputs), self.matrix(weights), output, pass),
        }
        self.activation.apply(biases, output);
    }

    fn backward(&self, parameters: &[f32], Backward { output, delta, for_input, .. }: Backward<'_>, pass: Pass<'_>) {
        self.activation.chain(output, delta);
        if let Some(gradient) = for_input {
            let weights = self.matrix(&parameters[..self.cost()]);
            self.multiply(Matrix::new(delta, self.outputs), weights.transposed(), gradient, pass);
        }
    }

    fn gradient_parts(&self, rows: usize, part: &mut dyn FnMut(Range<usize>)) {
        affine::gradient_parts(self.stored(), 1, self.outputs, rows * self.cost(), part);
    }

    fn parameter_gradient(&self, Deltas { input, delta, .. }: Deltas<'_>, start: usize, gradient: &mut [f32]) {
        if start == self.cost() {
            return affine::bias_gradient(delta, gradient);
        }
        let (input, delta) = (Matrix::new(input.floats(), self.inputs), Matrix::new(delta, self.outputs));
        let (left, right) = if self.is_output_major() { (delta, input) } else { (input, delta) };
        let [_, width] = self.stored();
        left.transposed().rows(start / width..(start + gradient.len()) / width).times(right, gradient);
    }
}
