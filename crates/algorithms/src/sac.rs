//! Soft actor-critic with twin target critics and a learned temperature (Haarnoja et al. 2019).
//!
//! For discrete actions each expectation over π is an exact sum (Christodoulou 2019).

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tallow_core::{Archive, Auto, Persist, Space, Spaces, check};
use tallow_models::{Activation, Head, Network, Result, Tensor};

use crate::off_policy::{Batch, Learner, OffPolicy, OffPolicySettings};
use crate::soft::{SoftActor, Temperature};
use crate::trained::Trained;
use crate::{Algorithm, Context, NetworkSettings, Setup, Trainables};

/// The settings of SAC. Its chains are `actor` and the twin `critic`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SacSettings {
    /// The buffer and the update ratio.
    #[serde(flatten)]
    pub off_policy: OffPolicySettings,
    /// The shape of each network.
    #[serde(flatten)]
    pub network: NetworkSettings,
    /// The widths of the hidden layers of critics, if those differ from `net_arch`; or `none`.
    pub critic_net_arch: Option<Vec<usize>>,
    /// The temperature (α), or `auto` to learn it.
    pub ent_coef: Auto<f64>,
    /// Where a learned temperature starts.
    pub initial_ent_coef: f64,
    /// The entropy that a learned temperature aims for; `auto` is −dim(A), or half of ln(actions).
    pub target_entropy: Auto<f64>,
    /// Updates between moves of the target network.
    pub target_update_interval: u64,
    /// The correlation of continuous exploration noise from one step to the next.
    pub noise_correlation: f64,
}

impl Default for SacSettings {
    fn default() -> Self {
        Self {
            off_policy: OffPolicySettings::default(),
            network: NetworkSettings::new(&[256, 256], Activation::Relu),
            critic_net_arch: None,
            ent_coef: Auto::Auto,
            initial_ent_coef: 1.0,
            target_entropy: Auto::Auto,
            target_update_interval: 1,
            noise_correlation: 0.0,
        }
    }
}

impl SacSettings {
    /// Moves `target` toward `source`, if that is due after the source's latest step.
    pub(crate) fn move_target(&self, target: &Network, source: &Trained) -> Result<()> {
        if source.optimizer.steps().is_multiple_of(self.target_update_interval) {
            target.follow(&source.network, self.off_policy.tau)?;
        }
        Ok(())
    }

    pub(crate) fn critic_network(&self) -> NetworkSettings {
        self.network.with_net_arch(self.critic_net_arch.as_ref())
    }

    pub(crate) fn actor(&self, setup: &mut Setup) -> Result<SoftActor> {
        check::nonzero("target_update_interval", self.target_update_interval)?;
        let applies = self.noise_correlation == 0.0 || !setup.spaces.action.is_discrete();
        check::require("noise_correlation", self.noise_correlation, applies, "0 for discrete actions")?;
        setup.require_unmixed("SAC")?;
        let &Self { ent_coef, initial_ent_coef, target_entropy, .. } = self;
        let temperature = Temperature { ent_coef, initial_ent_coef, target_entropy };
        SoftActor::new(temperature, setup, |heads, setup| Trained::new(&self.network, 0, heads, setup))
    }
}

impl Algorithm for SacSettings {
    type Agent = OffPolicy<Sac>;

    fn for_spaces(spaces: &Spaces) -> Self {
        let mut settings = Self::default();
        settings.network.adapt_to_images(spaces);
        settings
    }

    fn build(&self, setup: Setup) -> Result<Self::Agent> {
        OffPolicy::new(setup, &self.off_policy, &self.network, |setup| Sac::new(self, setup))
    }
}

/// The learner of SAC.
pub struct Sac {
    settings: SacSettings,
    pub(crate) actor: SoftActor,
    pub(crate) critics: Trained,
    pub(crate) target_critics: Network,
}

impl Sac {
    pub(crate) fn new(settings: &SacSettings, setup: &mut Setup) -> Result<Self> {
        let (actor, critics) = (settings.actor(setup)?, Trained::twin_critics(&settings.critic_network(), setup)?);
        Ok(Self { settings: settings.clone(), actor, target_critics: critics.network.deep_copy()?, critics })
    }
}

impl Learner for Sac {
    fn actor(&self) -> &Network {
        &self.actor.policy.network
    }

    fn head(&self, _: &Space) -> Head {
        self.actor.head.clone()
    }

    fn noise_correlation(&self) -> f64 {
        self.settings.noise_correlation
    }

    fn trainables(&self) -> Trainables {
        self.actor.trainables_with(&self.critics.network, &self.target_critics)
    }

    fn phase(&self) -> Option<u64> {
        Some(self.critics.is_due_next(self.settings.target_update_interval).into())
    }

    fn update(&mut self, batch: &Batch, context: &mut Context<'_>) -> Result<Tensor> {
        let (alpha, backend) = (self.actor.alpha()?, context.backend);
        let (mask, next_mask) = (batch.mask.as_ref(), batch.next_mask.as_ref());
        let proposal = self.actor.propose(self.actor().forward(&batch.obs)?, mask, context)?;

        // Qᵢ → r + d·E[min Q̄ᵢ(s′,a′) − α·ln π(a′|s′)]
        let next = self.actor.propose(self.actor().forward_detached(&batch.next_obs, None)?, next_mask, context)?;
        let [q0, q1] = self.target_critics.forward_detached(&batch.next_obs, next.action())?;
        let target = batch.target(&next.soft_value([&q0, &q1], &alpha, backend)?)?;
        let td_error = self.critics.fit_twins(batch, &target, 0.5, context)?;

        // π climbs E[min Qᵢ(s,a) − α·ln π(a|s)]
        let [q0, q1] = proposal.judged_by(&self.critics.network, &batch.obs)?;
        self.actor.improve(&proposal, &proposal.soft_value([&q0, &q1], &alpha, backend)?, mask, context)?;

        self.settings.move_target(&self.target_critics, &self.critics)?;
        Ok(td_error)
    }
}

impl Persist for Sac {
    fn persist(&mut self, archive: &mut Archive<'_>) -> tallow_core::Result<()> {
        archive.parts([&mut self.target_critics, &mut self.actor, &mut self.critics.optimizer])
    }
}
