//! The place for a product, which threads can share by columns; and a safe front for the `gemm` crate.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;

use crate::matrix::Matrix;

/// An exclusive borrow of some columns in each of some rows.
pub struct Output<'a> {
    first: *mut f32,
    rows: usize,
    columns: usize,
    stride: usize,
    /// Whether a product is added to what is there, or else replaces it.
    adds: bool,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: it stands for a `&mut [f32]` in each row.
unsafe impl Send for Output<'_> {}

impl<'a> Output<'a> {
    /// Rows of `columns` values, one after another.
    pub fn new(values: &'a mut [f32], columns: usize) -> Self {
        let rows = values.len() / columns;
        Self { first: values.as_mut_ptr(), rows, columns, stride: columns, adds: false, borrow: PhantomData }
    }

    pub fn added_to(self) -> Self {
        Self { adds: true, ..self }
    }

    pub fn shape(&self) -> [usize; 2] {
        [self.rows, self.columns]
    }

    pub fn reborrow(&mut self) -> Output<'_> {
        Output { ..*self }
    }

    pub fn rows(&mut self, range: Range<usize>) -> Output<'_> {
        assert!(range.start < range.end && range.end <= self.rows);
        Output { first: self.first.wrapping_add(range.start * self.stride), rows: range.len(), ..*self }
    }

    /// Cuts it into strips of `width` columns.
    pub fn strips(self, width: usize) -> impl Iterator<Item = (Range<usize>, Self)> {
        (0..self.columns).step_by(width).map(move |start| {
            let columns = width.min(self.columns - start);
            (start..start + columns, Self { first: self.first.wrapping_add(start), columns, ..self })
        })
    }

    /// Puts in some of a product's `row`, from the column `start` on.
    #[inline(always)]
    pub fn deliver(&mut self, row: usize, start: usize, values: &[f32]) {
        assert!(row < self.rows && start + values.len() <= self.columns);
        // SAFETY: these values are among those that are borrowed.
        let own = unsafe { std::slice::from_raw_parts_mut(self.first.add(row * self.stride + start), values.len()) };
        if self.adds {
            own.iter_mut().zip(values).for_each(|(own, value)| *own += value);
        } else {
            own.copy_from_slice(values);
        }
    }

    /// Puts in `left · right`.
    pub fn gemm(&mut self, left: Matrix<'_>, right: Matrix<'_>) {
        let is_in_bounds = |Matrix { values, rows, columns, row_stride, column_stride }: Matrix<'_>| {
            rows > 0 && columns > 0 && (rows - 1) * row_stride + (columns - 1) * column_stride < values.len()
        };
        let fits = [left.rows, left.columns, right.columns] == [self.rows, right.rows, self.columns];
        assert!(fits && is_in_bounds(left) && is_in_bounds(right), "matrix shapes do not fit");
        // SAFETY: the assertion keeps reads within the operands, and writes within what is borrowed.
        unsafe {
            gemm::gemm(
                left.rows,
                right.columns,
                left.columns,
                self.first,
                1,
                self.stride as isize,
                self.adds,
                left.values.as_ptr(),
                left.column_stride as isize,
                left.row_stride as isize,
                right.values.as_ptr(),
                right.column_stride as isize,
                right.row_stride as isize,
                f32::from(self.adds),
                1.0,
                false,
                false,
                false,
                gemm::Parallelism::None,
            );
        }
    }
}
