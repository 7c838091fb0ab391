//! Advantage actor-critic: the synchronous form of A3C (Mnih et al. 2016).

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tallow_core::{Archive, Persist, Spaces, check};
use tallow_models::loss::{squared_error, weighted_mean};
use tallow_models::{Result, Tensor, values};

use crate::on_policy::{
    ActorCriticSettings, Collector, Estimates, Experience, Learner, Model, OnPolicy, OnPolicySettings, OptimizerKind,
    Rows, Terms, standardize,
};
use crate::{Algorithm, Context, Setup};

/// The settings of A2C. Its chains are `actor` and `critic`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct A2cSettings {
    /// The optimizer and the network.
    #[serde(flatten)]
    pub on_policy: OnPolicySettings,
    /// The rollout and the critic.
    #[serde(flatten)]
    pub actor_critic: ActorCriticSettings,
    /// Give every step a sliding return of this many rewards, in place of rollouts and GAE; or `none`.
    pub return_steps: Option<usize>,
    /// Rows in one update with `return_steps`; `none` is `n_steps` × `n_envs`.
    pub batch_size: Option<usize>,
}

impl Default for A2cSettings {
    fn default() -> Self {
        Self {
            on_policy: OnPolicySettings {
                learning_rate: 7e-4.into(),
                optimizer: OptimizerKind::Rmsprop,
                ..Default::default()
            },
            actor_critic: ActorCriticSettings {
                n_steps: 5,
                gae_lambda: 1.0,
                vf_coef: 0.5,
                normalize_advantage: false,
                critic_warm_up: 0,
                critic_net_arch: None,
                shared_trunk: false,
                shared_stem: true,
                recurrent: None,
                recurrent_size: 256,
            },
            return_steps: None,
            batch_size: None,
        }
    }
}

impl Algorithm for A2cSettings {
    type Agent = OnPolicy<A2c>;

    fn for_spaces(spaces: &Spaces) -> Self {
        let mut settings = Self::default();
        settings.actor_critic.shared_trunk = settings.on_policy.network.adapt_to_images(spaces);
        settings
    }

    fn build(&self, setup: Setup) -> Result<Self::Agent> {
        let (ActorCriticSettings { n_steps, gae_lambda, normalize_advantage, .. }, gamma) =
            (self.actor_critic.clone(), self.on_policy.gamma);
        OnPolicy::new(setup, &self.on_policy, Some(&self.actor_critic), A2c { normalize_advantage }, |setup| {
            if let Some(steps) = self.return_steps {
                check::require(
                    "return_steps",
                    steps,
                    self.actor_critic.recurrent.is_none(),
                    "none in a recurrent network",
                )?;
                let rows = self.batch_size.unwrap_or(n_steps.saturating_mul(setup.lanes));
                return Collector::returns(self.return_steps, rows, gamma, setup);
            }
            self.batch_size.map_or(Ok(()), |rows| {
                check::require("batch_size", rows, false, "none unless `return_steps` is set")
            })?;
            Collector::rollout(n_steps, gamma, gae_lambda, setup)
        })
    }
}

/// The learner of A2C.
pub struct A2c {
    normalize_advantage: bool,
}

#[derive(Clone)]
struct Batch {
    rows: Rows,
    advantage: Tensor,
    target: Tensor,
}

tallow_models::inputs!(Batch { rows, advantage, target });

/// Climbs mean(A·ln π(a|s)), and moves V toward the returns.
fn terms(model: &Model, Batch { rows, advantage, target }: &Batch) -> Result<Terms> {
    let [output, value] = model.outputs(rows)?;
    let (policy, backend) = (model.distribution(&output, rows)?, model.network.backend());
    Ok(Terms {
        objective: weighted_mean(&policy.log_prob(&rows.action)?, advantage, backend)?,
        tag: "train/policy_loss",
        value_loss: Some(squared_error(&value, target, None, backend)?),
        policy,
    })
}

impl Learner for A2c {
    fn update(&mut self, model: &mut Model, experience: &Experience<'_>, context: &mut Context<'_>) -> Result<()> {
        let [_, value] = model.outputs(&experience.rows)?;
        let Estimates { mut advantages, returns } =
            experience.estimates(&values(&value)?, &model.final_values(experience)?, context)?;
        if self.normalize_advantage {
            standardize(&mut advantages);
        }
        let [advantage, target] = context.backend.matrices(returns.len(), [&advantages[..], &returns])?;
        model.fit(&Batch { rows: experience.rows.clone(), advantage, target }, returns.len(), terms, context)
    }
}

impl Persist for A2c {
    fn persist(&mut self, _: &mut Archive<'_>) -> tallow_core::Result<()> {
        Ok(())
    }
}
