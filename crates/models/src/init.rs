//! Seeded initial weights. candle's own initialisers draw from a generator that cannot be seeded.

use candle_core::{Device, Result, Shape, Tensor};
use candle_nn::init::{Init as CandleInit, NormalOrUniform};
use tallow_core::Rng;
use tallow_kernels::{Layer, orthonormalize};

/// How a network's layers start.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Init {
    /// PyTorch's default: weights and biases uniform within ±1/√(fan-in).
    Uniform,
    /// Orthogonal weights and zero biases (Saxe et al. 2014). Hidden layers have a gain of √2.
    Orthogonal {
        /// The gain of each branch's output layer; 1 for any that is left out.
        output_gains: Vec<f32>,
    },
}

/// The shape of a layer's weights in PyTorch and in files.
pub(crate) fn weight_shape(layer: &Layer) -> Shape {
    match layer {
        Layer::Dense(dense) => (dense.outputs, dense.inputs).into(),
        Layer::Conv(conv) => (conv.filters, conv.planes * conv.channels, conv.kernel, conv.kernel).into(),
    }
}

impl Init {
    /// A layer's weights and biases. `output_of` is the branch that it ends, if any.
    pub(crate) fn draw(&self, layer: &Layer, output_of: Option<usize>, rng: &mut Rng) -> Result<[Tensor; 2]> {
        let (units, fan_in) = (layer.units(), layer.fan_in());
        let Self::Orthogonal { output_gains } = self else {
            let bound = (fan_in as f64).sqrt().recip();
            let uniform = CandleInit::Uniform { lo: -bound, up: bound };
            return Ok([draw(uniform, weight_shape(layer), rng)?, draw(uniform, units.into(), rng)?]);
        };
        let gain = output_of.map_or(2_f32.sqrt(), |branch| output_gains.get(branch).copied().unwrap_or(1.0));
        let (short, long) = (units.min(fan_in), units.max(fan_in));
        let mut values: Vec<_> = (0..short * long).map(|_| rng.normal()).collect();
        orthonormalize(&mut values, long);
        let rows = (Tensor::from_vec(values, (short, long), &Device::Cpu)? * f64::from(gain))?;
        let weights = if units <= fan_in { rows } else { rows.t()? };
        Ok([weights.reshape(weight_shape(layer))?, draw(CandleInit::Const(0.0), units.into(), rng)?])
    }
}

/// Draws from the distribution that one of candle-nn's initialisers names.
pub(crate) fn draw(init: CandleInit, shape: Shape, rng: &mut Rng) -> Result<Tensor> {
    let mut next = || match init {
        CandleInit::Const(value) => value,
        CandleInit::Randn { mean, stdev } => mean + stdev * f64::from(rng.normal()),
        CandleInit::Uniform { lo, up } => rng.uniform(lo, up),
        CandleInit::Kaiming { dist, fan, non_linearity } => {
            let deviation = non_linearity.gain() / (fan.for_shape(&shape) as f64).sqrt();
            match dist {
                NormalOrUniform::Normal => deviation * f64::from(rng.normal()),
                NormalOrUniform::Uniform => deviation * 3_f64.sqrt() * rng.uniform(-1.0, 1.0),
            }
        }
    };
    let values: Vec<_> = (0..shape.elem_count()).map(|_| next() as f32).collect();
    Tensor::from_vec(values, shape, &Device::Cpu)
}
