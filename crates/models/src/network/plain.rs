//! The form that runs on any device: candle-nn operations on one variable for each tensor.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use candle_core::{DType, Device, Shape, Tensor, Var, bail};
use candle_nn::VarBuilder;
use candle_nn::var_builder::SimpleBackend;
use tallow_core::Seed;
use tallow_kernels::PIXEL_SCALE;
use tallow_policy::Architecture;

use super::Modules;
use super::modules::SharedModule;
use super::plain_layers::Layers;
use crate::Result;
use crate::init::draw;

pub struct Plain {
    /// Each extractor, with the columns that it reads.
    extractors: Vec<(Range<usize>, Chain)>,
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

impl Plain {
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
        let columns = architecture.extractors.iter().map(|part| part.start..part.start + part.layers[0].inputs());
        let extractors = columns.zip(chains.drain(..architecture.extractors.len())).collect();
        let trunk = (!architecture.trunk.is_empty()).then(|| chains.remove(0));
        let (names, variables) =
            registry.variables.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().unzip();
        Ok(Self { extractors, trunk, branches: chains, names, variables })
    }

    /// The outputs of the first `branches` branches.
    pub fn forward(&self, input: &Tensor, side: Option<&Tensor>, branches: usize) -> Result<Vec<Tensor>> {
        let mut features = if input.dtype() == DType::U8 {
            (input.to_dtype(DType::F32)? * f64::from(PIXEL_SCALE))?
        } else {
            input.clone()
        };
        if !self.extractors.is_empty() {
            features = self.extract(&features)?;
        }
        if let Some(trunk) = &self.trunk {
            features = trunk.forward(&features)?;
        }
        if let Some(side) = side {
            features = Tensor::cat(&[&features, side], 1)?;
        }
        self.branches[..branches].iter().map(|branch| Ok(branch.forward(&features)?)).collect()
    }

    fn extract(&self, input: &Tensor) -> candle_core::Result<Tensor> {
        let (mut parts, mut end) = (Vec::new(), 0);
        for (columns, chain) in &self.extractors {
            parts.push(input.narrow(1, end, columns.start - end)?);
            parts.push(chain.forward(&input.narrow(1, columns.start, columns.len())?.contiguous()?)?);
            end = columns.end;
        }
        parts.push(input.narrow(1, end, input.dim(1)? - end)?);
        parts.retain(|part| part.dims()[1] > 0);
        Tensor::cat(&parts, 1)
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
        let variable = Var::from_vec(draw(init, &shape, &mut self.seed.stream(name).rng()), shape, device)?;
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
