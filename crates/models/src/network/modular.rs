//! The form that runs on any device: candle-nn operations on one variable for each tensor.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use candle_core::{DType, Device, Module, Shape, Tensor, Var, bail};
use candle_nn::VarBuilder;
use candle_nn::var_builder::SimpleBackend;
use tallow_core::Seed;
use tallow_kernels::{Activation, Conv, Layer};

use super::Modules;
use super::modules::SharedModule;
use crate::host::assign;
use crate::init::{draw, weight_shape};
use crate::{Architecture, Result};

pub struct Modular {
    trunk: Option<Chain>,
    branches: Vec<Chain>,
    pub names: Vec<String>,
    pub variables: Vec<Var>,
}

struct Chain {
    name: String,
    outputs: usize,
    module: SharedModule,
}

impl Chain {
    fn forward(&self, input: &Tensor) -> candle_core::Result<Tensor> {
        let (output, expected) = (self.module.forward(input)?, [input.dim(0)?, self.outputs]);
        if output.dims() != expected {
            bail!("the module `{}` returned the shape {:?}, not {expected:?}", self.name, output.dims());
        }
        Ok(output)
    }
}

impl Modular {
    pub fn new(architecture: &Architecture, seed: Seed, device: &Device, modules: &Modules) -> Result<Self> {
        let registry = Registry { seed, variables: Arc::default() };
        let builder = VarBuilder::from_backend(Box::new(registry.clone()), DType::F32, device.clone());
        let mut chains = Vec::new();
        for (name, layers) in architecture.chains() {
            let (inputs, outputs) = (layers[0].inputs(), layers[layers.len() - 1].outputs());
            let module = match modules.builder(name) {
                Some(build) => build(inputs, outputs, builder.pp(name))?,
                None => Box::new(Layers::new(layers, &builder.pp(name))?),
            };
            chains.push(Chain { name: name.into(), outputs, module });
        }
        let trunk = (!architecture.trunk.is_empty()).then(|| chains.remove(0));
        let (names, variables) =
            registry.variables.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().unzip();
        Ok(Self { trunk, branches: chains, names, variables })
    }

    /// The outputs of the first `branches` branches.
    pub fn forward(&self, input: &Tensor, side: Option<&Tensor>, branches: usize) -> Result<Vec<Tensor>> {
        let mut features = self.trunk.as_ref().map_or_else(|| Ok(input.clone()), |trunk| trunk.forward(input))?;
        if let Some(side) = side {
            features = Tensor::cat(&[&features, side], 1)?;
        }
        self.branches[..branches].iter().map(|branch| Ok(branch.forward(&features)?)).collect()
    }

    /// Sets the variables that `tensors` names.
    pub fn store(&self, tensors: &HashMap<String, Tensor>) -> Result<()> {
        for (name, variable) in self.names.iter().zip(&self.variables) {
            if let Some(tensor) = tensors.get(name) {
                assign(variable, &tensor.to_device(variable.device())?)?;
            }
        }
        Ok(())
    }
}

/// Makes seeded variables for a `VarBuilder`, and remembers their order.
#[derive(Clone)]
struct Registry {
    seed: Seed,
    variables: Arc<Mutex<Vec<(String, Var)>>>,
}

impl SimpleBackend for Registry {
    fn get(
        &self,
        shape: Shape,
        name: &str,
        init: candle_nn::Init,
        dtype: DType,
        device: &Device,
    ) -> candle_core::Result<Tensor> {
        if self.contains_tensor(name) {
            return self.get_unchecked(name, dtype, device);
        }
        let variable = Var::from_tensor(&draw(init, shape, &mut self.seed.stream(name).rng())?.to_device(device)?)?;
        self.variables.lock().unwrap_or_else(PoisonError::into_inner).push((name.into(), variable.clone()));
        Ok(variable.into_inner())
    }

