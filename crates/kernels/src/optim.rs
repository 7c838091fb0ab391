//! Optimizer and target-network steps, each one pass over flat vectors.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::Pool;
use crate::simd::{self, vectorised};

/// The most elements in one task.
const CHUNK: usize = 8_192;
/// What an element counts for, in multiply-adds. It is high, as the core that has just used an element has it in cache.
const ELEMENT_COST: usize = 32;

/// The length of each of an even number of parts, whose halves are the branches of a network that has two.
fn part_len(len: usize) -> usize {
    len.div_ceil(len.div_ceil(CHUNK).next_multiple_of(2).max(2)).next_multiple_of(16).max(16)
}

/// The coefficients of one step of an optimizer that scales by a running mean of squared gradients.
///
/// Adam and both forms of RMSprop are special cases. With g the gradient times `gradient_scale`:
///
/// ```text
/// m ← mean_decay·m + (1 − mean_decay)·g
/// v ← square_decay·v + (1 − square_decay)·g²
/// w ← w − step_size·m / (√(v + inner_epsilon) + outer_epsilon)
/// ```
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the equations above define each field")]
pub struct AdaptiveStep {
    pub gradient_scale: f64,
    pub mean_decay: f64,
    pub square_decay: f64,
    pub step_size: f64,
    pub inner_epsilon: f64,
    pub outer_epsilon: f64,
}

/// A moment that decays into the denormal range would slow every later step many times over.
#[inline(always)]
fn flushed(moment: f32) -> f32 {
    if moment.abs() < 1e-30 { 0.0 } else { moment }
}

impl AdaptiveStep {
    /// Updates the weights and both moments, and tells whether they are all still finite.
    #[must_use]
    pub fn apply(
        &self,
        weights: &mut [f32],
        gradient: &[f32],
        mean: &mut [f32],
        square: &mut [f32],
        pool: &Pool,
    ) -> bool {
        assert!([gradient.len(), mean.len(), square.len()] == [weights.len(); 3], "lengths differ");
        let (cost, len) = (ELEMENT_COST * weights.len(), part_len(weights.len()));
        let moments = mean.chunks_mut(len).zip(square.chunks_mut(len));
        let (parts, finite) = (weights.chunks_mut(len).zip(gradient.chunks(len)).zip(moments), AtomicBool::new(true));
        pool.for_each(parts, cost, |((weights, gradient), (mean, square))| {
            if !vectorised!(self.apply_part(weights, gradient, mean, square)) {
                finite.store(false, Ordering::Relaxed);
            }
        });
        finite.into_inner()
    }

    #[inline(always)]
    fn apply_part(&self, weights: &mut [f32], gradient: &[f32], mean: &mut [f32], square: &mut [f32]) -> bool {
        let [scale, step_size, inner, outer] =
            [self.gradient_scale, self.step_size, self.inner_epsilon, self.outer_epsilon].map(|value| value as f32);
        let [keep_mean, add_mean, keep_square, add_square] =
            [self.mean_decay, 1.0 - self.mean_decay, self.square_decay, 1.0 - self.square_decay]
                .map(|value| value as f32);
        let mut largest = 0;
        for (((weight, gradient), mean), square) in weights.iter_mut().zip(gradient).zip(mean).zip(square) {
            // All loads come before all stores: the four vectors often share their offset within a page.
            let gradient = gradient * scale;
            let new_mean = flushed(keep_mean * *mean + add_mean * gradient);
            let new_square = flushed(keep_square * *square + add_square * gradient * gradient);
            let new_weight = *weight - step_size * new_mean / ((new_square + inner).sqrt() + outer);
            (*weight, *mean, *square) = (new_weight, new_mean, new_square);
            largest = largest.max((new_weight + new_square).abs().to_bits());
        }
        largest < f32::INFINITY.to_bits()
    }
}

/// The sum of the squares of `values`.
pub fn sum_of_squares(values: &[f32], pool: &Pool) -> f64 {
    let mut parts: Vec<_> = values.chunks(part_len(values.len())).map(|part| (part, 0.0)).collect();
    pool.for_each_of(&mut parts, ELEMENT_COST * values.len(), |(part, sum)| {
        *sum = vectorised!(simd::sum_of_squares(part))
    });
    parts.iter().map(|(_, sum)| sum).sum()
}

/// `target` ← (1 − `rate`)·`target` + `rate`·`source`. A rate of 1 copies exactly.
pub fn polyak(target: &mut [f32], source: &[f32], rate: f64, pool: &Pool) {
    assert_eq!(target.len(), source.len(), "lengths differ");
    let (keep, add) = ((1.0 - rate) as f32, rate as f32);
    let parts = target.chunks_mut(part_len(source.len())).zip(source.chunks(part_len(source.len())));
    pool.for_each(parts, ELEMENT_COST * source.len(), |(target, source)| {
        vectorised!(for (target, source) in target.iter_mut().zip(*source) {
            *target = keep * *target + add * source;
        });
    });
}
