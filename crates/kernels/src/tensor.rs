//! How a layer's tensors are named and shaped in files, and how they lie in the flat parameter vector.

use crate::simd::{sum_of_squares, vectorised};

/// What the flat parameter vector is arranged for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    /// The fastest passes in both directions.
    #[default]
    Training,
    /// Forward passes alone, which allocate nothing once the tape is warm.
    Acting,
}

/// What a tensor is for, which decides how it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// A row of weights for each unit.
    Weight,
    /// One value for each unit, which weighs this many inputs.
    Bias {
        /// The length of a unit's row of weights.
        fan_in: usize,
    },
    /// The weights or biases of the gates of this many recurrent units.
    Gate {
        /// Their number.
        units: usize,
    },
    /// The biases of those gates that decide how long an untrained layer keeps its state.
    KeepingBias {
        /// The kind of layer.
        cell: crate::Cell,
    },
    /// What each normalised value is multiplied by.
    Gain,
    /// What is then added to it.
    Shift,
    /// A running mean.
    Mean,
    /// A running variance.
    Variance,
}

impl Role {
    /// Whether it follows the data, and has no gradient.
    pub fn is_statistic(self) -> bool {
        matches!(self, Self::Mean | Self::Variance)
    }
}

/// One of a layer's tensors.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TensorSpec {
    /// Its name within the layer.
    pub name: &'static str,
    /// Its shape in PyTorch and in files.
    pub shape: Vec<usize>,
    /// What it is for.
    pub role: Role,
    /// The size of each stored axis, outermost first, and its stride in PyTorch's layout.
    stored: Vec<(usize, usize)>,
}

impl TensorSpec {
    /// A tensor that is stored as in PyTorch.
    pub(crate) fn new(name: &'static str, shape: &[usize], role: Role) -> Self {
        Self { name, shape: shape.to_vec(), role, stored: vec![(shape.iter().product(), 1)] }
    }

    /// Splits PyTorch's layout into `axes`, and stores them in this `order`.
    pub(crate) fn stored_as(self, axes: &[usize], order: &[usize]) -> Self {
        Self { stored: order.iter().map(|&axis| (axes[axis], axes[axis + 1..].iter().product())).collect(), ..self }
    }

    /// The number of its values.
    pub fn values(&self) -> usize {
        self.shape.iter().product()
    }

    /// Appends values in PyTorch's layout to the flat vector.
    pub fn pack(&self, values: &[f32], flat: &mut Vec<f32>) {
        for_each_run(&self.stored, 0, &mut |start, len, stride| {
            flat.extend(values[start..].iter().step_by(stride).take(len));
        });
    }

    /// Rescales each unit's `weights`, as the flat vector stores them, to length 1. Zeros stay as they are.
    pub fn normalize_units(&self, weights: &mut [f32]) {
        let (units, fan_in) = (self.shape[0], self.values() / self.shape[0]);
        let scale = |square: f32| square.max(f32::MIN_POSITIVE).sqrt().recip();
        if self.stored.last() != Some(&(units, fan_in)) {
            return vectorised!(for unit in weights.chunks_exact_mut(fan_in) {
                let scale = scale(sum_of_squares(unit) as f32);
                unit.iter_mut().for_each(|weight| *weight *= scale);
            });
        }
        let mut scales = vec![0.0; units];
        vectorised!({
            for row in weights.chunks_exact(units) {
                scales.iter_mut().zip(row).for_each(|(square, weight)| *square += weight * weight);
            }
            scales.iter_mut().for_each(|square| *square = scale(*square));
            for row in weights.chunks_exact_mut(units) {
                row.iter_mut().zip(&scales).for_each(|(weight, scale)| *weight *= scale);
            }
        });
    }

    /// Takes its values from the front of the flat vector, in PyTorch's layout.
    pub fn unpack(&self, flat: &mut &[f32]) -> Vec<f32> {
        let mut values = vec![0.0; self.values()];
        for_each_run(&self.stored, 0, &mut |start, len, stride| {
            let run = flat.split_off(..len).expect("the flat vector holds every tensor");
            values[start..].iter_mut().step_by(stride).zip(run).for_each(|(value, stored)| *value = *stored);
        });
        values
    }
}

/// Visits the innermost stored axis: where each run of it starts in PyTorch's layout, its length and its stride.
fn for_each_run(axes: &[(usize, usize)], start: usize, visit: &mut impl FnMut(usize, usize, usize)) {
    match *axes {
        [] => {}
        [(len, stride)] => visit(start, len, stride),
        [(len, stride), ..] => (0..len).for_each(|index| for_each_run(&axes[1..], start + index * stride, visit)),
    }
}
