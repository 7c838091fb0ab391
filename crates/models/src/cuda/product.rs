//! Matrix products, by cuBLAS in full 32-bit precision.

use candle_core::cuda::WrapErr;
use candle_core::cuda::cudarc::cublas::sys::cublasOperation_t::{CUBLAS_OP_N, CUBLAS_OP_T};
use candle_core::cuda::cudarc::cublas::{result, sys};
use candle_core::{DType, Result, Tensor, bail};

use super::graph;
use super::memory::{Place, blank};
use super::node::node;

/// The most floats that one product may use for partial sums.
const MAX_WORKSPACE: usize = 2 << 20;

/// input·weightsᵀ, for matrices. The result has `rows` rows, each of which may hold several of the product's.
pub fn linear(input: &Tensor, weights: &Tensor, rows: usize) -> Result<Tensor> {
    let (x, w) = (input.detach().contiguous()?, weights.detach().contiguous()?);
    let ((count, inputs), (outputs, own_inputs)) = (x.dims2()?, w.dims2()?);
    if inputs != own_inputs || [x.dtype(), w.dtype()] != [DType::F32; 2] || !x.device().same_device(w.device()) {
        bail!("the weights {w:?} do not fit the input {x:?}");
    }
    let operands = [x.clone(), w.clone()];
    let result = node(&[input, weights], (rows, count * outputs / rows.max(1)), move |gradient, wanted| {
        let find = |own: &Tensor, left, right, sizes| {
            let result = blank(own.shape(), own.device())?;
            multiply(left, right, sizes, &result).map(|()| result)
        };
        let for_input = wanted[0].then(|| find(&x, (gradient, false), (&w, false), [count, outputs, inputs]));
        let for_weights = wanted[1].then(|| find(&w, (gradient, true), (&x, false), [outputs, count, inputs]));
        Ok([for_input.transpose()?, for_weights.transpose()?, None])
    })?;
    multiply((&operands[0], false), (&operands[1], true), [count, inputs, outputs], &result).map(|()| result)
}

/// A contiguous matrix, and whether it is read transposed.
type Factor<'a> = (&'a Tensor, bool);

fn multiply(left: Factor<'_>, right: Factor<'_>, [rows, inner, columns]: [usize; 3], result: &Tensor) -> Result<()> {
    if result.elem_count() == 0 {
        return Ok(());
    }
    // Products that run side by side cannot share cuBLAS's own workspace.
    let workspace = blank((rows * columns * inner.div_ceil(32)).clamp(4_096, MAX_WORKSPACE), result.device())?;
    let [a, b, c, spare] = [Place::of(left.0)?, Place::of(right.0)?, Place::of(result)?, Place::of(&workspace)?];
    let device = result.device().as_cuda_device()?;
    let (stream, cublas) = (device.cuda_stream(), device.cublas_handle());
    let [m, k, n] = [i32::try_from(rows)?, i32::try_from(inner)?, i32::try_from(columns)?];
    let (left_op, left_stride) = if left.1 { (CUBLAS_OP_T, m) } else { (CUBLAS_OP_N, k.max(1)) };
    let (right_op, right_stride) = if right.1 { (CUBLAS_OP_T, k.max(1)) } else { (CUBLAS_OP_N, n) };
    // SAFETY: each matrix has the sizes that cuBLAS is told. Setting the stream takes the workspace back from it.
    graph::in_order(&stream, &[(a, false), (b, false), (c, true)], || unsafe {
        let handle = *cublas.handle();
        sys::cublasSetWorkspace_v2(handle, spare.address as _, 4 * workspace.elem_count()).result().w()?;
        // cuBLAS stores by columns, so it finds the transposed product.
        let (a, b, c) = (a.address as _, b.address as _, c.address as _);
        let outcome =
            result::sgemm(handle, right_op, left_op, n, m, k, &1.0, b, right_stride, a, left_stride, &0.0, c, n);
        outcome.and(result::set_stream(handle, stream.cu_stream().cast())).w()
    })
}
