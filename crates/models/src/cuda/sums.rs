//! Sums over rows, always in the same order.

use candle_core::{Result, Shape, Tensor};

use super::kernel::{BLOCK, Kernel};
use super::memory::blank;
use super::node::node;

/// What one thread adds up, unless that would take more than `MAX_PARTS` blocks for a column.
const ROWS_PER_THREAD: usize = 32;
const MAX_PARTS: usize = 512;

/// The mean of the rows of `tensor`, each of which has this `shape`.
pub fn means(tensor: &Tensor, shape: Shape) -> Result<Tensor> {
    let (own, width) = (tensor.shape().clone(), shape.elem_count());
    let result = node(&[tensor], shape, move |gradient, _| {
        let (spread, mut kernel) = (blank(&own, gradient.device())?, Kernel::new("spread"));
        let body =
            format!("{}[i] = {}[i % {width}] / (count / {width});", kernel.write(&spread), kernel.read(gradient)?);
        kernel.for_each(own.elem_count(), &body).map(|()| [Some(spread), None, None])
    })?;
    let mut kernel = Kernel::new("means");
    let value = format!("{}[i] / count", kernel.read(tensor)?);
    add_up(kernel, &value, [tensor.elem_count() / width, width], &result).map(|()| result)
}

pub fn of_squares(tensors: &[Tensor]) -> Result<Tensor> {
    let (result, mut kernel) = (blank((), tensors[0].device())?, Kernel::new("sum_of_squares"));
    let value = kernel.joined(tensors, false)?;
    let count = tensors.iter().map(Tensor::elem_count).sum();
    add_up(kernel, &format!("{value} * {value}"), [count, 1], &result).map(|()| result)
}

pub fn of_columns(matrix: &Tensor) -> Result<Tensor> {
    let result = blank(matrix.dim(1)?, matrix.device())?;
    add_rows(matrix, &result).map(|()| result)
}

fn add_rows(matrix: &Tensor, result: &Tensor) -> Result<()> {
    let mut kernel = Kernel::new("column_sums");
    let value = kernel.read(matrix)? + "[i]";
    add_up(kernel, &value, matrix.dims2()?.into(), result)
}

/// Sums the `value` of each `i` in a matrix, by columns. A block takes a part of the rows of some columns.
fn add_up(mut kernel: Kernel, value: &str, [rows, width]: [usize; 2], result: &Tensor) -> Result<()> {
    let (columns, device) = (width.next_power_of_two().min(8), result.device());
    let lanes = BLOCK / columns;
    let parts = rows.div_ceil(lanes * ROWS_PER_THREAD).clamp(1, MAX_PARTS);
    let sums = if parts == 1 { result.clone() } else { blank((parts, width), device)? };
    let body = format!(
        "__shared__ float sums[{BLOCK}];
        const Index column = blockIdx.x * {columns} + threadIdx.x % {columns};
        float sum = 0.0f;
        if (column < {width}) {{
            #pragma unroll 8
            for (Index row = blockIdx.y * {lanes} + threadIdx.x / {columns}; row < count; row += gridDim.y * {lanes}) {{
                const Index i = row * {width} + column;
                sum += {value};
            }}
        }}
        sums[threadIdx.x] = sum;
        for (unsigned gap = {BLOCK} / 2; gap >= {columns}; gap /= 2) {{
            __syncthreads();
            if (threadIdx.x < gap) sums[threadIdx.x] += sums[threadIdx.x + gap];
        }}
        if (threadIdx.x < {columns} && column < {width}) {}[blockIdx.y * {width} + column] = sums[threadIdx.x];",
        kernel.write(&sums)
    );
    kernel.launch([width.div_ceil(columns), parts], rows, &body)?;
    if parts == 1 { Ok(()) } else { add_rows(&sums, result) }
}
