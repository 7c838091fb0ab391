use std::cell::RefCell;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Backward, Deltas, Kernel, product};
use crate::simd::vectorised;
use crate::{Activation, Input, Layout, Mode, Pass, Role, TensorSpec};

thread_local! {
    /// Each column's mean, and then its scale.
    static SCRATCH: RefCell<Vec<f32>> = RefCell::default();
}

/// Batch normalisation (Ioffe and Szegedy 2015): y = weight·x̂ + bias, with x̂ = (x − mean) / √(variance + ε) in each column.
///
/// The mean and variance are the batch's in [`Mode::Training`], and otherwise their running averages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchNorm {
    /// The width of its input and output.
    pub width: usize,
    /// The function applied to its output.
    pub activation: Activation,
}

impl BatchNorm {
    /// ε, as in CrossQ and XQC.
    pub const EPSILON: f32 = 1e-3;
    /// The share of the way that the running averages move toward each batch's.
    pub const RATE: f32 = 0.01;

    /// What makes the variance of so many `rows` an unbiased estimate, which is what PyTorch averages.
    pub fn bessel_correction(rows: usize) -> f32 {
        rows as f32 / rows.saturating_sub(1).max(1) as f32
    }

    /// Writes each column's mean, and then each one's variance.
    ///
    /// One pass finds both. It measures from the first row, or a large mean would swallow the variance.
    fn batch_moments(&self, input: &[f32], moments: &mut [f32]) {
        moments.fill(0.0);
        let (sums, squares) = moments.split_at_mut(self.width);
        let (origins, share) = (&input[..self.width], self.width as f32 / input.len() as f32);
        vectorised!(for row in input.chunks_exact(self.width) {
            for (((sum, square), x), origin) in sums.iter_mut().zip(&mut *squares).zip(row).zip(origins) {
                *sum += x - origin;
                *square += (x - origin) * (x - origin);
            }
        });
        for ((sum, square), origin) in sums.iter_mut().zip(squares).zip(origins) {
            let offset = share * *sum;
            (*sum, *square) = (origin + offset, (share * *square - offset * offset).abs());
        }
    }

    /// Lends `work` each column's mean and 1 / √(variance + ε).
    fn with_scales(&self, parameters: &[f32], input: &[f32], mode: Mode, work: impl FnOnce(&[f32], &[f32])) {
        SCRATCH.with_borrow_mut(|moments| {
            parameters[2 * self.width..].clone_into(moments);
            if mode == Mode::Training {
                self.batch_moments(input, moments);
            }
            let (means, scales) = moments.split_at_mut(self.width);
            vectorised!(for scale in &mut *scales {
                *scale = (*scale + Self::EPSILON).sqrt().recip();
            });
            work(means, scales);
        });
    }

    /// Adds Σ δ·x̂ for each column, and then Σ δ, to `sums`. They are the gradients of the weights and the biases.
    fn add_sums(&self, input: &[f32], delta: &[f32], means: &[f32], scales: &[f32], sums: &mut [f32]) {
        let (products, deltas) = sums.split_at_mut(self.width);
        vectorised!(for (row, delta) in input.chunks_exact(self.width).zip(delta.chunks_exact(self.width)) {
            let terms = row.iter().zip(means).zip(scales).zip(delta);
            for ((product, sum), (((x, mean), scale), delta)) in products.iter_mut().zip(&mut *deltas).zip(terms) {
                *product += delta * (x - mean) * scale;
                *sum += delta;
            }
        });
    }
}

impl Kernel for BatchNorm {
    fn inputs(&self) -> usize {
        self.width
    }

    fn outputs(&self) -> usize {
        self.width
    }

    fn parameters(&self) -> usize {
        product([4, self.width])
    }

    fn tensors(&self, _: Layout) -> Vec<TensorSpec> {
        [("weight", Role::Gain), ("bias", Role::Shift), ("running_mean", Role::Mean), ("running_var", Role::Variance)]
            .map(|(name, role)| TensorSpec::new(name, &[self.width], role))
            .into()
    }

    fn cost(&self) -> usize {
        16 * self.width
    }

    fn mixes_rows(&self) -> bool {
        true
    }

    fn forward(&self, parameters: &[f32], _: Layout, input: Input<'_>, output: &mut [f32], pass: Pass<'_>) {
        let (width, input) = (self.width, input.floats());
        let (weights, biases) = parameters[..2 * width].split_at(width);
        self.with_scales(parameters, input, pass.mode, |means, scales| {
            vectorised!(for (row, output) in input.chunks_exact(width).zip(output.chunks_exact_mut(width)) {
                for ((((output, x), mean), scale), weight) in
                    output.iter_mut().zip(row).zip(means).zip(scales).zip(weights)
                {
                    *output = (x - mean) * scale * weight;
                }
            });
        });
        self.activation.apply(biases, output);
    }

    /// The input's gradient is weight·(δ − mean δ − x̂·mean(δ·x̂)) / √(variance + ε), less the means if the moments are fixed.
    fn backward(&self, parameters: &[f32], Backward { input, output, delta, for_input }: Backward<'_>, pass: Pass<'_>) {
        self.activation.chain(output, delta);
        let Some(gradient) = for_input else { return };
        let (width, input) = (self.width, input.floats());
        self.with_scales(parameters, input, pass.mode, |means, scales| {
            let mut sums = vec![0.0; 2 * width];
            if pass.mode == Mode::Training {
                self.add_sums(input, delta, means, scales, &mut sums);
            }
            let ((products, deltas), share) = (sums.split_at(width), width as f32 / input.len() as f32);
            let rows = input.chunks_exact(width).zip(delta.chunks_exact(width));
            vectorised!(for ((row, delta), gradient) in rows.zip(gradient.chunks_exact_mut(width)) {
                let columns = means.iter().zip(scales).zip(&parameters[..width]).zip(products).zip(deltas);
                for (((gradient, x), delta), ((((mean, scale), weight), product), sum)) in
                    gradient.iter_mut().zip(row).zip(delta).zip(columns)
                {
                    *gradient = weight * scale * (delta - share * (sum + (x - mean) * scale * product));
                }
            });
        });
    }

    fn gradient_parts(&self, _: usize, part: &mut dyn FnMut(Range<usize>)) {
        part(0..self.parameters());
    }

    fn parameter_gradient(
        &self,
        Deltas { parameters, input, delta, mode }: Deltas<'_>,
        _: usize,
        gradient: &mut [f32],
    ) {
        gradient.fill(0.0);
        self.with_scales(parameters, input.floats(), mode, |means, scales| {
            self.add_sums(input.floats(), delta, means, scales, &mut gradient[..2 * self.width]);
        });
    }

    fn track(&self, parameters: &mut [f32], input: Input<'_>) {
        let mut moments = vec![0.0; 2 * self.width];
        self.batch_moments(input.floats(), &mut moments);
        let correction = Self::bessel_correction(input.values() / self.width);
        moments[self.width..].iter_mut().for_each(|variance| *variance *= correction);
        for (running, moment) in parameters[2 * self.width..].iter_mut().zip(moments) {
            *running += Self::RATE * (moment - *running);
        }
    }
}
