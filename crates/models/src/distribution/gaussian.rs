//! Distributions over continuous actions.

use std::f64::consts::{LN_2, PI};

use candle_core::Tensor;
use tallow_core::Error;
use tallow_kernels::elementwise;
use tallow_policy::Factor;

use crate::formula::{Term, by_row, columns, each};
use crate::host::{same_shape, view};
use crate::node::{linearized, node};
use crate::{Backend, Result};

const LOG_STD_RANGE: (f32, f32) = Factor::LOG_STD_RANGE;

fn ln_root_two_pi() -> f64 {
    0.5 * (2.0 * PI).ln()
}

/// ln(1 + eˣ), without overflow.
pub fn softplus(x: &Tensor) -> Result<Tensor> {
    Ok(each([x], |[x]| softplus_of(x))?)
}

fn softplus_of(x: Term<'_>) -> Term<'_> {
    let shift = x.max(0.0).fixed();
    ((x - shift).exp() + (-shift).exp()).ln() + shift
}

/// The log-density of a value that is `score` standard deviations from its mean.
fn log_density<'a>(score: Term<'a>, log_std: Term<'a>) -> Term<'a> {
    score.square() * -0.5 - ln_root_two_pi() - log_std
}

/// Independent normal distributions over each row's continuous action.
pub struct Gaussian {
    /// `[rows, actions]`.
    pub mean: Tensor,
    /// `[rows, actions]`, or `[1, actions]` if all rows share it.
    pub log_std: Tensor,
    backend: Backend,
}

impl Gaussian {
    /// From the mean and the logarithm of the standard deviation.
    pub fn new(mean: Tensor, log_std: Tensor, backend: &Backend) -> Result<Self> {
        if log_std.dims() != [1, mean.dims2()?.1] {
            same_shape(&[&mean, &log_std])?;
        }
        Ok(Self { mean, log_std, backend: backend.clone() })
    }

    /// ln π(`action`). No gradient flows into the action.
    pub fn log_prob(&self, action: &Tensor) -> Result<Tensor> {
        same_shape(&[&self.mean, action])?;
        if !self.backend.is_fused() {
            return Ok(by_row(
                action.dim(1)?,
                [&action.detach(), &self.mean, &self.log_std],
                |[action, mean, log_std]| log_density((action - mean) / log_std.exp(), log_std).sum(),
            )?);
        }
        let ((rows, width), log_stds) = (action.dims2()?, view::<f32>(&self.log_std)?.to_vec());
        let mut precisions: Vec<f32> = log_stds.iter().map(|log_std| -log_std).collect();
        elementwise::exp(&mut precisions);
        let deviations = view::<f32>(action)?
            .iter()
            .zip(&*view::<f32>(&self.mean)?)
            .map(|(action, mean)| action - mean)
            .collect::<Vec<_>>();
        let scores: Vec<f32> = deviations
            .iter()
            .zip(precisions.iter().cycle())
            .map(|(deviation, precision)| deviation * precision)
            .collect();
        let constant = ln_root_two_pi() as f32;
        let mut terms = scores
            .iter()
            .zip(log_stds.iter().cycle())
            .map(|(score, log_std)| -0.5 * score * score - log_std - constant);
        let log_probs = (0..rows).map(|_| terms.by_ref().take(width).sum()).collect();
        Ok(node([&self.mean, &self.log_std], log_probs, (rows, 1), move |_, gradient| {
            let (mut for_mean, mut for_log_std, mut column) =
                (Vec::with_capacity(scores.len()), vec![0.0; precisions.len()], 0);
            for (scores, gradient) in scores.chunks_exact(width).zip(gradient) {
                for score in scores {
                    for_mean.push(gradient * score * precisions[column]);
                    for_log_std[column] += gradient * (score * score - 1.0);
                    column = if column + 1 == precisions.len() { 0 } else { column + 1 };
                }
            }
            Ok([Some(for_mean), Some(for_log_std)])
        })?)
    }

    /// The entropy of each row of `log_std`.
    pub fn entropy(&self) -> Result<Tensor> {
        Ok((&self.log_std + (0.5 + ln_root_two_pi()))?.sum_keepdim(1)?)
    }

    /// KL(self ‖ other).
    pub fn divergence(&self, other: &Self) -> Result<Tensor> {
        let log_ratio = self.log_std.broadcast_sub(&other.log_std)?;
        let shift = (&self.mean - &other.mean)?.broadcast_div(&other.log_std.exp()?)?.sqr()?;
        let spread = ((&log_ratio * 2.0)?.exp()?.affine(0.5, -0.5)? - log_ratio)?;
        Ok((shift * 0.5)?.broadcast_add(&spread)?.sum_keepdim(1)?)
    }
}

/// A reparameterised draw tanh(μ + σ·noise), and its log-density (Haarnoja et al. 2018, appendix C).
pub struct SquashedSample {
    /// `[rows, actions]`, within ±1.
    pub action: Tensor,
    /// ln π(action), exact even where tanh saturates.
    pub log_prob: Tensor,
}

impl SquashedSample {
    /// `parameters` holds each row's means, then its log-σ; `noise` is standard normal.
    pub fn new(parameters: &Tensor, noise: &Tensor, backend: &Backend) -> Result<Self> {
        let (rows, width) = noise.dims2()?;
        if parameters.dims() != [rows, 2 * width] {
            return Err(Error::Input(format!(
                "expected a mean and a log-σ for each value of the noise {:?}",
                noise.dims()
            ))
            .into());
        }
        if backend.is_fused() {
            return Self::fused(parameters, &view(noise)?, width);
        }
        fn drawn([mean, log_std, noise]: [Term<'_>; 3]) -> [Term<'_>; 2] {
            let log_std = log_std.clamp(f64::from(LOG_STD_RANGE.0), f64::from(LOG_STD_RANGE.1));
            [mean + log_std.exp() * noise, log_density(noise, log_std)]
        }
        let operands = [&columns(parameters, 0..width)?, &columns(parameters, width..2 * width)?, noise];
        let log_prob = by_row(width, operands, |operands| {
            let [raw, log_density] = drawn(operands);
            // ln(1 − tanh² u) = 2·(ln 2 − u − softplus(−2u)), which does not cancel to ln 0.
            (log_density - (LN_2 - raw - softplus_of(raw * -2.0)) * 2.0).sum()
        })?;
        Ok(Self { action: each(operands, |operands| drawn(operands)[0].tanh())?, log_prob })
    }

    /// Draws an action from one row of parameters.
    pub fn draw(parameters: &[f32], noise: &[f32], action: &mut [f32]) {
        let (means, log_stds) = parameters.split_at(action.len());
        for (((action, mean), log_std), noise) in action.iter_mut().zip(means).zip(log_stds).zip(noise) {
            *action = Factor::squash(*mean, *log_std, *noise);
        }
    }

    fn fused(parameters: &Tensor, noise: &[f32], width: usize) -> Result<Self> {
        let rows = noise.len() / width;
        let (mut raw, mut log_stds) = (Vec::with_capacity(noise.len()), Vec::with_capacity(noise.len()));
        for row in view::<f32>(parameters)?.chunks_exact(2 * width) {
            raw.extend(row[..width].iter().copied());
            log_stds.extend(row[width..].iter().copied());
        }
        let clamped = |log_std: f32| log_std.clamp(LOG_STD_RANGE.0, LOG_STD_RANGE.1);
        let mut spreads: Vec<f32> = log_stds.iter().copied().map(clamped).collect();
        elementwise::exp(&mut spreads);
        for ((raw, spread), noise) in raw.iter_mut().zip(&mut spreads).zip(noise) {
            *spread *= noise;
            *raw += *spread;
        }
        let (mut actions, mut log_slopes) = (raw.clone(), raw);
        elementwise::tanh(&mut actions);
        elementwise::log_tanh_slope(&mut log_slopes);
        let constant = ln_root_two_pi() as f32;
        let mut terms =
            (0..noise.len()).map(|at| -0.5 * noise[at] * noise[at] - constant - clamped(log_stds[at]) - log_slopes[at]);
        let log_probs = (0..rows).map(|_| terms.by_ref().take(width).sum()).collect();

        // The slopes with respect to each mean and log-σ, laid out as the parameters are.
        let (mut of_action, mut of_log_prob) = (vec![0.0; 2 * noise.len()], vec![0.0; 2 * noise.len()]);
        if parameters.track_op() {
            for (row, column) in (0..rows).flat_map(|row| (0..width).map(move |column| (row, column))) {
                let (at, mean_at) = (row * width + column, 2 * row * width + column);
                let (action, free) = (actions[at], f32::from(clamped(log_stds[at]) == log_stds[at]));
                of_action[mean_at] = 1.0 - action * action;
                of_action[mean_at + width] = free * spreads[at] * of_action[mean_at];
                of_log_prob[mean_at] = 2.0 * action;
                of_log_prob[mean_at + width] = free * (2.0 * action * spreads[at] - 1.0);
            }
        }
        let action = node([parameters], actions, (rows, width), move |_, gradient| {
            let gradients = gradient.chunks_exact(width).flat_map(|row| row.iter().chain(row));
            Ok([Some(of_action.iter().zip(gradients).map(|(slope, gradient)| slope * gradient).collect())])
        })?;
        Ok(Self { action, log_prob: linearized([parameters], log_probs, (rows, 1), [of_log_prob])? })
    }
}
