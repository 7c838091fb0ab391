//! Losses and reductions that the algorithms share.
//!
//! Each is written as a formula for any device, and again as a single node for the fused backend,
//! where the many small operations would cost more than a small network does. Tests compare the two.
//! Shapes must match exactly: nothing broadcasts, so a `[rows, 1]` never meets a `[rows]` unnoticed.

use candle_core::Tensor;
use tallow_kernels::elementwise;

use crate::distribution::Choices;
use crate::formula::{Term, by_row, each, mean};
use crate::host::{same_shape, view};
use crate::node::{linearized, node};
use crate::{Backend, Result};

/// The mean of `term(row)`, which also gives its slope with respect to that row of `input`.
fn fused_mean(input: &Tensor, term: impl Fn(usize) -> (f32, f32)) -> Result<Tensor> {
    let (share, mut sum) = (1.0 / input.elem_count() as f32, 0.0);
    let slope = |row| {
        let (value, slope) = term(row);
        sum += f64::from(value);
        slope * share
    };
    let slopes = (0..input.elem_count()).map(slope).collect();
    Ok(linearized([input], vec![sum as f32 * share], (), [slopes])?)
}

/// mean(weight · value). No gradient flows into `weight`.
pub fn weighted_mean(value: &Tensor, weight: &Tensor, backend: &Backend) -> Result<Tensor> {
    same_shape(&[value, weight])?;
    if !backend.is_fused() {
        return Ok(mean(&each([value, &weight.detach()], |[value, weight]| value * weight)?)?);
    }
    let (values, weights) = (view::<f32>(value)?, view::<f32>(weight)?);
    let (values, weights) = (&*values, &*weights);
    fused_mean(value, |row| (weights[row] * values[row], weights[row]))
}

/// mean(weight · (prediction − target)²). Only `prediction` gets a gradient.
pub fn squared_error(
    prediction: &Tensor,
    target: &Tensor,
    weight: Option<&Tensor>,
    backend: &Backend,
) -> Result<Tensor> {
    regression(prediction, target, weight, backend, |error| error.square(), |error| (error * error, 2.0 * error))
}

/// As [`squared_error`], with ½δ² up to |δ| = 1 and |δ| − ½ beyond.
pub fn huber(prediction: &Tensor, target: &Tensor, weight: Option<&Tensor>, backend: &Backend) -> Result<Tensor> {
    regression(prediction, target, weight, backend, huber_term, |error| {
        let slope = error.clamp(-1.0, 1.0);
        (slope * (error - 0.5 * slope), slope)
    })
}

