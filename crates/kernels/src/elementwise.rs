//! Functions over slices, in forms that vectorise. All are right to a few units in the last place.

use std::f32::consts::{LN_2, LOG2_E, SQRT_2};

use crate::simd::vectorised;

/// Replaces each value with its exponential. Results below 1e-38 become 0.
pub fn exp(values: &mut [f32]) {
    vectorised!(for value in values {
        *value = exp_of(*value);
    });
}

/// Replaces each value with its hyperbolic tangent.
pub fn tanh(values: &mut [f32]) {
    vectorised!(for value in values {
        *value = tanh_of(*value);
    });
}

/// Replaces each value u with ln(1 − tanh² u), which stays exact where tanh u rounds to ±1.
pub fn log_tanh_slope(values: &mut [f32]) {
    vectorised!(for value in values {
        *value = 2.0 * (LN_2 - value.abs() - ln_of(1.0 + exp_of(-2.0 * value.abs())));
    });
}

/// Appends (value − mean) · scale, clipped to ±`limit`, for rows with one mean and one scale for each column.
pub fn standardize<T: Copy + Into<f32>>(rows: &[T], means: &[f32], scales: &[f32], limit: f32, output: &mut Vec<f32>) {
    output.reserve(rows.len());
    vectorised!(for row in rows.chunks(means.len()) {
        // Growing by a row at a time zeroes only what is about to be in cache.
        let start = output.len();
        output.resize(start + row.len(), 0.0);
        for (((output, &value), mean), scale) in output[start..].iter_mut().zip(row).zip(means).zip(scales) {
            *output = ((value.into() - mean) * scale).clamp(-limit, limit);
        }
    });
}

/// Appends each byte times `scale`.
pub fn scale_bytes(bytes: &[u8], scale: f32, output: &mut Vec<f32>) {
    let start = output.len();
    output.resize(start + bytes.len(), 0.0);
    vectorised!(for (output, &byte) in output[start..].iter_mut().zip(bytes) {
        *output = f32::from(byte) * scale;
    });
}

/// For each prediction θ of the quantile τ, adds Σⱼ |τ − 1(yⱼ < θ)|·huber(yⱼ − θ) to its loss, and the derivative to its slope.
pub fn quantile_huber(predictions: &[f32], fractions: &[f32], targets: &[f32], losses: &mut [f32], slopes: &mut [f32]) {
    vectorised!(for target in targets {
        for (((loss, slope), prediction), fraction) in
            losses.iter_mut().zip(&mut *slopes).zip(predictions).zip(fractions)
        {
            let error = prediction - target;
            let bounded = error.clamp(-1.0, 1.0);
            let pull = (fraction - f32::from(error > 0.0)).abs() * bounded;
            *loss += pull * (error - 0.5 * bounded);
            *slope += pull;
        }
    });
}

/// Cuts `values` into groups of these `sizes`, over and over.
#[inline]
pub fn groups<'a>(mut values: &'a mut [f32], sizes: &'a [usize]) -> impl Iterator<Item = &'a mut [f32]> {
    sizes.iter().cycle().map_while(move |&size| values.split_off_mut(..size))
}

/// The logarithm of the softmax of each of the [`groups`] of logits, and the softmax itself.
pub fn log_softmax(logits: &[f32], sizes: &[usize]) -> (Vec<f32>, Vec<f32>) {
    let mut log_probs = logits.to_vec();
    for row in groups(&mut log_probs, sizes) {
        let highest = row.iter().fold(row[0], |highest, &logit| if logit > highest { logit } else { highest });
        row.iter_mut().for_each(|logit| *logit -= highest);
    }
    let mut probs = log_probs.clone();
    exp(&mut probs);
    let mut log_totals = Vec::with_capacity(logits.len() / 2);
    log_totals.extend(groups(&mut probs, sizes).map(|row| row.iter().sum::<f32>()));
    vectorised!(for total in &mut log_totals {
        *total = ln_of(*total);
    });
    for (row, log_total) in groups(&mut log_probs, sizes).zip(log_totals) {
        row.iter_mut().for_each(|logit| *logit -= log_total);
    }
    probs.copy_from_slice(&log_probs);
    exp(&mut probs);
    (log_probs, probs)
}

/// Whether to multiply and add in one step. Elsewhere there may be no instruction for that, and its emulation is slow.
const FUSES: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

