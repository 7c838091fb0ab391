use crate::matrix::Matrix;
use crate::simd::sum_of_squares;

/// Makes independent rows of `width` values orthonormal, by the Gram–Schmidt process.
pub fn orthonormalize(rows: &mut [f32], width: usize) {
    let mut overlaps = Vec::new();
    for count in 0..rows.len() / width {
        let (finished, rest) = rows.split_at_mut(count * width);
        let row = &mut rest[..width];
        overlaps.resize(count, 0.0);
        // The second pass removes what rounding left of the first.
        for _ in 0..if count == 0 { 0 } else { 2 } {
            Matrix::new(row, width).times(Matrix::new(finished, width).transposed(), &mut overlaps);
            overlaps.iter_mut().for_each(|overlap| *overlap = -*overlap);
            Matrix::new(&overlaps, count).add_times(Matrix::new(finished, width), row);
        }
        let norm = sum_of_squares(row).sqrt().max(1e-30) as f32;
        row.iter_mut().for_each(|value| *value /= norm);
    }
}
