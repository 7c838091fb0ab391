//! Kernels that only move values: a convolution's patches, and columns.

use std::ops::Range;

use candle_core::{DType, Result, Shape, Tensor, bail};
use tallow_kernels::{Conv, PIXEL_SCALE};

use super::kernel::{Kernel, literal};
use super::memory::blank;
use super::node::node;
use crate::formula::reshaped;

/// Sets each `result[i]` by `body`, which reads `source`.
fn fill(name: &'static str, result: Tensor, source: &Tensor, body: &str) -> Result<Tensor> {
    let mut kernel = Kernel::new(name);
    let names = format!(
        "const auto* __restrict__ source = {};\nfloat* result = {};\n",
        kernel.read(source)?,
        kernel.write(&result)
    );
    kernel.for_each(result.elem_count(), &(names + body)).map(|()| result)
}

/// A linear function of `source`, from the texts that [`fill`] its result and its gradient.
fn moved(
    name: &'static str,
    source: &Tensor,
    shape: impl Into<Shape>,
    forward: &str,
    backward: String,
) -> Result<Tensor> {
    let own = source.shape().clone();
    let result = node(&[source], shape, move |gradient, _| {
        Ok([Some(fill(name, blank(&own, gradient.device())?, gradient, &backward)?), None, None])
    })?;
    fill(name, result, source, forward)
}

/// Every patch of every image as a row, ordered by plane, kernel row, kernel column and channel. Bytes are scaled.
pub fn patches(conv: &Conv, input: &Tensor) -> Result<Tensor> {
    let (Conv { planes, height, width, channels, kernel, stride, .. }, [rows, columns]) = (*conv, conv.output_size());
    let (run, image) = (kernel * channels, planes * height * width * channels);
    let (patch, positions) = (planes * kernel * run, rows * columns);
    let scale = literal(if input.dtype() == DType::U8 { PIXEL_SCALE } else { 1.0 });
    let gather = format!(
        "const Index image = i / {patch} / {positions};
        const unsigned position = i / {patch} % {positions}, at = i % {patch}, plane = at / {run} / {kernel};
        const unsigned y = position / {columns} * {stride} + at / {run} % {kernel}, x = position % {columns} * {stride};
        result[i] = {scale} * source[image * {image} + ((plane * {height} + y) * {width} + x) * {channels} + at % {run}];"
    );
    let fold = format!(
        "const Index image = i / {image};
        const unsigned at = i % {image}, pixel = at / {channels};
        const int x = pixel % {width}, y = pixel / {width} % {height}, plane = pixel / {width} / {height};
        float sum = 0.0f;
        for (int down = y % {stride}; down < {kernel}; down += {stride}) {{
            for (int across = x % {stride}; across < {kernel}; across += {stride}) {{
                const int row = (y - down) / {stride}, column = (x - across) / {stride};
                if (row < 0 || row >= {rows} || column < 0 || column >= {columns}) continue;
                const Index patch = image * {positions} + row * {columns} + column;
                sum += source[patch * {patch} + (plane * {kernel} + down) * {run} + across * {channels} + at % {channels}];
            }}
        }}
        result[i] = sum;"
    );
    moved("patches", input, (input.dim(0)? * positions, patch), &gather, fold)
}

/// A convolution's weights as a row for each filter, in the order of its [`patches`].
pub fn filters(&Conv { channels, kernel, filters, .. }: &Conv, weights: &Tensor) -> Result<Tensor> {
    let transposed = |rows: usize, columns: usize| {
        let len = rows * columns;
        format!("result[i] = source[i / {len} * {len} + i % {rows} * {columns} + i % {len} / {rows}];")
    };
    let (shape, area) = ((filters, weights.elem_count() / filters), kernel * kernel);
    moved("filters", weights, shape, &transposed(channels, area), transposed(area, channels))
}

pub fn columns(matrix: &Tensor, range: Range<usize>) -> Result<Tensor> {
    let ((rows, width), start, len) = (matrix.dims2()?, range.start, range.len());
    if range.end > width {
        bail!("a matrix of {width} columns does not have the columns {range:?}");
    }
    let pad = format!(
        "const Index at = i % {width} - {start};\nresult[i] = at < {len} ? source[i / {width} * {len} + at] : 0;"
    );
    moved(
        "columns",
        matrix,
        (rows, len),
        &format!("result[i] = source[i / {len} * {width} + {start} + i % {len}];"),
        pad,
    )
}

/// Two matrices side by side.
pub fn join(left: &Tensor, right: &Tensor) -> Result<Tensor> {
    let ((rows, first), second) = (left.dims2()?, right.dim(1)?);
    let (width, right) = (first + second, &reshaped(right, &[rows, second])?);
    let result = node(&[left, right], (rows, width), move |gradient, wanted| {
        let part = |input: usize, range| wanted[input].then(|| columns(gradient, range)).transpose();
        Ok([part(0, 0..first)?, part(1, first..width)?, None])
    })?;
    let mut kernel = Kernel::new("join");
    let (left, right, both) = (kernel.read(left)?, kernel.read(right)?, kernel.write(&result));
    let body = format!(
        "const Index row = i / {width}, at = i % {width};
        {both}[i] = at < {first} ? {left}[row * {first} + at] : {right}[row * {second} + at - {first}];"
    );
    kernel.for_each(rows * width, &body).map(|()| result)
}
