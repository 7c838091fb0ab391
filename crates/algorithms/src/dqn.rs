//! Deep Q-learning (Mnih et al. 2015), with double Q-learning (van Hasselt et al. 2016),
//! dueling networks (Wang et al. 2016) and quantile regression (Dabney et al. 2018) as settings.
//!
//! The value of an action with several indices is the sum of a value for each (Sunehag et al. 2018).

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tallow_core::{Archive, Metrics, Obs, Persist, Progress, Space, Spaces, check, mean_and_variance};
use tallow_models::distribution::Choices;
use tallow_models::{Activation, Head, Init, Network, Optimizer, Result, Rule, Tensor, values};

use crate::epsilon::Epsilon;
use crate::estimate::Estimate;
use crate::munchausen::SoftBackup;
use crate::off_policy::{Batch, Explorer, Learner, OffPolicy, OffPolicySettings};
use crate::{Algorithm, Context, NetworkSettings, Setup, Trainables};

/// The settings of DQN. Its chain is `q`, or `advantage` and `value` when dueling.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct DqnSettings {
    /// The buffer and the update ratio.
    #[serde(flatten)]
    pub off_policy: OffPolicySettings,
    /// The Q-network.
    #[serde(flatten)]
    pub network: NetworkSettings,
    /// Environment steps between updates of the target network.
    pub target_update_interval: u64,
    /// The share of the run over which ε falls.
    pub exploration_fraction: f64,
    /// The chance of a random action at the start.
    pub exploration_initial_eps: f64,
    /// The chance of a random action once it has fallen.
    pub exploration_final_eps: f64,
    /// The largest norm of a gradient, or `none`.
    pub max_grad_norm: Option<f64>,
    /// Adam's ε.
    pub optimizer_epsilon: f64,
    /// Let the online network pick the next action, and the target network value it.
    pub double: bool,
    /// Learn the state's value and each action's advantage in separate branches.
    pub dueling: bool,
    /// Learn this many quantiles of each action's return, in place of its mean; or `none`.
    pub quantiles: Option<usize>,
}

impl Default for DqnSettings {
    fn default() -> Self {
        Self {
            off_policy: OffPolicySettings {
                learning_rate: 1e-4.into(),
                batch_size: 32,
                train_freq: 4,
                tau: 1.0,
                ..Default::default()
            },
            network: NetworkSettings::new(&[64, 64], Activation::Relu),
            target_update_interval: 10_000,
            exploration_fraction: 0.1,
            exploration_initial_eps: 1.0,
            exploration_final_eps: 0.05,
            max_grad_norm: Some(10.0),
            optimizer_epsilon: 1e-8,
            double: false,
            dueling: false,
            quantiles: None,
        }
    }
}

impl Algorithm for DqnSettings {
    type Agent = OffPolicy<Dqn>;

    fn for_spaces(spaces: &Spaces) -> Self {
        let mut settings = Self::default();
        settings.network.adapt_to_images(spaces);
        settings
    }

    fn build(&self, setup: Setup) -> Result<Self::Agent> {
        OffPolicy::new(setup, &self.off_policy, &self.network, |setup| Dqn::new(self, None, setup))
    }
}

/// The learner of DQN, Soft-DQN and Munchausen DQN, which differ only in their targets.
pub struct Dqn {
    settings: DqnSettings,
    soft: Option<SoftBackup>,
    epsilon: Epsilon,
    estimate: Estimate,
    pub(crate) online: Network,
    pub(crate) target: Network,
    optimizer: Optimizer,
}

impl Dqn {
    pub(crate) fn new(settings: &DqnSettings, soft: Option<SoftBackup>, setup: &mut Setup) -> Result<Self> {
        setup.require_discrete("DQN")?;
        check::nonzero("target_update_interval", settings.target_update_interval)?;
        let epsilon = Epsilon::new(
            settings.exploration_initial_eps,
            settings.exploration_final_eps,
            settings.exploration_fraction,
        )?;
        check::positive("optimizer_epsilon", settings.optimizer_epsilon)?;
        let estimate = Estimate::new(&setup.spaces.action, settings.quantiles, &setup.backend)?;
        let (each, all) = (estimate.width(), estimate.width() * estimate.choices.width());
        let heads: &[_] = if settings.dueling { &[("advantage", all), ("value", each)] } else { &[("q", all)] };
        let online = setup.network(settings.network.architecture(&setup.spaces.obs, 0, heads)?, &Init::Uniform)?;
        let optimizer = Optimizer::new([&online], Rule::adam(settings.optimizer_epsilon), &setup.backend)?
            .clipped(settings.max_grad_norm)?;
        Ok(Self { settings: settings.clone(), soft, epsilon, estimate, target: online.deep_copy()?, online, optimizer })
    }

