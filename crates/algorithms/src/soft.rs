//! The parts of soft actor-critic, shared by its two forms and XQC, and by discrete and continuous actions.

use tallow_core::{Archive, Auto, Persist, Space, check};
use tallow_models::distribution::{Categorical, SquashedSample};
use tallow_models::formula::{each, mean};
use tallow_models::loss::{soft_minimum, sum_of_means, weighted_mean};
use tallow_models::{Backend, Head, Network, Optimizer, Result, Rule, Tensor, Var};

use crate::trained::Trained;
use crate::{Context, Setup, Trainables};

/// The default target entropy for discrete actions, as a share of ln|A|.
/// The often-quoted 0.98 allows hardly any preference, so α grows without bound.
const DISCRETE_ENTROPY_SHARE: f64 = 0.5;

/// What the policy would do in each state: every discrete action with its chance, or one continuous draw.
pub enum Proposal {
    Every(Categorical),
    Drawn(SquashedSample),
}

impl Proposal {
    /// The critics' side input.
    pub fn action(&self) -> Option<&Tensor> {
        if let Self::Drawn(sample) = self { Some(&sample.action) } else { None }
    }

    /// Both critics' values, with a gradient only where one can flow on to the policy.
    pub fn judged_by(&self, critics: &Network, obs: &Tensor) -> Result<[Tensor; 2]> {
        self.action()
            .map_or_else(|| critics.forward_detached(obs, None), |action| critics.forward_with(obs, Some(action)))
    }

    /// E[min Qᵢ(s,a) − α·ln π(a|s)], from the critics' values of this proposal.
    pub fn soft_value(&self, q: [&Tensor; 2], alpha: &Tensor, backend: &Backend) -> Result<Tensor> {
        match self {
            // Each critic divides its value between an action's indices in its own way, so only their sums compare.
            Self::Every(policy) if policy.choices().sizes().len() > 1 => {
                let [q0, q1] = [policy.expectation(q[0])?, policy.expectation(q[1])?];
                soft_minimum([&q0, &q1], &policy.expectation(&policy.log_probs)?, alpha, backend)
            }
            Self::Every(policy) => policy.expectation(&soft_minimum(q, &policy.log_probs, alpha, backend)?),
            Self::Drawn(sample) => soft_minimum(q, &sample.log_prob, alpha, backend),
        }
    }

    /// E[−ln π(a|s)] over the batch, as a `[1, 1]` without a gradient.
    fn entropy(&self) -> Result<Tensor> {
        let (terms, sign) = match self {
            Self::Every(policy) => (policy.entropy()?.detach(), 1.0),
            Self::Drawn(sample) => (sample.log_prob.detach(), -1.0),
        };
        Ok(each([&mean(&terms)?.reshape((1, 1))?], |[mean]| mean * sign)?)
    }
}

/// The settings of α.
#[derive(Clone, Copy)]
pub struct Temperature {
    pub ent_coef: Auto<f64>,
    pub initial_ent_coef: f64,
    pub target_entropy: Auto<f64>,
}

/// The stochastic policy and its temperature α.
pub struct SoftActor {
    pub policy: Trained,
    pub head: Head,
    pub log_alpha: Var,
    /// The target entropy and α's optimizer, if α is learned.
    tuning: Option<(f64, Optimizer)>,
}

impl SoftActor {
    /// `make_policy` builds a network with the given heads.
    pub fn new(
        temperature: Temperature,
        setup: &mut Setup,
        make_policy: impl FnOnce(&[(&str, usize)], &mut Setup) -> Result<Trained>,
    ) -> Result<Self> {
        let (action_space, backend) = (&setup.spaces.action, &setup.backend);
        temperature.ent_coef.fixed().map_or(Ok(()), |alpha| check::non_negative("ent_coef", alpha))?;
        check::positive("initial_ent_coef", temperature.initial_ent_coef)?;
        let alpha = temperature.ent_coef.fixed().unwrap_or(temperature.initial_ent_coef);
        let log_alpha = Var::from_tensor(&backend.tensor(&[alpha.ln() as f32], (1, 1))?)?;
        let target_entropy = target_entropy(temperature.target_entropy, action_space)?;
        let tuning = match temperature.ent_coef {
            Auto::Auto => Some((target_entropy, Optimizer::new([&log_alpha], Rule::adam(1e-8), backend)?)),
            Auto::Fixed(_) => None,
        };
        let head = Head::stochastic(action_space);
        Ok(Self { policy: make_policy(&[("actor", head.outputs())], setup)?, head, log_alpha, tuning })
    }

