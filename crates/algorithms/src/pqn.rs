//! Parallelised Q-network (Gallici et al. 2025): Q(λ) on fresh rollouts, which layer normalisation keeps stable with
//! no buffer and no target network.
//!
//! Unlike the paper's code, it bootstraps at a time limit, and starts from PyTorch's default weights.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tallow_core::{Archive, Persist, Progress, Rng, Schedule, Spaces, check};
use tallow_models::distribution::Choices;
use tallow_models::loss::squared_error;
use tallow_models::tallow_policy::Row;
use tallow_models::{Activation, Head, Init, Network, Optimizer, Result, Rule, Tensor, values};

use crate::epsilon::Epsilon;
use crate::on_policy::{Collector, Experience, Learner, Model, OnPolicy, Rows, pick};
use crate::{Algorithm, Context, NetworkSettings, Setup};

/// The settings of PQN. Its chain is `q`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PqnSettings {
    /// The optimizer's step size: a number, or `lin_X` to fall from X to 0.
    pub learning_rate: Schedule,
    /// The discount for each step.
    pub gamma: f64,
    /// The largest norm of a gradient, or `none`.
    pub max_grad_norm: Option<f64>,
    /// The Q-network.
    #[serde(flatten)]
    pub network: NetworkSettings,
    /// Vector steps in one rollout.
    pub n_steps: usize,
    /// The decay (λ) of the returns' traces; 0 gives one-step targets.
    pub q_lambda: f64,
    /// Rows in one minibatch.
    pub batch_size: usize,
    /// Passes over each rollout.
    pub n_epochs: usize,
    /// The share of the run over which ε falls.
    pub exploration_fraction: f64,
    /// The chance of a random action at the start.
    pub exploration_initial_eps: f64,
    /// The chance of a random action once it has fallen.
    pub exploration_final_eps: f64,
}

impl Default for PqnSettings {
    fn default() -> Self {
        Self {
            learning_rate: Schedule::Linear(5e-4),
            gamma: 0.99,
            max_grad_norm: Some(10.0),
            network: NetworkSettings { layer_norm: true, ..NetworkSettings::new(&[128, 128], Activation::Relu) },
            n_steps: 32,
            q_lambda: 0.65,
            batch_size: 128,
            n_epochs: 2,
            exploration_fraction: 0.1,
            exploration_initial_eps: 1.0,
            exploration_final_eps: 0.05,
        }
    }
}

impl Algorithm for PqnSettings {
    type Agent = OnPolicy<Pqn>;

    fn for_spaces(spaces: &Spaces) -> Self {
        let mut settings = Self::default();
        settings.network.adapt_to_images(spaces);
        settings
    }

    fn build(&self, setup: Setup) -> Result<Self::Agent> {
        setup.require_discrete("PQN")?;
        check::nonzero("n_steps", self.n_steps)?;
        check::fraction("q_lambda", self.q_lambda)?;
        OnPolicy::from_parts(setup, &self.network, self.learning_rate, self.gamma, |setup| {
            let collector = Collector::rollout(self.n_steps, self.gamma, self.q_lambda, setup)?;
            let head = Head::greedy(&setup.spaces.action, false);
            let architecture = self.network.architecture(&setup.spaces.obs, 0, &[("q", head.outputs())])?;
            let network = setup.network(architecture, &Init::Uniform)?;
            let optimizer = Optimizer::new([&network], Rule::Radam { epsilon: 1e-8 }, &setup.backend)?;
            let model = Model::around(network, head, optimizer.clipped(self.max_grad_norm)?)?;
            Ok((collector, model, Pqn::new(self, setup)?))
        })
    }
}

/// The learner of PQN.
pub struct Pqn {
    batch_size: usize,
    n_epochs: usize,
    epsilon: Epsilon,
    choices: Choices,
    shuffling: Rng,
}

#[derive(Clone)]
struct Minibatch {
    rows: Rows,
    target: Tensor,
    weight: Tensor,
}

tallow_models::inputs!(Minibatch { rows, target, weight });

