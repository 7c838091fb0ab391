use tallow_core::{Obs, Policy};
use tallow_models::{Result, Tensor};

use crate::player::{Player, for_losses};

/// Transitions as tensors. Every value that is one number for each row is a column, `[rows, 1]`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Batch {
    /// The networks' input.
    pub obs: Tensor,
    /// `u32` indices, or values within ±1.
    pub action: Tensor,
    /// The discounted sum of the transition's k rewards.
    pub reward: Tensor,
    /// γ^k, or 0 after termination.
    pub discount: Tensor,
    /// The networks' input k steps later.
    pub next_obs: Tensor,
    /// The importance weight; 1 under uniform sampling.
    pub weight: Tensor,
}

impl Batch {
    /// `reward + discount · next_value`, through which no gradient flows.
    pub fn target(&self, next_value: &Tensor) -> Result<Tensor> {
        Ok((&self.reward + (&self.discount * next_value.detach())?)?)
    }

    /// Sampled transitions, on the device.
    pub(super) fn upload(sampled: &tallow_replay::Batch, player: &Player) -> Result<Self> {
        let tallow_replay::Batch { obs, action, reward, discount, next_obs, weight, .. } = sampled;
        let (backend, encoder, rows) = (&player.backend, &player.policy.encoder, sampled.len());
        let pair = [obs.view(), next_obs.view()];
        let [obs, next_obs, action, reward, discount, weight] = if pair[0].floats().is_some() {
            let [mut features, mut next_features] = [Vec::new(), Vec::new()];
            let encoded = [encoder.encode(pair[0], &mut features)?, encoder.encode(pair[1], &mut next_features)?];
            let [obs, next_obs] = encoded.map(|obs| obs.blocks().0);
            backend.matrices(rows, [obs, next_obs, action, reward, discount, weight])?
        } else {
            let [action, reward, discount, weight] =
                backend.matrices(rows, [action, reward, discount, weight].map(Vec::as_slice))?;
            let [obs, next_obs] = match encoder.stats() {
                // Standardised images are large, and this way they are not copied again.
                Some(_) => [player.encode(pair[0])?, player.encode(pair[1])?],
                None => backend.matrices(rows, pair.map(Obs::as_bytes))?,
            };
            [obs, next_obs, action, reward, discount, weight]
        };
        Ok(Self { obs, action: for_losses(action, player.policy.spaces())?, reward, discount, next_obs, weight })
    }

    pub(super) fn into_tensors(self) -> [Tensor; 6] {
        [self.obs, self.action, self.reward, self.discount, self.next_obs, self.weight]
    }

    pub(super) fn from_tensors(tensors: &[Tensor]) -> Self {
        let [obs, action, reward, discount, next_obs, weight] = std::array::from_fn(|index| tensors[index].clone());
        Self { obs, action, reward, discount, next_obs, weight }
    }
}
