//! Matrix products: by the `gemm` crate, unless enough of an operand is zero.

use std::cell::RefCell;
use std::ops::Range;

use crate::output::Output;
use crate::simd::vectorised;
use crate::transpose::transpose;
use crate::{Buffer, Pool, sparse};

/// `gemm` computes products of up to this many elements as dot products.
pub const DOT_PRODUCTS: usize = 256;
/// It does so for several rows at once on x86 alone. Elsewhere only a single row is multiplied without allocating.
const DOT_ROWS: usize = if cfg!(target_arch = "x86_64") { 16 } else { 1 };
/// A product that is shared between threads has at least this many tasks, if they can have enough columns.
const SHARED_TASKS: usize = 8;
const SHARED_COLUMNS: Range<usize> = 64..256;
/// The rows of a short matrix.
const SHORT: Range<usize> = 2..97;
/// The most values that are copied to spare `gemm` a transposed operand.
const MAX_STRAIGHTENED: usize = 1 << 18;
/// A product of fewer multiply-adds, or columns, is not worth searching for zeros.
const MIN_SPARSE_COST: usize = 200_000;
const MIN_SPARSE_COLUMNS: usize = 8;
/// Zeros are skipped if that is expected to take at most this share of the time.
const WORTHWHILE: f32 = 0.9;
/// What turning a product around costs for each of its values, in multiply-adds.
const TURNING_COST: f32 = 12.0;

thread_local! {
    static SCRATCH: RefCell<[Buffer; 2]> = RefCell::default();
    static STRAIGHT: RefCell<Buffer> = RefCell::default();
}

/// A matrix that borrows its values. No dimension is zero.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub values: &'a [f32],
    pub rows: usize,
    pub columns: usize,
    pub row_stride: usize,
    pub column_stride: usize,
}

impl<'a> Matrix<'a> {
    /// Rows of `columns` values, one after another.
    pub fn new(values: &'a [f32], columns: usize) -> Self {
        Self { values, rows: values.len() / columns, columns, row_stride: columns, column_stride: 1 }
    }

    pub fn transposed(self) -> Self {
        Self {
            rows: self.columns,
            columns: self.rows,
            row_stride: self.column_stride,
            column_stride: self.row_stride,
            ..self
        }
    }

    pub fn rows(self, range: Range<usize>) -> Self {
        Self { values: &self.values[range.start * self.row_stride..], rows: range.len(), ..self }
    }

    pub fn columns(self, range: Range<usize>) -> Self {
        self.transposed().rows(range).transposed()
    }

    /// Overwrites `product`, row after row, with `self · right`.
    pub fn times(self, right: Matrix<'_>, product: &mut [f32]) {
        self.multiply(right, Output::new(product, right.columns), &mut false);
    }

    /// Gives the very bytes that [`times`](Self::times) would for each block of `block_rows` rows.
    pub fn times_in_blocks(self, right: Matrix<'_>, product: &mut [f32], block_rows: usize) {
        let mut product = Output::new(product, right.columns);
        let blocks = (0..self.rows).step_by(block_rows).map(|row| row..self.rows.min(row.saturating_add(block_rows)));
        // In that way no row depends on another, and all of them together need `right` to be copied only once.
        if self.rows > block_rows && blocks.clone().all(|rows| self.rows(rows).quickest_way(right) == Way::Sparse) {
            return sparse::product(self, right, product);
        }
        let mut has_copy = false;
        blocks.for_each(|rows| self.rows(rows.clone()).multiply(right, product.rows(rows), &mut has_copy));
    }

    /// Adds `self · right` to `sum`.
    pub fn add_times(self, right: Matrix<'_>, sum: &mut [f32]) {
        self.multiply(right, Output::new(sum, right.columns).added_to(), &mut false);
    }

