//! Arithmetic that is written once for every device: on CUDA it becomes one kernel, and elsewhere candle's operations.
//!
//! A GPU spends as long on starting a small operation as on doing it, and candle starts three for each gradient.

mod plain;
mod term;

use std::ops::Range;

use candle_core::{DType, Result, Shape, Tensor, bail};

use self::plain::Plain;
pub(crate) use self::plain::reshaped;
pub(crate) use self::term::Formula;
#[cfg(feature = "cuda")]
pub(crate) use self::term::Step;
pub use self::term::{Condition, Term, Value};
use crate::host::{assign, flatten, split};

/// How a formula's operands are cut into rows.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    pub rows: usize,
    pub width: usize,
}

impl Grid {
    fn new(width: usize, operands: &[&Tensor]) -> Result<Self> {
        let mut grid = Self { rows: 1, width };
        grid.rows = operands.iter().map(|operand| grid.rows_of(operand)).find(|&rows| rows != 1).unwrap_or(1);
        let fits =
            |operand: &&Tensor| [1, grid.rows].map(|rows| rows * grid.columns(operand)).contains(&operand.elem_count());
        if !operands.iter().all(fits) {
            bail!(
                "the shapes {:?} do not fit together",
                operands.iter().map(|operand| operand.dims()).collect::<Vec<_>>()
            );
        }
        Ok(grid)
    }

    pub fn columns(self, operand: &Tensor) -> usize {
        if operand.dims().last().is_none_or(|&last| last == 1) { 1 } else { self.width }
    }

    pub fn rows_of(self, operand: &Tensor) -> usize {
        operand.elem_count() / self.columns(operand)
    }

    pub fn columns_of(self, term: Term<'_>) -> usize {
        if term.is_wide() { self.width } else { 1 }
    }

    fn terms<'a, const N: usize>(self, formula: &'a Formula, operands: [&Tensor; N]) -> [Term<'a>; N] {
        std::array::from_fn(|index| formula.operand(index, self.columns(operands[index]) == self.width))
    }

    fn shape_of(self, result: Term<'_>, operands: &[&Tensor]) -> Shape {
        let columns = self.columns_of(result);
        let alike = operands.iter().find(|operand| result.is_wide() && operand.elem_count() == self.rows * columns);
        alike.map_or_else(|| (self.rows, columns).into(), |operand| operand.shape().clone())
    }
}

