//! The policy in each state of a batch.

use std::ops::Range;

use tallow_models::candle_core::DType;
use tallow_models::distribution::{Categorical, Choices, Gaussian, softplus};
use tallow_models::{Backend, Factor, Head, Result, Tensor, Var, formula};

/// How a head's outputs become a [`Distribution`].
pub(crate) struct Family {
    runs: Vec<Run>,
    backend: Backend,
}

/// Neighbouring factors that are all discrete, or one continuous one.
struct Run {
    factor: Factor,
    choices: Option<Choices>,
    /// Its columns of the outputs, of an action, and of a mask or of ln σ.
    outputs: Range<usize>,
    values: Range<usize>,
    extras: Range<usize>,
}

/// Independent parts, each with its columns of an action.
pub(crate) struct Distribution(Vec<(Range<usize>, Part)>);

enum Part {
    Categorical(Categorical),
    Gaussian(Gaussian),
}

fn columns(matrix: &Tensor, range: &Range<usize>) -> Result<Tensor> {
    Ok(formula::columns(matrix, range.clone())?)
}

impl Family {
    pub fn new(head: &Head, backend: &Backend) -> Result<Self> {
        let (mut outputs, mut values, mut flags, mut deviations) = (0, 0, 0, 0);
        let take = |end: &mut usize, len: usize| std::mem::replace(end, *end + len)..*end;
        let run = |factors: &[Factor]| {
            let sizes: Vec<_> = factors.iter().filter_map(Factor::choices).collect();
            let width = factors.iter().map(Factor::outputs).sum();
            Ok(Run {
                factor: factors[0].clone(),
                choices: (!sizes.is_empty()).then(|| Choices::new(&sizes, backend)).transpose()?,
                outputs: take(&mut outputs, width),
                values: take(&mut values, factors.iter().map(Factor::width).sum()),
                extras: take(if sizes.is_empty() { &mut deviations } else { &mut flags }, width),
            })
        };
        Ok(Self {
            runs: head.factors().chunk_by(Factor::both_choose).map(run).collect::<Result<_>>()?,
            backend: backend.clone(),
        })
    }

    /// The distribution that `output` stands for. If that has no gradient, later training does not change it.
    pub fn at(&self, output: &Tensor, mask: Option<&Tensor>, log_std: Option<&Var>) -> Result<Distribution> {
        let part = |Run { factor, choices, outputs, extras, .. }: &Run| {
            let (own, width) = (columns(output, outputs)?, factor.width());
            let (mean, log_std) = match (choices, log_std) {
                (Some(choices), _) => {
                    let mask = mask.map(|mask| columns(mask, extras)).transpose()?;
                    return choices.softmax(&own, mask.as_ref()).map(Part::Categorical);
                }
                (_, Some(variable)) if output.track_op() => (own, columns(variable, extras)?),
                (_, Some(variable)) => (own, columns(&variable.detach(), extras)?.force_contiguous()?),
                (_, None) => {
                    let variance = softplus(&own.narrow(1, width, width)?)?.maximum(Factor::MIN_VARIANCE)?;
                    (own.narrow(1, 0, width)?.tanh()?, (variance.log()? * 0.5)?)
                }
            };
            Gaussian::new(mean, log_std, &self.backend).map(Part::Gaussian)
        };
        self.runs.iter().map(|run| Ok((run.values.clone(), part(run)?))).collect::<Result<_>>().map(Distribution)
    }
}

fn sum(mut terms: impl Iterator<Item = Result<Tensor>>) -> Result<Tensor> {
    let first = terms.next().expect("an action has a part")?;
    terms.try_fold(first, |sum, term| Ok(sum.broadcast_add(&term?)?))
}

impl Distribution {
    pub fn log_prob(&self, action: &Tensor) -> Result<Tensor> {
        sum(self.0.iter().map(|(values, part)| match part {
            Part::Categorical(policy) => policy.log_prob(&columns(action, values)?.to_dtype(DType::U32)?),
            Part::Gaussian(policy) => policy.log_prob(&columns(action, values)?),
        }))
    }

    pub fn entropy(&self) -> Result<Tensor> {
        sum(self.0.iter().map(|(_, part)| match part {
            Part::Categorical(policy) => policy.entropy(),
            Part::Gaussian(policy) => policy.entropy(),
        }))
    }

    /// KL(self ‖ other).
    pub fn divergence(&self, other: &Self) -> Result<Tensor> {
        sum(self.0.iter().zip(&other.0).map(|((_, own), (_, other))| match (own, other) {
            (Part::Categorical(policy), Part::Categorical(other)) => policy.divergence(other),
            (Part::Gaussian(policy), Part::Gaussian(other)) => policy.divergence(other),
            _ => unreachable!("a policy's head never changes"),
        }))
    }

    /// The standard deviations of its continuous values, if it has any.
    pub fn deviations(&self) -> Result<Option<Tensor>> {
        let log_stds = self
            .0
            .iter()
            .filter_map(|(_, part)| if let Part::Gaussian(policy) = part { Some(&policy.log_std) } else { None });
        let log_stds: Vec<_> = log_stds.collect();
        Ok((!log_stds.is_empty()).then(|| Tensor::cat(&log_stds, 1)?.exp()).transpose()?)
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
        let (indices, bit) = (Space::MultiDiscrete(vec![2, 3]), Space::MultiBinary(1));
        let mixed = Space::dict([("a", continuous.clone()), ("b", indices), ("c", continuous.clone()), ("d", bit)]);
        for (space, gaussian_head) in [
            (Space::Discrete(3), GaussianHead::LogStd),
            (continuous.clone(), GaussianHead::LogStd),
            (continuous.clone(), GaussianHead::Softplus),
            (mixed.clone(), GaussianHead::LogStd),
            (mixed, GaussianHead::Softplus),
        ] {
            let settings = OnPolicySettings { gaussian_head, log_std_init: -0.7, ..Default::default() };
            let (head, log_std) = settings.head(&space, &backend).unwrap();
            let output = &[1.5, -0.4, 0.3, -20.0, 0.7].repeat(3)[..head.outputs()];
            let mut actions = vec![0.0; rows * space.width()];
            actions.chunks_mut(space.width()).for_each(|action| head.draw(output, &mut rng, action));

            // Draws from the right distribution have a mean log-density of minus its entropy.
            let outputs = backend.tensor(&output.repeat(rows), (rows, output.len())).unwrap();
            let policy = Family::new(&head, &backend).unwrap().at(&outputs, None, log_std.as_ref()).unwrap();
            let actions = crate::player::action_tensor(&actions, &Spaces::new(space.clone(), space), &backend).unwrap();
            let gap = mean_value(&policy.log_prob(&actions).unwrap()).unwrap()
                + mean_value(&policy.entropy().unwrap()).unwrap();
            assert!(gap.abs() < 0.03, "{gaussian_head:?}: {gap}");
        }
    }
}
