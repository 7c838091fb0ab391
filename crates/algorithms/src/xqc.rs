//! XQC (Palenicek et al. 2025): soft actor-critic whose critics are well conditioned, through batch normalisation,
//! weights of unit length, and a cross-entropy loss on the distribution of returns.
//!
//! The defaults are far smaller than the paper's, to suit a CPU.
//! The temperature's loss and the floor under ln σ are SAC's, and rewards are scaled so that returns fit the atoms.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tallow_core::{Archive, Auto, Persist, Space, Spaces, check};
use tallow_models::distribution::{Atoms, Categorical, SquashedSample};
use tallow_models::loss::sum_of_means;
use tallow_models::{Activation, Head, Init, Network, Result, Tensor};

use crate::off_policy::{Batch, Learner, OffPolicy, OffPolicySettings};
use crate::soft::{Proposal, SoftActor, Temperature};
use crate::trained::Trained;
use crate::{Algorithm, Context, NetworkSettings, Setup, Trainables};

/// The settings of XQC. Its chains are `actor` and the twin `critic`. `layer_norm` takes batch normalisation's place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct XqcSettings {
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
    /// The entropy that a learned temperature aims for; `auto` is −dim(A) / 2.
    pub target_entropy: Auto<f64>,
    /// Updates of the critics for each one of the actor and the temperature.
    pub policy_delay: u64,
    /// The number of returns to which a critic gives a chance.
    pub atoms: usize,
    /// The largest of those, in scaled rewards. The smallest is its negative.
    pub value_bound: f64,
    /// The correlation of continuous exploration noise from one step to the next.
    pub noise_correlation: f64,
}

impl Default for XqcSettings {
    fn default() -> Self {
        Self {
            off_policy: OffPolicySettings {
                learning_rate: 1e-3.into(),
                batch_size: 128,
                learning_starts: 5_000,
                ..Default::default()
            },
            network: NetworkSettings::new(&[128, 128], Activation::Relu),
            critic_net_arch: None,
            ent_coef: Auto::Auto,
            initial_ent_coef: 0.01,
            target_entropy: Auto::Auto,
            policy_delay: 3,
            atoms: 51,
            value_bound: 5.0,
            noise_correlation: 0.0,
        }
    }
}

impl Algorithm for XqcSettings {
    type Agent = OffPolicy<Xqc>;

    fn for_spaces(spaces: &Spaces) -> Self {
        let mut settings = Self::default();
        settings.network.adapt_to_images(spaces);
        settings
    }

    fn build(&self, setup: Setup) -> Result<Self::Agent> {
        OffPolicy::new(setup, &self.off_policy, &self.network, |setup| Xqc::new(self, setup))
    }
}

/// The learner of XQC.
pub struct Xqc {
    settings: XqcSettings,
    atoms: Atoms,
    actor: SoftActor,
    pub(crate) critics: Trained,
    pub(crate) target_critics: Network,
}

/// A network that normalises its input and each hidden layer, and whose units have weights of length 1.
fn conditioned(
    shape: &NetworkSettings,
    side_inputs: usize,
    heads: &[(&str, usize)],
    setup: &mut Setup,
) -> Result<Trained> {
    let architecture = shape.architecture(&setup.spaces.obs, side_inputs, heads)?;
    let architecture = if shape.layer_norm { architecture } else { architecture.batch_normalized() };
    let trained = Trained::from_architecture(architecture, &Init::Orthogonal { output_gains: Vec::new() }, setup)?;
    trained.network.normalize_units()?;
    Ok(trained)
}

impl Xqc {
    pub(crate) fn new(settings: &XqcSettings, setup: &mut Setup) -> Result<Self> {
        let &XqcSettings { ent_coef, initial_ent_coef, target_entropy, atoms: count, .. } = settings;
        let (batch_size, width) = (settings.off_policy.batch_size, setup.spaces.action.width());
        setup.require_continuous("XQC")?;
        check::require("batch_size", batch_size, batch_size > 1, "at least 2, for a batch to have a variance")?;
        check::nonzero("policy_delay", settings.policy_delay)?;
        setup.memory.reserve_batch("`batch_size`", 2 * batch_size)?;
        let atoms = Atoms::new(count, settings.value_bound, &setup.backend)?;

        let target_entropy = target_entropy.fixed().unwrap_or(-0.5 * width as f64).into();
        let temperature = Temperature { ent_coef, initial_ent_coef, target_entropy };
        let actor = SoftActor::new(temperature, setup, |heads, setup| conditioned(&settings.network, 0, heads, setup))?;
        let shape = settings.network.with_net_arch(settings.critic_net_arch.as_ref());
        let critics = conditioned(&shape, width, &[("critic0", count), ("critic1", count)], setup)?;
        Ok(Self { settings: settings.clone(), atoms, actor, target_critics: critics.network.deep_copy()?, critics })
    }