    /// As [`times`](Self::times), with `right` shared out by columns so that each thread reads only its part.
    pub fn times_shared(self, right: Matrix<'_>, product: &mut [f32], pool: &Pool) {
        // Each task reads all of `self`, so only a short one can afford many.
        let least = if SHORT.contains(&self.rows) { SHARED_TASKS } else { 2 };
        let count = right.columns.div_ceil(SHARED_COLUMNS.end).next_multiple_of(2).max(least);
        let width = right.columns.div_ceil(count).next_multiple_of(16).max(SHARED_COLUMNS.start);
        // Where the transposed product is computed, this spares each task a copy.
        let mut copy = Buffer::default();
        let turns = self.column_stride == 1 && self.is_short_for(right);
        let left = if turns { self.transposed().straightened(&mut copy).transposed() } else { self };
        let cost = product.len() * self.columns;
        pool.for_each(Output::new(product, right.columns).strips(width), cost, |(columns, strip)| {
            left.multiply(right.columns(columns.clone()), strip.reborrow(), &mut false);
        });
    }

    /// Overwrites `product` with the dot product of each row of `self` with each of `other`, and allocates nothing.
    pub fn dots(self, other: Matrix<'_>, product: &mut [f32]) {
        let width = if self.rows.min(DOT_ROWS) == 1 { other.rows } else { DOT_PRODUCTS / self.rows.min(DOT_ROWS) };
        for (columns, mut strip) in Output::new(product, other.rows).strips(width) {
            for rows in (0..self.rows).step_by(DOT_ROWS).map(|row| row..self.rows.min(row + DOT_ROWS)) {
                strip.rows(rows.clone()).gemm(self.rows(rows), other.rows(columns.clone()).transposed());
            }
        }
    }

    /// The same matrix, which is transposed, copied row after row.
    fn straightened(self, copy: &mut Buffer) -> Matrix<'_> {
        copy.resize(self.rows * self.columns);
        vectorised!(transpose(self.values, [self.columns, self.rows], self.column_stride, copy, self.columns));
        Matrix::new(copy, self.columns)
    }

    /// `has_copy` says whether the call before this one has straightened the same `right`.
    fn multiply(self, right: Matrix<'_>, mut product: Output<'_>, has_copy: &mut bool) {
        let (turned_left, turned_right) = (right.transposed(), self.transposed());
        match self.quickest_way(right) {
            Way::Dense => product.gemm(self, right),
            Way::Straightened => STRAIGHT.with_borrow_mut(|copy| match std::mem::replace(has_copy, true) {
                true => product.gemm(self, Matrix::new(copy, right.columns)),
                false => product.gemm(self, right.straightened(copy)),
            }),
            Way::Sparse => sparse::product(self, right, product),
            Way::TurnedDense => turn_around(product, |mut turned| turned.gemm(turned_left, turned_right)),
            Way::TurnedSparse => turn_around(product, |turned| sparse::product(turned_left, turned_right, turned)),
        }
    }

    /// Whether `right` is transposed, and large beside `self`.
    fn is_short_for(self, right: Matrix<'_>) -> bool {
        right.column_stride != 1 && SHORT.contains(&self.rows) && self.columns >= 128 && right.columns >= 32
    }

    /// It depends on nothing but the operands.
    fn quickest_way(self, right: Matrix<'_>) -> Way {
        if self.rows * self.columns * right.columns >= MIN_SPARSE_COST && right.columns >= MIN_SPARSE_COLUMNS {
            let as_given = sparse::relative_cost(self, right);
            let turned =
                sparse::relative_cost(right.transposed(), self.transposed()) + TURNING_COST / self.columns as f32;
            if as_given.min(turned) < WORTHWHILE {
                return if as_given < turned { Way::Sparse } else { Way::TurnedSparse };
            }
        }
        // `gemm` repacks a transposed right operand, value by value.
        let is_worth_a_copy = right.column_stride != 1 && self.rows.min(self.columns).min(right.columns) >= 32;
        match self.is_short_for(right) {
            true if self.rows < 32 || self.column_stride != 1 => Way::TurnedDense,
            _ if is_worth_a_copy && right.rows * right.columns <= MAX_STRAIGHTENED => Way::Straightened,
            true => Way::TurnedDense,
            false => Way::Dense,
        }
    }
}

#[derive(PartialEq)]
enum Way {
    Dense,
    /// With a copy of the right operand that is not transposed.
    Straightened,
    /// Skipping the zeros of the left one.
    Sparse,
    /// These two compute the product's transpose.
    TurnedDense,
    TurnedSparse,
}

