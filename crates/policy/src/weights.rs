use std::collections::BTreeMap;

use tallow_core::{Error, Result};
use tallow_kernels::Layout;

use crate::Architecture;

/// A tensor's values, in PyTorch's layout.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// The size of each axis.
    pub shape: Vec<usize>,
    /// The values, with the last axis varying fastest.
    pub values: Vec<f32>,
}

/// A network as data.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Weights {
    /// The layers.
    pub architecture: Architecture,
    /// The tensors, under names such as `actor.0.weight`.
    pub tensors: BTreeMap<String, Array>,
    /// The chains that are a user's own modules, in place of their layers.
    pub custom_modules: Vec<String>,
}

impl Weights {
    /// Checks that `tensors` holds exactly those of each chain that is not one of the `custom_modules`.
    pub fn new(
        architecture: Architecture,
        tensors: BTreeMap<String, Array>,
        custom_modules: Vec<String>,
    ) -> Result<Self> {
        let weights = Self { architecture, tensors, custom_modules };
        weights.validate().map(|()| weights)
    }

    /// The tensors in a flat vector of this `layout`, in its order.
    #[doc(hidden)]
    pub fn unpack(
        architecture: &Architecture,
        layout: Layout,
        mut flat: &[f32],
    ) -> impl Iterator<Item = (String, Array)> {
        architecture
            .tensors(layout)
            .map(move |(name, spec)| (name, Array { values: spec.unpack(&mut flat), shape: spec.shape }))
    }

    /// The flat vector of a network without custom modules.
    #[doc(hidden)]
    pub fn pack(&self, layout: Layout) -> Result<Vec<f32>> {
        if let Some(chain) = self.custom_modules.first() {
            return Err(Self::needs_builder(chain));
        }
        self.validate()?;
        let mut flat = Vec::with_capacity(self.tensors.values().map(|array| array.values.len()).sum());
        self.architecture.tensors(layout).for_each(|(name, spec)| spec.pack(&self.tensors[&name].values, &mut flat));
        Ok(flat)
    }

    /// The error for a custom module whose builder was not given.
    #[doc(hidden)]
    pub fn needs_builder(chain: &str) -> Error {
        let advice = "open it from Rust with `PolicyFile::open_with` and that module's builder";
        Error::Format(format!("the policy's {chain:?} is a custom module; {advice}"))
    }

    /// Refuses `arrays` unless they have exactly the `expected` names and shapes.
    #[doc(hidden)]
    pub fn check_shapes<'a>(
        expected: impl Iterator<Item = (String, Vec<usize>)>,
        arrays: impl Iterator<Item = (&'a String, &'a Array)>,
    ) -> Result<()> {
        let refuse = |name: &str, reason: &str| Err(Error::Format(format!("the tensor {name:?} {reason}")));
        let mut arrays: BTreeMap<_, _> = arrays.collect();
        for (name, shape) in expected {
            match arrays.remove(&name) {
                Some(array) if array.shape == shape && array.values.len() == shape.iter().product::<usize>() => {}
                Some(array) => return refuse(&name, &format!("is {:?}, but the network's is {shape:?}", array.shape)),
                None => return refuse(&name, "is missing"),
            }
        }
        arrays.keys().next().map_or(Ok(()), |name| refuse(name, "is not one of the network's"))
    }

    fn validate(&self) -> Result<()> {
        self.architecture.validate()?;
        let is_built_in = |name: &str| {
            !self.custom_modules.iter().any(|chain| name.strip_prefix(chain).is_some_and(|rest| rest.starts_with('.')))
        };
        let expected = self.architecture.tensors(Layout::Training).map(|(name, spec)| (name, spec.shape));
        Self::check_shapes(
            expected.filter(|(name, _)| is_built_in(name)),
            self.tensors.iter().filter(|(name, _)| is_built_in(name)),
        )
    }
}