    /// Both critics' distributions, for half of the rows of their `logits`: 0 for (s,a), or 1 for (s′,a′).
    fn returns(&self, logits: &[Tensor; 2], half: usize) -> Result<[Categorical; 2]> {
        let rows = logits[0].dim(0)? / 2;
        let of = |logits: &Tensor| self.atoms.distribution(&logits.narrow(0, half * rows, rows)?);
        Ok([of(&logits[0])?, of(&logits[1])?])
    }

    /// m, the distribution of r + d·(z − α·ln π(a′|s′)) on the atoms, with z from the target critic whose mean is lower.
    fn td_target(&self, batch: &Batch, next: &SquashedSample, [first, second]: [Categorical; 2]) -> Result<Tensor> {
        let is_second = self.atoms.mean(&second)?.lt(&self.atoms.mean(&first)?)?;
        let lower = is_second.broadcast_as(first.log_probs.shape())?.where_cond(&second.log_probs, &first.log_probs)?;
        let soft_values = self.atoms.values().broadcast_sub(&next.log_prob.broadcast_mul(&self.actor.alpha()?)?)?;
        self.atoms.project(&lower, &batch.target(&soft_values)?)
    }

    /// −Σᵢ mean w·Σ m·ln pᵢ(z|s,a)
    fn critic_loss(&self, [first, second]: &[Categorical; 2], target: &Tensor, weight: &Tensor) -> Result<Tensor> {
        let loss = |returns| self.atoms.cross_entropy(returns, target, weight);
        sum_of_means([(1.0, &loss(first)?), (1.0, &loss(second)?)], self.target_critics.backend())
    }

    /// π climbs E[min Qᵢ(s,a) − α·ln π(a|s)]. It uses the batch's statistics, and the critics their running ones.
    fn improve_actor(&mut self, obs: &Tensor, context: &mut Context<'_>) -> Result<()> {
        let proposal = self.actor.propose(self.actor().in_training().forward(obs)?, None, context)?;
        let logits = proposal.judged_by(&self.critics.network, obs)?;
        let [q0, q1] = logits.map(|logits| self.atoms.mean(&self.atoms.distribution(&logits)?));
        let soft_value = proposal.soft_value([&q0?, &q1?], &self.actor.alpha()?, context.backend)?;
        self.actor.improve(&proposal, &soft_value, None, context)?;
        self.constrain_actor()
    }
}

impl Learner for Xqc {
    fn actor(&self) -> &Network {
        &self.actor.policy.network
    }

    fn head(&self, _: &Space) -> Head {
        self.actor.head.clone()
    }

    fn noise_correlation(&self) -> f64 {
        self.settings.noise_correlation
    }

    fn value_bound(&self) -> Option<f64> {
        Some(self.settings.value_bound)
    }

    fn trainables(&self) -> Trainables {
        self.actor.trainables_with(&self.critics.network, &self.target_critics)
    }

    fn constrain_actor(&self) -> Result<()> {
        self.actor().normalize_units()
    }

    fn phase(&self) -> Option<u64> {
        Some(self.critics.is_due_next(self.settings.policy_delay).into())
    }

    fn update(&mut self, batch: &Batch, context: &mut Context<'_>) -> Result<Tensor> {
        let [output] = self.actor().forward_detached(&batch.next_obs, None)?;
        let next = SquashedSample::new(&output, &context.noise(batch.action.shape())?, context.backend)?;

        // (s,a) and (s′,a′) pass as one batch, so that both are normalised by the same statistics (Bhatt et al. 2024).
        let obs = Tensor::cat(&[&batch.obs, &batch.next_obs], 0)?;
        let action = Tensor::cat(&[&batch.action, &next.action], 0)?;
        let next_returns =
            self.returns(&self.target_critics.in_training().forward_detached(&obs, Some(&action))?, 1)?;
        let returns = self.returns(&self.critics.network.in_training().forward_with(&obs, Some(&action))?, 0)?;

        let target = self.td_target(batch, &next, next_returns)?;
        let loss = self.critic_loss(&returns, &target, &batch.weight)?;
        self.critics.optimizer.minimize(&loss, context.learning_rate)?;
        self.critics.network.normalize_units()?;
        self.target_critics.follow(&self.critics.network, self.settings.off_policy.tau)?;

        let q = self.atoms.mean(&returns[0])?.detach();
        context.log("train/critic_loss", &loss)?;
        context.log("train/mean_q", &q)?;
        self.actor.log(&Proposal::Drawn(next), context)?;
        if self.critics.optimizer.steps().is_multiple_of(self.settings.policy_delay) {
            self.improve_actor(&batch.obs, &mut context.logged_if(false))?;
        }
        Ok((target.broadcast_mul(self.atoms.values())?.sum_keepdim(1)? - q)?)
    }
}

impl Persist for Xqc {
    fn persist(&mut self, archive: &mut Archive<'_>) -> tallow_core::Result<()> {
        archive.expect("value_bound", &self.settings.value_bound)?;
        archive.parts([&mut self.target_critics, &mut self.actor, &mut self.critics.optimizer])
    }
}
