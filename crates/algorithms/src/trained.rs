//! A network with its optimizer, and the twin critics of SAC and TD3.

use tallow_models::candle_core::DType;
use tallow_models::loss::{select, squared_error, sum_of_means};
use tallow_models::{Init, Network, Optimizer, Result, Rule, Tensor};

use crate::off_policy::Batch;
use crate::{Context, NetworkSettings, Setup};

/// A network with its own Adam.
pub struct Trained {
    pub network: Network,
    pub optimizer: Optimizer,
}

impl Trained {
    pub fn new(
        settings: &NetworkSettings,
        side_inputs: usize,
        heads: &[(&str, usize)],
        setup: &mut Setup,
    ) -> Result<Self> {
        let architecture = settings.architecture(&setup.spaces.obs, side_inputs, heads)?;
        // Under PyTorch's default, biases drown a sparse image, and the actor's units die before it has anything to learn.
        let init =
            if architecture.trunk.is_empty() { Init::Uniform } else { Init::Orthogonal { output_gains: Vec::new() } };
        let network = setup.network(architecture, &init)?;
        Ok(Self { optimizer: Optimizer::new([&network], Rule::adam(1e-8), &setup.backend)?, network })
    }

    /// Whether its next step is one of every `interval`.
    pub fn is_due_next(&self, interval: u64) -> bool {
        self.optimizer.steps().saturating_add(1).is_multiple_of(interval)
    }

    /// Q₀ and Q₁. Each takes a continuous action as a side input, or has an output for each discrete one.
    pub fn twin_critics(settings: &NetworkSettings, setup: &mut Setup) -> Result<Self> {
        let action = &setup.spaces.action;
        let (side_inputs, outputs) = action.choices().map_or((action.width(), 1), |choices| (0, choices));
        Self::new(settings, side_inputs, &[("critic0", outputs), ("critic1", outputs)], setup)
    }

    /// Moves both critics toward `target` by `scale`·Σ mean w·(Qᵢ(s,a) − y)², and returns Q₀'s TD errors.
    pub fn fit_twins(
        &mut self,
        batch: &Batch,
        target: &Tensor,
        scale: f64,
        context: &mut Context<'_>,
    ) -> Result<Tensor> {
        let backend = context.backend;
        let [q0, q1] = if batch.action.dtype() == DType::U32 {
            let [q0, q1] = self.network.forward(&batch.obs)?;
            [select(&q0, &batch.action, backend)?, select(&q1, &batch.action, backend)?]
        } else {
            self.network.forward_with(&batch.obs, Some(&batch.action))?
        };
        let error = |q| squared_error(q, target, Some(&batch.weight), backend);
        let loss = sum_of_means([(scale, &error(&q0)?), (scale, &error(&q1)?)], backend)?;
        self.optimizer.minimize(&loss, context.learning_rate)?;
        context.log("train/critic_loss", &loss)?;
        context.log("train/mean_q", &q0)?;
        Ok((target - q0.detach())?)
    }
}
