use tallow_core::rand::seq::SliceRandom;
use tallow_core::{Policy, Rng, mean_and_variance};
use tallow_models::{Network, Result, Tensor, candle_core};

use super::Collector;
use super::sequences::{Carried, Sequences};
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
    /// The side input of a recurrent network.
    pub memory: Option<Tensor>,
}

tallow_models::inputs!(Rows { obs, mask, action, memory });

impl Rows {
    /// The rows that `pick` takes from each matrix, without their memory.
    fn pick(&self, pick: impl Fn(&Tensor) -> candle_core::Result<Tensor>) -> Result<Self> {
        Ok(Self {
            obs: pick(&self.obs)?,
            mask: self.mask.as_ref().map(&pick).transpose()?,
            action: pick(&self.action)?,
            memory: None,
        })
    }

    /// All rows in order, a few hundred at a time.
    pub fn parts(&self) -> Result<impl Iterator<Item = Result<Self>>> {
        let rows = self.obs.dim(0)?;
        Ok((0..rows).step_by(PART_ROWS).map(move |start| {
            let part = |matrix: &Tensor| matrix.narrow(0, start, PART_ROWS.min(rows - start));
            Ok(Self { memory: self.memory.as_ref().map(part).transpose()?, ..self.pick(part)? })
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
    sequences: Option<Sequences>,
}

/// What a critic's estimates make of an [`Experience`].
pub(crate) struct Estimates {
    pub advantages: Vec<f32>,
    /// The critic's targets.
    pub returns: Vec<f32>,
}

impl<'a> Experience<'a> {
    /// `recurrent` is the network, with the states that it began the rollout with, if it has any.
    pub(super) fn new(
        collector: &'a Collector,
        player: &Player,
        recurrent: Option<(&Network, &mut Carried)>,
    ) -> Result<Self> {
        let (obs, action, reward, final_obs) = collector.data();
        let mut reward = reward.to_vec();
        player.scale(&mut reward, collector.horizon());
        let action = action_tensor(action, player.policy.spaces(), &player.backend)?;
        let (mask, obs) = (player.mask(obs)?, player.encode(obs)?);
        let sequences =
            recurrent.map(|(network, carried)| carried.replay(network, &obs, collector.status())).transpose()?;
        Ok(Self {
            rows: Rows { obs, mask, action, memory: sequences.as_ref().map(Sequences::whole).transpose()? },
            sequences,
            reward,
            final_obs: player.encode(final_obs)?,
            final_mask: player.mask(final_obs)?,
            collector,
        })
    }

    /// The side input of `final_obs`, for a recurrent network.
    pub(super) fn final_memory(&self) -> Option<&Tensor> {
        self.sequences.as_ref().map(|sequences| &sequences.finals)
    }

    /// Gives the numbers of all rows a new random `order`, which keeps sequences together.
    pub(crate) fn shuffle(&self, order: &mut [u32], rng: &mut Rng) {
        match &self.sequences {
            Some(sequences) => sequences.shuffle(order, rng),
            None => order.shuffle(rng),
        }
    }

    /// The rows in this `order`, `size` at a time, each with their numbers.
    pub(crate) fn minibatches<'b>(
        &self,
        order: &'b [u32],
        size: usize,
    ) -> Result<impl Iterator<Item = Result<(&'b [u32], Rows)>>> {
        let all_ids = Tensor::new(order, self.rows.obs.device())?;
        Ok(order.chunks(size).enumerate().map(move |(index, rows)| {
            let ids = all_ids.narrow(0, index * size, rows.len())?;
            let memory = self.sequences.as_ref().map(|sequences| sequences.of(rows)).transpose()?;
            Ok((rows, Rows { memory, ..self.rows.pick(|matrix| matrix.index_select(&ids, 0))? }))
        }))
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
