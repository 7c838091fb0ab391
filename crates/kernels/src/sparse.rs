//! Matrix products that skip the zeros of their left operand. After a ReLU, half or more of it is zero.
//!
//! The right operand is copied a panel at a time, which then stays in the nearest cache. For each of its non-zeros,
//! a row of the left one adds a multiple of one of the panel's rows to sums that are kept in registers.

use std::cell::RefCell;
use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};

use crate::Buffer;
use crate::matrix::Matrix;
use crate::output::Output;
use crate::transpose::transpose;

/// The rows of a panel, and the bits of a mask.
const DEPTH: usize = 64;
/// The most vectors in a panel's row.
const MAX_VECTORS: usize = 10;
/// The most rows whose sums are kept at once, so that those stay in the second cache.
const MAX_ROWS: usize = 512;
/// Multiply-adds keep the processor busy only if so many are independent.
const IN_FLIGHT: usize = 8;

#[derive(Default)]
struct Scratch {
    /// For each run of `DEPTH` columns of the left operand, and for each of its rows, which values are not zero.
    masks: Vec<u64>,
    panel: Buffer,
    sums: Buffer,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

/// Puts `left · right` in `output`. A NaN in `left` is no zero, so it comes through.
pub fn product(left: Matrix<'_>, right: Matrix<'_>, mut output: Output<'_>) {
    let block = left.rows.div_ceil(left.rows.div_ceil(MAX_ROWS));
    for rows in (0..left.rows).step_by(block).map(|row| row..left.rows.min(row + block)) {
        let (left, output) = (left.rows(rows.clone()), output.rows(rows));
        SCRATCH.with_borrow_mut(|scratch| Arch::new().dispatch(Product { left, right, output, scratch }));
    }
}

/// The time that [`product`] would take, as a share of a dense product's. It depends on nothing but the operands.
pub fn relative_cost(left: Matrix<'_>, right: Matrix<'_>) -> f32 {
    Arch::new().dispatch(Estimate { left, right })
}

struct Estimate<'a> {
    left: Matrix<'a>,
    right: Matrix<'a>,
}

impl WithSimd for Estimate<'_> {
    type Output = f32;

    /// The constants are measured, in multiply-adds of vectors.
    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> f32 {
        let Self { left, right } = self;
        let vectors = right.columns.div_ceil(S::F32_LANES);
        let width = vectors as f32 / vectors.div_ceil(MAX_VECTORS) as f32;
        let copying = if right.column_stride == 1 { 5.0 } else { 7.0 } / left.rows as f32;
        let fixed = copying + (4.0 + 24.0 / width + 16.0 / vectors as f32) / left.columns.min(DEPTH) as f32;
        // Values that lie far apart are each a miss in the nearest cache.
        let fetching = if left.column_stride > 400 && left.columns > DEPTH { 4.0 } else { 1.0 };
        if fixed >= 1.0 { fixed } else { fixed + density(left) * (width.max(4.0) + fetching) / width }
    }
}

/// The share of non-zeros in a sample of its lines, or 1 if the first has no zero.
#[inline(always)]
fn density(matrix: Matrix<'_>) -> f32 {
    const LINES: usize = 8;
    let matrix = if matrix.column_stride == 1 { matrix } else { matrix.transposed() };
    let (mut found, mut seen) = (0, 0);
    for row in (0..matrix.rows).step_by((matrix.rows / LINES) | 1) {
        for &value in &matrix.values[row * matrix.row_stride..][..matrix.columns] {
            found += u32::from(value != 0.0);
        }
        seen += matrix.columns as u32;
        if found == seen {
            break;
        }
    }
    found as f32 / seen as f32
}

struct Product<'a> {
    left: Matrix<'a>,
    right: Matrix<'a>,
    output: Output<'a>,
    scratch: &'a mut Scratch,
}

impl WithSimd for Product<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        find_non_zeros::<S>(self.left, &mut self.scratch.masks);
        let (mut vectors, mut start) = (self.right.columns.div_ceil(S::F32_LANES), 0);
        for strips in (1..=vectors.div_ceil(MAX_VECTORS)).rev() {
            let width = vectors.div_ceil(strips);
            let columns = start..self.right.columns.min(start + width * S::F32_LANES);
            (vectors, start) = (vectors - width, columns.end);
            match width {
                ..=2 => self.strip::<S, 2>(simd, columns),
                3..=4 => self.strip::<S, 4>(simd, columns),
                5..=6 => self.strip::<S, 6>(simd, columns),
                7 => self.strip::<S, 7>(simd, columns),
                8 => self.strip::<S, 8>(simd, columns),
                9 => self.strip::<S, 9>(simd, columns),
                _ => self.strip::<S, MAX_VECTORS>(simd, columns),
            }
        }
    }
}

impl Product<'_> {
    /// Computes these `columns`, which fit in `N` vectors.
    #[inline(always)]
    fn strip<S: Simd, const N: usize>(&mut self, simd: S, columns: Range<usize>) {
        let (left, stride, Scratch { masks, panel, sums }) = (self.left, N * S::F32_LANES, &mut *self.scratch);
        panel.resize(DEPTH * stride);
        sums.resize(left.rows * stride);
        if columns.len() < stride {
            // Whatever was left there might be denormal, and so slow.
            panel.fill(0.0);
        }
        for (start, masks) in (0..).step_by(DEPTH).zip(masks.chunks_exact(left.rows)) {
            let part = self.right.rows(start..left.columns.min(start + DEPTH)).columns(columns.clone());
            copy_panel(part, masks.iter().fold(0, |any, mask| any | mask), panel, stride);
            let panel = S::as_simd_f32s(panel).0.as_chunks::<N>().0.first_chunk().expect("a panel has its depth");
            let rows = S::as_mut_simd_f32s(sums).0.as_chunks_mut::<N>().0.iter_mut().zip(masks);
            for (row, (sums, &mask)) in rows.enumerate() {
                let values = &left.values[row * left.row_stride + start * left.column_stride..];
                let before = if start == 0 { [simd.splat_f32s(0.0); N] } else { *sums };
                let after = add(simd, before, mask, values, left.column_stride, panel);
                // Writing the result here lets the next rows' arithmetic hide the wait for memory.
                match pulp::bytemuck::cast_slice(&after) {
                    _ if start + DEPTH < left.columns => *sums = after,
                    whole if columns.len() == stride => self.output.deliver(row, columns.start, whole),
                    padded => self.output.deliver(row, columns.start, &padded[..columns.len()]),
                }
            }
        }
    }
}

