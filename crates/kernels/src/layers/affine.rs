//! What dense layers and convolutions share: a matrix of weights, followed by one bias for each unit.

use std::ops::Range;

use crate::pool::TASK_COST;
use crate::simd::vectorised;

/// Weight gradients are cut into an even number of parts of about this many multiply-adds, since each
/// part packs the layer's output gradient again.
const PART_COST: usize = 16_000_000;
const MIN_WEIGHT_ROWS: usize = 32;

/// Cuts a stored matrix of `[rows, width]` weights, at multiples of `multiple` rows, and adds a part for the biases.
pub fn gradient_parts(
    [rows, width]: [usize; 2],
    multiple: usize,
    biases: usize,
    cost: usize,
    part: &mut dyn FnMut(Range<usize>),
) {
    let count = (cost / PART_COST).next_multiple_of(2).max(2).min(rows / MIN_WEIGHT_ROWS).min(cost / TASK_COST);
    let (len, weights) = (rows.div_ceil(count.max(1)).next_multiple_of(multiple) * width, rows * width);
    (0..weights).step_by(len).for_each(|start| part(start..weights.min(start + len)));
    part(weights..weights + biases);
}

pub fn bias_gradient(delta: &[f32], gradient: &mut [f32]) {
    gradient.fill(0.0);
    vectorised!(for row in delta.chunks_exact(gradient.len()) {
        for (sum, value) in gradient.iter_mut().zip(row) {
            *sum += value;
        }
    });
}
