//! What REINFORCE, A2C and PPO share: collecting experience, the policy's distribution, and diagnostics.

mod distribution;
mod experience;
mod model;
mod settings;

use tallow_core::{Agent, Archive, Metrics, Obs, Persist, Policy, Progress, Rng, Schedule, Steps, check};
use tallow_models::{Encoder, NetworkPolicy, Result, Tensor};

pub(crate) use self::distribution::Head;
pub(crate) use self::experience::{Collector, Estimates, Experience, standardize};
pub(crate) use self::model::{Model, Terms};
pub(crate) use self::sealed::Learner;
pub use self::settings::{ActorCriticSettings, GaussianHead, OnPolicySettings, OptimizerKind};
use crate::actions::Actions;
use crate::reward_scale::RewardScale;
use crate::{Context, Setup};

/// The logged KL is measured on at most this many rows, spread evenly.
const KL_ROWS: usize = 256;

mod sealed {
    use super::{Context, Experience, Model, Persist, Result};

    /// The part of an on-policy algorithm that is its own.
    pub trait Learner: Persist + Send {
        fn update(&mut self, model: &mut Model, experience: &Experience<'_>, context: &mut Context<'_>) -> Result<()>;
    }
}

/// An [`Agent`] that learns from its own latest steps.
///
/// The normaliser changes only between updates, so a rollout is trained on by the policy that played it.
pub struct OnPolicy<L> {
    learner: L,
    pub(crate) model: Model,
    learning_rate: Schedule,
    policy: NetworkPolicy,
    collector: Collector,
    reward_scale: Option<RewardScale>,
    exploration: Rng,
    pub(crate) actions: Actions,
    metrics: Metrics,
}

tallow_core::brief_debug!(OnPolicy<L>, |this| policy: this.policy);

impl<L: Learner> OnPolicy<L> {
    pub(crate) fn new(
        mut setup: Setup,
        settings: &OnPolicySettings,
        critic: Option<&ActorCriticSettings>,
        learner: L,
        make_collector: impl FnOnce(&mut Setup) -> Result<Collector>,
    ) -> Result<Self> {
        settings.validate()?;
        critic.map_or(Ok(()), ActorCriticSettings::validate)?;
        setup.plan_normalizer(settings.network.normalize)?;
        let collector = make_collector(&mut setup)?;
        let model = Model::new(settings, critic, &mut setup)?;
        setup.check_modules()?;
        let (Setup { spaces, lanes, seed, .. }, normalize) = (setup, settings.network.normalize);
        let squashed = matches!(model.head, Head::Softplus);
        Ok(Self {
            policy: NetworkPolicy::new(&spaces, Encoder::new(&spaces.obs, normalize), &model.network, squashed)?,
            learner,
            model,
            learning_rate: settings.learning_rate,
            collector,
            reward_scale: normalize.then(|| RewardScale::new(lanes, settings.gamma)),
            exploration: seed.stream("exploration").rng(),
            actions: Actions::new(&spaces.action, lanes),
            metrics: Metrics::default(),
        })
    }

    fn update(&mut self, progress: Progress) -> Result<()> {
        // The untrained policy hardly looks at its input, so the first statistics can come before its update.
        let (obs, is_first) = (self.collector.data().0, self.model.updates() == 0);
        if is_first {
            self.policy.encoder.observe(obs);
        }
        let network = self.policy.network();
        let mut experience =
            Experience::new(&self.collector, &self.policy.encoder, self.policy.spaces(), network.backend())?;
        if let Some(scale) = &self.reward_scale {
            scale.apply(&mut experience.reward, self.collector.horizon());
        }

        // Where updates wait for episodes to end, the first one after each report is logged.
        let logged = self.collector.cadence().map_or(self.metrics.is_empty(), |steps| progress.reports_within(steps));
        let learning_rate = self.learning_rate.at(progress);
        let (metrics, normal) = (logged.then_some(&mut self.metrics), &mut || self.exploration.normal());
        let mut context = Context { progress, learning_rate, backend: network.backend(), metrics, normal };
        let sample = logged.then(|| spread_rows(&experience.obs)).transpose()?;
        let snapshot = |model: &Model, obs: &Tensor| {
            network.forward_detached(obs, None).and_then(|[output]| model.distribution(output))
        };
        let before = sample.as_ref().map(|obs| snapshot(&self.model, obs)).transpose()?;

        self.learner.update(&mut self.model, &experience, &mut context)?;
        self.model.head.refresh()?;

        if let Some((obs, before)) = sample.zip(before) {
            context.log("train/kl", &before.divergence(&snapshot(&self.model, &obs)?)?)?;
            context.log_with("train/learning_rate", || Ok(learning_rate))?;
        }
        if !is_first {
            self.policy.encoder.observe(obs);
        }
        Ok(())
    }
}

fn spread_rows(obs: &Tensor) -> Result<Tensor> {
    let rows = obs.dim(0)?;
    let chosen = (0..rows.min(KL_ROWS)).map(|index| (index * rows / rows.min(KL_ROWS)) as u32);
    Ok(obs.index_select(&Tensor::from_iter(chosen, obs.device())?, 0)?)
}

impl<L: Learner + 'static> Agent for OnPolicy<L> {
    fn policy(&mut self) -> &mut dyn Policy {
        &mut self.policy
    }

    fn explore(&mut self, obs: Obs<'_>, _: Progress, actions: &mut [f32]) -> tallow_core::Result<()> {
        let width = self.policy.spaces().action.width();
        self.policy.spaces().check_obs("obs", obs, self.actions.own.len() / width)?;
        check::length("actions", actions.len(), self.actions.own.len())?;
        for (action, output) in self.actions.own.chunks_exact_mut(width).zip(self.policy.outputs(obs)?) {
            self.model.head.draw(output, &mut self.exploration, action);
        }
        self.actions.send(&self.policy.spaces().action, actions);
        Ok(())
    }

    fn learn(&mut self, steps: &Steps<'_>, progress: Progress) -> tallow_core::Result<()> {
        self.collector.push(&self.actions.restate(steps)?)?;
        self.reward_scale.iter_mut().for_each(|scale| scale.observe(steps));
        while self.collector.gather()? {
            self.update(progress)?;
            self.collector.release();
        }
        Ok(())
    }

    fn truncate_episodes(&mut self) -> tallow_core::Result<()> {
        self.collector.truncate_episodes();
        self.reward_scale.iter_mut().for_each(RewardScale::truncate_episodes);
        Ok(())
    }

    fn updates(&self) -> u64 {
        self.model.updates()
    }

    fn report(&mut self, row: &mut Metrics) {
        row.append(&mut self.metrics);
    }
}

impl<L: Learner> Persist for OnPolicy<L> {
    fn persist(&mut self, archive: &mut Archive<'_>) -> tallow_core::Result<()> {
        archive.value("unreported scalars", &mut self.metrics)?;
        let Self { learner, model, policy, reward_scale, exploration, collector, .. } = self;
        archive.parts([learner, model, &mut policy.encoder, reward_scale, exploration, collector])
    }
}
