//! What a Q-network says of each choice's return: its mean, or its quantiles (Dabney et al. 2018).
//!
//! The quantiles of an action with several indices are the sums of each one's.

use tallow_core::{Space, check};
use tallow_models::distribution::{Categorical, Choices};
use tallow_models::loss::{huber, quantile_huber, shortfall};
use tallow_models::{Backend, Factor, Head, Result, Tensor};

/// The loss has a term for each pair of quantiles.
const MAX_QUANTILES: usize = 1_024;

/// How to read estimates θ, which are `[rows, choices]` as means and `[rows, choices, quantiles]` as quantiles.
pub struct Estimate {
    pub choices: Choices,
    /// τᵢ = (i + ½) / N, for N quantiles.
    fractions: Option<Tensor>,
}

impl Estimate {
    pub fn new(action: &Space, quantiles: Option<usize>, backend: &Backend) -> Result<Self> {
        let fractions = |count: usize| {
            check::count("quantiles", count, MAX_QUANTILES)?;
            backend.tensor(&(0..count).map(|index| (index as f32 + 0.5) / count as f32).collect::<Vec<_>>(), count)
        };
        Ok(Self {
            choices: Choices::new(&action.choice_counts(), backend)?,
            fractions: quantiles.map(fractions).transpose()?,
        })
    }

    fn quantiles(&self) -> Option<usize> {
        self.fractions.as_ref().map(Tensor::elem_count)
    }

    /// The network's outputs for each choice.
    pub fn width(&self) -> usize {
        self.quantiles().unwrap_or(1)
    }

    pub fn head(&self, action: &Space) -> Head {
        let factor = |choices| match self.quantiles() {
            Some(quantiles) => Factor::Quantiles { choices, quantiles },
            None => Factor::Values { choices },
        };
        Head::new(action, factor, |width| Factor::Point { width, squashed: true })
    }

    /// A branch's output as θ.
    pub fn read(&self, output: Tensor) -> Result<Tensor> {
        let Some(quantiles) = self.quantiles() else { return Ok(output) };
        Ok(output.reshape((output.dim(0)?, (), quantiles))?)
    }

    /// Q(s, ·), without a gradient.
    pub fn means(&self, theta: &Tensor) -> Result<Tensor> {
        Ok(if self.fractions.is_some() { theta.detach().mean(2)? } else { theta.detach() })
    }

    /// θ(s, a), with a column for each quantile.
    pub fn select(&self, theta: &Tensor, action: &Tensor) -> Result<Tensor> {
        if self.fractions.is_some() {
            self.choices.select_each(theta, action)
        } else {
            self.choices.select(theta, action)
        }
    }

    /// Σ π(a|s)·(θ(s,a) − `cost`(s,a)), with a column for each quantile.
    pub fn expectation(&self, policy: &Categorical, theta: &Tensor, cost: &Tensor) -> Result<Tensor> {
        if self.fractions.is_none() {
            return policy.expectation(&(theta - cost)?);
        }
        let chances = policy.log_probs.exp()?.unsqueeze(2)?;
        Ok(theta.broadcast_sub(&cost.unsqueeze(2)?)?.broadcast_mul(&chances)?.sum(1)?)
    }

    /// The Huber loss of θ(s,a) against its `target`, or its form for quantiles.
    pub fn loss(&self, theta: &Tensor, target: &Tensor, weight: &Tensor, backend: &Backend) -> Result<Tensor> {
        match &self.fractions {
            Some(fractions) => quantile_huber(theta, target, fractions, weight, backend),
            None => huber(theta, target, Some(weight), backend),
        }
    }

    /// How far the mean of θ(s,a) falls short of its `target`'s.
    pub fn td_error(&self, theta: &Tensor, target: &Tensor) -> Result<Tensor> {
        let errors = shortfall(theta, target)?;
        Ok(if self.fractions.is_some() { errors.mean_keepdim(1)? } else { errors })
    }
}
