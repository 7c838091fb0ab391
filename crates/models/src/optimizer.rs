use candle_core::backprop::GradStore;
use candle_core::{Tensor, Var};
use tallow_core::{Archive, Error, Persist};
use tallow_kernels::optim::{AdaptiveStep, sum_of_squares};

use crate::gradient::{self, Slot};
use crate::host::{assign, modify, view};
use crate::{Backend, Network, Result, persist_tensor};

/// How a gradient becomes a step.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Rule {
    /// Adam (Kingma and Ba 2015), without weight decay.
    Adam {
        /// The decay of the gradient's running mean.
        beta1: f64,
        /// The decay of its running mean square.
        beta2: f64,
        /// Added to the root of the mean square.
        epsilon: f64,
    },
    /// PyTorch's RMSprop: the mean square starts at 0, and ε is added outside the root.
    RmsProp {
        /// The decay of the running mean square.
        decay: f64,
        /// Added to its root.
        epsilon: f64,
    },
    /// TensorFlow's RMSprop, as in published A2C: the mean square starts at 1, and ε is added inside the root.
    RmsPropTf {
        /// The decay of the running mean square.
        decay: f64,
        /// Added to it.
        epsilon: f64,
    },
}

impl Rule {
    /// Adam with the usual decays, 0.9 and 0.999.
    pub fn adam(epsilon: f64) -> Self {
        Self::Adam { beta1: 0.9, beta2: 0.999, epsilon }
    }

    /// The coefficients of step number `step`, counted from 1.
    fn coefficients(self, learning_rate: f64, step: u64) -> AdaptiveStep {
        let plain = |square_decay, inner_epsilon, outer_epsilon| AdaptiveStep {
            gradient_scale: 1.0,
            mean_decay: 0.0,
            square_decay,
            step_size: learning_rate,
            inner_epsilon,
            outer_epsilon,
        };
        match self {
            Self::RmsProp { decay, epsilon } => plain(decay, 0.0, epsilon),
            Self::RmsPropTf { decay, epsilon } => plain(decay, epsilon, 0.0),
            Self::Adam { beta1, beta2, epsilon } => {
                // Both bias corrections, folded into the step size and ε.
                let root = (1.0 - beta2.powf(step as f64)).sqrt();
                let step_size = learning_rate * root / (1.0 - beta1.powf(step as f64));
                AdaptiveStep { mean_decay: beta1, step_size, ..plain(beta2, 0.0, epsilon * root) }
            }
        }
    }
}

/// What an [`Optimizer`] trains: a whole network, or a single variable.
#[derive(Clone)]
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
    fn variables(&self) -> &[Var] {
        match self {
            Self::Network(network) => network.variables(),
            Self::Variable(variable) => std::slice::from_ref(variable),
        }
    }
}

/// Trains an ordered list of variables. Its saved state includes their values.
///
/// Variables that it does not own are left alone, and a fused network skips their gradients.
pub struct Optimizer {
    parts: Vec<Trainable>,
    variables: Vec<Tensor>,
    means: Vec<Tensor>,
    squares: Vec<Tensor>,
    /// Gradient buffers, on the fused backend.
    slots: Option<Vec<Slot>>,
    rule: Rule,
    max_grad_norm: f64,
    steps: u64,
}

impl Optimizer {
    /// An optimizer of these networks and variables, which does not clip.
    pub fn new(parts: impl IntoIterator<Item = impl Into<Trainable>>, rule: Rule, backend: &Backend) -> Result<Self> {
        let parts: Vec<Trainable> = parts.into_iter().map(Into::into).collect();
        let variables: Vec<_> =
            parts.iter().flat_map(Trainable::variables).map(|variable| variable.as_tensor().clone()).collect();
        let filled = |fill: fn(&Tensor) -> _| variables.iter().map(fill).collect::<candle_core::Result<Vec<_>>>();
        let means = filled(Tensor::zeros_like)?;
        let squares = filled(if let Rule::RmsPropTf { .. } = rule { Tensor::ones_like } else { Tensor::zeros_like })?;
        let slot = |variable: &Tensor| Slot {
            variable: variable.id(),
            values: vec![0.0; variable.elem_count()],
            filled: false,
        };
        let slots = backend.is_fused().then(|| variables.iter().map(slot).collect());
        Ok(Self { parts, variables, means, squares, slots, rule, max_grad_norm: f64::INFINITY, steps: 0 })
    }

    /// Scales down any gradient whose norm over all variables exceeds `max_grad_norm`.
    pub fn clipped(self, max_grad_norm: Option<f64>) -> Result<Self> {
        let max_grad_norm = max_grad_norm.unwrap_or(f64::INFINITY);
        tallow_core::check::require("max_grad_norm", max_grad_norm, max_grad_norm > 0.0, "above 0, or none")?;
        Ok(Self { max_grad_norm, ..self })
    }

    /// The number of steps taken.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// Each variable's running mean gradient and running mean square.
    pub fn moments(&self) -> impl Iterator<Item = (&Tensor, &Tensor)> {
        self.means.iter().zip(&self.squares)
    }

