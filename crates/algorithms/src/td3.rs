//! Twin delayed deep deterministic policy gradient (Fujimoto et al. 2018).
//!
//! Unlike Stable-Baselines3's, it explores by default.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tallow_core::{Archive, Persist, Spaces, check};
use tallow_models::formula::each;
use tallow_models::loss::sum_of_means;
use tallow_models::{Activation, Network, Result, Tensor};

use crate::off_policy::{Batch, Explorer, Learner, OffPolicy, OffPolicySettings};
use crate::trained::Trained;
use crate::{Algorithm, Context, NetworkSettings, Setup, Trainables};

/// The settings of TD3. Its chains are `actor` and the twin `critic`. Noise is in units of half the action range.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Td3Settings {
    /// The buffer and the update ratio.
    #[serde(flatten)]
    pub off_policy: OffPolicySettings,
    /// The shape of each network.
    #[serde(flatten)]
    pub network: NetworkSettings,
    /// The widths of the hidden layers of critics, if those differ from `net_arch`; or `none`.
    pub critic_net_arch: Option<Vec<usize>>,
    /// The standard deviation of exploration noise.
    pub noise_std: f64,
    /// The correlation of exploration noise from one step to the next.
    pub noise_correlation: f64,
    /// Critic updates for each update of the actor and the targets.
    pub policy_delay: u64,
    /// The standard deviation of the noise on the target action.
    pub target_policy_noise: f64,
    /// The largest size of that noise.
    pub target_noise_clip: f64,
}

impl Default for Td3Settings {
    fn default() -> Self {
        Self {
            off_policy: OffPolicySettings { learning_rate: 1e-3.into(), ..Default::default() },
            network: NetworkSettings::new(&[400, 300], Activation::Relu),
            critic_net_arch: None,
            noise_std: 0.1,
            noise_correlation: 0.0,
            policy_delay: 2,
            target_policy_noise: 0.2,
            target_noise_clip: 0.5,
        }
    }
}

impl Algorithm for Td3Settings {
    type Agent = OffPolicy<Td3>;

    fn for_spaces(spaces: &Spaces) -> Self {
        let mut settings = Self::default();
        settings.network.adapt_to_images(spaces);
        settings
    }

    fn build(&self, setup: Setup) -> Result<Self::Agent> {
        OffPolicy::new(setup, &self.off_policy, &self.network, |setup| Td3::new(self, setup))
    }
}

/// The learner of TD3.
pub struct Td3 {
    settings: Td3Settings,
    pub(crate) actor: Trained,
    pub(crate) critics: Trained,
    pub(crate) target_actor: Network,
    pub(crate) target_critics: Network,
}

impl Td3 {
    pub(crate) fn new(settings: &Td3Settings, setup: &mut Setup) -> Result<Self> {
        setup.require_continuous("TD3")?;
        check::non_negative("noise_std", settings.noise_std)?;
        check::nonzero("policy_delay", settings.policy_delay)?;
        check::non_negative("target_policy_noise", settings.target_policy_noise)?;
        check::non_negative("target_noise_clip", settings.target_noise_clip)?;
        let actor = Trained::new(&settings.network, 0, &[("actor", setup.spaces.action.width())], setup)?;
        let critics = Trained::twin_critics(&settings.network.with_net_arch(settings.critic_net_arch.as_ref()), setup)?;
        let (target_actor, target_critics) = (actor.network.deep_copy()?, critics.network.deep_copy()?);
        Ok(Self { settings: settings.clone(), actor, critics, target_actor, target_critics })
    }

    /// a′ = clip(π̄(s′) + clip(ε, −c, c), −1, 1), with its own ε for each row.
    pub(crate) fn smoothed_action(&self, next_obs: &Tensor, context: &mut Context<'_>) -> Result<Tensor> {
        let Td3Settings { target_policy_noise, target_noise_clip: clip, .. } = self.settings;
        let [output] = self.target_actor.forward_detached(next_obs, None)?;
        let noise = (context.noise(output.shape())? * target_policy_noise)?.clamp(-clip, clip)?;
        Ok((output.tanh()? + noise)?.clamp(-1.0, 1.0)?)
    }

    /// −mean Q₀(s, π(s))
    fn actor_loss(&self, obs: &Tensor, context: &Context<'_>) -> Result<Tensor> {
        let [output] = self.actor.network.forward(obs)?;
        let [q0] = self.critics.network.forward_with(obs, Some(&each([&output], |[output]| output.tanh())?))?;
        sum_of_means([(-1.0, &q0)], context.backend)
    }
}

impl Learner for Td3 {
    fn actor(&self) -> &Network {
        &self.actor.network
    }

    fn explore(&self, output: &[f32], explorer: Explorer<'_>, action: &mut [f32]) {
        explorer.best(output, action);
        for (action, noise) in action.iter_mut().zip(explorer.noise) {
            *action = (*action + self.settings.noise_std as f32 * noise).clamp(-1.0, 1.0);
        }
    }

    fn noise_correlation(&self) -> f64 {
        self.settings.noise_correlation
    }

    fn trainables(&self) -> Trainables {
        let networks = [
            ("policy", self.actor()),
            ("critics", &self.critics.network),
            ("target_policy", &self.target_actor),
            ("target", &self.target_critics),
        ];
        networks.map(|(group, network)| (group, "", network.into())).into()
    }

    fn phase(&self) -> Option<u64> {
        Some(self.critics.is_due_next(self.settings.policy_delay).into())
    }

    fn update(&mut self, batch: &Batch, context: &mut Context<'_>) -> Result<Tensor> {
        // Qᵢ → r + d·min Q̄ᵢ(s′,a′)
        let next_action = self.smoothed_action(&batch.next_obs, context)?;
        let [q0, q1] = self.target_critics.forward_detached(&batch.next_obs, Some(&next_action))?;
        let td_error = self.critics.fit_twins(batch, &batch.target(&q0.minimum(&q1)?)?, 1.0, context)?;

        let is_due = self.critics.optimizer.steps().is_multiple_of(self.settings.policy_delay);
        if is_due || context.is_logged() {
            let loss = self.actor_loss(&batch.obs, context)?;
            context.log("train/actor_loss", &loss)?;
            if is_due {
                self.actor.optimizer.minimize(&loss, context.learning_rate)?;
                self.target_actor.follow(&self.actor.network, self.settings.off_policy.tau)?;
                self.target_critics.follow(&self.critics.network, self.settings.off_policy.tau)?;
            }
        }
        Ok(td_error)
    }
}

impl Persist for Td3 {
    fn persist(&mut self, archive: &mut Archive<'_>) -> tallow_core::Result<()> {
        archive.parts([
            &mut self.target_actor,
            &mut self.target_critics,
            &mut self.actor.optimizer,
            &mut self.critics.optimizer,
        ])
    }
}