    /// The proposal that the policy network's `output` stands for.
    pub fn propose(&self, [output]: [Tensor; 1], mask: Option<&Tensor>, context: &mut Context<'_>) -> Result<Proposal> {
        if let Some(choices) = &self.policy.choices {
            return choices.softmax(&output, mask).map(Proposal::Every);
        }
        let noise = context.noise((output.dim(0)?, output.dim(1)? / 2))?;
        Ok(Proposal::Drawn(SquashedSample::new(&output, &noise, context.backend)?))
    }

    pub fn trainables(&self) -> Trainables {
        vec![("policy", "", (&self.policy.network).into()), ("temperature", "log_ent_coef", (&self.log_alpha).into())]
    }

    /// Its own, and those of its twin critics and their targets.
    pub fn trainables_with(&self, critics: &Network, targets: &Network) -> Trainables {
        [self.trainables(), vec![("critics", "", critics.into()), ("target", "", targets.into())]].concat()
    }

    pub fn alpha(&self) -> Result<Tensor> {
        Ok(each([&self.log_alpha.detach()], |[log_alpha]| log_alpha.exp())?)
    }

    pub fn log(&self, proposal: &Proposal, context: &mut Context<'_>) -> Result<()> {
        if context.is_logged() {
            context.log("train/ent_coef", &self.alpha()?)?;
            context.log("train/entropy", &proposal.entropy()?)?;
        }
        Ok(())
    }

    /// The actor climbs `soft_value`, and ln α descends ln α·(entropy − target).
    ///
    /// Under masks the target shrinks with the entropy of random legal actions, or no policy might reach it.
    pub fn improve(
        &mut self,
        proposal: &Proposal,
        soft_value: &Tensor,
        mask: Option<&Tensor>,
        context: &mut Context<'_>,
    ) -> Result<()> {
        let loss = sum_of_means([(-1.0, soft_value)], context.backend)?;
        self.policy.optimizer.minimize(&loss, context.learning_rate)?;
        context.log("train/actor_loss", &loss)?;
        self.log(proposal, context)?;
        if let Some((target, optimizer)) = &mut self.tuning {
            let excess = match mask.zip(self.policy.choices.as_ref()) {
                Some((mask, choices)) => {
                    let share = *target / uniform_entropy(choices.sizes()).max(f64::MIN_POSITIVE);
                    (proposal.entropy()? - (Proposal::Every(choices.softmax(mask, None)?).entropy()? * share)?)?
                }
                None => each([&proposal.entropy()?], |[entropy]| entropy - *target)?,
            };
            let loss = weighted_mean(&self.log_alpha, &excess, context.backend)?;
            optimizer.minimize(&loss, context.learning_rate)?;
            context.log("train/ent_coef_loss", &loss)?;
        }
        Ok(())
    }
}

fn uniform_entropy(choices: &[usize]) -> f64 {
    choices.iter().map(|&count| (count as f64).ln()).sum()
}

/// Refuses a target that no policy can have, since α would chase it for ever.
fn target_entropy(setting: Auto<f64>, space: &Space) -> tallow_core::Result<f64> {
    let width = space.width() as f64;
    let (default, lowest, highest) = match space.is_discrete().then(|| uniform_entropy(&space.choice_counts())) {
        Some(uniform) => (DISCRETE_ENTROPY_SHARE * uniform, 0.0, uniform),
        None => (-width, -50.0 * width, width * 2_f64.ln()),
    };
    let Auto::Fixed(target) = setting else { return Ok(default) };
    let range = format!("above {lowest} and below {highest:.4}, the entropy of random actions");
    check::require("target_entropy", target, lowest < target && target < highest, &range)?;
    Ok(target)
}

impl Persist for SoftActor {
    fn persist(&mut self, archive: &mut Archive<'_>) -> tallow_core::Result<()> {
        self.policy.optimizer.persist(archive)?;
        self.tuning.as_mut().map_or(Ok(()), |(_, optimizer)| optimizer.persist(archive))
    }
}