fn huber_term(error: Term<'_>) -> Term<'_> {
    let slope = error.clamp(-1.0, 1.0).fixed();
    slope * (error - slope * 0.5)
}

/// mean(weight · Σᵢ meanⱼ |τᵢ − 1(yⱼ < θᵢ)|·huber(yⱼ − θᵢ)), which moves each θᵢ to the quantile τᵢ of its row's yⱼ.
///
/// `prediction` holds θ and alone gets a gradient, `target` y, the vector `fractions` τ, and `weight` is a column.
pub fn quantile_huber(
    prediction: &Tensor,
    target: &Tensor,
    fractions: &Tensor,
    weight: &Tensor,
    backend: &Backend,
) -> Result<Tensor> {
    same_shape(&[prediction, target])?;
    let (rows, count) = prediction.dims2()?;
    tallow_core::check::length("fractions", fractions.dims1()?, count)?;
    tallow_core::check::length("weight", weight.elem_count(), rows)?;
    if !backend.is_fused() {
        let errors = prediction.unsqueeze(1)?.broadcast_sub(&target.detach().unsqueeze(2)?)?;
        let sums = by_row(count, [&errors, &fractions.detach()], |[error, fraction]| {
            (huber_term(error) * error.at_most(0.0).choose(fraction, 1.0 - fraction)).sum()
        })?;
        return weighted_mean(&sums.reshape((rows, count))?.mean_keepdim(1)?, weight, backend);
    }
    let (predictions, targets, fractions) = (view::<f32>(prediction)?, view::<f32>(target)?, view::<f32>(fractions)?);
    let (mut slopes, mut losses, mut total) = (vec![0.0; rows * count], vec![0.0; count], 0.0);
    let pairs = predictions.chunks_exact(count).zip(targets.chunks_exact(count));
    for (((predictions, targets), slopes), weight) in
        pairs.zip(slopes.chunks_exact_mut(count)).zip(&*view::<f32>(weight)?)
    {
        let share = weight / (rows * count) as f32;
        losses.fill(0.0);
        elementwise::quantile_huber(predictions, &fractions, targets, &mut losses, slopes);
        total += f64::from(share * losses.iter().sum::<f32>());
        slopes.iter_mut().for_each(|slope| *slope *= share);
    }
    Ok(linearized([prediction], vec![total as f32], (), [slopes])?)
}

fn regression(
    prediction: &Tensor,
    target: &Tensor,
    weight: Option<&Tensor>,
    backend: &Backend,
    formula: fn(Term<'_>) -> Term<'_>,
    fused: impl Fn(f32) -> (f32, f32),
) -> Result<Tensor> {
    same_shape(&[prediction, target, weight.unwrap_or(target)])?;
    if !backend.is_fused() {
        let terms = each([prediction, &target.detach()], |[prediction, target]| formula(prediction - target))?;
        return weight.map_or_else(|| Ok(mean(&terms)?), |weight| weighted_mean(&terms, weight, backend));
    }
    let (predictions, targets, weights) =
        (view::<f32>(prediction)?, view::<f32>(target)?, weight.map(view::<f32>).transpose()?);
    let (predictions, targets, weights) = (&*predictions, &*targets, weights.as_deref());
    fused_mean(prediction, |row| {
        let (weight, (value, slope)) =
            (weights.map_or(1.0, |weights| weights[row]), fused(predictions[row] - targets[row]));
        (weight * value, weight * slope)
    })
}

/// PPO's objective mean(min(ρ·A, clip(ρ, 1 − ε, 1 + ε)·A)), with ρ = exp(`log_prob` − `old_log_prob`).
///
/// ε is given for each row, as a tensor, so that a replayed update follows its schedule.
pub fn clipped_surrogate(
    log_prob: &Tensor,
    old_log_prob: &Tensor,
    advantage: &Tensor,
    epsilon: &Tensor,
    backend: &Backend,
) -> Result<Tensor> {
    same_shape(&[log_prob, old_log_prob, advantage, epsilon])?;
    if !backend.is_fused() {
        let operands = [log_prob, &old_log_prob.detach(), &advantage.detach(), &epsilon.detach()];
        return Ok(mean(&each(operands, |[new, old, advantage, epsilon]| {
            let ratio = (new - old).exp();
            (ratio * advantage).min(ratio.clamp(1.0 - epsilon, 1.0 + epsilon).fixed() * advantage)
        })?)?);
    }
    let (new, old) = (view::<f32>(log_prob)?, view::<f32>(old_log_prob)?);
    let (advantages, epsilons) = (view::<f32>(advantage)?, view::<f32>(epsilon)?);
    let (new, old, advantages, epsilons) = (&*new, &*old, &*advantages, &*epsilons);
    fused_mean(log_prob, |row| {
        let ratio = (new[row] - old[row]).exp();
        let bounded = ratio.max(1.0 - epsilons[row]).min(1.0 + epsilons[row]);
        let (free, clipped) = (ratio * advantages[row], bounded * advantages[row]);
        // A NaN must reach the loss, and `max` and `min` drop it.
        if free > clipped { (clipped, 0.0) } else { (free, free) }
    })
}

/// Σ coefficient · mean(tensor), over up to three terms.
pub fn sum_of_means<const N: usize>(terms: [(f64, &Tensor); N], backend: &Backend) -> Result<Tensor> {
    const { assert!(N <= 3, "a node in candle's graph has at most three inputs") };
    if !backend.is_fused() {
        let means = terms.iter().map(|(_, tensor)| mean(tensor)).collect::<candle_core::Result<Vec<_>>>()?;
        return Ok(each::<N>(std::array::from_fn(|at| &means[at]), |means| {
            (1..N).fold(means[0] * terms[0].0, |sum, at| sum + means[at] * terms[at].0)
        })?);
    }
    let shares = terms.map(|(coefficient, tensor)| coefficient / tensor.elem_count() as f64);
    let mut total = 0.0;
    for (share, (_, tensor)) in shares.iter().zip(terms) {
        total += share * view::<f32>(tensor)?.iter().map(|&value| f64::from(value)).sum::<f64>();
    }
    Ok(node(terms.map(|(_, tensor)| tensor), vec![total as f32], (), move |inputs, gradient| {
        Ok(std::array::from_fn(|index| Some(vec![shares[index] as f32 * gradient[0]; inputs[index].elem_count()])))
    })?)
}

/// min(`first`, `second`) − α·`log_prob`: twin critics' value with its entropy bonus.
///
/// `alpha` holds one value and gets no gradient. Of two equal values, the first gets the gradient.
pub fn soft_minimum(
    [first, second]: [&Tensor; 2],
    log_prob: &Tensor,
    alpha: &Tensor,
    backend: &Backend,
) -> Result<Tensor> {
    same_shape(&[first, second, log_prob])?;
    tallow_core::check::length("alpha", alpha.elem_count(), 1)?;
    if !backend.is_fused() {
        return Ok(each([first, second, log_prob, &alpha.detach()], |[first, second, log_prob, alpha]| {
            first.min(second) - alpha * log_prob
        })?);
    }
    let (firsts, seconds, alpha) = (view::<f32>(first)?, view::<f32>(second)?, view::<f32>(alpha)?[0]);
    let pairs = || firsts.iter().zip(&*seconds);
    let least = pairs().map(|(&first, &second)| if second < first { second } else { first });
    let values = least.zip(&*view::<f32>(log_prob)?).map(|(least, log_prob)| least - alpha * log_prob).collect();
    let [of_first, of_second] =
        [false, true].map(|wanted| pairs().map(|(first, second)| f32::from((second < first) == wanted)).collect());
    drop((firsts, seconds));
    Ok(linearized(
        [first, second, log_prob],
        values,
        first.shape(),
        [of_first, of_second, vec![-alpha; first.elem_count()]],
    )?)
}

/// From each row of `values`, the column that `index` (`u32`, `[rows, 1]`) names. The result is `[rows, 1]`.
pub fn select(values: &Tensor, index: &Tensor, backend: &Backend) -> Result<Tensor> {
    Choices::new(&[values.dims2()?.1], backend)?.select(values, index)
}

/// `reward` + `discount`·`next_value`, without a gradient. The first two are columns, and each of the third's gives a target.
pub fn bootstrap(reward: &Tensor, discount: &Tensor, next_value: &Tensor) -> Result<Tensor> {
    let (width, next_value) = (next_value.dims2()?.1, next_value.detach());
    if !reward.device().is_cpu() || width > 1 {
        return Ok(by_row(width, [reward, discount, &next_value], |[reward, discount, next]| {
            reward + discount * next
        })?);
    }
    Ok((reward + (discount * next_value)?)?)
}

/// `target` − `prediction`, without a gradient.
pub fn shortfall(prediction: &Tensor, target: &Tensor) -> Result<Tensor> {
    let (prediction, target) = (prediction.detach(), target.detach());
    if target.device().is_cpu() {
        return Ok((target - prediction)?);
    }
    Ok(each([&target, &prediction], |[target, prediction]| target - prediction)?)
}
