//! A network's weights by name, which are the same in both forms, so that files move between devices.

use std::collections::{BTreeMap, HashMap};

use candle_core::backprop::GradStore;
use candle_core::{DType, Device, Tensor, Var};
use tallow_core::{Archive, Error, Persist, Seed};
use tallow_kernels::Layout;
use tallow_policy::{Array, Weights};

use super::{Form, Modules, Network};
use crate::host::{assign, values, view};
use crate::{Backend, Result};

type Named = Vec<(String, Array)>;

impl Network {
    /// A network with the given weights.
    pub fn from_weights(weights: &Weights, backend: &Backend, modules: &Modules) -> Result<Self> {
        if let Some(chain) = weights.custom_modules.iter().find(|chain| !modules.replaces(chain)) {
            return Err(Weights::needs_builder(chain).into());
        }
        let network =
            Self::build(weights.architecture.clone(), Seed(0), backend, &modules.only(&weights.custom_modules))?;
        network.set_weights(weights)?;
        Ok(network)
    }

    /// A copy of the weights.
    pub fn weights(&self) -> Result<Weights> {
        let tensors = self.name_parts(&self.variable_tensors())?.into_iter().collect();
        let custom = self.chains().filter(|name| self.inner.modules.replaces(name)).map(String::from).collect();
        Ok(Weights::new(self.architecture().clone(), tensors, custom)?)
    }

    /// Sets the weights. The names and shapes must be exactly those of [`weights`](Self::weights).
    pub fn set_weights(&self, weights: &Weights) -> Result<()> {
        self.load_arrays(weights.tensors.clone())
    }

    /// Copies of the weights, under names such as `actor.0.weight` and in PyTorch's layouts.
    pub fn tensors(&self) -> Result<Vec<(String, Tensor)>> {
        self.on_device(self.name_parts(&self.variable_tensors())?)
    }

    /// Sets the weights. The names and shapes must be exactly those of [`tensors`](Self::tensors).
    pub fn load(&self, tensors: &HashMap<String, Tensor>) -> Result<()> {
        if let Some((name, _)) = tensors.iter().find(|(_, tensor)| tensor.dtype() != DType::F32) {
            return Err(Error::Format(format!("the tensor {name:?} is not made of 32-bit floats")).into());
        }
        self.load_arrays(
            tensors.iter().map(|(name, tensor)| Ok((name.clone(), array(tensor)?))).collect::<Result<_>>()?,
        )
    }

    /// The gradients in `store`, named and laid out as [`tensors`](Self::tensors); zero where it has none.
    #[doc(hidden)]
    pub fn gradients(&self, store: &GradStore) -> Result<Vec<(String, Tensor)>> {
        let gradient = |variable: &Var| store.get(variable).cloned().map_or_else(|| variable.zeros_like(), Ok);
        self.on_device(self.name_parts(&self.variables().iter().map(gradient).collect::<Result<Vec<_>, _>>()?)?)
    }

    /// The gradient in `store` of the trunk and the first `branches` branches, in no particular order.
    #[doc(hidden)]
    pub fn gradient_values(&self, store: &GradStore, branches: usize) -> Result<Vec<f32>> {
        let unused = self.architecture().branches.get(branches..).unwrap_or_default();
        let mut all = Vec::new();
        for (index, variable) in self.variables().iter().enumerate() {
            let Some(gradient) = store.get(variable) else { continue };
            match &self.inner.form {
                Form::Plain(plain)
                    if unused.iter().any(|branch| plain.names[index].split('.').next() == Some(&branch.name)) => {}
                Form::Plain(_) => all.extend(values(gradient)?),
                Form::Fused(_) => {
                    let unused_len: usize =
                        unused.iter().flat_map(|branch| &branch.layers).map(|layer| layer.parameters()).sum();
                    all = view(gradient)?[..gradient.elem_count() - unused_len].to_vec();
                }
            }
        }
        Ok(all)
    }

    /// Saves or restores one tensor for each variable, such as its values or a moment, layer by layer.
    pub(crate) fn persist_like(&self, tensors: &[Tensor], archive: &mut Archive<'_>) -> Result<()> {
        let mut named = self.name_parts(tensors)?;
        named.iter_mut().try_for_each(|(name, array)| archive.slice(name, &mut array.values))?;
        if archive.is_restoring() { self.store(tensors, named.into_iter().collect()) } else { Ok(()) }
    }

    pub(super) fn variable_tensors(&self) -> Vec<Tensor> {
        self.variables().iter().map(|variable| variable.as_tensor().clone()).collect()
    }

    /// Overwrites one tensor for each variable with what `arrays` names. It must name every built-in layer's.
    pub(super) fn store(&self, tensors: &[Tensor], mut arrays: BTreeMap<String, Array>) -> Result<()> {
        let Form::Plain(plain) = &self.inner.form else {
            let flat = Weights::new(self.architecture().clone(), arrays, Vec::new())?.pack(Layout::Training)?;
            return Ok(assign(&tensors[0], &Tensor::new(flat, &Device::Cpu)?)?);
        };
        for (name, tensor) in plain.names.iter().zip(tensors) {
            if let Some(array) = arrays.remove(name) {
                assign(tensor, &Tensor::new(array.values, tensor.device())?)?;
            }
        }
        Ok(())
    }

    pub(crate) fn load_arrays(&self, arrays: BTreeMap<String, Array>) -> Result<()> {
        if let Form::Plain(plain) = &self.inner.form {
            let own = plain
                .names
                .iter()
                .zip(&plain.variables)
                .map(|(name, variable)| (name.clone(), variable.dims().to_vec()));
            Weights::check_shapes(own, arrays.iter())?;
        }
        self.store(&self.variable_tensors(), arrays)
    }

    /// Copies one tensor for each of the network's variables, splitting a flat one into its layers.
    fn name_parts(&self, tensors: &[Tensor]) -> Result<Named> {
        match &self.inner.form {
            Form::Fused(_) => Ok(Weights::unpack(self.architecture(), Layout::Training, &view(&tensors[0])?).collect()),
            Form::Plain(plain) => {
                plain.names.iter().zip(tensors).map(|(name, tensor)| Ok((name.clone(), array(tensor)?))).collect()
            }
        }
    }

    fn on_device(&self, named: Named) -> Result<Vec<(String, Tensor)>> {
        named.into_iter().map(|(name, array)| Ok((name, self.backend().tensor(&array.values, array.shape)?))).collect()
    }
}

fn array(tensor: &Tensor) -> Result<Array> {
    Ok(Array { shape: tensor.dims().to_vec(), values: values(tensor)? })
}

impl Persist for Network {
    fn persist(&mut self, archive: &mut Archive<'_>) -> tallow_core::Result<()> {
        archive.expect_description("network", self.architecture())?;
        Ok(self.persist_like(&self.variable_tensors(), archive)?)
    }
}
