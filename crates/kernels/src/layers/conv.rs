use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::patches::Patches;
use super::{Backward, Deltas, Kernel, affine, product};
use crate::matrix::Matrix;
use crate::simd::vectorised;
use crate::transpose::transpose;
use crate::{Activation, Input, Layout, Pass, Pool, Role, TensorSpec};

/// A task has several groups of patches, as many of those may turn out to be repeats.
const GROUPS_PER_TASK: usize = 4;

/// A convolution with a square kernel and no padding, computed as matrix products over patches.
///
/// Its input is `[planes, height, width, channels]`, and its output `[height, width, filters]`.
/// Stacked frames are planes, so they are read where they lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conv {
    /// Images in the input.
    pub planes: usize,
    /// Rows in each.
    pub height: usize,
    /// Columns in each.
    pub width: usize,
    /// Values for each pixel.
    pub channels: usize,
    /// Values for each pixel of the output.
    pub filters: usize,
    /// The side of the kernel.
    pub kernel: usize,
    /// The distance between patches.
    pub stride: usize,
    /// The function applied to its output.
    pub activation: Activation,
}

impl Conv {
    /// The height and width of the output; zero where the kernel does not fit.
    pub fn output_size(&self) -> [usize; 2] {
        let fitting = |side: usize| side.checked_sub(self.kernel)?.checked_div(self.stride);
        [self.height, self.width].map(|side| fitting(side).map_or(0, |steps| steps.saturating_add(1)))
    }

    pub(super) fn positions(&self) -> usize {
        self.output_size().iter().product()
    }

    /// A patch is made of runs of neighbouring values, one for each plane and kernel row.
    pub(super) fn run_len(&self) -> usize {
        self.kernel * self.channels
    }

    fn runs(&self) -> Range<usize> {
        0..self.planes * self.kernel
    }

    fn patch_len(&self) -> usize {
        product([self.planes, self.kernel, self.kernel, self.channels])
    }

    fn input_gradient(&self, weights: &[f32], delta: &[f32], gradient: &mut [f32], pool: &Pool) {
        let patch_len = self.patch_len();
        // Transposed once here, or that would be done for every group.
        let mut transposed = vec![0.0; weights.len()];
        vectorised!(transpose(weights, [patch_len, self.filters], self.filters, &mut transposed, patch_len));
        let group = Patches::at_once(patch_len);
        let images = (group / self.positions()).max(1);
        let deltas = delta.chunks(images * self.positions() * self.filters);
        let parts = gradient.chunks_mut(images * self.inputs()).zip(deltas);
        pool.for_each(parts, delta.len() * patch_len, |(gradient, delta)| {
            gradient.fill(0.0);
            Patches::with(self, self.runs(), |patches| {
                for (first, delta) in (0..).step_by(group).zip(delta.chunks(group * self.filters)) {
                    patches.fold(first..first + delta.len() / self.filters, gradient, |values| {
                        Matrix::new(delta, self.filters).times(Matrix::new(&transposed, patch_len), values);
                    });
                }
            });
        });
    }
}

impl Kernel for Conv {
    fn inputs(&self) -> usize {
        product([self.planes, self.height, self.width, self.channels])
    }

    fn outputs(&self) -> usize {
        product(self.output_size()).saturating_mul(self.filters)
    }

    fn parameters(&self) -> usize {
        self.patch_len().saturating_add(1).saturating_mul(self.filters)
    }

    /// A patch is ordered by plane, kernel row, kernel column and channel.
    fn tensors(&self, layout: Layout) -> Vec<TensorSpec> {
        let Self { planes, channels, filters, kernel, .. } = *self;
        let order = if layout == Layout::Acting { [0, 1, 3, 4, 2] } else { [1, 3, 4, 2, 0] };
        vec![
            TensorSpec::new("weight", &[filters, planes * channels, kernel, kernel], Role::Weight)
                .stored_as(&[filters, planes, channels, kernel, kernel], &order),
            TensorSpec::new("bias", &[filters], Role::Bias { fan_in: self.patch_len() }),
        ]
    }

    fn cost(&self) -> usize {
        product([self.patch_len(), self.outputs()])
    }

