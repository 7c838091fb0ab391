use tallow_models::distribution::{Categorical, Gaussian, softplus};
use tallow_models::{Backend, Factor, Head, Result, Tensor, Var};

/// The policy in each state of a batch.
pub(crate) enum Distribution {
    Categorical(Categorical),
    Gaussian(Gaussian),
}

impl Distribution {
    /// The distribution that `output` stands for. If that has no gradient, later training does not change it.
    pub fn new(head: &Head, output: Tensor, log_std: Option<&Var>, backend: &Backend) -> Result<Self> {
        let (mean, log_std) = match (&head.factors()[0], log_std) {
            (&Factor::Softplus { width }, _) => {
                let variance = softplus(&output.narrow(1, width, width)?)?.maximum(Factor::MIN_VARIANCE)?;
                (output.narrow(1, 0, width)?.tanh()?, (variance.log()? * 0.5)?)
            }
            (_, Some(variable)) if output.track_op() => (output, variable.as_tensor().clone()),
            (_, Some(variable)) => (output, variable.detach().force_contiguous()?),
            (_, None) => return Ok(Self::Categorical(Categorical::new(&output, backend)?)),
        };
        Ok(Self::Gaussian(Gaussian::new(mean, log_std, backend)?))
    }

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
    use tallow_core::{Seed, Space, Spaces};
    use tallow_models::mean_value;

    use super::*;
    use crate::on_policy::{GaussianHead, OnPolicySettings};

    #[test]
    fn actions_are_drawn_from_the_distribution_that_is_learned() {
        let (backend, mut rng, rows) = (Backend::cpu(), Seed(0).rng(), 50_000);
        let continuous = Space::symmetric(&[1.0, 1.0]);
        for (space, gaussian_head) in [
            (Space::Discrete(3), GaussianHead::LogStd),
            (continuous.clone(), GaussianHead::LogStd),
            (continuous, GaussianHead::Softplus),
        ] {
            let settings = OnPolicySettings { gaussian_head, log_std_init: -0.7, ..Default::default() };
            let (head, log_std) = settings.head(&space, &backend).unwrap();
            let output = &[1.5, -0.4, 0.3, -20.0][..head.outputs()];
            let mut actions = vec![0.0; rows * space.width()];
            actions.chunks_mut(space.width()).for_each(|action| head.draw(output, &mut rng, action));

            // Draws from the right distribution have a mean log-density of minus its entropy.
            let outputs = backend.tensor(&output.repeat(rows), (rows, output.len())).unwrap();
            let policy = Distribution::new(&head, outputs, log_std.as_ref(), &backend).unwrap();
            let actions = crate::player::action_tensor(&actions, &Spaces::new(space.clone(), space), &backend).unwrap();
            let gap = mean_value(&policy.log_prob(&actions).unwrap()).unwrap()
                + mean_value(&policy.entropy().unwrap()).unwrap();
            assert!(gap.abs() < 0.02, "{gaussian_head:?}: {gap}");
        }
    }
}
