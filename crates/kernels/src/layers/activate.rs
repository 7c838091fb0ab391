use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Backward, Deltas, Kernel};
use crate::{Activation, Input, Layout, Pass, TensorSpec};

/// An activation on its own, which so has its input at hand for its slope.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Activate {
    /// The width of its input and output.
    pub width: usize,
    /// The function.
    pub activation: Activation,
}

impl Kernel for Activate {
    fn inputs(&self) -> usize {
        self.width
    }

    fn outputs(&self) -> usize {
        self.width
    }

    fn parameters(&self) -> usize {
        0
    }

    fn tensors(&self, _: Layout) -> Vec<TensorSpec> {
        Vec::new()
    }

    fn cost(&self) -> usize {
        16 * self.width
    }

    fn forward(&self, _: &[f32], _: Layout, input: Input<'_>, output: &mut [f32], _: Pass<'_>) {
        input.copy_to(output);
        self.activation.map(output);
    }

    fn backward(&self, _: &[f32], Backward { input, output, delta, for_input }: Backward<'_>, _: Pass<'_>) {
        let Some(gradient) = for_input else { return };
        gradient.copy_from_slice(delta);
        self.activation.chain(if self.activation.can_be_fused() { output } else { input.floats() }, gradient);
    }

    fn gradient_parts(&self, _: usize, _: &mut dyn FnMut(Range<usize>)) {}

    fn parameter_gradient(&self, _: Deltas<'_>, _: usize, _: &mut [f32]) {}
}
