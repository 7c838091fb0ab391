use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tallow_core::{Result, Schedule, Space, check};
use tallow_models::{Activation, Backend, Cell, Factor, Head, Rule, Var};

use crate::NetworkSettings;

/// What REINFORCE, A2C and PPO have in common.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct OnPolicySettings {
    /// The optimizer's step size: a number, or `lin_X` to fall from X to 0.
    pub learning_rate: Schedule,
    /// The discount for each step.
    pub gamma: f64,
    /// The weight of the entropy bonus.
    pub ent_coef: f64,
    /// The largest norm of a gradient, or `none`.
    pub max_grad_norm: Option<f64>,
    /// `adam`, `rmsprop` (PyTorch's) or `rmsprop_tf` (TensorFlow's).
    pub optimizer: OptimizerKind,
    /// The optimizer's ε.
    pub optimizer_epsilon: f64,
    /// Start from orthogonal weights and a nearly uniform policy, or else from PyTorch's default.
    pub ortho_init: bool,
    /// How continuous actions spread: `log_std` or `softplus`.
    pub gaussian_head: GaussianHead,
    /// Where `log_std` starts.
    pub log_std_init: f64,
    /// The shape of the network.
    #[serde(flatten)]
    pub network: NetworkSettings,
}

impl Default for OnPolicySettings {
    fn default() -> Self {
        Self {
            learning_rate: 3e-4.into(),
            gamma: 0.99,
            ent_coef: 0.0,
            max_grad_norm: Some(0.5),
            optimizer: OptimizerKind::Adam,
            optimizer_epsilon: 1e-5,
            ortho_init: true,
            gaussian_head: GaussianHead::LogStd,
            log_std_init: 0.0,
            network: NetworkSettings::new(&[64, 64], Activation::Tanh),
        }
    }
}

impl OnPolicySettings {
    pub(super) fn validate(&self) -> Result<()> {
        check::non_negative("ent_coef", self.ent_coef)?;
        check::positive("optimizer_epsilon", self.optimizer_epsilon)?;
        check::require("log_std_init", self.log_std_init, self.log_std_init.abs() <= 20.0, "between -20 and 20")
    }

    /// The head for `action`, and the variable ln σ if it has standard deviations that no state changes.
    pub(super) fn head(&self, action: &Space, backend: &Backend) -> tallow_models::Result<(Head, Option<Var>)> {
        let log_std = self.log_std_init as f32;
        let mut head = Head::new(
            action,
            |choices| Factor::Categorical { choices },
            |width| match self.gaussian_head {
                GaussianHead::LogStd => Factor::Gaussian { deviations: vec![log_std.exp(); width] },
                GaussianHead::Softplus => Factor::Softplus { width },
            },
        );
        let count = head.deviations_mut().count();
        let variable = (count > 0).then(|| Var::from_vec(vec![log_std; count], (1, count), backend.device()));
        Ok((head, variable.transpose()?))
    }

    pub(super) fn rule(&self) -> Rule {
        let (decay, epsilon) = (0.99, self.optimizer_epsilon);
        match self.optimizer {
            OptimizerKind::Adam => Rule::adam(epsilon),
            OptimizerKind::Rmsprop => Rule::Rmsprop { decay, epsilon },
            OptimizerKind::RmspropTf => Rule::RmspropTf { decay, epsilon },
        }
    }
}

/// What A2C and PPO have in common.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ActorCriticSettings {
    /// Vector steps in one rollout.
    pub n_steps: usize,
    /// The decay (λ) of generalised advantage estimation.
    pub gae_lambda: f64,
    /// The weight of the value loss.
    pub vf_coef: f64,
    /// Standardise the advantages of each batch.
    pub normalize_advantage: bool,
    /// Updates at the start after which the policy is put back, so that only its critic learns.
    pub critic_warm_up: u64,
    /// The widths of the hidden layers of the critic, if those differ from `net_arch`; or `none`.
    pub critic_net_arch: Option<Vec<usize>>,
    /// Let the actor and the critic share `net_arch`, unless the critic has its own.
    pub shared_trunk: bool,
    /// Let them share the convolutions of an image that is the only input. Those of several parts are always shared.
    pub shared_stem: bool,
    /// Give the actor and the critic each a memory, after the layers that they share: `lstm`, `gru` or `none`.
    pub recurrent: Option<Cell>,
    /// The width of that layer.
    pub recurrent_size: usize,
}

impl ActorCriticSettings {
    pub(super) fn validate(&self) -> Result<()> {
        check::nonzero("n_steps", self.n_steps)?;
        check::count("recurrent_size", self.recurrent_size, 1 << 13)?;
        check::fraction("gae_lambda", self.gae_lambda)?;
        check::non_negative("vf_coef", self.vf_coef)
    }
}

/// The rule that turns gradients into steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OptimizerKind {
    /// Adam.
    Adam,
    /// PyTorch's RMSprop.
    Rmsprop,
    /// TensorFlow's RMSprop, whose first steps are far smaller. Published Atari A2C uses it.
    RmspropTf,
}

/// How a policy over continuous actions gets its mean and spread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GaussianHead {
    /// A linear mean, and one learned log-σ for each action whatever the state.
    LogStd,
    /// A tanh mean and a softplus variance, both from the network.
    Softplus,
}
