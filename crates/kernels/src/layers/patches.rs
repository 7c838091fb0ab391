//! The patches of a batch of images, as the rows of a matrix.
//!
//! Wherever an image is of one colour, a patch equals the one before it. Such repeats are only counted.

use std::cell::RefCell;
use std::ops::Range;

use pulp::bytemuck::{self, Pod};

use super::{Conv, Kernel};
use crate::input::pixel;
use crate::simd::vectorised;
use crate::{Buffer, Input};

/// Patches are unfolded about this many values at a time, so that they stay in a core's own cache.
const SCRATCH_VALUES: usize = 48 * 1024;

#[derive(Default)]
struct Scratch {
    values: Buffer,
    /// Where each run starts, from the corner of a patch.
    offsets: Vec<usize>,
    /// How many patches in a row each unfolded one stands for.
    repeats: Vec<usize>,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

/// Some runs of each patch.
pub struct Patches<'a> {
    conv: &'a Conv,
    scratch: &'a mut Scratch,
}

impl Patches<'_> {
    pub fn with(conv: &Conv, runs: Range<usize>, work: impl FnOnce(&mut Patches<'_>)) {
        SCRATCH.with_borrow_mut(|scratch| {
            let offset = |run| (run / conv.kernel * conv.height + run % conv.kernel) * conv.width * conv.channels;
            scratch.offsets.clear();
            scratch.offsets.extend(runs.map(offset));
            work(&mut Patches { conv, scratch });
        });
    }

    /// How many patches of `len` values to unfold at once. `gemm` takes six rows at a time.
    pub fn at_once(len: usize) -> usize {
        (SCRATCH_VALUES / len).next_multiple_of(6).max(6)
    }

    /// Hands `take` the patches with these `numbers`: up to `group` distinct ones at a time, and how often each comes.
    pub fn unfold(
        &mut self,
        input: Input<'_>,
        numbers: Range<usize>,
        group: usize,
        mut take: impl FnMut(&[f32], &[usize]),
    ) {
        vectorised!(match input {
            Input::Floats(values) => self.unfold_as(values, |value| value, numbers, group, &mut take),
            Input::Bytes(values) => self.unfold_as(values, pixel, numbers, group, &mut take),
        });
    }

    #[inline(always)]
    fn unfold_as<T: Pod>(
        &mut self,
        input: &[T],
        convert: impl Fn(T) -> f32,
        numbers: Range<usize>,
        group: usize,
        take: &mut dyn FnMut(&[f32], &[usize]),
    ) {
        let (run_len, Scratch { values, offsets, repeats }) = (self.conv.run_len(), &mut *self.scratch);
        let (len, mut previous) = (offsets.len() * run_len, None);
        values.resize(group.min(numbers.len()) * len);
        repeats.clear();
        repeats.reserve(group);
        for corner in corners(self.conv, numbers) {
            let patch = &input[corner..];
            if let (Some(previous), Some(count)) = (previous, repeats.last_mut())
                && are_equal(previous, patch, offsets, run_len)
            {
                *count += 1;
                continue;
            }
            if repeats.len() == group {
                take(values, repeats);
                repeats.clear();
            }
            let row = &mut values[repeats.len() * len..][..len];
            // With 8, as in the first Atari layer, each run is a single vector.
            if run_len == 8 {
                copy(patch, offsets, 8, row, &convert)
            } else {
                copy(patch, offsets, run_len, row, &convert)
            }
            repeats.push(1);
            previous = Some(patch);
        }
        take(&values[..repeats.len() * len], repeats);
    }

    /// Has `fill` write the patches with these `numbers`, and adds each to its place in `images`.
    pub fn fold(&mut self, numbers: Range<usize>, images: &mut [f32], fill: impl FnOnce(&mut [f32])) {
        let (run_len, Scratch { values, offsets, .. }) = (self.conv.run_len(), &mut *self.scratch);
        values.resize(numbers.len() * offsets.len() * run_len);
        fill(values);
        vectorised!(
            for (patch, corner) in values.chunks_exact(offsets.len() * run_len).zip(corners(self.conv, numbers)) {
                for (run, offset) in patch.chunks_exact(run_len).zip(&*offsets) {
                    for (sum, value) in images[corner + offset..][..run_len].iter_mut().zip(run) {
                        *sum += value;
                    }
                }
            }
        );
    }
}

/// Where the patches with these `numbers` start in a batch.
#[inline(always)]
fn corners(conv: &Conv, numbers: Range<usize>) -> impl Iterator<Item = usize> {
    let ([height, width], image_len, first) = (conv.output_size(), conv.inputs(), numbers.start);
    let (mut image, mut y, mut x) = (first / conv.positions(), first / width % height, first % width);
    numbers.map(move |_| {
        let corner = image * image_len + (y * conv.width + x) * conv.stride * conv.channels;
        (x, y) = if x + 1 < width { (x + 1, y) } else { (0, y + 1) };
        (y, image) = if y < height { (y, image) } else { (0, image + 1) };
        corner
    })
}

#[inline(always)]
fn are_equal<T: Pod>(first: &[T], second: &[T], offsets: &[usize], run_len: usize) -> bool {
    let ([first, second], size) = ([first, second].map(bytemuck::cast_slice::<T, u8>), size_of::<T>());
    let mut pairs = offsets.iter().map(|offset| (&first[offset * size..], &second[offset * size..]));
    match run_len * size {
        8 => pairs.all(|(first, second)| first.first_chunk::<8>() == second.first_chunk()),
        len => pairs.all(|(first, second)| first[..len] == second[..len]),
    }
}

#[inline(always)]
fn copy<T: Copy>(patch: &[T], offsets: &[usize], run_len: usize, row: &mut [f32], convert: impl Fn(T) -> f32) {
    for (run, &offset) in row.chunks_exact_mut(run_len).zip(offsets) {
        for (value, &source) in run.iter_mut().zip(&patch[offset..offset + run_len]) {
            *value = convert(source);
        }
    }
}
