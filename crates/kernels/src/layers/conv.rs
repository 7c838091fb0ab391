use std::cell::RefCell;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Backward, Deltas, Kernel, affine, product};
use crate::input::pixel;
use crate::matrix::Matrix;
use crate::simd::vectorised;
use crate::{Activation, Buffer, Input, Layout, Pass, Pool, Role, TensorSpec};

/// Patches are unfolded about this many values at a time, so that they stay in a core's own cache.
const SCRATCH_VALUES: usize = 48 * 1024;

thread_local! {
    /// Patches, and where their runs start.
    static SCRATCH: RefCell<(Buffer, Vec<usize>)> = RefCell::default();
}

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

    fn positions(&self) -> usize {
        self.output_size().iter().product()
    }

    /// A patch is made of runs of neighbouring values, one for each plane and kernel row.
    fn run_len(&self) -> usize {
        self.kernel * self.channels
    }

    fn runs(&self) -> Range<usize> {
        0..self.planes * self.kernel
    }

    fn patch_len(&self) -> usize {
        product([self.planes, self.kernel, self.kernel, self.channels])
    }

    fn image_len(&self) -> usize {
        self.planes * self.height * self.width * self.channels
    }

    /// Lends `work` room for `count` patches of these runs, and where each run starts from the corner of a patch.
    fn with_scratch(&self, count: usize, runs: Range<usize>, work: impl FnOnce(&mut [f32], &[usize])) {
        SCRATCH.with_borrow_mut(|(patches, offsets)| {
            patches.resize(count * runs.len() * self.run_len());
            offsets.clear();
            offsets.extend(
                runs.map(|run| (run / self.kernel * self.height + run % self.kernel) * self.width * self.channels),
            );
            work(patches, offsets);
        });
    }

    /// Where the patches of a batch start, from the one numbered `first` on.
    #[inline(always)]
    fn corners(&self, first: usize) -> impl Iterator<Item = usize> {
        let [height, width] = self.output_size();
        let (mut image, mut y, mut x) = (first / (height * width), first / width % height, first % width);
        std::iter::repeat_with(move || {
            let corner = image * self.image_len() + (y * self.width + x) * self.stride * self.channels;
            (x, y) = if x + 1 < width { (x + 1, y) } else { (0, y + 1) };
            (y, image) = if y < height { (y, image) } else { (0, image + 1) };
            corner
        })
    }

    /// Copies the runs at `offsets` from each patch, starting with patch number `first`.
    fn unfold(&self, input: Input<'_>, first: usize, offsets: &[usize], patches: &mut [f32]) {
        #[inline(always)]
        fn copy<T: Copy>(
            conv: &Conv,
            input: &[T],
            first: usize,
            offsets: &[usize],
            patches: &mut [f32],
            convert: impl Fn(T) -> f32,
        ) {
            let run_len = conv.run_len();
            for (patch, corner) in patches.chunks_exact_mut(offsets.len() * run_len).zip(conv.corners(first)) {
                let input = &input[corner..];
                if run_len == 8 {
                    // The first Atari layer. A known length makes each run a single vector.
                    let last = input.len().checked_sub(8).expect("a patch lies within its image");
                    for (run, &offset) in patch.as_chunks_mut::<8>().0.iter_mut().zip(offsets) {
                        // The minimum changes nothing, but spares a bounds check.
                        let source = &input[offset.min(last)..][..8];
                        *run = std::array::from_fn(|index| convert(source[index]));
                    }
                    continue;
                }
                for (run, &offset) in patch.chunks_exact_mut(run_len).zip(offsets) {
                    for (value, &source) in run.iter_mut().zip(&input[offset..offset + run_len]) {
                        *value = convert(source);
                    }
                }
            }
        }
        vectorised!(match input {
            Input::Floats(values) => copy(self, values, first, offsets, patches, |value| value),
            Input::Bytes(values) => copy(self, values, first, offsets, patches, pixel),
        });
    }

    /// How many patches of `len` values to unfold at once. `gemm` takes six rows at a time.
    fn patches_at_once(len: usize) -> usize {
        (SCRATCH_VALUES / len).next_multiple_of(6).max(6)
    }

    fn input_gradient(&self, weights: &[f32], delta: &[f32], gradient: &mut [f32], pool: &Pool) {
        let (patch_len, run_len) = (self.patch_len(), self.run_len());
        // Transposed once here, or `gemm` would do it for every group.
        let transposed: Vec<f32> =
            (0..self.filters).flat_map(|filter| weights[filter..].iter().step_by(self.filters)).copied().collect();
        let group = Self::patches_at_once(patch_len);
        let images = (group / self.positions()).max(1);
        let deltas = delta.chunks(images * self.positions() * self.filters);
        let parts = gradient.chunks_mut(images * self.image_len()).zip(deltas);
        pool.for_each(parts, delta.len() * patch_len, |(gradient, delta)| {
            gradient.fill(0.0);
            for (index, delta) in delta.chunks(group * self.filters).enumerate() {
                self.with_scratch(delta.len() / self.filters, self.runs(), |patches, offsets| {
                    Matrix::new(delta, self.filters).times(Matrix::new(&transposed, patch_len), patches);
                    vectorised!(
                        for (patch, corner) in patches.chunks_exact(patch_len).zip(self.corners(index * group)) {
                            for (run, offset) in patch.chunks_exact(run_len).zip(offsets) {
                                for (sum, value) in gradient[corner + offset..][..run_len].iter_mut().zip(run) {
                                    *sum += value;
                                }
                            }
                        }
                    );
                });
            }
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
        let group = Self::patches_at_once(patch_len).min((output.len() / self.filters).div_ceil(2));
        pool.for_each(output.chunks_mut(group * self.filters).enumerate(), cost, |(index, output)| {
            self.with_scratch(output.len() / self.filters, self.runs(), |patches, offsets| {
                self.unfold(input, *index * group, offsets, patches);
                let patches = Matrix::new(patches, patch_len);
                match layout {
                    Layout::Training => patches.times(Matrix::new(weights, self.filters), output),
                    Layout::Acting => patches.dots(Matrix::new(weights, patch_len), output),
                }
            });
            self.activation.apply(biases, output);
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
        let group = Self::patches_at_once(rows).min(128);
        gradient.fill(0.0);
        for (index, delta) in delta.chunks(group * self.filters).enumerate() {
            self.with_scratch(delta.len() / self.filters, runs.clone(), |patches, offsets| {
                self.unfold(input, index * group, offsets, patches);
                Matrix::new(patches, rows).transposed().add_times(Matrix::new(delta, self.filters), gradient);
            });
        }
    }
}
