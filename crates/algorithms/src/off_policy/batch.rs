use tallow_core::{Obs, Policy};
use tallow_models::loss::bootstrap;
use tallow_models::{Result, Tensor};

use crate::player::{Player, for_losses};

/// Transitions as tensors. Every value that is one number for each row is a column, `[rows, 1]`.
#[derive(Clone, Debug)]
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
    /// The legal actions, as [`Choices`](tallow_models::distribution::Choices) takes them, if there are masks.
    pub mask: Option<Tensor>,
    /// Those k steps later.
    pub next_mask: Option<Tensor>,
}

tallow_models::inputs!(Batch { obs, action, reward, discount, next_obs, weight, mask, next_mask });

impl Batch {
    /// `reward + discount · next_value`, through which no gradient flows. Each column of `next_value` gives one target.
    pub fn target(&self, next_value: &Tensor) -> Result<Tensor> {
        bootstrap(&self.reward, &self.discount, next_value)
    }

    /// Sampled transitions, on the device. A state in which no action is legal has no value, however it was reached.
    pub(super) fn upload(sampled: &mut tallow_replay::Batch, player: &Player) -> Result<Self> {
        let (backend, encoder, rows) = (&player.backend, &player.policy.encoder, sampled.len());
        let tallow_replay::Batch { obs, action, reward, discount, next_obs, weight, .. } = sampled;
        let pair = [obs.view(), next_obs.view()];
        let successors = encoder.masks(pair[1]).take_while(|mask| !mask.is_empty()).zip(&mut *discount);
        successors
            .filter(|(mask, _)| player.policy.head().first_blocked(mask).is_some())
            .for_each(|(_, discount)| *discount = 0.0);

        let [obs, next_obs, action, reward, discount, weight] = if let [Obs::Floats(_), _] = pair {
            let [mut features, mut next_features] = [Vec::new(), Vec::new()];
            let encoded = [encoder.encode(pair[0], &mut features)?, encoder.encode(pair[1], &mut next_features)?];
            let [obs, next_obs] = encoded.map(|obs| obs.blocks().0);
            backend.matrices(rows, [obs, next_obs, action, reward, discount, weight])?
        } else {
            // Images are large, and this way they are not copied again.
            let [action, reward, discount, weight] = backend.matrices(rows, [&action[..], reward, discount, weight])?;
            [player.encode(pair[0])?, player.encode(pair[1])?, action, reward, discount, weight]
        };
        let (action, mask, next_mask) =
            (for_losses(action, player.policy.spaces())?, player.mask(pair[0])?, player.mask(pair[1])?);
        Ok(Self { obs, action, reward, discount, next_obs, weight, mask, next_mask })
    }
}
