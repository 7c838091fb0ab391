//! The built-in layers for any device.

use candle_core::{DType, Result, Tensor};
use candle_nn::VarBuilder;
use tallow_kernels::{Activation, BatchNorm, Conv, Layer, LayerNorm, Layout, Mode, PIXEL_SCALE};

use super::plain_recurrent;
use crate::capture::note_write;
#[cfg(feature = "cuda")]
use crate::cuda;
use crate::formula::{self, Term, by_row, each};

/// Each layer, with its tensors in its own order.
pub struct Layers(Vec<(Layer, Vec<Tensor>)>);

impl Layers {
    pub fn new(layers: &[Layer], builder: &VarBuilder<'_>) -> Result<Self> {
        let build = |(index, layer): (usize, &Layer)| {
            let tensors =
                layer.tensors(Layout::Training).into_iter().map(|spec| builder.pp(index).get(spec.shape, spec.name));
            Ok((*layer, tensors.collect::<Result<_>>()?))
        };
        layers.iter().enumerate().map(build).collect::<Result<_>>().map(Self)
    }

    /// A recurrent layer adds its rows' states to `states`.
    pub fn forward(&self, input: &Tensor, mode: Mode, states: &mut Vec<Tensor>) -> Result<Tensor> {
        self.0.iter().try_fold(input.clone(), |input, (layer, tensors)| apply(layer, tensors, &input, mode, states))
    }
}

/// Pixels as floats within 0 and 1, and floats as they are.
pub fn floats(input: &Tensor) -> Result<Tensor> {
    if input.dtype() == DType::U8 { each([input], |[pixel]| pixel * f64::from(PIXEL_SCALE)) } else { Ok(input.clone()) }
}

fn apply(layer: &Layer, tensors: &[Tensor], input: &Tensor, mode: Mode, states: &mut Vec<Tensor>) -> Result<Tensor> {
    let biased = |product: Tensor, activation| {
        by_row(tensors[1].elem_count(), [&product, &tensors[1]], |[x, bias]| activate(activation, x + bias))
    };
    match layer {
        Layer::Dense(dense) => biased(linear(&floats(input)?, &tensors[0])?, dense.activation),
        Layer::Conv(conv) => biased(convolve(conv, input, &tensors[0])?, conv.activation),
        Layer::Activate(layer) => each([&floats(input)?], |[x]| activate(layer.activation, x)),
        Layer::LayerNorm(norm) => {
            by_row(norm.channels, [&floats(input)?, &tensors[0], &tensors[1]], |[x, weight, bias]| {
                let deviation = x - x.sum() / norm.channels as f64;
                let variance = deviation.square().sum() / norm.channels as f64;
                activate(norm.activation, standardize(deviation, variance, LayerNorm::EPSILON) * weight + bias)
            })
        }
        Layer::Recurrent(layer) => {
            states.push_mut(plain_recurrent::states(layer, tensors, input)?).narrow(1, 0, layer.hidden)?.contiguous()
        }
        Layer::BatchNorm(norm) => batch_norm(norm.activation, &floats(input)?, tensors, mode),
    }
}

/// input·weightsᵀ
fn linear(input: &Tensor, weights: &Tensor) -> Result<Tensor> {
    #[cfg(feature = "cuda")]
    if input.device().is_cuda() {
        return cuda::linear(input, weights, input.dim(0)?);
    }
    input.matmul(&weights.t()?)
}

fn convolve(conv: &Conv, input: &Tensor, weights: &Tensor) -> Result<Tensor> {
    #[cfg(feature = "cuda")]
    if input.device().is_cuda() {
        return cuda::linear(
            &cuda::layers::patches(conv, input)?,
            &cuda::layers::filters(conv, weights)?,
            input.dim(0)?,
        );
    }
    let outputs = conv.output_size().iter().product::<usize>() * conv.filters;
    linear(&patches(conv, &floats(input)?)?, &weights.flatten_from(1)?)?.reshape((input.dim(0)?, outputs))
}

