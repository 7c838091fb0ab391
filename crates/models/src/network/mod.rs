//! A network, in its fused CPU form or as candle modules.

mod acting;
mod fused;
mod modules;
mod plain;
mod plain_layers;
mod plain_recurrent;
mod state;
mod unit_weights;

use std::collections::BTreeMap;
use std::sync::Arc;

use candle_core::{Tensor, Var};
use tallow_core::{Seed, check};
use tallow_kernels::{Layout, Mode};
use tallow_policy::Architecture;

use self::fused::Fused;
pub use self::modules::Modules;
use self::plain::Plain;
use crate::capture::note_write;
use crate::host::{modify, values, view};
use crate::{Backend, Init, Result, formula};

/// An [`Architecture`] with weights. A clone is another handle to the same weights.
#[derive(Clone)]
pub struct Network {
    inner: Arc<Inner>,
    mode: Mode,
    is_tracked: bool,
}

tallow_core::brief_debug!(Network, |this| architecture: this.architecture(), backend: this.backend());

struct Inner {
    architecture: Architecture,
    backend: Backend,
    modules: Modules,
    form: Form,
}

enum Form {
    Fused(Arc<Fused>),
    Plain(Plain),
}

impl Network {
    /// A network whose weights are drawn from `seed`; they are the same on every backend.
    pub fn new(architecture: Architecture, init: &Init, seed: Seed, backend: &Backend) -> Result<Self> {
        Self::with_modules(architecture, init, seed, backend, &Modules::default())
    }

    /// As [`new`](Self::new), with the user's `modules` in place of the chains that they name.
    pub fn with_modules(
        architecture: Architecture,
        init: &Init,
        seed: Seed,
        backend: &Backend,
        modules: &Modules,
    ) -> Result<Self> {
        let network = Self::build(architecture, seed, backend, modules)?;
        let Inner { architecture, modules, .. } = &*network.inner;
        let mut initial = BTreeMap::new();
        for (name, layers) in architecture.chains().filter(|(name, _)| !modules.replaces(name)) {
            let branch = architecture.branches.iter().position(|branch| branch.name == name);
            let mut rng = seed.stream(name).rng();
            for (index, layer) in layers.iter().enumerate() {
                for spec in layer.tensors(Layout::Training) {
                    let array = init.draw(&spec, branch.filter(|_| index + 1 == layers.len()), &mut rng);
                    initial.insert(Architecture::tensor_name(name, index, spec.name), array);
                }
            }
        }
        network.store(&network.variable_tensors(), initial)?;
        Ok(network)
    }

    /// Built-in layers start at zero.
    fn build(architecture: Architecture, seed: Seed, backend: &Backend, modules: &Modules) -> Result<Self> {
        architecture.validate()?;
        let replaced = architecture.branches.iter().find(|branch| modules.replaces(&branch.name));
        if let Some(branch) = replaced.filter(|_| architecture.memory().is_some()) {
            let reason = format!("a module cannot replace the recurrent `{}`; it can replace the `trunk`", branch.name);
            return Err(tallow_core::Error::Setting(reason).into());
        }
        let form = if backend.is_fused() && !architecture.chains().any(|(name, _)| modules.replaces(name)) {
            Form::Fused(Arc::new(Fused::new(&architecture, backend.pool())?))
        } else {
            Form::Plain(Plain::new(&architecture, seed, backend.device(), modules)?)
        };
        let inner = Inner { architecture, backend: backend.clone(), modules: modules.clone(), form };
        Ok(Self { inner: Arc::new(inner), mode: Mode::Inference, is_tracked: true })
    }

    /// A handle whose passes, with gradients or without, use the batch's statistics and move the running ones.
    ///
    /// Only batch normalisation has any. A gradient through the running ones must be taken before they next move.
    #[must_use]
    pub fn in_training(&self) -> Self {
        Self { mode: Mode::Training, ..self.clone() }
    }

    /// A handle through whose passes no gradient flows.
    #[must_use]
    pub fn detached(&self) -> Self {
        Self { is_tracked: false, ..self.clone() }
    }

    /// A network with equal weights that shares no memory with this one: a target network.
    pub fn deep_copy(&self) -> Result<Self> {
        let Inner { architecture, backend, modules, .. } = &*self.inner;
        let copy = Self::build(architecture.clone(), Seed(0), backend, modules)?;
        copy.follow(self, 1.0)?;
        Ok(copy)
    }

