//! Proximal policy optimisation with the clipped objective (Schulman et al. 2017).

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tallow_core::{Archive, Persist, Rng, Schedule, Spaces, check, mean_and_variance};
use tallow_models::loss::{clipped_surrogate, squared_error};
use tallow_models::{Backend, Result, Tensor, values};

use crate::on_policy::{
    ActorCriticSettings, Collector, Estimates, Experience, Learner, Model, OnPolicy, OnPolicySettings, Rows, Terms,
    pick, standardize,
};
use crate::{Algorithm, Context, Setup};

/// The settings of PPO. Its chains are `actor` and `critic`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PpoSettings {
    /// The optimizer and the network.
    #[serde(flatten)]
    pub on_policy: OnPolicySettings,
    /// The rollout and the critic.
    #[serde(flatten)]
    pub actor_critic: ActorCriticSettings,
    /// Rows in one minibatch.
    pub batch_size: usize,
    /// Passes over each rollout.
    pub n_epochs: usize,
    /// How far the probability ratio may move from 1 (ε): a number, or `lin_X` to fall from X to 0.
    pub clip_range: Schedule,
    /// How far a value may move from the rollout's before it gets no gradient: a number, `lin_X` or `none`.
    pub clip_range_vf: Option<Schedule>,
    /// Stop an update once the KL from the rollout's policy passes 1.5 times this; or `none`.
    pub target_kl: Option<f64>,
}

impl Default for PpoSettings {
    fn default() -> Self {
        Self {
            on_policy: OnPolicySettings::default(),
            actor_critic: ActorCriticSettings {
                n_steps: 2048,
                gae_lambda: 0.95,
                vf_coef: 0.5,
                normalize_advantage: true,
                critic_warm_up: 0,
                critic_net_arch: None,
                shared_trunk: false,
                shared_stem: true,
                recurrent: None,
                recurrent_size: 256,
            },
            batch_size: 64,
            n_epochs: 10,
            clip_range: 0.2.into(),
            clip_range_vf: None,
            target_kl: None,
        }
    }
}

impl Algorithm for PpoSettings {
    type Agent = OnPolicy<Ppo>;

    fn for_spaces(spaces: &Spaces) -> Self {
        let mut settings = Self::default();
        settings.actor_critic.shared_trunk = settings.on_policy.network.adapt_to_images(spaces);
        settings
    }

    fn build(&self, setup: Setup) -> Result<Self::Agent> {
        check::nonzero("batch_size", self.batch_size)?;
        check::nonzero("n_epochs", self.n_epochs)?;
        check::positive("clip_range", self.clip_range.initial())?;
        self.clip_range_vf.map_or(Ok(()), |range| check::positive("clip_range_vf", range.initial()))?;
        self.target_kl.map_or(Ok(()), |limit| check::positive("target_kl", limit))?;
        let learner = Ppo { settings: self.clone(), shuffling: setup.seed.stream("sampling").rng() };
        OnPolicy::new(setup, &self.on_policy, Some(&self.actor_critic), learner, |setup| {
            Collector::rollout(self.actor_critic.n_steps, self.on_policy.gamma, self.actor_critic.gae_lambda, setup)
        })
    }
}

/// The learner of PPO.
pub struct Ppo {
    settings: PpoSettings,
    shuffling: Rng,
}

impl Learner for Ppo {
    fn update(&mut self, model: &mut Model, experience: &Experience<'_>, context: &mut Context<'_>) -> Result<()> {
        let PpoSettings { batch_size, n_epochs, target_kl, .. } = self.settings;
        let rollout = Rollout::new(model, experience, &self.settings, context)?;
        let mut order: Vec<u32> = (0..experience.reward.len() as u32).collect();
        let last_full_batch = (order.len() / batch_size).saturating_sub(1);
        for epoch in 1..=n_epochs {
            experience.shuffle(&mut order, &mut self.shuffling);
            for (index, minibatch) in rollout.minibatches(&order, batch_size)?.enumerate() {
                let minibatch = minibatch?;
                if let Some(limit) = target_kl
                    && Drift::of(model, &minibatch)?.kl > 1.5 * limit
                {
                    model.log(&terms(model, &minibatch)?, context)?;
                    return rollout.log_drift(model, &minibatch, context);
                }
                let context = &mut context.logged_if(epoch == n_epochs && index == last_full_batch);
                rollout.log_drift(model, &minibatch, context)?;
                model.fit(&minibatch, minibatch.target.dim(0)?, terms, context)?;
            }
        }
        Ok(())
    }

    fn adjust(&mut self, key: &str, value: f64) -> bool {
        match (key, &mut self.settings.clip_range_vf) {
            ("clip_range", _) => self.settings.clip_range = value.into(),
            ("clip_range_vf", Some(range)) => *range = value.into(),
            _ => return false,
        }
        true
    }
}