impl Pqn {
    fn new(settings: &PqnSettings, setup: &Setup) -> Result<Self> {
        let &PqnSettings { batch_size, n_epochs, exploration_initial_eps, exploration_final_eps, .. } = settings;
        check::nonzero("batch_size", batch_size)?;
        check::nonzero("n_epochs", n_epochs)?;
        Ok(Self {
            batch_size,
            n_epochs,
            epsilon: Epsilon::new(exploration_initial_eps, exploration_final_eps, settings.exploration_fraction)?,
            choices: Choices::new(&setup.spaces.action.choice_counts(), &setup.backend)?,
            shuffling: setup.seed.stream("sampling").rng(),
        })
    }

    /// m = max Q(s, ·) over the legal actions, or 0 in a state that has none.
    fn best_values(&self, network: &Network, obs: &Tensor, mask: Option<&Tensor>) -> Result<Vec<f32>> {
        let [q] = network.forward_detached(obs, None)?;
        let q = mask.map_or_else(|| Ok(q.clone()), |mask| &q + mask)?;
        let best = values(&self.choices.select(&q, &self.choices.best(&q, None)?)?)?;
        Ok(best.into_iter().map(|value| if value <= Choices::ILLEGAL { 0.0 } else { value }).collect())
    }

    /// Gₜ = rₜ + γ·(λ·Gₜ₊₁ + (1 − λ)·mₜ₊₁), which is m plus its generalised advantage. Exploring does not cut a trace.
    fn returns(&self, network: &Network, experience: &Experience<'_>, context: &mut Context<'_>) -> Result<Vec<f32>> {
        let mut best = Vec::new();
        for part in experience.rows.parts()? {
            let Rows { obs, mask, .. } = part?;
            best.extend(self.best_values(network, &obs, mask.as_ref())?);
        }
        let final_best = self.best_values(network, &experience.final_obs, experience.final_mask.as_ref())?;
        Ok(experience.estimates(&best, &final_best, context)?.returns)
    }

    /// mean w·(Q(s,a) − G)²
    fn loss(&self, network: &Network, minibatch: &Minibatch, context: &mut Context<'_>) -> Result<Tensor> {
        let Minibatch { rows, target, weight } = minibatch;
        let [all_q] = network.forward(&rows.obs)?;
        let q = self.choices.select(&all_q, &rows.action)?;
        context.log("train/mean_q", &q)?;
        squared_error(&q, target, Some(weight), context.backend)
    }
}

impl Learner for Pqn {
    fn explore(&self, row: Row<'_>, progress: Progress, rng: &mut Rng, action: &mut [f32]) {
        row.head.best(row.output, action);
        row.head.perturb(self.epsilon.at(progress), row.mask, rng, action);
    }

    fn exploration_rate(&self, progress: Progress) -> f64 {
        self.epsilon.at(progress)
    }

    fn update(&mut self, model: &mut Model, experience: &Experience<'_>, context: &mut Context<'_>) -> Result<()> {
        let returns = self.returns(&model.network, experience, context)?;
        // w is the paper's ½, and 0 for a row that is no transition.
        let mut weights = vec![0.5; returns.len()];
        experience.collector.void().iter().for_each(|&row| weights[row] = 0.0);

        let mut order: Vec<u32> = (0..returns.len() as u32).collect();
        let last_full_batch = (order.len() / self.batch_size).saturating_sub(1);
        for epoch in 1..=self.n_epochs {
            experience.shuffle(&mut order, &mut self.shuffling);
            for (index, minibatch) in experience.minibatches(&order, self.batch_size)?.enumerate() {
                let (ids, rows) = minibatch?;
                let [targets, weights] = [&returns, &weights].map(|all| pick(all, ids));
                let [target, weight] = context.backend.matrices(ids.len(), [&targets[..], &weights])?;
                let context = &mut context.logged_if(epoch == self.n_epochs && index == last_full_batch);
                context.repeat(Some(ids.len() as u64), &Minibatch { rows, target, weight }, |minibatch, context| {
                    let loss = self.loss(&model.network, minibatch, context)?;
                    context.log("train/loss", &loss)?;
                    model.optimizer.minimize(&loss, context.learning_rate).map(|()| loss)
                })?;
            }
        }
        let epsilon = self.epsilon.at(context.progress);
        context.log_with("rollout/exploration_rate", || Ok(epsilon))
    }
}

impl Persist for Pqn {
    fn persist(&mut self, archive: &mut Archive<'_>) -> tallow_core::Result<()> {
        self.shuffling.persist(archive)
    }
}