/// A formula of each value of `operands`, which have equal shapes or a single value.
pub fn each<const N: usize>(operands: [&Tensor; N], write: impl FnOnce([Term<'_>; N]) -> Term<'_>) -> Result<Tensor> {
    by_row(1, operands, write)
}

/// A formula of `operands` that are cut into rows of `width` values. A column or a single row is repeated as needed.
///
/// The result is a column, or has the shape of the first whole operand. At most three operands may need a gradient.
pub fn by_row<const N: usize>(
    width: usize,
    operands: [&Tensor; N],
    write: impl FnOnce([Term<'_>; N]) -> Term<'_>,
) -> Result<Tensor> {
    compute(DType::F32, width, operands, write)
}

/// As [`by_row`], with a result of this type.
pub(crate) fn compute<const N: usize>(
    dtype: DType,
    width: usize,
    operands: [&Tensor; N],
    write: impl FnOnce([Term<'_>; N]) -> Term<'_>,
) -> Result<Tensor> {
    let (grid, formula) = (Grid::new(width, &operands)?, Formula::default());
    let result = write(grid.terms(&formula, operands));
    let shape = grid.shape_of(result, &operands);
    #[cfg(feature = "cuda")]
    if operands[0].device().is_cuda() {
        return crate::cuda::formula::by_row(&formula, result, grid, operands, shape, dtype);
    }
    reshaped(&Plain::new(&operands.map(Tensor::clone), width).value(result)?.to_dtype(dtype)?, shape.dims())
}

/// The mean of all its values, as a scalar.
pub fn mean(tensor: &Tensor) -> Result<Tensor> {
    #[cfg(feature = "cuda")]
    if tensor.device().is_cuda() && tensor.rank() > 0 {
        return crate::cuda::sums::means(tensor, ().into());
    }
    tensor.mean_all()
}

/// The mean of each column of a matrix.
pub(crate) fn column_means(matrix: &Tensor) -> Result<Tensor> {
    #[cfg(feature = "cuda")]
    if matrix.device().is_cuda() {
        return crate::cuda::sums::means(matrix, matrix.dim(1)?.into());
    }
    matrix.mean(0)
}

/// Some columns of a matrix.
pub fn columns(matrix: &Tensor, range: Range<usize>) -> Result<Tensor> {
    #[cfg(feature = "cuda")]
    if matrix.device().is_cuda() && matrix.dtype() == DType::F32 && range.len() < matrix.dim(1)? {
        return crate::cuda::layers::columns(matrix, range);
    }
    matrix.narrow(1, range.start, range.len())
}

/// Two matrices side by side.
pub(crate) fn join(left: &Tensor, right: &Tensor) -> Result<Tensor> {
    #[cfg(feature = "cuda")]
    if left.device().is_cuda() {
        return crate::cuda::layers::join(left, right);
    }
    Tensor::cat(&[left, right], 1)
}

/// The sum of the squares of all their values, without a gradient.
pub(crate) fn sum_of_squares(tensors: &[Tensor]) -> Result<Tensor> {
    #[cfg(feature = "cuda")]
    if tensors[0].device().is_cuda() {
        return crate::cuda::sums::of_squares(tensors);
    }
    flatten(tensors)?.sqr()?.sum_all()
}

/// Overwrites the first `M` operands. Each is a list of tensors that count as one vector, or a single value.
pub(crate) fn overwrite<const N: usize, const M: usize>(
    operands: [&[Tensor]; N],
    write: impl FnOnce([Term<'_>; N]) -> [Term<'_>; M],
) -> Result<()> {
    let formula = Formula::default();
    let results = write(std::array::from_fn(|index| formula.operand(index, true)));
    #[cfg(feature = "cuda")]
    if operands[0][0].device().is_cuda() {
        return crate::cuda::formula::overwrite(&operands, &results);
    }
    let vectors = operands.into_iter().map(flatten).collect::<Result<Vec<_>>>()?;
    let mut plain = Plain::new(&vectors, 1);
    let results = results.into_iter().map(|result| plain.value(result)?.flatten_all()).collect::<Result<Vec<_>>>()?;
    for (result, tensors) in results.iter().zip(operands) {
        tensors.iter().zip(split(result, tensors)?).try_for_each(|(tensor, part)| assign(tensor, &part))?;
    }
    Ok(())
}

/// Copies each source to its place, in few launches.
pub(crate) fn copy(pairs: impl Iterator<Item = (Tensor, Tensor)>) -> Result<()> {
    let (floats, others): (Vec<_>, Vec<_>) = pairs.partition(|(place, _)| place.dtype() == DType::F32);
    others.iter().try_for_each(|(place, source)| assign(place, source))?;
    let (places, sources): (Vec<_>, Vec<_>) = floats.into_iter().unzip();
    if places.is_empty() { Ok(()) } else { overwrite([&places, &sources], |[_, source]| [source]) }
}

#[cfg(test)]
mod tests {
    use candle_core::{Device, Var};

    use super::*;
    use crate::values;

    /// The derivatives that CUDA's kernels are written from, against candle's backward pass.
    #[test]
    fn derived_gradients_match_candles() -> crate::Result<()> {
        fn write([x, row, column]: [Term<'_>; 3]) -> Term<'_> {
            let centred = x - x.sum() / 3.0 - x.highest();
            let spread = (centred.square().sum() + column.exp()).sqrt();
            (centred / spread * row).tanh().clamp(-0.5, column) + (x * column.fixed()).erf() * row.exp().sum().ln()
        }
        let mut rng = tallow_core::Seed(0).rng();
        let mut random =
            |rows, width| Var::new((0..rows * width).map(|_| rng.normal()).collect::<Vec<_>>(), &Device::Cpu);
        let variables = [random(5, 3)?, random(1, 3)?, random(5, 1)?, random(5, 3)?];
        let [x, row, column, weights]: [&Tensor; 4] = variables.each_ref().map(Var::as_tensor);
        let operands = [x.reshape((5, 3))?, row.clone(), column.unsqueeze(1)?, weights.reshape((5, 3))?];
        let inputs = [&operands[0], &operands[1], &operands[2]];
        let store = by_row(3, inputs, write)?.mul(&operands[3])?.sum_all()?.backward()?;

        let formula = Formula::default();
        let result = write(Grid::new(3, &inputs)?.terms(&formula, inputs));
        for (variable, gradient) in variables.iter().zip(result.gradients::<3>(formula.operand(3, true))) {
            let by_row = Plain::new(&operands, 3).value(gradient)?;
            let derived = if variable.elem_count() == 3 { by_row.sum(0)? } else { by_row.flatten_all()? };
            let expected: &Tensor = store.get(variable).unwrap();
            assert!(values(expected)?.iter().any(|value| value.abs() > 0.01));
            assert!(values(&derived.sub(expected)?)?.iter().all(|error| error.abs() < 1e-5));
        }
        Ok(())
    }
}
