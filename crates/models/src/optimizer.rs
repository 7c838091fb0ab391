use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use candle_core::Tensor;
use tallow_core::{Archive, Error, Persist};
use tallow_kernels::Buffer;
use tallow_kernels::optim::{AdaptiveStep, sum_of_squares};

use crate::capture::{Normal, feed};
use crate::gradient::{self, Slot};
use crate::host::{modify, split, view};
use crate::{Backend, Result, Trainable, formula, persist_tensor};

const BETA1: f64 = 0.9;
const BETA2: f64 = 0.999;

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
    /// Rectified Adam (Liu et al. 2020), which needs no warm-up. Its decays are 0.9 and 0.999.
    Radam {
        /// Added to the root of the mean square.
        epsilon: f64,
    },
    /// PyTorch's RMSprop: the mean square starts at 0, and ε is added outside the root.
    Rmsprop {
        /// The decay of the running mean square.
        decay: f64,
        /// Added to its root.
        epsilon: f64,
    },
    /// TensorFlow's RMSprop, as in published A2C: the mean square starts at 1, and ε is added inside the root.
    RmspropTf {
        /// The decay of the running mean square.
        decay: f64,
        /// Added to it.
        epsilon: f64,
    },
}

impl Rule {
    /// Adam with the usual decays, 0.9 and 0.999.
    pub fn adam(epsilon: f64) -> Self {
        Self::Adam { beta1: BETA1, beta2: BETA2, epsilon }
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
            Self::Rmsprop { decay, epsilon } => plain(decay, 0.0, epsilon),
            Self::RmspropTf { decay, epsilon } => plain(decay, epsilon, 0.0),
            Self::Adam { beta1, beta2, epsilon } => {
                // Both bias corrections, folded into the step size and ε.
                let root = (1.0 - beta2.powf(step as f64)).sqrt();
                let step_size = learning_rate * root / (1.0 - beta1.powf(step as f64));
                AdaptiveStep { mean_decay: beta1, step_size, ..plain(beta2, 0.0, epsilon * root) }
            }
            Self::Radam { epsilon } => {
                let (scale, epsilon) = match rectification(BETA2, step) {
                    Some(factor) => (factor * (1.0 - BETA2.powf(step as f64)).sqrt(), epsilon),
                    // Until then the step is the mean gradient alone: this ε drowns the mean square, and cancels.
                    None => (2_f64.powi(60), 2_f64.powi(60)),
                };
                let step_size = learning_rate * scale / (1.0 - BETA1.powf(step as f64));
                AdaptiveStep { mean_decay: BETA1, step_size, ..plain(BETA2, 0.0, epsilon) }
            }
        }
    }
}

/// RAdam's factor on a step, once the mean square rests on over five effective samples ρ.
fn rectification(decay: f64, step: u64) -> Option<f64> {
    let (limit, power) = (2.0 / (1.0 - decay) - 1.0, decay.powf(step as f64));
    let samples = limit - 2.0 * step as f64 * power / (1.0 - power);
    let precision = |rho: f64| (rho - 4.0) * (rho - 2.0) / rho;
    (samples > 5.0).then(|| (precision(samples) / precision(limit)).sqrt())
}

/// An optimizer's count of steps, which a replayed graph advances too.
struct Clock {
    rule: Rule,
    steps: AtomicU64,
}

impl Clock {
    /// Counts a step, and returns its coefficients.
    fn tick(&self, learning_rate: f64) -> AdaptiveStep {
        self.rule.coefficients(learning_rate, self.steps.fetch_add(1, Ordering::Relaxed).saturating_add(1))
    }
}

/// Trains an ordered list of variables. Its saved state includes their values.
///
/// Variables that it does not own are left alone, and a fused network skips their gradients.
pub struct Optimizer {
    parts: Vec<Trainable>,
    variables: Vec<Tensor>,
    /// The running mean gradient and mean square of all variables, each as one vector.
    moments: [Tensor; 2],
    /// Gradient buffers, on the fused backend.
    slots: Vec<Slot>,
    clock: Arc<Clock>,
    max_grad_norm: f64,
    backend: Backend,
}

