use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Backward, Deltas, Kernel, product};
use crate::simd::{sum_over, vectorised};
use crate::{Activation, Input, Layout, Pass, Role, TensorSpec};

/// Layer normalisation (Ba et al. 2016): y = weight·x̂ + bias, with x̂ = (x − mean) / √(variance + ε) over each group.
///
/// A dense layer's output is one group. A convolution's has a group for each pixel, and all share the tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LayerNorm {
    /// Groups in one row.
    pub groups: usize,
    /// Values in each.
    pub channels: usize,
    /// The function applied to its output.
    pub activation: Activation,
}

impl LayerNorm {
    /// ε, as in PyTorch.
    pub const EPSILON: f32 = 1e-5;
}

/// Vectorises the body, with a constant for the 16 channels of a small convolution, where the loops would cost the most.
macro_rules! for_channels {
    ($layer:expr, |$channels:ident| $body:expr) => {
        vectorised!(if $layer.channels == 16 {
            let $channels = 16;
            $body
        } else {
            let $channels = $layer.channels;
            $body
        })
    };
}

/// A group's mean, and 1 / √(variance + ε).
#[inline(always)]
fn moments(group: &[f32]) -> (f32, f32) {
    let share = 1.0 / group.len() as f32;
    let mean = share * sum_over(group, group, |x, _| x);
    let variance = share * sum_over(group, group, |x, _| (x - mean) * (x - mean));
    (mean, (variance + LayerNorm::EPSILON).sqrt().recip())
}

#[inline(always)]
fn scale_groups(weights: &[f32], input: &[f32], output: &mut [f32]) {
    for (group, output) in input.chunks_exact(weights.len()).zip(output.chunks_exact_mut(weights.len())) {
        let (mean, scale) = moments(group);
        for ((output, x), weight) in output.iter_mut().zip(group).zip(weights) {
            *output = (x - mean) * scale * weight;
        }
    }
}

/// With g = weight·δ, the input's gradient is (g − mean g − x̂·mean(g·x̂)) / √(variance + ε).
#[inline(always)]
fn input_gradient(weights: &[f32], input: &[f32], delta: &[f32], gradient: &mut [f32]) {
    let (channels, share) = (weights.len(), 1.0 / weights.len() as f32);
    let groups = input.chunks_exact(channels).zip(delta.chunks_exact(channels));
    for ((group, delta), gradient) in groups.zip(gradient.chunks_exact_mut(channels)) {
        for ((g, delta), weight) in gradient.iter_mut().zip(delta).zip(weights) {
            *g = weight * delta;
        }
        let (mean, scale) = moments(group);
        let shift = share * sum_over(gradient, group, |g, _| g);
        let stretch = share * scale * sum_over(gradient, group, |g, x| g * (x - mean));
        for (g, x) in gradient.iter_mut().zip(group) {
            *g = (*g - shift - (x - mean) * scale * stretch) * scale;
        }
    }
}

/// Adds Σ δ·x̂ to the gradient of the weights, and Σ δ to that of the biases.
#[inline(always)]
fn add_gradients(input: &[f32], delta: &[f32], of_weights: &mut [f32], of_biases: &mut [f32]) {
    for (group, delta) in input.chunks_exact(of_weights.len()).zip(delta.chunks_exact(of_weights.len())) {
        let (mean, scale) = moments(group);
        for (((of_weight, of_bias), x), delta) in of_weights.iter_mut().zip(&mut *of_biases).zip(group).zip(delta) {
            *of_weight += delta * (x - mean) * scale;
            *of_bias += delta;
        }
    }
}

impl Kernel for LayerNorm {
    fn inputs(&self) -> usize {
        product([self.groups, self.channels])
    }

    fn outputs(&self) -> usize {
        self.inputs()
    }

    fn parameters(&self) -> usize {
        product([2, self.channels])
    }

    fn tensors(&self, _: Layout) -> Vec<TensorSpec> {
        [("weight", Role::Gain), ("bias", Role::Shift)]
            .map(|(name, role)| TensorSpec::new(name, &[self.channels], role))
            .into()
    }

    fn cost(&self) -> usize {
        16 * self.inputs()
    }

    fn forward(&self, parameters: &[f32], _: Layout, input: Input<'_>, output: &mut [f32], _: Pass<'_>) {
        let (weights, biases) = parameters.split_at(self.channels);
        for_channels!(self, |channels| scale_groups(&weights[..channels], input.floats(), output));
        self.activation.apply(biases, output);
    }

    fn backward(&self, parameters: &[f32], Backward { input, output, delta, for_input }: Backward<'_>, _: Pass<'_>) {
        self.activation.chain(output, delta);
        if let Some(gradient) = for_input {
            for_channels!(self, |channels| input_gradient(&parameters[..channels], input.floats(), delta, gradient));
        }
    }

    fn gradient_parts(&self, _: usize, part: &mut dyn FnMut(Range<usize>)) {
        part(0..self.parameters());
    }

    fn parameter_gradient(&self, Deltas { input, delta, .. }: Deltas<'_>, _: usize, gradient: &mut [f32]) {
        gradient.fill(0.0);
        for_channels!(self, |channels| {
            let (of_weights, of_biases) = gradient[..2 * channels].split_at_mut(channels);
            add_gradients(input.floats(), delta, of_weights, of_biases)
        });
    }
}
