//! Proximal policy optimisation with the clipped objective (Schulman et al. 2017).

use serde::{Deserialize, Serialize};
use tallow_core::rand::seq::SliceRandom;
use tallow_core::{Archive, Persist, Rng, Schedule, Spaces, check, mean_and_variance};
use tallow_models::loss::{clipped_surrogate, squared_error};
use tallow_models::{Result, Tensor, values};

use crate::on_policy::{
    ActorCriticSettings, Collector, Estimates, Experience, Learner, Model, OnPolicy, OnPolicySettings, Terms,
    standardize,
};
use crate::{Algorithm, Context, Setup};

/// The rollout is first evaluated in parts of this many rows, which stay in cache.
const EVALUATION_ROWS: usize = 512;

/// The settings of PPO. Its chains are `actor` and `critic`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
                shared_trunk: false,
            },
            batch_size: 64,
            n_epochs: 10,
            clip_range: 0.2.into(),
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

/// ln π(a|s) and V(s) for each row, before any step.
fn evaluate(model: &Model, experience: &Experience<'_>) -> Result<(Vec<f32>, Vec<f32>)> {
    let (rows, mut log_probs, mut state_values) = (experience.reward.len(), Vec::new(), Vec::new());
    for start in (0..rows).step_by(EVALUATION_ROWS) {
        let part = |tensor: &Tensor| tensor.narrow(0, start, EVALUATION_ROWS.min(rows - start));
        let [output, value] = model.network.forward_detached(&part(&experience.obs)?, None)?;
        log_probs.extend(values(&model.distribution(output)?.log_prob(&part(&experience.action)?)?)?);
        state_values.extend(values(&value)?);
    }
    Ok((log_probs, state_values))
}

/// Schulman's estimate mean(ρ − 1 − ln ρ) of the KL, and the share of ratios ρ that are clipped.
fn drift(log_prob: &Tensor, old_log_probs: &[f32], clip_range: f64) -> Result<(f64, f64)> {
    let log_ratios: Vec<_> =
        values(log_prob)?.iter().zip(old_log_probs).map(|(new, old)| f64::from(new - old)).collect();
    let (kl, _) = mean_and_variance(log_ratios.iter().map(|log_ratio| log_ratio.exp_m1() - log_ratio));
    let (clipped, _) = mean_and_variance(log_ratios.iter().map(|log_ratio| log_ratio.exp_m1().abs() > clip_range));
    Ok((kl, clipped))
}

/// Climbs the clipped objective, and moves V toward the returns.
fn terms(model: &Model, [output, value]: [Tensor; 2], minibatch: &[Tensor; 6]) -> Result<Terms> {
    let [_, action, old_log_prob, advantage, target, clip_range] = minibatch;
    let (policy, backend) = (model.distribution(output)?, model.network.backend());
    Ok(Terms {
        objective: clipped_surrogate(&policy.log_prob(action)?, old_log_prob, advantage, clip_range, backend)?,
        value_loss: Some(squared_error(&value, target, None, backend)?),
        policy,
    })
}

impl Learner for Ppo {
    fn update(&mut self, model: &mut Model, experience: &Experience<'_>, context: &mut Context<'_>) -> Result<()> {
        let (settings, backend) = (&self.settings, context.backend);
        let clip_range = settings.clip_range.at(context.progress);
        let (old_log_probs, old_values) = evaluate(model, experience)?;
        let Estimates { advantages, returns } =
            experience.estimates(&old_values, &model.values(&experience.final_obs)?, context)?;

        let mut order: Vec<u32> = (0..returns.len() as u32).collect();
        let full_batches = (order.len() / settings.batch_size).max(1);
        for epoch in 1..=settings.n_epochs {
            order.shuffle(&mut self.shuffling);
            let all_ids = Tensor::new(&order[..], backend.device())?;
            for (index, rows) in order.chunks(settings.batch_size).enumerate() {
                let [old_log_probs, mut advantages, returns] = [&old_log_probs, &advantages, &returns]
                    .map(|all| rows.iter().map(|&row| all[row as usize]).collect::<Vec<_>>());
                if settings.actor_critic.normalize_advantage {
                    standardize(&mut advantages);
                }
                let columns = [&old_log_probs[..], &advantages, &returns, &vec![clip_range as f32; rows.len()]];
                let [old_log_prob, advantage, target, epsilon] = backend.matrices(rows.len(), columns)?;
                let ids = all_ids.narrow(0, index * settings.batch_size, rows.len())?;
                let (obs, action) = (experience.obs.index_select(&ids, 0)?, experience.action.index_select(&ids, 0)?);
                let minibatch = [obs, action, old_log_prob, advantage, target, epsilon];

                let logged = context.is_logged() && epoch == settings.n_epochs && index + 1 == full_batches;
                if backend.captures() && !logged && settings.target_kl.is_none() {
                    model.replay(&minibatch, context, terms)?;
                    continue;
                }
                let terms = terms(model, model.network.forward(&minibatch[0])?, &minibatch)?;
                let drift = || drift(&terms.policy.log_prob(&minibatch[1])?, &old_log_probs, clip_range);
                let too_far = settings.target_kl.map_or(Ok(false), |limit| drift().map(|(kl, _)| kl > 1.5 * limit))?;
                if too_far || logged {
                    model.log(&terms, "train/policy_gradient_loss", context)?;
                    context.log_with("train/approx_kl", || Ok(drift()?.0))?;
                    context.log_with("train/clip_fraction", || Ok(drift()?.1))?;
                    context.log_with("train/clip_range", || Ok(clip_range))?;
                }
                if too_far {
                    return Ok(());
                }
                model.step(&terms, context)?;
            }
        }
        Ok(())
    }
}

impl Persist for Ppo {
    fn persist(&mut self, archive: &mut Archive<'_>) -> tallow_core::Result<()> {
        self.shuffling.persist(archive)
    }
}