    fn get_unchecked(&self, name: &str, _: DType, _: &Device) -> candle_core::Result<Tensor> {
        let variables = self.variables.lock().unwrap_or_else(PoisonError::into_inner);
        let Some((_, variable)) = variables.iter().find(|(known, _)| known == name) else {
            bail!("the variable `{name}` needs a shape");
        };
        Ok(variable.as_tensor().clone())
    }

    fn contains_tensor(&self, name: &str) -> bool {
        self.get_unchecked(name, DType::F32, &Device::Cpu).is_ok()
    }
}

/// Built-in layers, each with its weights and biases.
struct Layers(Vec<(Layer, Tensor, Tensor)>);

impl Layers {
    fn new(layers: &[Layer], builder: &VarBuilder<'_>) -> candle_core::Result<Self> {
        let build = |(index, layer): (usize, &Layer)| {
            Ok((
                *layer,
                builder.pp(index).get(weight_shape(layer), "weight")?,
                builder.pp(index).get(layer.units(), "bias")?,
            ))
        };
        layers.iter().enumerate().map(build).collect::<candle_core::Result<_>>().map(Self)
    }
}

impl Module for Layers {
    fn forward(&self, input: &Tensor) -> candle_core::Result<Tensor> {
        self.0.iter().try_fold(input.clone(), |input, (layer, weights, biases)| {
            let linear = |weights| candle_nn::Linear::new(weights, Some(biases.clone()));
            let output = match layer {
                Layer::Dense(_) => linear(weights.clone()).forward(&input)?,
                Layer::Conv(conv) => linear(weights.flatten_from(1)?)
                    .forward(&patches(conv, &input)?)?
                    .reshape((input.dim(0)?, layer.outputs()))?,
            };
            match layer.activation() {
                Activation::Identity => Ok(output),
                // candle's own `relu` has a slope of 1 at 0, where a zero bias meets a zero input.
                Activation::Relu => &output * output.detach().gt(0.0)?.to_dtype(DType::F32)?,
                Activation::Tanh => output.tanh(),
                other => bail!("the activation {other:?} has no tensor form"),
            }
        })
    }
}

/// Every patch of every image as a row, in the order of PyTorch's weights.
///
/// A convolution is then a matrix product, and both of its gradients are matrix products and plain
/// copies. candle's own `conv2d` is avoided: its backward pass fails on some images that are not
/// square, and always computes the gradient of the pixels.
fn patches(conv: &Conv, input: &Tensor) -> candle_core::Result<Tensor> {
    let (Conv { planes, height, width, channels, kernel, .. }, [out_height, out_width]) = (*conv, conv.output_size());
    let rows = windows(conv, &input.reshape(((), height, width * channels))?, out_height)?;
    let squares = windows(conv, &rows.reshape(((), width, channels))?, out_width)?;
    let axes = squares.reshape(vec![input.dim(0)?, planes, out_height, kernel, out_width, kernel, channels])?;
    axes.permute(vec![0, 2, 4, 1, 6, 3, 5])?.reshape(((), planes * channels * kernel * kernel))
}

/// The `count` windows along the middle axis: from `[outer, length, inner]` to `[outer, count, kernel, inner]`.
///
/// Cut into blocks of one stride, a window is a few neighbouring blocks.
fn windows(&Conv { kernel, stride, .. }: &Conv, input: &Tensor, count: usize) -> candle_core::Result<Tensor> {
    let ((outer, length, inner), span) = (input.dims3()?, kernel.div_ceil(stride));
    let needed = (count + span - 1) * stride;
    let fitted = input.narrow(1, 0, length.min(needed))?.pad_with_zeros(1, 0, needed.saturating_sub(length))?;
    let blocks = fitted.reshape((outer, (), stride, inner))?;
    let shifted = (0..span).map(|shift| blocks.narrow(1, shift, count)).collect::<candle_core::Result<Vec<_>>>()?;
    Tensor::cat(&shifted, 2)?.narrow(2, 0, kernel)
}