/// Adds `values[k·step] · panel[k]` to `sums`, for each bit k of `mask`.
#[inline(always)]
fn add<S: Simd, const N: usize>(
    simd: S,
    mut sums: [S::f32s; N],
    mut mask: u64,
    values: &[f32],
    step: usize,
    panel: &[[S::f32s; N]; DEPTH],
) -> [S::f32s; N] {
    macro_rules! add_next_to {
        ($sums:ident) => {
            let index = mask.trailing_zeros() as usize % DEPTH;
            let factor = simd.splat_f32s(values[index * step]);
            for (sum, &vector) in $sums.iter_mut().zip(&panel[index]) {
                *sum = simd.mul_add_e_f32s(factor, vector, *sum);
            }
            mask &= mask - 1;
        };
    }
    if N >= IN_FLIGHT {
        while mask != 0 {
            add_next_to!(sums);
        }
        return sums;
    }
    let mut others = [simd.splat_f32s(0.0); N];
    while mask != 0 {
        add_next_to!(sums);
        if mask == 0 {
            break;
        }
        add_next_to!(others);
    }
    for (sum, other) in sums.iter_mut().zip(others) {
        *sum = simd.add_f32s(*sum, other);
    }
    sums
}

/// Copies at least the `wanted` rows of `part`.
#[inline(always)]
fn copy_panel(part: Matrix<'_>, mut wanted: u64, panel: &mut [f32], stride: usize) {
    if part.column_stride != 1 {
        return transpose(part.values, [part.columns, part.rows], part.column_stride, panel, stride);
    }
    while wanted != 0 {
        let row = wanted.trailing_zeros() as usize;
        let (source, place) = (&part.values[row * part.row_stride..], &mut panel[row * stride..]);
        if part.columns == stride {
            // A length that is known at compile time spares the call.
            place[..stride].copy_from_slice(&source[..stride]);
        } else {
            place[..part.columns].copy_from_slice(&source[..part.columns]);
        }
        wanted &= wanted - 1;
    }
}

#[inline(always)]
fn find_non_zeros<S: Simd>(matrix: Matrix<'_>, masks: &mut Vec<u64>) {
    masks.clear();
    masks.resize(matrix.columns.div_ceil(DEPTH) * matrix.rows, 0);
    for (start, masks) in (0..).step_by(DEPTH).zip(masks.chunks_exact_mut(matrix.rows)) {
        let depth = DEPTH.min(matrix.columns - start);
        if matrix.column_stride == 1 {
            for (row, mask) in masks.iter_mut().enumerate() {
                let values = &matrix.values[row * matrix.row_stride + start..];
                // A length that is known at compile time unrolls the loop.
                *mask = if depth == DEPTH { mask_of::<S>(&values[..DEPTH]) } else { mask_of::<S>(&values[..depth]) };
            }
            continue;
        }
        for bit in 0..depth {
            for (mask, &value) in masks.iter_mut().zip(&matrix.values[(start + bit) * matrix.column_stride..]) {
                *mask |= u64::from(value != 0.0) << bit;
            }
        }
    }
}

#[inline(always)]
fn mask_of<S: Simd>(values: &[f32]) -> u64 {
    let (mut mask, mut rest) = (0, values);
    #[cfg(target_arch = "x86_64")]
    {
        use pulp::x86::{V3, V4};
        const DIFFERS: i32 = std::arch::x86_64::_CMP_NEQ_UQ;
        if S::F32_LANES == 16
            && let Some(V4 { avx512f, .. }) = V4::try_new()
        {
            while let Some((vector, later)) = rest.split_first_chunk::<16>() {
                let bits = avx512f._mm512_cmp_ps_mask::<DIFFERS>(pulp::cast(*vector), avx512f._mm512_setzero_ps());
                (mask, rest) = (mask | u64::from(bits) << (values.len() - rest.len()), later);
            }
        } else if S::F32_LANES == 8
            && let Some(V3 { avx, .. }) = V3::try_new()
        {
            while let Some((vector, later)) = rest.split_first_chunk::<8>() {
                let bits =
                    avx._mm256_movemask_ps(avx._mm256_cmp_ps::<DIFFERS>(pulp::cast(*vector), avx._mm256_setzero_ps()));
                (mask, rest) = (mask | (bits as u64) << (values.len() - rest.len()), later);
            }
        }
    }
    // On Arm the compiler makes vector instructions of this.
    while let Some((block, later)) = rest.split_first_chunk::<16>() {
        let bits = (0..16).fold(0, |bits, bit| bits + if block[bit] == 0.0 { 0 } else { 1_u32 << bit });
        (mask, rest) = (mask | u64::from(bits) << (values.len() - rest.len()), later);
    }
    for (bit, &value) in (values.len() - rest.len()..).zip(rest) {
        mask |= u64::from(value != 0.0) << bit;
    }
    mask
}