    /// Moves each weight the fraction `tau` of the way to `source`'s. A `tau` of 1 copies exactly.
    pub fn follow(&self, source: &Self, tau: f64) -> Result<()> {
        check::fraction("tau", tau)?;
        if Arc::ptr_eq(&self.inner, &source.inner)
            || self.architecture() != source.architecture()
            || self.variables().len() != source.variables().len()
        {
            return Err(tallow_core::Error::Input(
                "a network can only follow another of the same form; use `deep_copy`".into(),
            )
            .into());
        }
        if !self.backend().is_fused() {
            self.variables().iter().for_each(|variable| note_write(variable));
            let [own, other] = [self, source].map(Self::variable_tensors);
            return Ok(formula::overwrite([&own, &other], |[own, other]| [own * (1.0 - tau) + other * tau])?);
        }
        for (target, source) in self.variables().iter().zip(source.variables()) {
            let source = view(source)?;
            modify(target, |target| tallow_kernels::optim::polyak(target, &source, tau, self.backend().pool()))?;
        }
        Ok(())
    }

    /// The layers.
    pub fn architecture(&self) -> &Architecture {
        &self.inner.architecture
    }

    /// Where the network runs.
    pub fn backend(&self) -> &Backend {
        &self.inner.backend
    }

    /// The names of the trunk, if there is one, and of each branch.
    pub fn chains(&self) -> impl Iterator<Item = &str> {
        self.architecture().chains().map(|(name, _)| name)
    }

    /// The variables, in a fixed order. Running statistics are among them, and get no gradient.
    pub fn variables(&self) -> &[Var] {
        match &self.inner.form {
            Form::Fused(fused) => std::slice::from_ref(&fused.parameters),
            Form::Plain(plain) => &plain.variables,
        }
    }

    /// Whether `variable` is one of its own that holds nothing but a running statistic.
    pub(crate) fn is_statistic(&self, variable: &Tensor) -> bool {
        matches!(&self.inner.form, Form::Plain(plain) if plain.statistics.contains(&variable.id()))
    }

    /// The outputs `[rows, outputs]` of the first `N` branches, for an input `[rows, inputs]` of `f32` or `u8` pixels.
    pub fn forward<const N: usize>(&self, input: &Tensor) -> Result<[Tensor; N]> {
        self.forward_with(input, None)
    }

    /// As [`forward`](Self::forward), with the architecture's side input `[rows, side_inputs]`.
    pub fn forward_with<const N: usize>(&self, input: &Tensor, side: Option<&Tensor>) -> Result<[Tensor; N]> {
        self.run(input, side, self.is_tracked)
    }

    /// As [`forward_with`](Self::forward_with), for values through which no gradient flows, such as targets.
    pub fn forward_detached<const N: usize>(&self, input: &Tensor, side: Option<&Tensor>) -> Result<[Tensor; N]> {
        self.run(input, side, false)
    }

    /// The state that each row leaves in each branch, if the network is [recurrent](crate::Recurrent).
    pub fn states(&self, input: &Tensor, side: &Tensor) -> Result<Vec<Vec<f32>>> {
        let branches = self.architecture().branches.len();
        self.check(input, Some(side), branches)?;
        match &self.inner.form {
            Form::Fused(fused) => fused.states(input, side, branches),
            Form::Plain(plain) => {
                plain.forward(input, Some(side), branches, Mode::Inference)?[1].iter().map(values).collect()
            }
        }
    }

    fn check(&self, input: &Tensor, side: Option<&Tensor>, branches: usize) -> Result<()> {
        let (architecture, (rows, width)) = (self.architecture(), input.dims2()?);
        check::count("the number of outputs", branches, architecture.branches.len())?;
        check::length("a row of the input", width, architecture.inputs)?;
        Ok(check::length("the side input", side.map_or(0, Tensor::elem_count), rows * architecture.side_inputs)?)
    }

    fn run<const N: usize>(&self, input: &Tensor, side: Option<&Tensor>, tracked: bool) -> Result<[Tensor; N]> {
        self.check(input, side, N)?;
        let architecture = self.architecture();
        let outputs = match &self.inner.form {
            Form::Fused(fused) => fused.forward(input, side, architecture.outputs().take(N), self.mode, tracked)?,
            Form::Plain(plain) => {
                let [outputs, _] = plain.forward(input, side, N, self.mode)?;
                if tracked { outputs } else { outputs.iter().map(Tensor::detach).collect() }
            }
        };
        Ok(std::array::from_fn(|branch| outputs[branch].clone()))
    }
}
