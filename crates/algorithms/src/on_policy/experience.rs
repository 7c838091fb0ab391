use tallow_core::{Policy, mean_and_variance};
use tallow_models::{Result, Tensor, candle_core};

use super::Collector;
use crate::Context;
use crate::player::{Player, action_tensor};

/// A whole rollout is evaluated in parts of this many rows, which stay in cache.
const PART_ROWS: usize = 512;

/// What was seen and done in some steps.
#[derive(Clone)]
pub(crate) struct Rows {
    pub obs: Tensor,
    pub mask: Option<Tensor>,
    /// As drawn, before clipping for the environment.
    pub action: Tensor,
}

tallow_models::inputs!(Rows { obs, mask, action });

impl Rows {
    /// The rows that `pick` takes from each matrix.
    pub fn pick(&self, pick: impl Fn(&Tensor) -> candle_core::Result<Tensor>) -> Result<Self> {
        Ok(Self {
            obs: pick(&self.obs)?,
            mask: self.mask.as_ref().map(&pick).transpose()?,
            action: pick(&self.action)?,
        })
    }

    /// All rows in order, a few hundred at a time.
    pub fn parts(&self) -> Result<impl Iterator<Item = Result<Self>>> {
        let rows = self.obs.dim(0)?;
        Ok((0..rows)
            .step_by(PART_ROWS)
            .map(move |start| self.pick(|matrix| matrix.narrow(0, start, PART_ROWS.min(rows - start)))))
    }

    /// The rows in this `order`, `size` at a time, each with their numbers.
    pub fn minibatches<'a>(
        &self,
        order: &'a [u32],
        size: usize,
    ) -> Result<impl Iterator<Item = Result<(&'a [u32], Self)>>> {
        let all_ids = Tensor::new(order, self.obs.device())?;
        Ok(order.chunks(size).enumerate().map(move |(index, rows)| {
            let ids = all_ids.narrow(0, index * size, rows.len())?;
            Ok((rows, self.pick(|matrix| matrix.index_select(&ids, 0))?))
        }))
    }
}

/// The data of one update, played by the current policy.
pub struct Experience<'a> {
    pub(crate) rows: Rows,
    pub(crate) reward: Vec<f32>,
    pub(crate) final_obs: Tensor,
    pub(crate) final_mask: Option<Tensor>,
    pub(crate) collector: &'a Collector,
}

/// What a critic's estimates make of an [`Experience`].
pub(crate) struct Estimates {
    pub advantages: Vec<f32>,
    /// The critic's targets.
    pub returns: Vec<f32>,
}

impl<'a> Experience<'a> {
    pub(crate) fn new(collector: &'a Collector, player: &Player) -> Result<Self> {
        let (obs, action, reward, final_obs) = collector.data();
        let mut reward = reward.to_vec();
        player.scale(&mut reward, collector.horizon());
        let action = action_tensor(action, player.policy.spaces(), &player.backend)?;
        Ok(Self {
            rows: Rows { obs: player.encode(obs)?, mask: player.mask(obs)?, action },
            reward,
            final_obs: player.encode(final_obs)?,
            final_mask: player.mask(final_obs)?,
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

/// The values of these rows.
pub(crate) fn pick(values: &[f32], rows: &[u32]) -> Vec<f32> {
    rows.iter().map(|&row| values[row as usize]).collect()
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
