//! REINFORCE (Williams 1992), with whole-episode or n-step returns and a running-mean baseline.
//!
//! There is no critic, so a return that is cut short, by its horizon or a time limit, stays short.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tallow_core::{Archive, Persist, RunningStats, Spaces, mean_and_variance};
use tallow_models::Result;
use tallow_models::loss::weighted_mean;

use crate::on_policy::{Collector, Experience, Learner, Model, OnPolicy, OnPolicySettings, Terms};
use crate::{Algorithm, Context, Setup};

/// The settings of REINFORCE. Its chain is `actor`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ReinforceSettings {
    /// The optimizer and the network.
    #[serde(flatten)]
    pub on_policy: OnPolicySettings,
    /// The most rewards in a return, or `none` for the whole episode.
    pub return_steps: Option<usize>,
    /// Rows in one update. With whole episodes it is the least number.
    pub batch_size: usize,
    /// Subtract the mean of all returns so far.
    pub baseline: bool,
}

impl Default for ReinforceSettings {
    fn default() -> Self {
        let on_policy = OnPolicySettings {
            learning_rate: 1e-3.into(),
            ent_coef: 0.01,
            max_grad_norm: None,
            optimizer_epsilon: 1e-8,
            ..Default::default()
        };
        Self { on_policy, return_steps: None, batch_size: 256, baseline: true }
    }
}

impl Algorithm for ReinforceSettings {
    type Agent = OnPolicy<Reinforce>;

    fn for_spaces(spaces: &Spaces) -> Self {
        let mut settings = Self::default();
        settings.on_policy.network.adapt_to_images(spaces);
        settings
    }

    fn build(&self, setup: Setup) -> Result<Self::Agent> {
        let learner = Reinforce { returns: self.baseline.then(|| RunningStats::new(1)) };
        OnPolicy::new(setup, &self.on_policy, None, learner, |setup| {
            Collector::returns(self.return_steps, self.batch_size, self.on_policy.gamma, setup)
        })
    }
}

/// The learner of REINFORCE.
pub struct Reinforce {
    returns: Option<RunningStats>,
}

impl Learner for Reinforce {
    /// Climbs mean((G − b)·ln π(a|s)).
    fn update(&mut self, model: &mut Model, experience: &Experience<'_>, context: &mut Context<'_>) -> Result<()> {
        let baseline = self.returns.as_mut().map_or(0.0, |returns| {
            returns.update(&experience.reward);
            returns.mean(0)
        });
        let advantages: Vec<_> = experience.reward.iter().map(|total| total - baseline as f32).collect();
        context.log_with("train/baseline", || Ok(baseline))?;
        context.log_with("train/mean_advantage", || Ok(mean_and_variance(advantages.iter().copied()).0))?;

        let [output] = model.network.forward(&experience.rows.obs)?;
        let policy = model.distribution(&output, &experience.rows)?;
        let objective = weighted_mean(
            &policy.log_prob(&experience.rows.action)?,
            &context.backend.column(&advantages)?,
            context.backend,
        )?;
        model.step(&Terms { objective, tag: "train/policy_loss", value_loss: None, policy }, context).map(drop)
    }
}

impl Persist for Reinforce {
    fn persist(&mut self, archive: &mut Archive<'_>) -> tallow_core::Result<()> {
        self.returns.persist(archive)
    }
}
