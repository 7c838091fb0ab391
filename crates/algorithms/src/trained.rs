//! A network with its optimizer, and the twin critics of SAC and TD3.

use tallow_models::distribution::Choices;
use tallow_models::loss::{shortfall, squared_error, sum_of_means};
use tallow_models::{Architecture, Init, Network, Optimizer, Result, Rule, Tensor};

use crate::off_policy::Batch;
use crate::{Context, NetworkSettings, Setup};

/// A network with its own Adam.
pub struct Trained {
    pub network: Network,
    pub optimizer: Optimizer,
    /// The layout of its outputs, if it has one for each discrete choice.
    pub choices: Option<Choices>,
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
            if architecture.has_convolutions() { Init::Orthogonal { output_gains: Vec::new() } } else { Init::Uniform };
        Self::from_architecture(architecture, &init, setup)
    }

    pub fn from_architecture(architecture: Architecture, init: &Init, setup: &mut Setup) -> Result<Self> {
        let network = setup.network(architecture, init)?;
        let (action, backend) = (&setup.spaces.action, &setup.backend);
        let choices = action.is_discrete().then(|| Choices::new(&action.choice_counts(), backend)).transpose()?;
        Ok(Self { optimizer: Optimizer::new([&network], Rule::adam(1e-8), backend)?, network, choices })
    }

    /// Whether its next step is one of every `interval`.
    pub fn is_due_next(&self, interval: u64) -> bool {
        self.optimizer.steps().saturating_add(1).is_multiple_of(interval)
    }

    /// Q₀ and Q₁. Each takes a continuous action as a side input, or has an output for each discrete choice.
    pub fn twin_critics(settings: &NetworkSettings, setup: &mut Setup) -> Result<Self> {
        let action = &setup.spaces.action;
        let (side_inputs, outputs) =
            if action.is_discrete() { (0, action.choice_counts().iter().sum()) } else { (action.width(), 1) };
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
        let [q0, q1] = if let Some(choices) = &self.choices {
            let [q0, q1] = self.network.forward(&batch.obs)?;
            [choices.select(&q0, &batch.action)?, choices.select(&q1, &batch.action)?]
        } else {
            self.network.forward_with(&batch.obs, Some(&batch.action))?
        };
        let error = |q| squared_error(q, target, Some(&batch.weight), backend);
        let loss = sum_of_means([(scale, &error(&q0)?), (scale, &error(&q1)?)], backend)?;
        self.optimizer.minimize(&loss, context.learning_rate)?;
        context.log("train/critic_loss", &loss)?;
        context.log("train/mean_q", &q0)?;
        shortfall(&q0, target)
    }
}
