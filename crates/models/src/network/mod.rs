//! A network, in its fused CPU form or as candle modules.

mod fused;
mod modular;
mod modules;

use std::collections::HashMap;
use std::sync::Arc;

use candle_core::backprop::GradStore;
use candle_core::{DType, Tensor, Var};
use tallow_core::{Archive, Obs, Persist, Seed, check};

use self::fused::Fused;
use self::modular::Modular;
pub use self::modules::Modules;
use crate::host::{assign, flatten, modify, scatter, values, view};
use crate::{Architecture, Backend, Init, Result};

/// Tensors under names such as `actor.0.weight`, in PyTorch's layouts.
pub(crate) type Named = Vec<(String, Tensor)>;

/// An [`Architecture`] with weights. A clone is another handle to the same weights.
#[derive(Clone)]
pub struct Network(Arc<Inner>);

tallow_core::brief_debug!(Network, |this| architecture: this.architecture(), backend: this.backend());

struct Inner {
    architecture: Architecture,
    backend: Backend,
    modules: Modules,
    form: Form,
}

enum Form {
    Fused(Arc<Fused>),
    Modular(Modular),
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
        let Inner { architecture, modules, .. } = &*network.0;
        let mut initial = HashMap::new();
        for (name, layers) in architecture.chains().filter(|(name, _)| !modules.replaces(name)) {
            let branch = architecture.branches.iter().position(|branch| branch.name == name);
            let mut rng = seed.stream(name).rng();
            for (index, layer) in layers.iter().enumerate() {
                let tensors = init.draw(layer, branch.filter(|_| index + 1 == layers.len()), &mut rng)?;
                initial.extend(tensor_names(name, index).into_iter().zip(tensors));
            }
        }
        network.store(&initial)?;
        Ok(network)
    }

    /// A network with the given weights.
    pub(crate) fn from_tensors(
        architecture: Architecture,
        tensors: &HashMap<String, Tensor>,
        backend: &Backend,
        modules: &Modules,
    ) -> Result<Self> {
        architecture.validate()?;
        // Checked before building, so that a description cannot ask for more memory than its tensors take.
        let built_in = architecture.chains().filter(|(name, _)| !modules.replaces(name)).flat_map(|(_, layers)| layers);
        if built_in.map(|layer| layer.parameters()).sum::<usize>() > tensors.values().map(Tensor::elem_count).sum() {
            return Err(tallow_core::Error::Format("the network has more weights than were given".into()).into());
        }
        let network = Self::build(architecture, Seed(0), backend, modules)?;
        network.load(tensors)?;
        Ok(network)
    }

    /// Built-in layers start at zero.
    fn build(architecture: Architecture, seed: Seed, backend: &Backend, modules: &Modules) -> Result<Self> {
        architecture.validate()?;
        let form = if backend.is_fused() && !architecture.chains().any(|(name, _)| modules.replaces(name)) {
            Form::Fused(Arc::new(Fused::new(&architecture)?))
        } else {
            Form::Modular(Modular::new(&architecture, seed, backend.device(), modules)?)
        };
        Ok(Self(Arc::new(Inner { architecture, backend: backend.clone(), modules: modules.clone(), form })))
    }

    /// A network with equal weights that shares no memory with this one: a target network.
    pub fn deep_copy(&self) -> Result<Self> {
        let Inner { architecture, backend, modules, .. } = &*self.0;
        let copy = Self::build(architecture.clone(), Seed(0), backend, modules)?;
        copy.follow(self, 1.0)?;
        Ok(copy)
    }

    /// Moves each weight the fraction `tau` of the way to `source`'s. A `tau` of 1 copies exactly.
    pub fn follow(&self, source: &Self, tau: f64) -> Result<()> {
        check::fraction("tau", tau)?;
        if Arc::ptr_eq(&self.0, &source.0)
            || self.architecture() != source.architecture()
            || self.variables().len() != source.variables().len()
        {
            return Err(tallow_core::Error::Input(
                "a network can only follow another of the same form; use `deep_copy`".into(),
            )
            .into());
        }
        if !self.backend().is_fused() {
            let [own, other] = [self, source].map(|network| network.variables().iter().map(Var::as_tensor));
            return Ok(scatter(&((flatten(own.clone())? * (1.0 - tau))? + (flatten(other)? * tau)?)?, own)?);
        }
        for (target, source) in self.variables().iter().zip(source.variables()) {
            let source = view(source)?;
            modify(target, |target| tallow_kernels::optim::polyak(target, &source, tau))?;
        }
        Ok(())
    }

    /// The layers.
    pub fn architecture(&self) -> &Architecture {
        &self.0.architecture
    }

    /// Where the network runs.
    pub fn backend(&self) -> &Backend {
        &self.0.backend
    }

    /// The names of the trunk, if there is one, and of each branch.
    pub fn chains(&self) -> impl Iterator<Item = &str> {
        self.architecture().chains().map(|(name, _)| name)
    }

    /// The names of the chains that are the user's own modules.
    pub(crate) fn custom_chains(&self) -> impl Iterator<Item = &str> {
        self.chains().filter(|name| self.0.modules.replaces(name))
    }

    /// The trainable variables, in a fixed order.
    pub fn variables(&self) -> &[Var] {
        match &self.0.form {
            Form::Fused(fused) => std::slice::from_ref(&fused.parameters),
            Form::Modular(modular) => &modular.variables,
        }
    }

    /// The outputs `[rows, outputs]` of the first `N` branches, for an input `[rows, inputs]` of `f32` or `u8` pixels.
    pub fn forward<const N: usize>(&self, input: &Tensor) -> Result<[Tensor; N]> {
        self.forward_with(input, None)
    }

    /// As [`forward`](Self::forward), with the architecture's side input `[rows, side_inputs]`.
    pub fn forward_with<const N: usize>(&self, input: &Tensor, side: Option<&Tensor>) -> Result<[Tensor; N]> {
        self.run(input, side, true)
    }

    /// As [`forward_with`](Self::forward_with), for values through which no gradient flows, such as targets.
    pub fn forward_detached<const N: usize>(&self, input: &Tensor, side: Option<&Tensor>) -> Result<[Tensor; N]> {
        self.run(input, side, false)
    }

    fn run<const N: usize>(&self, input: &Tensor, side: Option<&Tensor>, tracked: bool) -> Result<[Tensor; N]> {
        let (architecture, (rows, width)) = (self.architecture(), input.dims2()?);
        check::count("the number of outputs", N, architecture.branches.len())?;
        check::length("a row of the input", width, architecture.inputs)?;
        check::length("the side input", side.map_or(0, Tensor::elem_count), rows * architecture.side_inputs)?;
        let input = if input.dtype() == DType::U8 && !self.reads_bytes() { &from_pixels(input)? } else { input };
        let outputs = match &self.0.form {
            Form::Fused(fused) => fused.forward(input, side, architecture.outputs().take(N), tracked)?,
            Form::Modular(modular) if tracked => modular.forward(input, side, N)?,
            Form::Modular(modular) => modular.forward(input, side, N)?.iter().map(Tensor::detach).collect(),
        };
        Ok(std::array::from_fn(|branch| outputs[branch].clone()))
    }

    /// Overwrites `output` with the first branch's rows, on the CPU without any tensor.
    pub fn infer(&self, input: Obs<'_>, output: &mut Vec<f32>) -> Result<()> {
        let Architecture { inputs, side_inputs, .. } = self.architecture();
        let rows = input.len() / inputs;
        check::length("the input", input.len(), rows * inputs)?;
        check::length("the side input", 0, *side_inputs)?;
        match (&self.0.form, input) {
            (Form::Fused(fused), Obs::Floats(_)) => fused.infer(input, output)?,
            (Form::Fused(fused), _) if self.reads_bytes() => fused.infer(input, output)?,
            (Form::Fused(fused), _) => {
                let scaled: Vec<_> = input.as_bytes().iter().map(|&byte| f32::from(byte) * (1.0 / 255.0)).collect();
                fused.infer(Obs::Floats(&scaled), output)?;
            }
            (Form::Modular(modular), _) => {
                let input = match input.floats() {
                    Some(floats) => self.backend().tensor(floats, (rows, *inputs))?,
                    None => {
                        from_pixels(&Tensor::from_slice(input.as_bytes(), (rows, *inputs), self.backend().device())?)?
                    }
                };
                *output = values(&modular.forward(&input, None, 1)?[0])?;
            }
        }
        Ok(())
    }

    /// Copies of the weights, under names such as `actor.0.weight` and in PyTorch's layouts.
    pub fn tensors(&self) -> Result<Vec<(String, Tensor)>> {
        self.named(|variable| Ok(variable.detach().copy()?))
    }

    /// The gradients in `store`, named and laid out as [`tensors`](Self::tensors); zero where it has none.
    #[doc(hidden)]
    pub fn gradients(&self, store: &GradStore) -> Result<Vec<(String, Tensor)>> {
        self.named(|variable| {
            Ok(store.get(variable).map_or_else(|| variable.zeros_like(), |gradient| Ok(gradient.detach()))?)
        })
    }

    /// The gradient in `store` of the trunk and the first `branches` branches, in no particular order.
    #[doc(hidden)]
    pub fn gradient_values(&self, store: &GradStore, branches: usize) -> Result<Vec<f32>> {
        let unused = self.architecture().branches.get(branches..).unwrap_or_default();
        let mut all = Vec::new();
        for (index, gradient) in
            self.variables().iter().enumerate().filter_map(|(index, variable)| Some((index, store.get(variable)?)))
        {
            match &self.0.form {
                Form::Modular(modular)
                    if unused.iter().any(|branch| modular.names[index].split('.').next() == Some(&branch.name)) => {}
                Form::Modular(_) => all.extend(values(gradient)?),
                Form::Fused(_) => {
                    let unused_len: usize =
                        unused.iter().flat_map(|branch| &branch.layers).map(|layer| layer.parameters()).sum();
                    all = view(gradient)?[..gradient.elem_count() - unused_len].to_vec();
                }
            }
        }
        Ok(all)
    }

    /// Sets the weights. The names and shapes must be exactly those of [`tensors`](Self::tensors).
    pub fn load(&self, tensors: &HashMap<String, Tensor>) -> Result<()> {
        let refuse = |reason| Err(tallow_core::Error::Format(reason).into());
        let own = self.tensors()?;
        for (name, expected) in &own {
            match tensors.get(name) {
                Some(tensor) if tensor.dims() == expected.dims() && tensor.dtype() == DType::F32 => {}
                Some(tensor) => {
                    return refuse(format!("the tensor `{name}` is {tensor:?}, but the network's is {expected:?}"));
                }
                None => return refuse(format!("the tensor `{name}` is missing")),
            }
        }
        if tensors.len() != own.len() {
            return refuse(format!("there are {} tensors, but the network has {}", tensors.len(), own.len()));
        }
        self.store(tensors)
    }

    fn store(&self, tensors: &HashMap<String, Tensor>) -> Result<()> {
        match &self.0.form {
            Form::Fused(fused) => fused.store(self.architecture(), tensors),
            Form::Modular(modular) => modular.store(tensors),
        }
    }

    fn named(&self, of: impl Fn(&Var) -> Result<Tensor>) -> Result<Named> {
        name_parts(self, self.variables().iter().map(of).collect::<Result<_>>()?)
    }

    fn reads_bytes(&self) -> bool {
        matches!(self.0.form, Form::Fused(_)) && self.architecture().reads_bytes()
    }

    /// Saves or restores one tensor for each variable, such as its values or a moment, layer by layer.
    ///
    /// The records are the same in both forms, so that a checkpoint moves between devices.
    pub(crate) fn persist_like(&self, tensors: &[Tensor], archive: &mut Archive<'_>) -> Result<()> {
        let named = name_parts(self, tensors.to_vec())?;
        for (name, tensor) in &named {
            crate::persist_tensor(name, tensor, archive)?;
        }
        if let (Form::Fused(_), true) = (&self.0.form, archive.is_restoring()) {
            assign(&tensors[0], &fused::pack(self.architecture(), &named.into_iter().collect())?)?;
        }
        Ok(())
    }
}

/// Names one tensor for each of the network's variables, splitting a flat one into its layers.
fn name_parts(network: &Network, tensors: Vec<Tensor>) -> Result<Named> {
    match &network.0.form {
        Form::Fused(_) => fused::unpack(network.architecture(), &tensors[0].detach()),
        Form::Modular(modular) => Ok(modular.names.iter().cloned().zip(tensors).collect()),
    }
}

pub(crate) fn tensor_names(chain: &str, layer: usize) -> [String; 2] {
    ["weight", "bias"].map(|kind| format!("{chain}.{layer}.{kind}"))
}

fn from_pixels(pixels: &Tensor) -> Result<Tensor> {
    Ok((pixels.to_dtype(DType::F32)? * (1.0 / 255.0))?)
}

impl Persist for Network {
    fn persist(&mut self, archive: &mut Archive<'_>) -> tallow_core::Result<()> {
        archive.expect("network", self.architecture())?;
        let tensors: Vec<_> = self.variables().iter().map(|variable| variable.as_tensor().clone()).collect();
        Ok(self.persist_like(&tensors, archive)?)
    }
}