fn standardize<'a>(deviation: Term<'a>, variance: Term<'a>, epsilon: f32) -> Term<'a> {
    deviation / (variance + f64::from(epsilon)).sqrt()
}

fn batch_norm(activation: Activation, x: &Tensor, tensors: &[Tensor], mode: Mode) -> Result<Tensor> {
    let ((rows, width), running) = (x.dims2()?, &tensors[2..]);
    let [mut mean, mut variance] = [running[0].detach(), running[1].detach()];
    if mode == Mode::Training {
        mean = formula::column_means(x)?;
        variance = formula::column_means(&by_row(width, [x, &mean], |[x, mean]| (x - mean).square())?)?;
        let (correction, rate) = (f64::from(BatchNorm::bessel_correction(rows)), f64::from(BatchNorm::RATE));
        running.iter().for_each(note_write);
        let operands = [&running[..1], &running[1..], &[mean.detach()], &[variance.detach()]];
        formula::overwrite(operands, |[running_mean, running_variance, mean, variance]| {
            [(running_mean, mean), (running_variance, variance * correction)].map(|(old, new)| old + (new - old) * rate)
        })?;
    }
    let score = by_row(width, [x, &mean, &variance], |[x, mean, variance]| {
        standardize(x - mean, variance, BatchNorm::EPSILON)
    })?;
    by_row(width, [&score, &tensors[0], &tensors[1]], |[score, weight, bias]| {
        activate(activation, score * weight + bias)
    })
}

fn activate(activation: Activation, x: Term<'_>) -> Term<'_> {
    match activation {
        Activation::Identity => x,
        Activation::Relu => x.at_most(0.0).choose(0.0, x),
        Activation::Tanh => x.tanh(),
        Activation::LeakyRelu => x.at_most(0.0).choose(x * f64::from(Activation::LEAK), x),
        Activation::Elu => x.at_most(0.0).choose(x.min(0.0).exp() - 1.0, x),
        Activation::Silu => x * ((x * 0.5).tanh() * 0.5 + 0.5),
        Activation::Gelu => x * ((x * std::f64::consts::FRAC_1_SQRT_2).erf() * 0.5 + 0.5),
        other => unreachable!("the activation {other:?} has no formula"),
    }
}

/// Every patch of every image as a row, in the order of PyTorch's weights.
///
/// A convolution is then a matrix product, and both of its gradients are matrix products and plain
/// copies. candle's own `conv2d` is avoided: its backward pass fails on some images that are not
/// square, and always computes the gradient of the pixels.
fn patches(conv: &Conv, input: &Tensor) -> Result<Tensor> {
    let (Conv { planes, height, width, channels, kernel, .. }, [out_height, out_width]) = (*conv, conv.output_size());
    let rows = windows(conv, &input.reshape(((), height, width * channels))?, out_height)?;
    let squares = windows(conv, &rows.reshape(((), width, channels))?, out_width)?;
    let axes = squares.reshape(vec![input.dim(0)?, planes, out_height, kernel, out_width, kernel, channels])?;
    axes.permute(vec![0, 2, 4, 1, 6, 3, 5])?.reshape(((), planes * channels * kernel * kernel))
}

/// The `count` windows along the middle axis: from `[outer, length, inner]` to `[outer, count, kernel, inner]`.
///
/// Cut into blocks of one stride, a window is a few neighbouring blocks.
fn windows(&Conv { kernel, stride, .. }: &Conv, input: &Tensor, count: usize) -> Result<Tensor> {
    let ((outer, length, inner), span) = (input.dims3()?, kernel.div_ceil(stride));
    let needed = (count + span - 1) * stride;
    let fitted = input.narrow(1, 0, length.min(needed))?.pad_with_zeros(1, 0, needed.saturating_sub(length))?;
    let blocks = fitted.reshape((outer, (), stride, inner))?;
    let shifted = (0..span).map(|shift| blocks.narrow(1, shift, count)).collect::<Result<Vec<_>>>()?;
    Tensor::cat(&shifted, 2)?.narrow(2, 0, kernel)
}
