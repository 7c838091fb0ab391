//! The form that runs on any device: candle-nn operations on one variable for each tensor.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use candle_core::{DType, Device, Shape, Tensor, TensorId, Var, bail};
use candle_nn::VarBuilder;
use candle_nn::var_builder::SimpleBackend;
use tallow_core::Seed;
use tallow_kernels::{Layout, Mode};
use tallow_policy::Architecture;

use super::Modules;
use super::modules::SharedModule;
use super::plain_layers::{Layers, floats};
use crate::init::draw;
use crate::{Result, formula};

pub struct Plain {
    /// Each extractor, with the columns that it reads.
    extractors: Vec<(Range<usize>, Chain)>,
    trunk: Option<Chain>,
    branches: Vec<Chain>,
    pub names: Vec<String>,
    pub variables: Vec<Var>,
    /// Those of the variables that are running statistics.
    pub statistics: Vec<TensorId>,
}

struct Chain {
    name: String,
    outputs: usize,
    body: Body,
}

enum Body {
    BuiltIn(Layers),
    Custom(SharedModule),
}

impl Chain {
    fn forward(&self, input: &Tensor, mode: Mode, states: &mut Vec<Tensor>) -> candle_core::Result<Tensor> {
        let output = match &self.body {
            Body::BuiltIn(layers) => layers.forward(input, mode, states)?,
            Body::Custom(module) => module.forward(&floats(input)?)?,
        };
        let expected = [input.dim(0)?, self.outputs];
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
            let body = match modules.builder(name) {
                Some(build) => Body::Custom(build(inputs, outputs, builder.pp(name))?),
                None => Body::BuiltIn(Layers::new(layers, &builder.pp(name))?),
            };
            chains.push(Chain { name: name.into(), outputs, body });
        }
        let columns = architecture.extractors.iter().map(|part| part.start..part.start + part.layers[0].inputs());
        let extractors = columns.zip(chains.drain(..architecture.extractors.len())).collect();
        let trunk = (!architecture.trunk.is_empty()).then(|| chains.remove(0));
        let (names, variables) =
            registry.variables.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().unzip();
        let statistics = architecture.tensors(Layout::Training).filter(|(_, spec)| spec.role.is_statistic());
        let statistics = statistics.filter_map(|(name, _)| Some(registry.find(&name)?.id())).collect();
        Ok(Self { extractors, trunk, branches: chains, names, variables, statistics })
    }

    /// The outputs of the first `branches` branches, and their states if they are recurrent.
    pub fn forward(
        &self,
        input: &Tensor,
        side: Option<&Tensor>,
        branches: usize,
        mode: Mode,
    ) -> Result<[Vec<Tensor>; 2]> {
        let (mut features, mut states) = (input.clone(), Vec::new());
        if !self.extractors.is_empty() {
            features = self.extract(&floats(input)?, mode)?;
        }
        if let Some(trunk) = &self.trunk {
            features = trunk.forward(&features, mode, &mut states)?;
        }
        if let Some(side) = side {
            features = formula::join(&floats(&features)?, side)?;
        }
        let outputs = self.branches[..branches].iter().map(|branch| branch.forward(&features, mode, &mut states));
        Ok([outputs.collect::<candle_core::Result<_>>()?, states])
    }

    fn extract(&self, input: &Tensor, mode: Mode) -> candle_core::Result<Tensor> {
        let (mut parts, mut end) = (Vec::new(), 0);
        for (columns, chain) in &self.extractors {
            parts.push(input.narrow(1, end, columns.start - end)?);
            parts.push(chain.forward(
                &input.narrow(1, columns.start, columns.len())?.contiguous()?,
                mode,
                &mut Vec::new(),
            )?);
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

impl Registry {
    fn find(&self, name: &str) -> Option<Tensor> {
        let variables = self.variables.lock().unwrap_or_else(PoisonError::into_inner);
        variables.iter().find(|(known, _)| known == name).map(|(_, variable)| variable.as_tensor().clone())
    }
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
        let Some(variable) = self.find(name) else { bail!("the variable `{name}` needs a shape") };
        Ok(variable)
    }

    fn contains_tensor(&self, name: &str) -> bool {
        self.find(name).is_some()
    }
}
