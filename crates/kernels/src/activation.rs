use serde::{Deserialize, Serialize};

use crate::elementwise::{exp_of, normal_cdf, tanh_of};
use crate::simd::vectorised;

/// The function applied to each of a layer's outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Activation {
    /// x.
    Identity,
    /// max(x, 0), with a slope of 0 at 0 as in PyTorch.
    Relu,
    /// The hyperbolic tangent.
    Tanh,
    /// x above 0, and otherwise x / 100.
    LeakyRelu,
    /// x above 0, and otherwise eˣ − 1.
    Elu,
    /// x·sigmoid(x).
    Silu,
    /// x·Φ(x), with the normal distribution function Φ.
    Gelu,
}

#[inline(always)]
fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp_of(-x))
}

impl Activation {
    /// The slope of [`LeakyRelu`](Self::LeakyRelu) below 0.
    pub const LEAK: f32 = 0.01;

    /// Whether its slope is known from its output. If not, it must be a [layer of its own](crate::Activate).
    pub fn can_be_fused(self) -> bool {
        !matches!(self, Self::Silu | Self::Gelu)
    }

    /// Adds `bias` to each row of `values`, then applies the function.
    pub(crate) fn apply(self, bias: &[f32], values: &mut [f32]) {
        #[inline(always)]
        fn biased(bias: &[f32], values: &mut [f32], function: impl Fn(f32) -> f32) {
            for row in values.chunks_exact_mut(bias.len()) {
                for (value, bias) in row.iter_mut().zip(bias) {
                    *value = function(*value + bias);
                }
            }
        }
        vectorised!(match self {
            Self::Identity => biased(bias, values, |x| x),
            // Unlike `max`, this lets a NaN through to where it is reported.
            Self::Relu => biased(bias, values, |x| if x < 0.0 { 0.0 } else { x }),
            _ => biased(bias, values, |x| x),
        });
        if !matches!(self, Self::Identity | Self::Relu) {
            self.map(values);
        }
    }

    /// Applies the function to each of `values`.
    pub(crate) fn map(self, values: &mut [f32]) {
        #[inline(always)]
        fn each(values: &mut [f32], function: impl Fn(f32) -> f32) {
            for value in values {
                *value = function(*value);
            }
        }
        vectorised!(match self {
            Self::Identity => {}
            Self::Relu => each(values, |x| if x < 0.0 { 0.0 } else { x }),
            Self::Tanh => {
                for value in values {
                    *value = tanh_of(*value);
                }
            }
            Self::LeakyRelu => each(values, |x| if x < 0.0 { Self::LEAK * x } else { x }),
            Self::Elu => each(
                values,
                #[inline(always)]
                |x| if x > 0.0 { x } else { exp_of(x) - 1.0 }
            ),
            Self::Silu => each(
                values,
                #[inline(always)]
                |x| x * sigmoid(x)
            ),
            Self::Gelu => each(
                values,
                #[inline(always)]
                |x| x * normal_cdf(x)
            ),
        });
    }

    /// Multiplies `gradient` by the function's slope, from its outputs if it [can be fused](Self::can_be_fused), or else its inputs.
    pub(crate) fn chain(self, known: &[f32], gradient: &mut [f32]) {
        #[inline(always)]
        fn scale(known: &[f32], gradient: &mut [f32], slope: impl Fn(f32) -> f32) {
            for (gradient, &known) in gradient.iter_mut().zip(known) {
                *gradient *= slope(known);
            }
        }
        const PEAK_DENSITY: f32 = 0.398_942_3;
        vectorised!(match self {
            Self::Identity => {}
            // A conditional would compile to masked stores, which are very slow on some CPUs.
            Self::Relu => scale(known, gradient, |y| f32::from(y > 0.0)),
            Self::Tanh => scale(known, gradient, |y| 1.0 - y * y),
            Self::LeakyRelu => scale(known, gradient, |y| f32::from(y > 0.0).max(Self::LEAK)),
            Self::Elu => scale(known, gradient, |y| (y + 1.0).min(1.0)),
            Self::Silu => scale(
                known,
                gradient,
                #[inline(always)]
                |x| sigmoid(x) * (1.0 + x * (1.0 - sigmoid(x)))
            ),
            Self::Gelu => scale(
                known,
                gradient,
                #[inline(always)]
                |x| normal_cdf(x) + x * PEAK_DENSITY * exp_of(-0.5 * x * x)
            ),
        });
    }
}