tallow_core::brief_debug!(Optimizer, |this| rule: this.clock.rule, steps: this.steps());

impl Optimizer {
    /// An optimizer of these networks and variables, which does not clip.
    pub fn new(parts: impl IntoIterator<Item = impl Into<Trainable>>, rule: Rule, backend: &Backend) -> Result<Self> {
        let parts: Vec<Trainable> = parts.into_iter().map(Into::into).collect();
        let variables: Vec<_> =
            parts.iter().flat_map(Trainable::variables).map(|variable| variable.as_tensor().clone()).collect();
        let filled = |value| Tensor::new(vec![value; variables.iter().map(Tensor::elem_count).sum()], backend.device());
        let moments = [filled(0.0)?, filled(f32::from(matches!(rule, Rule::RmspropTf { .. })))?];
        let slot = |variable: &Tensor| Slot {
            variable: variable.id(),
            values: Buffer::zeros(variable.elem_count()),
            filled: false,
        };
        let slots = variables.iter().filter(|_| backend.is_fused()).map(slot).collect();
        let clock = Arc::new(Clock { rule, steps: 0.into() });
        Ok(Self { parts, variables, moments, slots, clock, max_grad_norm: f64::INFINITY, backend: backend.clone() })
    }

    /// Scales down any gradient whose norm over all variables exceeds `max_grad_norm`.
    pub fn clipped(self, max_grad_norm: Option<f64>) -> Result<Self> {
        let max_grad_norm = max_grad_norm.unwrap_or(f64::INFINITY);
        tallow_core::check::require("max_grad_norm", max_grad_norm, max_grad_norm > 0.0, "above 0, or none")?;
        Ok(Self { max_grad_norm, ..self })
    }

    /// The number of steps taken.
    pub fn steps(&self) -> u64 {
        self.clock.steps.load(Ordering::Relaxed)
    }

    /// The running mean gradient and the running mean square, each over all variables in order.
    #[doc(hidden)]
    pub fn moments(&self) -> &[Tensor; 2] {
        &self.moments
    }

    /// Takes one step down `loss`, on which every variable must depend.
    ///
    /// On the fused backend a NaN or infinity in the loss, a gradient or a weight is an error. Other
    /// backends read nothing back; there it shows when the network next acts or is saved.
    pub fn minimize(&mut self, loss: &Tensor, learning_rate: f64) -> Result<()> {
        // While a graph is captured the rate is NaN, and the real one comes as a feed.
        tallow_core::check::require(
            "learning_rate",
            learning_rate,
            learning_rate >= 0.0 || learning_rate.is_nan(),
            "0 or more",
        )?;
        if self.backend.is_fused() {
            self.step_fused(loss, learning_rate)
        } else {
            self.step_plain(loss, learning_rate)
        }
    }

    fn step_fused(&mut self, loss: &Tensor, learning_rate: f64) -> Result<()> {
        let (slots, mut step) = (&mut self.slots, self.clock.tick(learning_rate));
        if !view::<f32>(loss)?.iter().all(|value| value.is_finite()) {
            return Err(Error::NotFinite("the loss".into()).into());
        }
        gradient::collect(loss, slots)?;
        if let Some((variable, _)) = self.variables.iter().zip(&*slots).find(|(_, slot)| !slot.filled) {
            return Err(no_gradient(variable));
        }
        if self.max_grad_norm.is_finite() {
            let norm = slots.iter().map(|slot| sum_of_squares(&slot.values, self.backend.pool())).sum::<f64>().sqrt();
            if !norm.is_finite() {
                return Err(Error::NotFinite("a gradient".into()).into());
            }
            step.gradient_scale = (self.max_grad_norm / (norm + 1e-6)).min(1.0);
        }
        let apply = |mut means: &mut [f32], mut squares: &mut [f32]| {
            self.variables.iter().zip(&*slots).try_fold(true, |finite, (variable, Slot { values, .. })| {
                let [mean, square] = [means.split_off_mut(..values.len()), squares.split_off_mut(..values.len())]
                    .map(Option::unwrap_or_default);
                modify(variable, |weights| finite & step.apply(weights, values, mean, square, self.backend.pool()))
            })
        };
        let finite = modify(&self.moments[0], |means| modify(&self.moments[1], |squares| apply(means, squares)))???;
        if finite { Ok(()) } else { Err(Error::NotFinite("a weight or its gradient".into()).into()) }
    }

