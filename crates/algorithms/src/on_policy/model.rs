use std::cell::RefCell;

use tallow_core::{Archive, Persist, check, mean_and_variance};
use tallow_models::candle_core::TensorId;
use tallow_models::loss::sum_of_means;
use tallow_models::{
    Head, Init, Inputs, Network, NetworkPolicy, Optimizer, Result, Tensor, Trainable, Var, mean_value, values,
};

use super::distribution::{Distribution, Family};
use super::{ActorCriticSettings, Experience, OnPolicySettings, Rows};
use crate::{Context, Setup, Trainables};

/// The actor, the critic if there is one, and the optimizer of both.
pub struct Model {
    pub(crate) network: Network,
    pub(crate) head: Head,
    family: Family,
    pub(crate) log_std: Option<Var>,
    pub(crate) optimizer: Optimizer,
    pub(super) ent_coef: f64,
    pub(super) vf_coef: f64,
    /// The input and the outputs of the latest pass since the last step.
    latest_pass: RefCell<Option<(TensorId, [Tensor; 2])>>,
}

/// The terms of one batch's loss.
pub(crate) struct Terms {
    /// The policy's objective, which is climbed.
    pub objective: Tensor,
    /// The tag under which its negative is logged.
    pub tag: &'static str,
    pub value_loss: Option<Tensor>,
    pub policy: Distribution,
}

impl Model {
    pub(super) fn new(
        settings: &OnPolicySettings,
        critic: Option<&ActorCriticSettings>,
        setup: &mut Setup,
    ) -> Result<Self> {
        let (head, log_std) = settings.head(&setup.spaces.action, &setup.backend)?;
        let shape = &settings.network;
        let critic_arch = critic.and_then(|critic| critic.critic_net_arch.as_deref());
        let shares = critic.is_some_and(|critic| critic.shared_trunk) && critic_arch.is_none();
        let (shared, own) = shape.net_arch.split_at(if shares { shape.net_arch.len() } else { 0 });
        let mut architecture = shape.stem(&setup.spaces.obs)?.shared(shared, shape.activation).branch(
            "actor",
            own,
            shape.activation,
            head.outputs(),
        );
        if critic.is_some() {
            architecture = architecture.branch("critic", critic_arch.unwrap_or(own), shape.activation, 1);
        }
        if critic.is_some_and(|critic| !critic.shared_stem && critic.recurrent.is_none()) {
            check::require(
                "shared_stem",
                false,
                architecture.extractors.is_empty(),
                "true for an image beside other parts",
            )?;
            architecture = architecture.unshared();
        }
        if let Some((cell, critic)) = critic.and_then(|critic| critic.recurrent.zip(Some(critic))) {
            let can_share = critic.shared_stem || architecture.chains().count() == 2;
            check::require("shared_stem", false, can_share, "true in a recurrent network")?;
            architecture = architecture.recurrent(cell, critic.recurrent_size);
        }
        let init = if settings.ortho_init { Init::Orthogonal { output_gains: vec![0.01, 1.0] } } else { Init::Uniform };
        let network = setup.network(shape.finish(architecture), &init)?;
        let parts = [Trainable::from(&network)].into_iter().chain(log_std.as_ref().map(Trainable::from));
        let optimizer = Optimizer::new(parts, settings.rule(), &setup.backend)?.clipped(settings.max_grad_norm)?;
        let vf_coef = critic.map_or(0.0, |critic| critic.vf_coef);
        Ok(Self { log_std, ent_coef: settings.ent_coef, vf_coef, ..Self::around(network, head, optimizer)? })
    }

    /// A model that is `network` alone.
    pub(crate) fn around(network: Network, head: Head, optimizer: Optimizer) -> Result<Self> {
        Ok(Self {
            family: Family::new(&head, network.backend())?,
            network,
            head,
            log_std: None,
            optimizer,
            ent_coef: 0.0,
            vf_coef: 0.0,
            latest_pass: RefCell::default(),
        })
    }

    /// The policy in `rows`, from the actor's `output` for them.
    pub(crate) fn distribution(&self, output: &Tensor, rows: &Rows) -> Result<Distribution> {
        self.family.at(output, rows.mask.as_ref(), self.log_std.as_ref())
    }

    /// The actor's output and V(s), with gradients. Until the next step, the same tensor costs no second pass.
    pub(crate) fn outputs(&self, Rows { obs, memory, .. }: &Rows) -> Result<[Tensor; 2]> {
        let known = self.latest_pass.take().filter(|(input, _)| *input == obs.id());
        let [output, value] =
            known.map_or_else(|| self.network.forward_with(obs, memory.as_ref()), |(_, outputs)| Ok(outputs))?;
        self.latest_pass.replace(Some((obs.id(), [output.clone(), value.clone()])));
        Ok([output, value])
    }

