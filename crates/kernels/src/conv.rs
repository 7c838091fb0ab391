use std::cell::RefCell;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::matrix::Matrix;
use crate::simd::vectorised;
use crate::{Activation, Buffer, Input, pool};

/// Patches are unfolded about this many values at a time, so that they stay in a core's own cache.
const SCRATCH_VALUES: usize = 48 * 1024;

thread_local! {
    static PATCHES: RefCell<Buffer> = RefCell::default();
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

fn with_scratch(len: usize, work: impl FnOnce(&mut [f32])) {
    PATCHES.with_borrow_mut(|scratch| {
        scratch.resize(len);
        work(scratch);
    });
}

impl Conv {
    /// The height and width of the output; zero where the kernel does not fit.
    pub fn output_size(&self) -> [usize; 2] {
        let fitting = |side: usize| side.checked_sub(self.kernel)?.checked_div(self.stride);
        [self.height, self.width].map(|side| fitting(side).map_or(0, |steps| steps.saturating_add(1)))
    }

    pub(crate) fn positions(&self) -> usize {
        self.output_size().iter().product()
    }

    /// A patch is made of runs of neighbouring values, one for each plane and kernel row.
    pub(crate) fn run_len(&self) -> usize {
        self.kernel * self.channels
    }

    fn runs(&self) -> Range<usize> {
        0..self.planes * self.kernel
    }

    fn patch_len(&self) -> usize {
        self.runs().len() * self.run_len()
    }

    fn image_len(&self) -> usize {
        self.planes * self.height * self.width * self.channels
    }

    /// Where each of these runs starts, from the corner of a patch.
    fn run_offsets(&self, runs: Range<usize>) -> Vec<usize> {
        runs.map(|run| (run / self.kernel * self.height + run % self.kernel) * self.width * self.channels).collect()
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
            Input::Bytes(values) => copy(self, values, first, offsets, patches, |byte| f32::from(byte) * (1.0 / 255.0)),
        });
    }

    /// How many patches of `len` values to unfold at once. `gemm` takes six rows at a time.
    fn patches_at_once(len: usize) -> usize {
        (SCRATCH_VALUES / len).next_multiple_of(6).max(6)
    }

    pub(crate) fn forward(&self, weights: &[f32], biases: &[f32], input: Input<'_>, output: &mut [f32]) {
        let (offsets, patch_len, cost) =
            (self.run_offsets(self.runs()), self.patch_len(), output.len() * self.patch_len());
        // At least two parts, so that a single image is shared too.
        let group = Self::patches_at_once(patch_len).min((output.len() / self.filters).div_ceil(2));
        let mut parts: Vec<_> = output.chunks_mut(group * self.filters).enumerate().collect();
        pool::for_each(&mut parts, cost, |(index, output)| {
            with_scratch(output.len() / self.filters * patch_len, |patches| {
                self.unfold(input, *index * group, &offsets, patches);
                Matrix::new(patches, patch_len).times(Matrix::new(weights, self.filters), output);
            });
            self.activation.apply(biases, output);
        });
    }

    pub(crate) fn input_gradient(&self, weights: &[f32], delta: &[f32], gradient: &mut [f32]) {
        let (offsets, patch_len, run_len) = (self.run_offsets(self.runs()), self.patch_len(), self.run_len());
        // Transposed once here, or `gemm` would do it for every group.
        let transposed: Vec<f32> =
            (0..self.filters).flat_map(|filter| weights[filter..].iter().step_by(self.filters)).copied().collect();
        let group = Self::patches_at_once(patch_len);
        let images = (group / self.positions()).max(1);
        let deltas = delta.chunks(images * self.positions() * self.filters);
        let mut parts: Vec<_> = gradient.chunks_mut(images * self.image_len()).zip(deltas).collect();
        pool::for_each(&mut parts, delta.len() * patch_len, |(gradient, delta)| {
            gradient.fill(0.0);
            for (index, delta) in delta.chunks(group * self.filters).enumerate() {
                with_scratch(delta.len() / self.filters * patch_len, |patches| {
                    Matrix::new(delta, self.filters).times(Matrix::new(&transposed, patch_len), patches);
                    vectorised!(
                        for (patch, corner) in patches.chunks_exact(patch_len).zip(self.corners(index * group)) {
                            for (run, offset) in patch.chunks_exact(run_len).zip(&offsets) {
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

    /// `first_row` and the rows of `gradient` cover whole runs.
    pub(crate) fn weight_gradient(&self, input: Input<'_>, delta: &[f32], first_row: usize, gradient: &mut [f32]) {
        let rows = gradient.len() / self.filters;
        let offsets = self.run_offsets(first_row / self.run_len()..(first_row + rows) / self.run_len());
        let group = Self::patches_at_once(rows).min(128);
        gradient.fill(0.0);
        for (index, delta) in delta.chunks(group * self.filters).enumerate() {
            with_scratch(delta.len() / self.filters * rows, |patches| {
                self.unfold(input, index * group, &offsets, patches);
                Matrix::new(patches, rows).transposed().add_times(Matrix::new(delta, self.filters), gradient);
            });
        }
    }
}
