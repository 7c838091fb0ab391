//! Munchausen DQN (Vieillard et al. 2020), and Soft-DQN, which is the same without the bonus.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tallow_core::{Spaces, check};
use tallow_models::{Result, Tensor};

use crate::estimate::Estimate;
use crate::off_policy::{Batch, OffPolicy};
use crate::{Algorithm, Dqn, DqnSettings, Setup};

/// The settings of Munchausen DQN and Soft-DQN.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct MunchausenSettings {
    /// Everything but the target is DQN's. `double` does not apply.
    #[serde(flatten)]
    pub dqn: DqnSettings,
    /// The temperature (τ) of the policy softmax(Q̄/τ), in units of reward.
    pub temperature: f64,
    /// The weight (α) of the log-policy bonus; 0 gives Soft-DQN.
    pub munchausen_scale: f64,
    /// The floor (l₀) under τ·ln π in that bonus.
    pub munchausen_floor: f64,
}

impl Default for MunchausenSettings {
    fn default() -> Self {
        Self { dqn: DqnSettings::default(), temperature: 0.03, munchausen_scale: 0.9, munchausen_floor: -1.0 }
    }
}

impl MunchausenSettings {
    /// The same settings for Soft-DQN.
    pub fn soft(self) -> Self {
        Self { munchausen_scale: 0.0, ..self }
    }

    pub(crate) fn backup(&self) -> Result<SoftBackup> {
        let &Self { temperature, munchausen_scale: scale, munchausen_floor: floor, .. } = self;
        check::positive("temperature", temperature)?;
        check::fraction("munchausen_scale", scale)?;
        check::require("munchausen_floor", floor, floor < 0.0, "below 0")?;
        check::require("double", true, !self.dqn.double, "false, since soft targets pick no single action")?;
        Ok(SoftBackup { temperature, scale, floor })
    }
}

impl Algorithm for MunchausenSettings {
    type Agent = OffPolicy<Dqn>;

    fn for_spaces(spaces: &Spaces) -> Self {
        Self { dqn: DqnSettings::for_spaces(spaces), ..Self::default() }
    }

    fn build(&self, setup: Setup) -> Result<Self::Agent> {
        OffPolicy::new(setup, &self.dqn.off_policy, &self.dqn.network, |setup| {
            Dqn::new(&self.dqn, Some(self.backup()?), setup)
        })
    }
}

pub(crate) struct SoftBackup {
    temperature: f64,
    scale: f64,
    floor: f64,
}

impl SoftBackup {
    /// y = r + α·clip(τ·ln π(a|s), l₀, 0) + d·Σ π(a′|s′)·(θ̄(s′,a′) − τ·ln π(a′|s′)), with π = softmax(Q̄/τ).
    ///
    /// θ̄ is Q̄, or each of its quantiles in turn.
    pub fn td_target<'a>(
        &self,
        batch: &'a Batch,
        target_theta: impl Fn(&'a Tensor) -> Result<Tensor>,
        estimate: &Estimate,
    ) -> Result<Tensor> {
        let policy = |theta: &Tensor, mask: &Option<Tensor>| {
            estimate.choices.softmax(&(estimate.means(theta)? / self.temperature)?, mask.as_ref())
        };
        let next = target_theta(&batch.next_obs)?;
        let next_policy = policy(&next, &batch.next_mask)?;
        let target = batch.target(&estimate.expectation(
            &next_policy,
            &next,
            &(&next_policy.log_probs * self.temperature)?,
        )?)?;
        if self.scale == 0.0 {
            return Ok(target);
        }
        let log_prob = policy(&target_theta(&batch.obs)?, &batch.mask)?.log_prob(&batch.action)?;
        Ok(target.broadcast_add(&((log_prob * self.temperature)?.maximum(self.floor)? * self.scale)?)?)
    }
}