    /// Gives `policy` the standard deviations that have been learned.
    pub(super) fn share_deviations(&self, policy: &mut NetworkPolicy) -> Result<()> {
        let Some(log_std) = &self.log_std else { return Ok(()) };
        policy.deviations_mut().zip(values(log_std)?).for_each(|(deviation, log_std)| *deviation = log_std.exp());
        Ok(())
    }

    /// V(s) for each observation that targets bootstrap from, without a gradient.
    pub(crate) fn final_values(&self, experience: &Experience<'_>) -> Result<Vec<f32>> {
        self.network
            .forward_detached(&experience.final_obs, experience.final_memory())
            .and_then(|[_, value]| values(&value))
    }

    pub(super) fn trainables(&self) -> Trainables {
        let log_std = self.log_std.iter().map(|variable| ("policy", "log_std", variable.into()));
        log_std.chain([("policy", "", (&self.network).into())]).collect()
    }

    pub(crate) fn updates(&self) -> u64 {
        self.optimizer.steps()
    }

    /// −objective + c·value loss − β·entropy
    fn loss(&self, Terms { objective, value_loss, policy, .. }: &Terms) -> Result<Tensor> {
        let (backend, gain) = (self.network.backend(), (-1.0, objective));
        let entropy = (self.ent_coef != 0.0).then(|| policy.entropy()).transpose()?;
        match (
            value_loss.as_ref().map(|loss| (self.vf_coef, loss)),
            entropy.as_ref().map(|entropy| (-self.ent_coef, entropy)),
        ) {
            (Some(value), Some(entropy)) => sum_of_means([gain, value, entropy], backend),
            (Some(other), None) | (None, Some(other)) => sum_of_means([gain, other], backend),
            (None, None) => sum_of_means([gain], backend),
        }
    }

    /// Logs `terms`, takes one step down their loss, and returns that.
    pub(crate) fn step(&mut self, terms: &Terms, context: &mut Context<'_>) -> Result<Tensor> {
        self.log(terms, context)?;
        self.latest_pass.take();
        let loss = self.loss(terms)?;
        self.optimizer.minimize(&loss, context.learning_rate).map(|()| loss)
    }

    /// Takes a step on the `terms` of some `data`, whose work depends on nothing but the number of its `rows`.
    pub(crate) fn fit<I: Inputs>(
        &mut self,
        data: &I,
        rows: usize,
        terms: fn(&Self, &I) -> Result<Terms>,
        context: &mut Context<'_>,
    ) -> Result<()> {
        // Memory from before a repeated update must not be freed within it.
        let _earlier = self.latest_pass.borrow().clone();
        let outcome = context.repeat(Some(rows as u64), data, |data, context| self.step(&terms(self, data)?, context));
        self.latest_pass.take();
        outcome.map(drop)
    }

    /// Logs the losses and the gradient of the policy term. Call this before the step.
    pub(crate) fn log(&self, terms: &Terms, context: &mut Context<'_>) -> Result<()> {
        if !context.is_logged() {
            return Ok(());
        }
        let entropy = mean_value(&terms.policy.entropy()?)?;
        context.log(terms.tag, &terms.objective.neg()?)?;
        terms.value_loss.iter().try_for_each(|loss| context.log("train/value_loss", loss))?;
        context.log("train/loss", &self.loss(terms)?)?;
        terms.policy.deviations()?.iter().try_for_each(|deviations| context.log("train/std", deviations))?;

        let store = terms.objective.backward()?;
        let mut gradient = self.network.gradient_values(&store, 1)?;
        if let Some(of_log_std) = self.log_std.as_ref().and_then(|variable| store.get(variable)) {
            gradient.extend(values(of_log_std)?);
        }
        let (mean, variance) = mean_and_variance(gradient.iter().copied());
        let scalars = [
            ("train/entropy_loss", -entropy),
            ("train/entropy", entropy),
            ("train/grad_rms", (variance + mean * mean).sqrt()),
            ("train/grad_max", gradient.iter().fold(0.0, |most, value| value.abs().max(most)).into()),
            ("train/grad_variance", variance),
        ];
        scalars.into_iter().try_for_each(|(tag, value)| context.log_with(tag, || Ok(value)))
    }
}

impl Persist for Model {
    fn persist(&mut self, archive: &mut Archive<'_>) -> tallow_core::Result<()> {
        self.optimizer.persist(archive)
    }
}
