//! A safe front for the `gemm` crate.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ops::Range;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::{Buffer, Pool};

/// `gemm` computes products of up to this many elements as dot products.
pub const DOT_PRODUCTS: usize = 256;
/// It does so for several rows at once on x86 alone. Elsewhere only a single row is multiplied without allocating.
const DOT_ROWS: usize = if cfg!(target_arch = "x86_64") { 16 } else { 1 };
/// Columns in one task of a product that is shared between threads.
const SHARED_COLUMNS: usize = 256;

thread_local! {
    static TRANSPOSED_PRODUCT: RefCell<Buffer> = RefCell::default();
}

/// A matrix that borrows its values. No dimension is zero.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    values: &'a [f32],
    rows: usize,
    columns: usize,
    row_stride: usize,
    column_stride: usize,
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

    /// Overwrites `product`, row after row, with `self · right`.
    pub fn times(self, right: Matrix<'_>, product: &mut [f32]) {
        assert_eq!(product.len(), self.rows * right.columns);
        // SAFETY: `product` is borrowed exclusively and holds every row.
        unsafe { self.times_oriented(right, product.as_mut_ptr(), right.columns) }
    }

    /// As [`times`](Self::times), with `right` shared out by columns so that each thread reads only its part.
    pub fn times_shared(self, right: Matrix<'_>, product: &mut [f32], pool: &Pool) {
        assert_eq!(product.len(), self.rows * right.columns);
        let width =
            right.columns.div_ceil(right.columns.div_ceil(SHARED_COLUMNS).next_multiple_of(2)).next_multiple_of(16);
        let parts = (0..right.columns).step_by(width).map(|start| start..right.columns.min(start + width));
        let first = AtomicPtr::new(product.as_mut_ptr());
        pool.for_each(parts, product.len() * self.columns, |columns| {
            let part = right.transposed().rows(columns.clone()).transposed();
            // SAFETY: `product` is borrowed exclusively and holds every row, and no two tasks share a column.
            unsafe { self.times_oriented(part, first.load(Ordering::Relaxed).add(columns.start), right.columns) }
        });
    }

    /// Overwrites `product` with the dot product of each row of `self` with each of `other`, and allocates nothing.
    pub fn dots(self, other: Matrix<'_>, product: &mut [f32]) {
        assert_eq!(product.len(), self.rows * other.rows);
        let width = if self.rows.min(DOT_ROWS) == 1 { other.rows } else { DOT_PRODUCTS / self.rows.min(DOT_ROWS) };
        for column in (0..other.rows).step_by(width) {
            let right = other.rows(column..other.rows.min(column + width)).transposed();
            for row in (0..self.rows).step_by(DOT_ROWS) {
                let (left, tile) =
                    (self.rows(row..self.rows.min(row + DOT_ROWS)), &mut product[row * other.rows + column..]);
                // SAFETY: `tile` is borrowed exclusively, and runs to the end of a product that holds every row.
                unsafe { left.gemm(right, tile.as_mut_ptr(), other.rows, false) }
            }
        }
    }

    /// Adds `self · right` to `sum`.
    pub fn add_times(self, right: Matrix<'_>, sum: &mut [f32]) {
        assert_eq!(sum.len(), self.rows * right.columns);
        // SAFETY: `sum` is borrowed exclusively and holds every row.
        unsafe { self.gemm(right, sum.as_mut_ptr(), right.columns, true) }
    }

    /// `gemm` repacks a transposed right operand. If that is large and `self` is short, it is quicker
    /// to compute the transposed product and turn that around.
    ///
    /// # Safety
    /// As for [`gemm`](Self::gemm).
    unsafe fn times_oriented(self, right: Matrix<'_>, product: *mut f32, row_stride: usize) {
        if right.row_stride != 1 || !(2..=96).contains(&self.rows) || self.columns < 128 || right.columns < 32 {
            // SAFETY: the caller's promise is the same.
            return unsafe { self.gemm(right, product, row_stride, false) };
        }
        TRANSPOSED_PRODUCT.with_borrow_mut(|scratch| {
            scratch.resize(self.rows * right.columns);
            // SAFETY: `scratch` is borrowed exclusively and has just been made large enough.
            unsafe { right.transposed().gemm(self.transposed(), scratch.as_mut_ptr(), self.rows, false) };
            // Eight columns at a time, so that each store is a whole vector.
            for (block, columns) in scratch.chunks(8 * self.rows).enumerate() {
                let width = columns.len() / self.rows;
                for row in 0..self.rows {
                    // SAFETY: the caller lends these elements exclusively.
                    let values =
                        unsafe { std::slice::from_raw_parts_mut(product.add(row * row_stride + 8 * block), width) };
                    match <&mut [f32; 8]>::try_from(&mut *values) {
                        Ok(values) => *values = std::array::from_fn(|column| columns[column * self.rows + row]),
                        Err(_) => values
                            .iter_mut()
                            .zip(columns[row..].iter().step_by(self.rows))
                            .for_each(|(value, source)| *value = *source),
                    }
                }
            }
        });
    }

    /// # Safety
    /// For each row of `self`, the `right.columns` elements at `product + row * row_stride` must be
    /// initialised and lent exclusively.
    unsafe fn gemm(self, right: Matrix<'_>, product: *mut f32, row_stride: usize, accumulate: bool) {
        let is_in_bounds = |matrix: Matrix<'_>| {
            let Matrix { values, rows, columns, row_stride, column_stride } = matrix;
            rows > 0 && columns > 0 && (rows - 1) * row_stride + (columns - 1) * column_stride < values.len()
        };
        assert!(self.columns == right.rows && is_in_bounds(self) && is_in_bounds(right), "matrix shapes do not fit");
        // SAFETY: the assertion keeps reads within the operands, and the caller vouches for the product.
        unsafe {
            gemm::gemm(
                self.rows,
                right.columns,
                self.columns,
                product,
                1,
                row_stride as isize,
                accumulate,
                self.values.as_ptr(),
                self.column_stride as isize,
                self.row_stride as isize,
                right.values.as_ptr(),
                right.column_stride as isize,
                right.row_stride as isize,
                f32::from(accumulate),
                1.0,
                false,
                false,
                false,
                gemm::Parallelism::None,
            );
        }
    }
}