/// Climbs mean min(ρ·A, clip(ρ, 1 − ε, 1 + ε)·A), with ρ = π(a|s) / π_old(a|s), and moves V toward the returns.
fn terms(model: &Model, minibatch: &Minibatch) -> Result<Terms> {
    let Minibatch { rows, old_log_prob, advantage, target, epsilon, value_bounds } = minibatch;
    let [output, mut value] = model.outputs(rows)?;
    if let Some([low, high]) = value_bounds {
        value = value.clamp(low, high)?;
    }
    let (policy, backend) = (model.distribution(&output, rows)?, model.network.backend());
    Ok(Terms {
        objective: clipped_surrogate(&policy.log_prob(&rows.action)?, old_log_prob, advantage, epsilon, backend)?,
        tag: "train/policy_gradient_loss",
        value_loss: Some(squared_error(&value, target, None, backend)?),
        policy,
    })
}

#[derive(Clone)]
struct Minibatch {
    rows: Rows,
    old_log_prob: Tensor,
    advantage: Tensor,
    target: Tensor,
    epsilon: Tensor,
    value_bounds: Option<[Tensor; 2]>,
}

tallow_models::inputs!(Minibatch { rows, old_log_prob, advantage, target, epsilon, value_bounds });

/// The experience, with what the policy that played it makes of each row.
struct Rollout<'a> {
    experience: &'a Experience<'a>,
    old_log_probs: Vec<f32>,
    old_values: Vec<f32>,
    estimates: Estimates,
    clip_range: f64,
    clip_range_vf: Option<f32>,
    normalize_advantage: bool,
    backend: Backend,
}

impl<'a> Rollout<'a> {
    fn new(
        model: &Model,
        experience: &'a Experience<'a>,
        settings: &PpoSettings,
        context: &mut Context<'_>,
    ) -> Result<Self> {
        let (mut old_log_probs, mut old_values) = (Vec::new(), Vec::new());
        for part in experience.rows.parts()? {
            let part = part?;
            let [output, value] = model.network.forward_detached(&part.obs, part.memory.as_ref())?;
            old_log_probs.extend(values(&model.distribution(&output, &part)?.log_prob(&part.action)?)?);
            old_values.extend(values(&value)?);
        }
        Ok(Self {
            experience,
            old_log_probs,
            estimates: experience.estimates(&old_values, &model.final_values(experience)?, context)?,
            old_values,
            clip_range: settings.clip_range.at(context.progress),
            clip_range_vf: settings.clip_range_vf.map(|range| range.at(context.progress) as f32),
            normalize_advantage: settings.actor_critic.normalize_advantage,
            backend: context.backend.clone(),
        })
    }

    /// The rows in this `order`, `size` at a time.
    fn minibatches(&self, order: &[u32], size: usize) -> Result<impl Iterator<Item = Result<Minibatch>>> {
        Ok(self.experience.minibatches(order, size)?.map(|minibatch| {
            let (rows, picked) = minibatch?;
            let [old_log_probs, mut advantages, returns] =
                [&self.old_log_probs, &self.estimates.advantages, &self.estimates.returns].map(|all| pick(all, rows));
            if self.normalize_advantage {
                standardize(&mut advantages);
            }
            let columns = [&old_log_probs[..], &advantages, &returns, &vec![self.clip_range as f32; rows.len()]];
            let [old_log_prob, advantage, target, epsilon] = self.backend.matrices(rows.len(), columns)?;
            let bounds = |range: f32| {
                let [low, high] = [-range, range]
                    .map(|shift| rows.iter().map(|&row| self.old_values[row as usize] + shift).collect::<Vec<_>>());
                self.backend.matrices(rows.len(), [&low[..], &high])
            };
            let value_bounds = self.clip_range_vf.map(bounds).transpose()?;
            Ok(Minibatch { rows: picked, old_log_prob, advantage, target, epsilon, value_bounds })
        }))
    }

    fn log_drift(&self, model: &Model, minibatch: &Minibatch, context: &mut Context<'_>) -> Result<()> {
        if !context.is_logged() {
            return Ok(());
        }
        let Drift { kl, changes } = Drift::of(model, minibatch)?;
        let (clipped, _) = mean_and_variance(changes.iter().map(|change| change.abs() > self.clip_range));
        let scalars =
            [("train/approx_kl", kl), ("train/clip_fraction", clipped), ("train/clip_range", self.clip_range)];
        scalars.into_iter().try_for_each(|(tag, value)| context.log_with(tag, || Ok(value)))
    }
}

/// How far the policy has moved on a minibatch.
struct Drift {
    /// Schulman's estimate, mean(ρ − 1 − ln ρ).
    kl: f64,
    /// ρ − 1 for each row.
    changes: Vec<f64>,
}

impl Drift {
    fn of(model: &Model, Minibatch { rows, old_log_prob, .. }: &Minibatch) -> Result<Self> {
        let [output, _] = model.outputs(rows)?;
        let log_ratios = values(&(model.distribution(&output, rows)?.log_prob(&rows.action)? - old_log_prob)?)?;
        let changes: Vec<_> = log_ratios.iter().map(|&log_ratio| f64::from(log_ratio).exp_m1()).collect();
        let (kl, _) = mean_and_variance(
            changes.iter().zip(&log_ratios).map(|(change, &log_ratio)| change - f64::from(log_ratio)),
        );
        Ok(Self { kl, changes })
    }
}

impl Persist for Ppo {
    fn persist(&mut self, archive: &mut Archive<'_>) -> tallow_core::Result<()> {
        self.shuffling.persist(archive)
    }
}