    /// Q(s, ·) by the online network, for encoded observations.
    pub(crate) fn q_values(&self, obs: &Tensor) -> Result<Tensor> {
        self.estimate.means(&self.theta(&self.online.detached(), obs)?)
    }

    /// θ(s, ·), which is Q or its quantiles. With dueling branches, θ = V + A − mean A.
    fn theta(&self, network: &Network, obs: &Tensor) -> Result<Tensor> {
        if !self.settings.dueling {
            return network.forward(obs).and_then(|[output]| self.estimate.read(output));
        }
        let [advantage, value] = network.forward(obs)?;
        let [advantage, value] = [self.estimate.read(advantage)?, self.estimate.read(value)?];
        Ok(advantage.broadcast_add(&(value - advantage.mean_keepdim(1)?)?)?)
    }

    /// y = r + d·θ̄(s′, argmax Q̄(s′, ·)); in double Q-learning the argmax is the online network's.
    fn td_target(&self, batch: &Batch) -> Result<Tensor> {
        let target_theta = |obs| self.theta(&self.target.detached(), obs);
        if let Some(soft) = &self.soft {
            return soft.td_target(batch, target_theta, &self.estimate);
        }
        let next = target_theta(&batch.next_obs)?;
        let picker = if self.settings.double { self.q_values(&batch.next_obs)? } else { self.estimate.means(&next)? };
        batch.target(&self.estimate.select(&next, &self.estimate.choices.best(&picker, batch.next_mask.as_ref())?)?)
    }
}

impl OffPolicy<Dqn> {
    /// Q(s, ·) as `[rows, choices]`, for observations as the environment gives them, or whole stacks of them.
    pub fn q_values(&self, obs: Obs<'_>) -> Result<Tensor> {
        self.learner().q_values(&self.player.encode(obs)?)
    }
}

/// The mean of the best value less the second best, wherever there is a choice.
fn action_gap(q: &Tensor, mask: Option<&Tensor>, choices: &Choices) -> Result<f64> {
    let (mut values, mut gaps) =
        (values(&mask.map_or_else(|| Ok(q.clone()), |mask| q + mask)?)?.into_iter(), Vec::new());
    for &size in choices.sizes().iter().cycle().take(q.dim(0)? * choices.sizes().len()) {
        let mut legal: Vec<_> = values.by_ref().take(size).filter(|&value| value > Choices::ILLEGAL).collect();
        legal.sort_unstable_by(|a, b| b.total_cmp(a));
        gaps.extend(legal.first_chunk().map(|[best, second]| best - second));
    }
    Ok(mean_and_variance(gaps).0)
}

impl Learner for Dqn {
    fn actor(&self) -> &Network {
        &self.online
    }

    fn head(&self, action: &Space) -> Head {
        self.estimate.head(action)
    }

    fn explore(&self, q: &[f32], explorer: Explorer<'_>, action: &mut [f32]) {
        let epsilon = self.exploration_rate(explorer.progress);
        explorer.epsilon_greedy(q, epsilon, action);
    }

    fn exploration_rate(&self, progress: Progress) -> f64 {
        self.epsilon.at(progress)
    }

    fn trainables(&self) -> Trainables {
        vec![("policy", "", (&self.online).into()), ("target", "", (&self.target).into())]
    }

    fn phase(&self) -> Option<u64> {
        Some(0)
    }

    fn update(&mut self, batch: &Batch, context: &mut Context<'_>) -> Result<Tensor> {
        let target = self.td_target(batch)?;
        let all = self.theta(&self.online, &batch.obs)?;
        let taken = self.estimate.select(&all, &batch.action)?;
        let loss = self.estimate.loss(&taken, &target, &batch.weight, context.backend)?;
        self.optimizer.minimize(&loss, context.learning_rate)?;

        context.log("train/loss", &loss)?;
        context.log("train/mean_q", &taken)?;
        context.log_with("train/action_gap", || {
            action_gap(&self.estimate.means(&all)?, batch.mask.as_ref(), &self.estimate.choices)
        })?;
        self.estimate.td_error(&taken, &target)
    }

    fn after_step(&mut self, progress: Progress, log: Option<&mut Metrics>) -> Result<()> {
        if let Some(log) = log {
            let warming_up = self.settings.off_policy.acts_at_random(progress);
            log.record("rollout/exploration_rate", if warming_up { 1.0 } else { self.exploration_rate(progress) });
        }
        if progress.crossed(self.settings.target_update_interval) {
            self.target.follow(&self.online, self.settings.off_policy.tau)?;
        }
        Ok(())
    }
}

impl Persist for Dqn {
    fn persist(&mut self, archive: &mut Archive<'_>) -> tallow_core::Result<()> {
        archive.expect("soft targets", &self.soft.is_some())?;
        archive.parts([&mut self.target, &mut self.optimizer])
    }
}
