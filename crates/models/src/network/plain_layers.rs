//! The built-in layers in candle's basic operations.

use candle_core::{DType, Module, Result, Tensor, bail};
use candle_nn::{Linear, VarBuilder};
use tallow_kernels::{Activation, BatchNorm, Conv, Layer, LayerNorm, Layout, Mode};

use crate::capture::note_write;
use crate::host::assign;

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

    pub fn forward(&self, input: &Tensor, mode: Mode) -> Result<Tensor> {
        self.0.iter().try_fold(input.clone(), |input, (layer, tensors)| apply(layer, tensors, &input, mode))
    }
}

fn apply(layer: &Layer, tensors: &[Tensor], input: &Tensor, mode: Mode) -> Result<Tensor> {
    let affine = |input: &Tensor| Linear::new(tensors[0].flatten_from(1)?, Some(tensors[1].clone())).forward(input);
    match layer {
        Layer::Dense(dense) => activate(dense.activation, affine(input)?),
        Layer::Conv(conv) => {
            activate(conv.activation, affine(&patches(conv, input)?)?.reshape((input.dim(0)?, layer.outputs()))?)
        }
        Layer::Activate(layer) => activate(layer.activation, input.clone()),
        Layer::LayerNorm(norm) => {
            let (_, deviations, variance) = moments(&input.reshape(((), norm.channels))?, 1)?;
            activate(
                norm.activation,
                rescale(&deviations, &variance, LayerNorm::EPSILON, tensors)?.reshape(input.shape())?,
            )
        }
        Layer::BatchNorm(norm) => activate(norm.activation, batch_norm(input, tensors, mode)?),
    }
}

/// The mean along `axis`, the deviations from it, and their variance.
fn moments(x: &Tensor, axis: usize) -> Result<(Tensor, Tensor, Tensor)> {
    let mean = x.mean_keepdim(axis)?;
    let deviations = x.broadcast_sub(&mean)?;
    let variance = deviations.sqr()?.mean_keepdim(axis)?;
    Ok((mean, deviations, variance))
}

/// weight·deviation / √(variance + ε) + bias
fn rescale(deviations: &Tensor, variance: &Tensor, epsilon: f32, tensors: &[Tensor]) -> Result<Tensor> {
    let normalized = deviations.broadcast_div(&(variance + f64::from(epsilon))?.sqrt()?)?;
    normalized.broadcast_mul(&tensors[0])?.broadcast_add(&tensors[1])
}

fn batch_norm(x: &Tensor, tensors: &[Tensor], mode: Mode) -> Result<Tensor> {
    let (running_mean, running_variance) = (&tensors[2], &tensors[3]);
    if mode == Mode::Inference {
        let deviations = x.broadcast_sub(&running_mean.detach())?;
        return rescale(&deviations, &running_variance.detach(), BatchNorm::EPSILON, tensors);
    }
    let (mean, deviations, variance) = moments(x, 0)?;
    let unbiased = (variance.detach() * f64::from(BatchNorm::bessel_correction(x.dim(0)?)))?;
    for (running, moment) in [(running_mean, mean.detach()), (running_variance, unbiased)] {
        note_write(running);
        let change = ((moment.squeeze(0)? - running.detach())? * f64::from(BatchNorm::RATE))?;
        assign(running, &(running.detach() + change)?)?;
    }
    rescale(&deviations, &variance, BatchNorm::EPSILON, tensors)
}

fn activate(activation: Activation, x: Tensor) -> Result<Tensor> {
    match activation {
        Activation::Identity => Ok(x),
        // candle's own `relu` has a slope of 1 at 0, where a zero bias meets a zero input.
        Activation::Relu => &x * x.detach().gt(0.0)?.to_dtype(DType::F32)?,
        Activation::Tanh => x.tanh(),
        Activation::LeakyRelu => &x * x.detach().gt(0.0)?.to_dtype(DType::F32)?.maximum(Activation::LEAK)?,
        Activation::Elu => x.elu(1.0),
        Activation::Silu => x.silu(),
        Activation::Gelu => x.gelu_erf(),
        other => bail!("the activation {other:?} has no tensor form"),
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