#[inline(always)]
fn polynomial(x: f32, highest_first: &[f32]) -> f32 {
    highest_first[1..]
        .iter()
        .fold(highest_first[0], |sum, &term| if FUSES { sum.mul_add(x, term) } else { sum * x + term })
}

/// eˣ = 2ⁿ·eʳ with |r| ≤ ½·ln 2, and a Taylor series for eʳ.
#[inline(always)]
pub(crate) fn exp_of(x: f32) -> f32 {
    // Adding this rounds to a whole number, which is then found in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    // ln 2 in two parts, the first of which multiplies by n exactly.
    const LN_2_PARTS: [f32; 2] = [0.693_359_4, -2.121_944_4e-4];
    const SERIES: [f32; 8] = [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    let x = x.clamp(-88.0, 88.7);
    let shifted = x * LOG2_E + ROUNDER;
    let n = shifted - ROUNDER;
    let power_of_two = f32::from_bits(shifted.to_bits().wrapping_add(127) << 23);
    polynomial(x - n * LN_2_PARTS[0] - n * LN_2_PARTS[1], &SERIES) * power_of_two
}

/// ln x = n·ln 2 + 2·atanh((m − 1) / (m + 1)) for x = 2ⁿ·m with m near 1. Only for finite x of at least 1.
#[inline(always)]
fn ln_of(x: f32) -> f32 {
    let n = ((x * SQRT_2).to_bits() >> 23) as i32 - 127;
    let m = x * f32::from_bits(((127 - n) as u32) << 23);
    let ratio = (m - 1.0) / (m + 1.0);
    n as f32 * LN_2 + 2.0 * ratio * polynomial(ratio * ratio, &[1.0 / 9.0, 1.0 / 7.0, 0.2, 1.0 / 3.0, 1.0])
}

/// The normal distribution function, to within 2e-7 (Abramowitz and Stegun, 26.2.17).
#[inline(always)]
pub(crate) fn normal_cdf(x: f32) -> f32 {
    const SERIES: [f32; 6] = [1.330_274_5, -1.821_255_9, 1.781_477_9, -0.356_563_78, 0.319_381_54, 0.0];
    let tail = 0.398_942_3 * exp_of(-0.5 * x * x) * polynomial(1.0 / (1.0 + 0.231_641_9 * x.abs()), &SERIES);
    if x > 0.0 { 1.0 - tail } else { tail }
}

/// A rational approximation of degree 13 over 6 that vectorises, with the coefficients that Eigen uses.
#[inline(always)]
pub(crate) fn tanh_of(x: f32) -> f32 {
    const ODD: [f32; 7] = [
        -2.760_768_4e-16,
        2.000_188e-13,
        -8.604_672e-11,
        5.122_297_3e-8,
        1.485_722_35e-5,
        6.372_619_5e-4,
        4.893_524_6e-3,
    ];
    const EVEN: [f32; 4] = [1.198_258_4e-6, 1.185_347_1e-4, 2.268_434_7e-3, 4.893_525e-3];
    /// Where it comes to exactly 1.
    const LIMIT: f32 = if FUSES { 7.998_811_7 } else { 7.905_311 };
    let x = x.clamp(-LIMIT, LIMIT);
    x * polynomial(x * x, &ODD) / polynomial(x * x, &EVEN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn agrees(ours: fn(f32) -> f32, exact: fn(f64) -> f64, low: f32, high: f32) {
        for x in (0..=200_000).map(|step| low + (high - low) * step as f32 / 200_000.0) {
            let (ours, exact) = (f64::from(ours(x)), exact(x.into()));
            assert!((ours - exact).abs() <= 5e-7 * exact.abs(), "at {x}: {ours} against {exact}");
        }
        assert!(ours(f32::NAN).is_nan());
    }

    #[test]
    fn each_function_is_right_to_rounding() {
        agrees(tanh_of, f64::tanh, -20.0, 20.0);
        agrees(exp_of, f64::exp, -87.0, 88.0);
        agrees(ln_of, f64::ln, 1.0, 3.0);
        agrees(ln_of, f64::ln, 3.0, 2e7);
        assert_eq!([exp_of(-1e9), exp_of(0.0), exp_of(1e9), tanh_of(f32::INFINITY)], [0.0, 1.0, f32::INFINITY, 1.0]);
    }
}
