//! Seeded initial weights. candle's own initialisers draw from a generator that cannot be seeded.

use candle_core::Shape;
use candle_nn::init::{Init as CandleInit, NormalOrUniform};
use tallow_core::Rng;
use tallow_kernels::{Cell, Role, TensorSpec, orthonormalize};
use tallow_policy::Array;

const LONGEST_MEMORY: f32 = 32.0;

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

impl Init {
    /// One of a layer's tensors. `output_of` is the branch that the layer ends, if any.
    pub(crate) fn draw(&self, spec: &TensorSpec, output_of: Option<usize>, rng: &mut Rng) -> Array {
        let (units, len) = (spec.shape[0], spec.values());
        let mut uniform = |fan_in: usize| {
            let bound = (fan_in as f64).sqrt().recip();
            draw(CandleInit::Uniform { lo: -bound, up: bound }, &len.into(), rng)
        };
        let values = match (self, spec.role) {
            (Self::Uniform, Role::Weight) => uniform(len / units),
            (Self::Uniform, Role::Bias { fan_in }) => uniform(fan_in),
            (Self::Orthogonal { output_gains }, Role::Weight) => {
                let gain = output_of.map_or(2_f32.sqrt(), |branch| output_gains.get(branch).copied().unwrap_or(1.0));
                orthogonal(units, len / units, gain, rng)
            }
            (_, Role::Gate { units }) => uniform(units),
            (_, Role::KeepingBias { cell }) => keeping_biases(cell, len / cell.gates()),
            (_, Role::Gain | Role::Variance) => vec![1.0; len],
            _ => vec![0.0; len],
        };
        Array { shape: spec.shape.clone(), values }
    }
}

/// Gives recurrent units memories from 2 to `LONGEST_MEMORY` steps (Tallec and Ollivier 2018). Without this they all last 2.
fn keeping_biases(cell: Cell, units: usize) -> Vec<f32> {
    let keeping = (0..units).map(|unit| ((LONGEST_MEMORY - 2.0) * unit as f32 / units as f32).ln_1p());
    // A GRU lets in what it does not keep, and an LSTM has a gate for that.
    let first = keeping.clone().map(|bias| if cell == Cell::Lstm { -bias } else { 0.0 });
    first.chain(keeping).chain(std::iter::repeat(0.0)).take(cell.gates() * units).collect()
}

/// A matrix whose rows, or columns if those are fewer, are orthogonal and have the length `gain`.
fn orthogonal(rows: usize, columns: usize, gain: f32, rng: &mut Rng) -> Vec<f32> {
    let mut vectors: Vec<_> = (0..rows * columns).map(|_| rng.normal()).collect();
    orthonormalize(&mut vectors, rows.max(columns));
    let place = |index: usize| if rows <= columns { index } else { index % columns * rows + index / columns };
    (0..vectors.len()).map(|index| vectors[place(index)] * gain).collect()
}

/// Draws from the distribution that one of candle-nn's initialisers names.
pub(crate) fn draw(init: CandleInit, shape: &Shape, rng: &mut Rng) -> Vec<f32> {
    let mut next = || match init {
        CandleInit::Const(value) => value,
        CandleInit::Randn { mean, stdev } => mean + stdev * f64::from(rng.normal()),
        CandleInit::Uniform { lo, up } => rng.uniform(lo, up),
        CandleInit::Kaiming { dist, fan, non_linearity } => {
            let deviation = non_linearity.gain() / (fan.for_shape(shape) as f64).sqrt();
            match dist {
                NormalOrUniform::Normal => deviation * f64::from(rng.normal()),
                NormalOrUniform::Uniform => deviation * 3_f64.sqrt() * rng.uniform(-1.0, 1.0),
            }
        }
    };
    (0..shape.elem_count()).map(|_| next() as f32).collect()
}
