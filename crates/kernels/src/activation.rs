use serde::{Deserialize, Serialize};

use crate::elementwise::tanh_of;
use crate::simd::vectorised;

/// The function applied to each of a layer's outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Activation {
    /// x.
    Identity,
    /// max(x, 0), with a slope of 0 at 0 as in PyTorch.
    Relu,
    /// The hyperbolic tangent.
    Tanh,
}

impl Activation {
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
            Self::Tanh => {
                biased(bias, values, |x| x);
                for value in values {
                    *value = tanh_of(*value);
                }
            }
        });
    }

    /// Multiplies `gradient` by the function's slope, which is known from its `output`.
    pub(crate) fn chain(self, output: &[f32], gradient: &mut [f32]) {
        vectorised!(match self {
            Self::Identity => {}
            Self::Relu => {
                for (gradient, &output) in gradient.iter_mut().zip(output) {
                    // A conditional would compile to masked stores, which are very slow on some CPUs.
                    *gradient *= f32::from(output > 0.0);
                }
            }
            Self::Tanh => {
                for (gradient, output) in gradient.iter_mut().zip(output) {
                    *gradient *= 1.0 - output * output;
                }
            }
        });
    }
}
