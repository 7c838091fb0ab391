//! Distributions over returns (Bellemare et al. 2017).

use candle_core::Tensor;
use tallow_core::check;
use tallow_kernels::elementwise;

use super::{Categorical, Choices};
use crate::host::{same_shape, view};
use crate::loss::weighted_mean;
use crate::{Backend, Result};

/// The returns z that a distribution can take, which evenly span ±`bound`.
#[derive(Clone, Debug)]
pub struct Atoms {
    /// z, as `[1, atoms]`.
    values: Tensor,
    /// 0, 1, 2 and so on, likewise.
    indices: Tensor,
    bound: f64,
    choices: Choices,
    backend: Backend,
}

impl Atoms {
    /// The most atoms. On a GPU, a projection has a term for each pair.
    pub const MAX: usize = 1_024;

    /// `count` atoms from −`bound` to `bound`.
    pub fn new(count: usize, bound: f64, backend: &Backend) -> Result<Self> {
        check::require("atoms", count, (2..=Self::MAX).contains(&count), format_args!("between 2 and {}", Self::MAX))?;
        check::require("value_bound", bound, (1e-3..=1e6).contains(&bound), "between 0.001 and a million")?;
        let indices = backend.tensor(&(0..count).map(|index| index as f32).collect::<Vec<_>>(), (1, count))?;
        let values = indices.affine(2.0 * bound / (count - 1) as f64, -bound)?;
        Ok(Self { values, indices, bound, choices: Choices::new(&[count], backend)?, backend: backend.clone() })
    }

    /// z, as `[1, atoms]`.
    pub fn values(&self) -> &Tensor {
        &self.values
    }

    /// The softmax of each row of `logits`.
    pub fn distribution(&self, logits: &Tensor) -> Result<Categorical> {
        self.choices.softmax(logits, None)
    }

    /// Σ p·z
    pub fn mean(&self, returns: &Categorical) -> Result<Tensor> {
        returns.expectation(&self.values.broadcast_as(returns.log_probs.shape())?)
    }

    /// Each atom's mass, once masses of exp(`log_probs`) at `positions` have been shared linearly between their two nearest
    /// atoms. No gradient flows.
    pub fn project(&self, log_probs: &Tensor, positions: &Tensor) -> Result<Tensor> {
        same_shape(&[log_probs, positions])?;
        let count = self.choices.width();
        check::length("a row of positions", positions.dims2()?.1, count)?;
        let last = (count - 1) as f64;
        let places = positions.detach().affine(0.5 * last / self.bound, 0.5 * last)?;
        if !self.backend.is_fused() {
            let distances = places.clamp(0.0, last)?.unsqueeze(2)?.broadcast_sub(&self.indices)?.abs()?;
            return Ok(log_probs.detach().exp()?.unsqueeze(1)?.matmul(&(1.0 - distances)?.relu()?)?.squeeze(1)?);
        }
        let (mut probs, mut masses) = (view::<f32>(log_probs)?.to_vec(), vec![0.0; places.elem_count()]);
        elementwise::exp(&mut probs);
        let rows = masses.chunks_exact_mut(count).zip(probs.chunks_exact(count));
        for ((masses, probs), places) in rows.zip(view::<f32>(&places)?.chunks_exact(count)) {
            for (prob, place) in probs.iter().zip(places) {
                let place = place.clamp(0.0, last as f32);
                let below = (place as usize).min(count - 2);
                let above = prob * (place - below as f32);
                masses[below] += prob - above;
                masses[below + 1] += above;
            }
        }
        Ok(Tensor::from_vec(masses, places.shape(), self.backend.device())?)
    }

    /// −mean(weight·Σ m·ln p), for each atom's target mass m and a column of weights.
    pub fn cross_entropy(&self, returns: &Categorical, masses: &Tensor, weight: &Tensor) -> Result<Tensor> {
        let weights = masses.broadcast_mul(&(weight * -(self.choices.width() as f64))?)?;
        weighted_mean(&returns.log_probs, &weights, &self.backend)
    }
}
