//! Soft actor-critic with a state-value network and its target (Haarnoja et al. 2018).
//!
//! The paper scales rewards and keeps α at 1; here α is the setting, which is equivalent.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tallow_core::{Archive, Auto, Persist, Space, Spaces};
use tallow_models::loss::{squared_error, sum_of_means};
use tallow_models::{Head, Network, Result, Tensor};

use crate::off_policy::{Batch, Learner, OffPolicy};
use crate::soft::SoftActor;
use crate::trained::Trained;
use crate::{Algorithm, Context, SacSettings, Setup, Trainables};

/// The settings of SAC with a value network. Its chains are `actor`, the twin `critic` and `value`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SacVSettings {
    /// SAC's settings. By default the temperature is fixed.
    #[serde(flatten)]
    pub sac: SacSettings,
    /// Let the actor climb the lesser of the two critics, or else the first alone.
    pub actor_uses_min_q: bool,
}

impl Default for SacVSettings {
    fn default() -> Self {
        Self { sac: SacSettings { ent_coef: Auto::Fixed(0.2), ..SacSettings::default() }, actor_uses_min_q: true }
    }
}

impl Algorithm for SacVSettings {
    type Agent = OffPolicy<SacV>;

    fn for_spaces(spaces: &Spaces) -> Self {
        let mut settings = Self::default();
        settings.sac.network.adapt_to_images(spaces);
        settings
    }

    fn build(&self, setup: Setup) -> Result<Self::Agent> {
        OffPolicy::new(setup, &self.sac.off_policy, &self.sac.network, |setup| SacV::new(self, setup))
    }
}

/// The learner of SAC with a value network.
pub struct SacV {
    settings: SacVSettings,
    pub(crate) actor: SoftActor,
    pub(crate) critics: Trained,
    pub(crate) value: Trained,
    pub(crate) target_value: Network,
}

impl SacV {
    pub(crate) fn new(settings: &SacVSettings, setup: &mut Setup) -> Result<Self> {
        let (actor, network) = (settings.sac.actor(setup)?, &settings.sac.critic_network());
        let (critics, value) =
            (Trained::twin_critics(network, setup)?, Trained::new(network, 0, &[("value", 1)], setup)?);
        Ok(Self { settings: settings.clone(), actor, critics, target_value: value.network.deep_copy()?, value })
    }
}

impl Learner for SacV {
    fn actor(&self) -> &Network {
        &self.actor.policy.network
    }

    fn head(&self, _: &Space) -> Head {
        self.actor.head.clone()
    }

    fn noise_correlation(&self) -> f64 {
        self.settings.sac.noise_correlation
    }

    fn trainables(&self) -> Trainables {
        let networks =
            [("critics", &self.critics.network), ("value", &self.value.network), ("target", &self.target_value)];
        self.actor
            .trainables()
            .into_iter()
            .chain(networks.map(|(group, network)| (group, "", network.into())))
            .collect()
    }

    fn phase(&self) -> Option<u64> {
        Some(self.value.is_due_next(self.settings.sac.target_update_interval).into())
    }

    fn update(&mut self, batch: &Batch, context: &mut Context<'_>) -> Result<Tensor> {
        let (alpha, backend) = (self.actor.alpha()?, context.backend);

        // Qᵢ → r + d·V̄(s′)
        let [next_value] = self.target_value.forward_detached(&batch.next_obs, None)?;
        let td_error = self.critics.fit_twins(batch, &batch.target(&next_value)?, 0.5, context)?;

        // V → E[min Qᵢ(s,a) − α·ln π(a|s)]
        let proposal = self.actor.propose(self.actor().forward(&batch.obs)?, batch.mask.as_ref(), context)?;
        let [q0, q1] = proposal.judged_by(&self.critics.network, &batch.obs)?;
        let soft_value = proposal.soft_value([&q0, &q1], &alpha, backend)?;
        let [value] = self.value.network.forward(&batch.obs)?;
        let loss = sum_of_means([(0.5, &squared_error(&value, &soft_value, Some(&batch.weight), backend)?)], backend)?;
        self.value.optimizer.minimize(&loss, context.learning_rate)?;
        context.log("train/value_loss", &loss)?;

        // π climbs the same expectation, or the one with Q₀ alone.
        let climbed = if self.settings.actor_uses_min_q {
            soft_value
        } else {
            proposal.soft_value([&q0, &q0], &alpha, backend)?
        };
        self.actor.improve(&proposal, &climbed, batch.mask.as_ref(), context)?;

        self.settings.sac.move_target(&self.target_value, &self.value)?;
        Ok(td_error)
    }
}

impl Persist for SacV {
    fn persist(&mut self, archive: &mut Archive<'_>) -> tallow_core::Result<()> {
        archive.parts([&mut self.target_value, &mut self.actor, &mut self.critics.optimizer, &mut self.value.optimizer])
    }
}
