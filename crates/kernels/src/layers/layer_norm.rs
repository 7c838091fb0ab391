use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Backward, Deltas, Kernel, product};
use crate::simd::vectorised;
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

/// Values in a vector, and groups in a tile. A tile's sums are finished together, as a group may be a single vector.
const LANES: usize = 16;

/// One value for each group of a tile.
type Lanes = [f32; LANES];

/// Keeps the compiler from vectorising a loop over vectors once more, with gathers.
#[inline(always)]
fn one_vector_at_a_time() {
    std::hint::black_box(());
}

/// The sums of neighbouring pairs.
#[inline(always)]
fn halved<const N: usize>(values: &[f32]) -> [f32; N] {
    let mut sums = [0.0; N];
    for (sum, [first, second]) in sums.iter_mut().zip(values.as_chunks().0) {
        *sum = first + second;
    }
    sums
}

/// The mean of `term(group, a, b)` over each group of two tiles.
#[inline(always)]
fn means(channels: usize, first: &[f32], second: &[f32], term: impl Fn(usize, f32, f32) -> f32) -> Lanes {
    let mut partial = [[0.0; LANES]; LANES];
    for (group, (first, second)) in (0..LANES).zip(first.chunks_exact(channels).zip(second.chunks_exact(channels))) {
        let (first, second, mut sums) = (first.as_chunks::<LANES>(), second.as_chunks::<LANES>(), [0.0; LANES]);
        for (a, b) in first.0.iter().zip(second.0) {
            one_vector_at_a_time();
            for lane in 0..LANES {
                sums[lane] += term(group, a[lane], b[lane]);
            }
        }
        partial[group] = sums;
        for (&a, &b) in first.1.iter().zip(second.1) {
            partial[group][0] += term(group, a, b);
        }
    }
    let mut means: Lanes = halved(&halved::<32>(&halved::<64>(&halved::<128>(partial.as_flattened()))));
    means.iter_mut().for_each(|mean| *mean /= channels as f32);
    means
}

/// Each group's mean, and 1 / √(variance + ε).
#[inline(always)]
fn moments(channels: usize, tile: &[f32]) -> (Lanes, Lanes) {
    let mean = means(channels, tile, tile, |_, x, _| x);
    let mut scale = means(channels, tile, tile, |group, x, _| (x - mean[group]) * (x - mean[group]));
    scale.iter_mut().for_each(|variance| *variance = (*variance + LayerNorm::EPSILON).sqrt().recip());
    (mean, scale)
}

/// Replaces each of a group's `values` with `new(value, a, b, c)`, in whole vectors however short the group is.
#[inline(always)]
fn update(values: &mut [f32], [a, b, c]: [&[f32]; 3], new: impl Fn(f32, f32, f32, f32) -> f32) {
    let (values, a, b, c) =
        (values.as_chunks_mut::<LANES>(), a.as_chunks::<LANES>(), b.as_chunks::<LANES>(), c.as_chunks::<LANES>());
    for (((values, a), b), c) in values.0.iter_mut().zip(a.0).zip(b.0).zip(c.0) {
        one_vector_at_a_time();
        let mut vector = *values;
        for lane in 0..LANES {
            vector[lane] = new(vector[lane], a[lane], b[lane], c[lane]);
        }
        *values = vector;
    }
    for (((value, &a), &b), &c) in values.1.iter_mut().zip(a.1).zip(b.1).zip(c.1) {
        *value = new(*value, a, b, c);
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
        let (channels, (weights, biases)) = (self.channels, parameters.split_at(self.channels));
        vectorised!(for (tile, output) in
            input.floats().chunks(LANES * channels).zip(output.chunks_mut(LANES * channels))
        {
            let (means, scales) = moments(channels, tile);
            let groups = tile.chunks_exact(channels).zip(output.chunks_exact_mut(channels));
            for (((group, output), mean), scale) in groups.zip(means).zip(scales) {
                update(output, [group, weights, biases], |_, x, weight, bias| (x - mean) * scale * weight + bias);
            }
        });
        self.activation.map(output);
    }

    /// With g = weight·δ, the input's gradient is (g − mean g − x̂·mean(g·x̂)) / √(variance + ε).
    fn backward(&self, parameters: &[f32], Backward { input, output, delta, for_input }: Backward<'_>, _: Pass<'_>) {
        self.activation.chain(output, delta);
        let Some(gradient) = for_input else { return };
        let (channels, weights, len) = (self.channels, &parameters[..self.channels], LANES * self.channels);
        vectorised!(for ((tile, delta), gradient) in
            input.floats().chunks(len).zip(delta.chunks(len)).zip(gradient.chunks_mut(len))
        {
            for (g, delta) in gradient.chunks_exact_mut(channels).zip(delta.chunks_exact(channels)) {
                update(g, [weights, delta, delta], |_, weight, delta, _| weight * delta);
            }
            let (mean, scale) = moments(channels, tile);
            let shift = means(channels, gradient, tile, |_, g, _| g);
            let stretch = means(channels, gradient, tile, |group, g, x| g * (x - mean[group]) * scale[group]);
            for (group, (g, x)) in (0..LANES).zip(gradient.chunks_exact_mut(channels).zip(tile.chunks_exact(channels)))
            {
                let [mean, scale, shift, stretch] = [mean[group], scale[group], shift[group], stretch[group]];
                update(g, [x; 3], |g, x, _, _| (g - shift - (x - mean) * scale * stretch) * scale);
            }
        });
    }

    fn gradient_parts(&self, _: usize, part: &mut dyn FnMut(Range<usize>)) {
        part(0..self.parameters());
    }

    /// Σ δ·x̂ for the weights, and Σ δ for the biases.
    fn parameter_gradient(&self, Deltas { input, delta, .. }: Deltas<'_>, _: usize, gradient: &mut [f32]) {
        gradient.fill(0.0);
        let (channels, (of_weights, of_biases)) = (self.channels, gradient.split_at_mut(self.channels));
        vectorised!(for (tile, delta) in input.floats().chunks(LANES * channels).zip(delta.chunks(LANES * channels)) {
            let (means, scales) = moments(channels, tile);
            let groups = tile.chunks_exact(channels).zip(delta.chunks_exact(channels));
            for (((group, delta), mean), scale) in groups.zip(means).zip(scales) {
                update(of_weights, [group, delta, delta], |sum, x, delta, _| sum + delta * (x - mean) * scale);
                update(of_biases, [delta; 3], |sum, delta, _, _| sum + delta);
            }
        });
    }
}
