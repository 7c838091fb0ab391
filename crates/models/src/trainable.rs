use std::collections::BTreeMap;

use candle_core::{Tensor, Var};

use crate::host::assign;
use crate::{Array, Network, Result, Weights, values};

/// What an [`Optimizer`](crate::Optimizer) trains: a whole network, or a single variable.
#[derive(Clone)]
#[non_exhaustive]
pub enum Trainable {
    /// Every variable of a network.
    Network(Network),
    /// One variable, such as a temperature.
    Variable(Var),
}

impl From<&Network> for Trainable {
    fn from(network: &Network) -> Self {
        Self::Network(network.clone())
    }
}

impl From<&Var> for Trainable {
    fn from(variable: &Var) -> Self {
        Self::Variable(variable.clone())
    }
}

impl Trainable {
    /// Copies of its tensors. A single variable's has this `name`.
    pub fn arrays(&self, name: &str) -> Result<BTreeMap<String, Array>> {
        match self {
            Self::Network(network) => Ok(network.weights()?.tensors),
            Self::Variable(variable) => {
                Ok([(name.into(), Array { shape: vec![variable.elem_count()], values: values(variable)? })].into())
            }
        }
    }

    /// Takes its tensors from among `arrays`.
    pub fn set_arrays(&self, name: &str, arrays: &BTreeMap<String, Array>) -> Result<()> {
        let mut own = self.arrays(name)?;
        let expected: Vec<_> = own.iter().map(|(name, array)| (name.clone(), array.shape.clone())).collect();
        own.iter_mut().for_each(|(name, array)| arrays.get(name).into_iter().for_each(|given| array.clone_from(given)));
        Weights::check_shapes(expected.into_iter(), own.iter())?;
        match self {
            Self::Network(network) => network.load_arrays(own),
            Self::Variable(variable) => Ok(assign(variable, &Tensor::new(&own[name].values[..], variable.device())?)?),
        }
    }

    pub(crate) fn is_statistic(&self, variable: &Tensor) -> bool {
        matches!(self, Self::Network(network) if network.is_statistic(variable))
    }

    pub(crate) fn variables(&self) -> &[Var] {
        match self {
            Self::Network(network) => network.variables(),
            Self::Variable(variable) => std::slice::from_ref(variable),
        }
    }
}
