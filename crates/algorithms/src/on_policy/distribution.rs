use tallow_core::{Rng, Space};
use tallow_models::distribution::{Categorical, Gaussian, softplus};
use tallow_models::{Backend, Result, Tensor, Var, values};

use super::{GaussianHead, OnPolicySettings};

/// The floor under a softplus variance, which keeps the log-density finite.
const MIN_VARIANCE: f32 = 1e-3;

/// How the actor's outputs are read as a distribution.
pub(crate) enum Head {
    Categorical,
    /// The variable, and a copy of e^variable for acting.
    LogStd(Var, Vec<f32>),
    Softplus,
}

impl Head {
    pub fn new(settings: &OnPolicySettings, action: &Space, backend: &Backend) -> Result<Self> {
        let mut head = match (action, settings.gaussian_head) {
            (Space::Discrete(_), _) => Self::Categorical,
            (_, GaussianHead::Softplus) => Self::Softplus,
            (_, GaussianHead::LogStd) => {
                let initial =
                    backend.tensor(&vec![settings.log_std_init as f32; action.width()], (1, action.width()))?;
                Self::LogStd(Var::from_tensor(&initial)?, Vec::new())
            }
        };
        head.refresh()?;
        Ok(head)
    }

    pub fn outputs(&self, action: &Space) -> usize {
        action.units() * if let Self::Softplus = self { 2 } else { 1 }
    }

    pub fn log_std(&self) -> Option<&Var> {
        if let Self::LogStd(variable, _) = self { Some(variable) } else { None }
    }

    /// Must follow any change to the variable.
    pub fn refresh(&mut self) -> Result<()> {
        if let Self::LogStd(variable, deviations) = self {
            *deviations = values(variable)?.into_iter().map(f32::exp).collect();
        }
        Ok(())
    }

    /// Draws one action, unclipped, from one row of outputs.
    pub fn draw(&self, output: &[f32], rng: &mut Rng, action: &mut [f32]) {
        match self {
            Self::Categorical => action[0] = Categorical::draw(output, rng) as f32,
            Self::LogStd(_, deviations) => {
                action
                    .iter_mut()
                    .zip(output)
                    .zip(deviations)
                    .for_each(|((action, mean), deviation)| *action = mean + deviation * rng.normal());
            }
            Self::Softplus => {
                let (means, spreads) = output.split_at(action.len());
                for ((action, mean), spread) in action.iter_mut().zip(means).zip(spreads) {
                    let variance = spread.max(0.0) + (-spread.abs()).exp().ln_1p();
                    *action = mean.tanh() + variance.max(MIN_VARIANCE).sqrt() * rng.normal();
                }
            }
        }
    }

    /// The distribution that `output` stands for. If that has no gradient, later training does not change it.
    pub fn distribution(&self, output: Tensor, backend: &Backend) -> Result<Distribution> {
        let (mean, log_std) = match self {
            Self::Categorical => return Ok(Distribution::Categorical(Categorical::new(&output, backend)?)),
            Self::LogStd(variable, _) if output.track_op() => (output, variable.as_tensor().clone()),
            Self::LogStd(variable, _) => (output, variable.detach().copy()?),
            Self::Softplus => {
                let width = output.dim(1)? / 2;
                let variance = softplus(&output.narrow(1, width, width)?)?.maximum(MIN_VARIANCE)?;
                (output.narrow(1, 0, width)?.tanh()?, (variance.log()? * 0.5)?)
            }
        };
        Ok(Distribution::Gaussian(Gaussian::new(mean, log_std, backend)?))
    }
}

/// The policy in each state of a batch.
pub(crate) enum Distribution {
    Categorical(Categorical),
    Gaussian(Gaussian),
}

impl Distribution {
    pub fn log_prob(&self, action: &Tensor) -> Result<Tensor> {
        match self {
            Self::Categorical(policy) => policy.log_prob(action),
            Self::Gaussian(policy) => policy.log_prob(action),
        }
    }

    pub fn entropy(&self) -> Result<Tensor> {
        match self {
            Self::Categorical(policy) => policy.entropy(),
            Self::Gaussian(policy) => policy.entropy(),
        }
    }

    /// KL(self ‖ other).
    pub fn divergence(&self, other: &Self) -> Result<Tensor> {
        match (self, other) {
            (Self::Categorical(policy), Self::Categorical(other)) => policy.divergence(other),
            (Self::Gaussian(policy), Self::Gaussian(other)) => policy.divergence(other),
            _ => unreachable!("a policy's head never changes"),
        }
    }
}

#[cfg(test)]
mod tests {
    use tallow_core::Seed;
    use tallow_models::mean_value;

    use super::*;

    #[test]
    fn actions_are_drawn_from_the_distribution_that_is_learned() {
        let (backend, mut rng, rows) = (Backend::cpu(), Seed(0).rng(), 50_000);
        let continuous = Space::symmetric(&[1.0, 1.0]);
        for (space, gaussian_head) in [
            (Space::Discrete(3), GaussianHead::LogStd),
            (continuous.clone(), GaussianHead::LogStd),
            (continuous, GaussianHead::Softplus),
        ] {
            let head = Head::new(
                &OnPolicySettings { gaussian_head, log_std_init: -0.7, ..Default::default() },
                &space,
                &backend,
            )
            .unwrap();
            let output = &[1.5, -0.4, 0.3, -20.0][..head.outputs(&space)];
            let mut actions = vec![0.0; rows * space.width()];
            actions.chunks_mut(space.width()).for_each(|action| head.draw(output, &mut rng, action));

            // Draws from the right distribution have a mean log-density of minus its entropy.
            let policy = head
                .distribution(backend.tensor(&output.repeat(rows), (rows, output.len())).unwrap(), &backend)
                .unwrap();
            let actions =
                crate::context::action_tensor(&actions, &tallow_core::Spaces::new(space.clone(), space), &backend)
                    .unwrap();
            let gap = mean_value(&policy.log_prob(&actions).unwrap()).unwrap()
                + mean_value(&policy.entropy().unwrap()).unwrap();
            assert!(gap.abs() < 0.02, "{gaussian_head:?}: {gap}");
        }
    }
}
