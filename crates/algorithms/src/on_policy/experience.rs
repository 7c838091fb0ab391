use tallow_core::{Archive, Obs, Persist, Spaces, Steps, check, mean_and_variance};
use tallow_models::{Backend, Encoder, Result, Tensor};
use tallow_replay::{Batch, NStepQueue, ReplaySettings, Rollout};

use crate::{Context, Setup};

/// How steps are gathered for an update.
pub(crate) enum Collector {
    /// A fixed number of rows, with generalised advantage estimates.
    Rollout { rollout: Box<Rollout>, rows: usize, gamma: f64, lambda: f64 },
    /// Transitions with full n-step or whole-episode returns, once `rows` of them are complete.
    Returns { queue: Box<NStepQueue>, batch: Box<Batch>, rows: usize, horizon: usize },
}

impl Collector {
    pub fn rollout(n_steps: usize, gamma: f64, lambda: f64, setup: &mut Setup) -> Result<Self> {
        let rows = n_steps.saturating_mul(setup.lanes);
        setup.reserve_batch("`n_steps` or `n_envs`", rows)?;
        Ok(Self::Rollout { rollout: Rollout::new(&setup.spaces, setup.lanes)?.into(), rows, gamma, lambda })
    }

    /// Without `return_steps`, returns run to the end of the episode.
    pub fn returns(return_steps: Option<usize>, rows: usize, gamma: f64, setup: &mut Setup) -> Result<Self> {
        return_steps.map_or(Ok(()), |steps| check::count("return_steps", steps, ReplaySettings::MAX_N_STEPS))?;
        check::nonzero("batch_size", rows)?;
        setup.reserve_batch("`batch_size`", rows)?;
        let horizon = return_steps.unwrap_or(NStepQueue::WHOLE_EPISODE);
        Ok(Self::Returns {
            queue: NStepQueue::new(&setup.spaces, setup.lanes, horizon, gamma)?.into(),
            batch: Box::default(),
            rows,
            horizon,
        })
    }

    pub fn push(&mut self, steps: &Steps<'_>) -> tallow_core::Result<()> {
        match self {
            Self::Rollout { rollout, .. } => rollout.push(steps),
            Self::Returns { queue, .. } => queue.push(steps),
        }
    }

    pub fn truncate_episodes(&mut self) {
        match self {
            Self::Rollout { rollout, .. } => rollout.truncate_episodes(),
            Self::Returns { queue, .. } => queue.truncate_episodes(),
        }
    }

    /// Whether there is enough for an update. If so, [`data`](Self::data) has it until [`release`](Self::release).
    pub fn gather(&mut self) -> Result<bool> {
        match self {
            Self::Rollout { rollout, rows, .. } => Ok(rollout.len() >= *rows),
            Self::Returns { queue, rows, .. } if queue.len() < *rows => Ok(false),
            Self::Returns { queue, batch, rows, horizon } => {
                queue.take(if *horizon == NStepQueue::WHOLE_EPISODE { queue.len() } else { *rows }, batch)?;
                Ok(true)
            }
        }
    }

    pub fn release(&mut self) {
        if let Self::Rollout { rollout, .. } = self {
            rollout.clear();
        }
    }

    /// The observations, actions and rewards, and the observations that targets bootstrap from.
    pub fn data(&self) -> (Obs<'_>, &[f32], &[f32], Obs<'_>) {
        match self {
            Self::Rollout { rollout, .. } => (rollout.obs(), rollout.action(), rollout.reward(), rollout.final_obs()),
            Self::Returns { batch, .. } => (batch.obs.view(), &batch.action, &batch.reward, batch.next_obs.view()),
        }
    }

    /// The most steps whose rewards one row sums.
    pub fn horizon(&self) -> usize {
        if let Self::Returns { horizon, .. } = self { *horizon } else { 1 }
    }

    /// The environment steps until the next update, if those are known.
    pub fn cadence(&self) -> Option<u64> {
        if let Self::Rollout { rows, .. } = self { Some(*rows as u64) } else { None }
    }
}

impl Persist for Collector {
    fn persist(&mut self, archive: &mut Archive<'_>) -> tallow_core::Result<()> {
        match self {
            Self::Rollout { rollout, .. } => rollout.persist(archive),
            Self::Returns { queue, .. } => queue.persist(archive),
        }
    }
}

/// The data of one update, played by the current policy.
pub struct Experience<'a> {
    pub(crate) obs: Tensor,
    /// As drawn, before clipping for the environment.
    pub(crate) action: Tensor,
    pub(crate) reward: Vec<f32>,
    pub(crate) final_obs: Tensor,
    collector: &'a Collector,
}

/// What a critic's estimates make of an [`Experience`].
pub(crate) struct Estimates {
    pub advantages: Vec<f32>,
    /// The critic's targets.
    pub returns: Vec<f32>,
}

impl<'a> Experience<'a> {
    pub(crate) fn new(collector: &'a Collector, encoder: &Encoder, spaces: &Spaces, backend: &Backend) -> Result<Self> {
        let (obs, action, reward, final_obs) = collector.data();
        Ok(Self {
            obs: encoder.tensor(obs, backend)?,
            action: crate::context::action_tensor(action, spaces, backend)?,
            reward: reward.to_vec(),
            final_obs: encoder.tensor(final_obs, backend)?,
            collector,
        })
    }

    /// From the values of `obs` and `final_obs`.
    pub(crate) fn estimates(
        &self,
        values: &[f32],
        final_values: &[f32],
        context: &mut Context<'_>,
    ) -> Result<Estimates> {
        let advantages = match self.collector {
            Collector::Rollout { rollout, gamma, lambda, .. } => {
                rollout.advantages(&self.reward, values, final_values, *gamma, *lambda)?
            }
            Collector::Returns { batch, .. } => (0..values.len())
                .map(|row| self.reward[row] + batch.discount[row] * final_values[row] - values[row])
                .collect(),
        };
        let returns: Vec<_> = advantages.iter().zip(values).map(|(advantage, value)| advantage + value).collect();
        context.log_with("train/mean_advantage", || Ok(mean_and_variance(advantages.iter().copied()).0))?;
        context.log_with("train/explained_variance", || {
            let [(_, unexplained), (_, total)] =
                [&advantages, &returns].map(|values| mean_and_variance(values.iter().copied()));
            Ok(if total > 0.0 { 1.0 - unexplained / total } else { 0.0 })
        })?;
        Ok(Estimates { advantages, returns })
    }
}

/// (A − mean) / (sample deviation + 1e-8). A single advantage is left as it is.
pub(crate) fn standardize(advantages: &mut [f32]) {
    let count = advantages.len() as f64;
    if count > 1.0 {
        let (mean, variance) = mean_and_variance(advantages.iter().copied());
        let scale = ((variance * count / (count - 1.0)).sqrt() + 1e-8).recip();
        advantages.iter_mut().for_each(|advantage| *advantage = ((f64::from(*advantage) - mean) * scale) as f32);
    }
}