    /// Takes one step down `loss`, on which every variable must depend.
    ///
    /// On the fused backend a NaN or infinity in the loss, a gradient or a weight is an error. Other
    /// backends read nothing back; there it shows when the network next acts or is saved.
    pub fn minimize(&mut self, loss: &Tensor, learning_rate: f64) -> Result<()> {
        let step = self.rule.coefficients(learning_rate, self.steps.saturating_add(1));
        match self.slots.take() {
            None => self.step_plain(&loss.backward()?, step)?,
            Some(mut slots) => {
                let result = self.step_fused(loss, &mut slots, step);
                self.slots = Some(slots);
                result?;
            }
        }
        self.steps = self.steps.saturating_add(1);
        Ok(())
    }

    fn step_fused(&self, loss: &Tensor, slots: &mut Vec<Slot>, mut step: AdaptiveStep) -> Result<()> {
        if !view::<f32>(loss)?.iter().all(|value| value.is_finite()) {
            return Err(Error::NotFinite("the loss".into()).into());
        }
        let store = gradient::collect(loss, slots)?;
        for (variable, slot) in self.variables.iter().zip(&mut *slots) {
            match store.get(variable) {
                Some(more) if slot.filled => {
                    slot.values.iter_mut().zip(&*view::<f32>(more)?).for_each(|(sum, more)| *sum += more)
                }
                Some(whole) => slot.values.copy_from_slice(&view(whole)?),
                None if slot.filled => {}
                None => return Err(no_gradient(variable)),
            }
        }
        if self.max_grad_norm.is_finite() {
            let norm = slots.iter().map(|slot| sum_of_squares(&slot.values)).sum::<f64>().sqrt();
            if !norm.is_finite() {
                return Err(Error::NotFinite("a gradient".into()).into());
            }
            step.gradient_scale = (self.max_grad_norm / (norm + 1e-6)).min(1.0);
        }
        for ((variable, slot), (mean, square)) in self.variables.iter().zip(&*slots).zip(self.moments()) {
            let apply = |weights: &mut [f32]| {
                modify(mean, |mean| modify(square, |square| step.apply(weights, &slot.values, mean, square)))
            };
            if !modify(variable, apply)??? {
                return Err(Error::NotFinite("a weight or its gradient".into()).into());
            }
        }
        Ok(())
    }

    /// Works on all gradients as one vector, so that a device sees few launches.
    fn step_plain(&self, store: &GradStore, step: AdaptiveStep) -> Result<()> {
        let flat = |tensors: &[Tensor]| {
            Tensor::cat(
                &tensors.iter().map(|tensor| tensor.detach().flatten_all()).collect::<candle_core::Result<Vec<_>>>()?,
                0,
            )
        };
        let gradients =
            self.variables.iter().map(|variable| store.get(variable).cloned().ok_or_else(|| no_gradient(variable)));
        let mut gradient = flat(&gradients.collect::<Result<Vec<_>>>()?)?;
        if self.max_grad_norm.is_finite() {
            let excess =
                gradient.sqr()?.sum_all()?.sqrt()?.affine(1.0 / self.max_grad_norm, 1e-6 / self.max_grad_norm)?;
            gradient = gradient.broadcast_div(&excess.maximum(1.0)?)?;
        }
        let mean = ((flat(&self.means)? * step.mean_decay)? + (&gradient * (1.0 - step.mean_decay))?)?;
        let square = ((flat(&self.squares)? * step.square_decay)? + (gradient.sqr()? * (1.0 - step.square_decay))?)?;
        let scale = ((&square + step.inner_epsilon)?.sqrt()? + step.outer_epsilon)?;
        let weights = (flat(&self.variables)? - ((&mean * step.step_size)? / scale)?)?;
        for (tensors, whole) in [(&self.variables, weights), (&self.means, mean), (&self.squares, square)] {
            let mut start = 0;
            for tensor in tensors {
                assign(tensor, &whole.narrow(0, start, tensor.elem_count())?)?;
                start += tensor.elem_count();
            }
        }
        Ok(())
    }
}

fn no_gradient(variable: &Tensor) -> crate::Error {
    let reason = "it is unused, or passes through an operation that has no backward pass in candle";
    Error::Input(format!("a variable of shape {:?} gets no gradient: {reason}", variable.dims())).into()
}

impl Persist for Optimizer {
    fn persist(&mut self, archive: &mut Archive<'_>) -> tallow_core::Result<()> {
        archive.value("optimizer steps", &mut self.steps)?;
        for mut tensors in [&self.variables[..], &self.means, &self.squares] {
            for part in &self.parts {
                let (own, rest) = tensors.split_at(part.variables().len());
                match part {
                    Trainable::Network(network) => network.persist_like(own, archive)?,
                    Trainable::Variable(_) => persist_tensor("variable", &own[0], archive)?,
                }
                tensors = rest;
            }
        }
        Ok(())
    }
}
