use tallow_core::{Archive, Persist, mean_and_variance};
use tallow_models::loss::sum_of_means;
use tallow_models::{Architecture, Captures, Init, Network, Optimizer, Result, Tensor, Trainable, mean_value, values};

use super::distribution::{Distribution, Head};
use super::{ActorCriticSettings, OnPolicySettings};
use crate::{Context, Setup};

/// The actor, the critic if there is one, and the optimizer of both.
pub struct Model {
    pub(crate) network: Network,
    pub(crate) head: Head,
    optimizer: Optimizer,
    ent_coef: f64,
    vf_coef: f64,
    captures: Captures,
}

/// The terms of one batch's loss.
pub(crate) struct Terms {
    /// The policy's objective, which is climbed.
    pub objective: Tensor,
    pub value_loss: Option<Tensor>,
    pub policy: Distribution,
}

impl Model {
    pub(super) fn new(
        settings: &OnPolicySettings,
        critic: Option<&ActorCriticSettings>,
        setup: &mut Setup,
    ) -> Result<Self> {
        let (head, shape) = (Head::new(settings, &setup.spaces.action, &setup.backend)?, &settings.network);
        let (shared, own) = shape.net_arch.split_at(if critic.is_some_and(|critic| critic.shared_trunk) {
            shape.net_arch.len()
        } else {
            0
        });
        let mut architecture = Architecture::with_stem(&setup.spaces.obs, shape.stem)?
            .shared(shared, shape.activation)
            .branch("actor", own, shape.activation, head.outputs(&setup.spaces.action));
        if critic.is_some() {
            architecture = architecture.branch("critic", own, shape.activation, 1);
        }
        let init = if settings.ortho_init { Init::Orthogonal { output_gains: vec![0.01, 1.0] } } else { Init::Uniform };
        let network = setup.network(architecture, &init)?;
        let parts = [Trainable::from(&network)].into_iter().chain(head.log_std().map(Trainable::from));
        let optimizer = Optimizer::new(parts, settings.rule(), &setup.backend)?.clipped(settings.max_grad_norm)?;
        Ok(Self {
            network,
            head,
            optimizer,
            ent_coef: settings.ent_coef,
            vf_coef: critic.map_or(0.0, |critic| critic.vf_coef),
            captures: Captures::default(),
        })
    }

    pub(crate) fn distribution(&self, output: Tensor) -> Result<Distribution> {
        self.head.distribution(output, self.network.backend())
    }

    /// V(s) for each row, without a gradient.
    pub(crate) fn values(&self, obs: &Tensor) -> Result<Vec<f32>> {
        self.network.forward_detached(obs, None).and_then(|[_, value]| values(&value))
    }

    pub(crate) fn updates(&self) -> u64 {
        self.optimizer.steps()
    }

    /// −objective + c·value loss − β·entropy
    fn loss(&self, Terms { objective, value_loss, policy }: &Terms) -> Result<Tensor> {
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

    pub(crate) fn step(&mut self, terms: &Terms, context: &Context<'_>) -> Result<()> {
        self.optimizer.minimize(&self.loss(terms)?, context.learning_rate)
    }

    /// Takes a step as a captured graph. The first of `data` is the network's input, and `terms` gets its outputs.
    pub(crate) fn replay<const N: usize>(
        &mut self,
        data: &[Tensor; N],
        context: &mut Context<'_>,
        terms: fn(&Self, [Tensor; 2], &[Tensor; N]) -> Result<Terms>,
    ) -> Result<()> {
        let (rows, mut captures) = (data[0].dim(0)? as u64, std::mem::take(&mut self.captures));
        captures.run(rows, data.each_ref(), &mut context.host(), |data, host| {
            let loss = self.loss(&terms(self, self.network.forward(&data[0])?, &data)?)?;
            self.optimizer.minimize(&loss, host.learning_rate)?;
            Ok(loss)
        })?;
        self.captures = captures;
        Ok(())
    }

    /// Logs the losses and the gradient of the policy term. Call this before the step.
    pub(crate) fn log(&self, terms: &Terms, policy_loss_tag: &str, context: &mut Context<'_>) -> Result<()> {
        if !context.is_logged() {
            return Ok(());
        }
        let entropy = mean_value(&terms.policy.entropy()?)?;
        context.log(policy_loss_tag, &terms.objective.neg()?)?;
        terms.value_loss.iter().try_for_each(|loss| context.log("train/value_loss", loss))?;
        context.log("train/loss", &self.loss(terms)?)?;
        if let Distribution::Gaussian(policy) = &terms.policy {
            context.log("train/std", &policy.log_std.exp()?)?;
        }

        let store = terms.objective.backward()?;
        let mut gradient = self.network.gradient_values(&store, 1)?;
        if let Some(of_log_std) = self.head.log_std().and_then(|variable| store.get(variable)) {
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
        self.optimizer.persist(archive)?;
        Ok(self.head.refresh()?)
    }
}