/// Has `compute` find the transpose of `product`.
fn turn_around(mut product: Output<'_>, compute: impl FnOnce(Output<'_>)) {
    /// The rows that are turned at a time.
    const BAND: usize = 16;
    let [rows, columns] = product.shape();
    SCRATCH.with_borrow_mut(|[turned, band]| {
        turned.resize(rows * columns);
        band.resize(BAND * columns);
        compute(Output::new(turned, rows));
        vectorised!(for first in (0..rows).step_by(BAND) {
            transpose(&turned[first..], [columns, BAND.min(rows - first)], rows, band, columns);
            for (row, values) in (first..rows).zip(band.chunks_exact(columns)) {
                product.deliver(row, 0, values);
            }
        });
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Values within ±1, of which about the share `zeros` are 0.
    fn values(len: usize, zeros: f32, mut state: u32) -> Vec<f32> {
        let mut draw = move || {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            (state >> 8) as f32 / (1 << 24) as f32
        };
        (0..len).map(|_| if draw() < zeros { 0.0 } else { 2.0 * draw() - 1.0 }).collect()
    }

    fn view(values: &[f32], [rows, columns]: [usize; 2], is_transposed: bool) -> Matrix<'_> {
        if is_transposed { Matrix::new(values, rows).transposed() } else { Matrix::new(values, columns) }
    }

    fn naive(left: Matrix<'_>, right: Matrix<'_>) -> Vec<f32> {
        let at =
            |matrix: Matrix<'_>, row, column| matrix.values[row * matrix.row_stride + column * matrix.column_stride];
        let dot = |row, column| (0..left.columns).map(|k| at(left, row, k) * at(right, k, column)).sum();
        (0..left.rows * right.columns).map(|index| dot(index / right.columns, index % right.columns)).collect()
    }

    #[test]
    fn every_way_of_multiplying_gives_the_plain_product() {
        let (pool, mut sparse_ways) = (Pool::new(2), 0);
        for [rows, depth, columns] in [[33, 64, 128], [70, 131, 65], [17, 300, 400], [150, 63, 33], [1, 500, 203]] {
            for (case, zeros) in
                [[0.0, 0.0], [0.85, 0.0], [0.0, 0.85], [0.6, 0.9], [1.0, 0.0]].into_iter().cycle().take(20).enumerate()
            {
                let (first, second) = (values(rows * depth, zeros[0], 1), values(depth * columns, zeros[1], 2));
                let (left, right) =
                    (view(&first, [rows, depth], case & 1 > 0), view(&second, [depth, columns], case & 2 > 0));
                sparse_ways += usize::from(sparse::relative_cost(left, right) < WORTHWHILE);
                let mut products = [7.0, 7.0, 0.0, 7.0].map(|stale| vec![stale; rows * columns]);
                left.times(right, &mut products[0]);
                left.times_shared(right, &mut products[1], &pool);
                (0..2).for_each(|_| left.add_times(right, &mut products[2]));
                products[2].iter_mut().for_each(|sum| *sum /= 2.0);
                sparse::product(left, right, Output::new(&mut products[3], columns));
                let expected = naive(left, right);
                for (way, product) in products.iter().enumerate() {
                    let is_close = product.iter().zip(&expected).all(|(ours, plain)| (ours - plain).abs() < 1e-4);
                    assert!(is_close, "way {way} of {rows}×{depth}×{columns}, case {case}");
                }
            }
        }
        assert!(sparse_ways >= 20, "{sparse_ways}");
    }

    #[test]
    fn a_nan_among_zeros_comes_through() {
        let (mut left, right, mut product) = (vec![0.0; 64 * 128], values(128 * 128, 0.0, 3), vec![0.0; 64 * 128]);
        left[5 * 128 + 77] = f32::NAN;
        Matrix::new(&left, 128).times(Matrix::new(&right, 128), &mut product);
        assert!(product.iter().enumerate().all(|(index, value)| value.is_nan() == (index / 128 == 5)));
    }
}