    fn splits_by_rows(&self) -> bool {
        false
    }

    fn reads_bytes(&self) -> bool {
        true
    }

    fn forward(
        &self,
        parameters: &[f32],
        layout: Layout,
        input: Input<'_>,
        output: &mut [f32],
        Pass { pool, .. }: Pass<'_>,
    ) {
        let (patch_len, cost) = (self.patch_len(), output.len().saturating_mul(self.patch_len()));
        let (weights, biases) = parameters.split_at(patch_len * self.filters);
        // At least two parts, so that a single image is shared too.
        let task = (GROUPS_PER_TASK * Patches::at_once(patch_len)).min((output.len() / self.filters).div_ceil(2));
        pool.for_each((0..).step_by(task).zip(output.chunks_mut(task * self.filters)), cost, |(first, output)| {
            let numbers = *first..*first + output.len() / self.filters;
            Patches::with(self, self.runs(), |patches| {
                patches.unfold(input, numbers, Patches::at_once(patch_len), |values, repeats| {
                    let output =
                        output.split_off_mut(..repeats.iter().sum::<usize>() * self.filters).unwrap_or_default();
                    let (values, distinct) =
                        (Matrix::new(values, patch_len), &mut output[..repeats.len() * self.filters]);
                    match layout {
                        Layout::Training => values.times(Matrix::new(weights, self.filters), distinct),
                        Layout::Acting => values.dots(Matrix::new(weights, patch_len), distinct),
                    }
                    self.activation.apply(biases, distinct);
                    spread(output, repeats, self.filters);
                });
            });
        });
    }

    fn backward(&self, parameters: &[f32], Backward { output, delta, for_input, .. }: Backward<'_>, pass: Pass<'_>) {
        self.activation.chain(output, delta);
        if let Some(gradient) = for_input {
            self.input_gradient(&parameters[..self.patch_len() * self.filters], delta, gradient, pass.pool);
        }
    }

    fn gradient_parts(&self, rows: usize, part: &mut dyn FnMut(Range<usize>)) {
        affine::gradient_parts(
            [self.patch_len(), self.filters],
            self.run_len(),
            self.filters,
            rows * self.cost(),
            part,
        );
    }

    fn parameter_gradient(&self, Deltas { input, delta, .. }: Deltas<'_>, start: usize, gradient: &mut [f32]) {
        if start == self.patch_len() * self.filters {
            return affine::bias_gradient(delta, gradient);
        }
        let (run_weights, rows) = (self.run_len() * self.filters, gradient.len() / self.filters);
        let runs = start / run_weights..(start + gradient.len()) / run_weights;
        let (numbers, mut delta, mut sums) = (0..delta.len() / self.filters, delta, Vec::new());
        gradient.fill(0.0);
        Patches::with(self, runs, |patches| {
            patches.unfold(input, numbers, Patches::at_once(rows).min(256), |values, repeats| {
                let own = delta.split_off(..repeats.iter().sum::<usize>() * self.filters).unwrap_or_default();
                let own = merge(own, repeats, self.filters, &mut sums);
                Matrix::new(values, rows).transposed().add_times(Matrix::new(own, self.filters), gradient);
            });
        });
    }
}

/// Repeats each of the first rows as often as `repeats` says, which fills `rows`.
fn spread(rows: &mut [f32], repeats: &[usize], width: usize) {
    let mut end = rows.len() / width;
    for (source, &count) in repeats.iter().enumerate().rev() {
        if end == source + 1 {
            return;
        }
        end -= count;
        (end..end + count).for_each(|row| rows.copy_within(source * width..(source + 1) * width, row * width));
    }
}

/// The sum of each run of as many `rows` as `repeats` says.
fn merge<'a>(mut rows: &'a [f32], repeats: &[usize], width: usize, sums: &'a mut Vec<f32>) -> &'a [f32] {
    if rows.len() == repeats.len() * width {
        return rows;
    }
    sums.clear();
    sums.resize(repeats.len() * width, 0.0);
    vectorised!(for (sums, count) in sums.chunks_exact_mut(width).zip(repeats) {
        for row in rows.split_off(..count * width).unwrap_or_default().chunks_exact(width) {
            sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
        }
    });
    sums
}