    /// Works on all gradients as one vector, so that a device sees few launches.
    fn step_plain(&self, loss: &Tensor, learning_rate: f64) -> Result<()> {
        let or_zero = |(gradient, variable): (Option<Tensor>, &Tensor)| match gradient {
            Some(gradient) => Ok(gradient),
            None if self.parts.iter().any(|part| part.is_statistic(variable)) => Ok(variable.zeros_like()?),
            None => Err(no_gradient(variable)),
        };
        let gradients = gradient::tensors(loss, &self.variables)?.into_iter().zip(&self.variables).map(or_zero);
        let gradients = gradients.collect::<Result<Vec<_>>>()?;
        // Only the step size and the outer ε change from step to step.
        let (fixed, clock) = (self.clock.rule.coefficients(0.0, 1), self.clock.clone());
        let count_step = move |learning_rate, _: Normal<'_>| {
            let step = clock.tick(learning_rate);
            vec![step.step_size as f32, step.outer_epsilon as f32]
        };
        let changing = feed((2, 1).into(), self.backend.device(), learning_rate, &mut || f32::NAN, count_step)?;
        let limit = self.max_grad_norm.is_finite().then_some(self.max_grad_norm);
        let total = if limit.is_some() { formula::sum_of_squares(&gradients)? } else { changing.get(0)? };
        let (means, squares) = self.moments.split_at(1);
        let operands =
            [&self.variables, means, squares, &gradients, &[changing.get(0)?], &[changing.get(1)?], &[total]];
        Ok(formula::overwrite(operands, |[weight, mean, square, gradient, step_size, outer_epsilon, total]| {
            let gradient = limit.map_or(gradient, |limit| gradient / ((total.sqrt() + 1e-6) / limit).max(1.0));
            let mean = mean * fixed.mean_decay + gradient * (1.0 - fixed.mean_decay);
            let square = square * fixed.square_decay + gradient.square() * (1.0 - fixed.square_decay);
            [weight - mean * step_size / ((square + fixed.inner_epsilon).sqrt() + outer_epsilon), mean, square]
        })?)
    }
}

fn no_gradient(variable: &Tensor) -> crate::Error {
    let reason = "it is unused, or passes through an operation that has no backward pass in candle";
    Error::Input(format!("a variable of shape {:?} gets no gradient: {reason}", variable.dims())).into()
}

impl Persist for Optimizer {
    fn persist(&mut self, archive: &mut Archive<'_>) -> tallow_core::Result<()> {
        // The moments mean nothing under another rule, nor the weights in other layers.
        let rule = match self.clock.rule {
            Rule::Adam { .. } => "adam",
            Rule::Radam { .. } => "radam",
            Rule::Rmsprop { .. } => "rmsprop",
            Rule::RmspropTf { .. } => "rmsprop_tf",
        };
        archive.expect_description("optimizer", &rule.to_string())?;
        for part in &self.parts {
            if let Trainable::Network(network) = part {
                archive.expect_description("trained network", network.architecture())?;
            }
        }
        let mut steps = self.steps();
        archive.value("optimizer steps", &mut steps)?;
        self.clock.steps.store(steps, Ordering::Relaxed);
        let [means, squares] = self.moments.each_ref().map(|whole| split(whole, &self.variables));
        let (means, squares) = (means.map_err(crate::Error::from)?, squares.map_err(crate::Error::from)?);
        for mut tensors in [&self.variables[..], &means, &squares] {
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
