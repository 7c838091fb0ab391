//! Weights that are held to unit length, so that their growth cannot shrink the effective learning rate.

use candle_core::Tensor;
use tallow_kernels::{Activation, Layer, Layout, Role, TensorSpec};
use tallow_policy::Architecture;

use super::{Form, Network};
use crate::Result;
use crate::capture::note_write;
use crate::host::{assign, modify};

/// What is done to a tensor.
enum Constraint {
    UnitLength,
    Zero,
    Free,
}

/// Whether a shift of the first layer's output reaches a batch normalisation with no activation on its way.
fn cancels_shift(layers: &[Layer]) -> bool {
    let is_linear = |mut layer: Layer| layer.fused_activation() == Some(&mut Activation::Identity);
    match layers {
        [first, Layer::BatchNorm(_), ..] => is_linear(*first),
        [first, Layer::Dense(_), ..] => is_linear(*first) && cancels_shift(&layers[1..]),
        _ => false,
    }
}

/// Each tensor's constraint, in the order of the flat vector.
fn constraints(architecture: &Architecture) -> impl Iterator<Item = (TensorSpec, Constraint)> {
    let tails = architecture.chains().flat_map(|(_, layers)| (0..layers.len()).map(|index| &layers[index..]));
    tails.flat_map(|layers| {
        layers[0].tensors(Layout::Training).into_iter().map(|spec| match spec.role {
            Role::Weight => (spec, Constraint::UnitLength),
            Role::Bias { .. } | Role::Shift if cancels_shift(layers) => (spec, Constraint::Zero),
            _ => (spec, Constraint::Free),
        })
    })
}

fn with_unit_rows(weights: &Tensor) -> candle_core::Result<Tensor> {
    let rows = weights.detach().flatten_from(1)?;
    rows.broadcast_div(&(rows.sqr()?.sum_keepdim(1)? + f64::from(f32::MIN_POSITIVE))?.sqrt()?)
}

impl Network {
    /// Rescales the incoming weights of each unit of a built-in layer to length 1.
    ///
    /// It also zeroes the biases that a batch normalisation cancels, which rounding alone would move.
    pub fn normalize_units(&self) -> Result<()> {
        let architecture = self.architecture();
        let plain = match &self.inner.form {
            Form::Plain(plain) => plain,
            Form::Fused(fused) => {
                return Ok(modify(&fused.parameters, |mut flat| {
                    for (spec, constraint) in constraints(architecture) {
                        let values = flat.split_off_mut(..spec.values()).unwrap_or_default();
                        match constraint {
                            Constraint::UnitLength => spec.normalize_units(values),
                            Constraint::Zero => values.fill(0.0),
                            Constraint::Free => {}
                        }
                    }
                })?);
            }
        };
        for ((name, _), (_, constraint)) in architecture.tensors(Layout::Training).zip(constraints(architecture)) {
            let is_custom = name.split('.').next().is_some_and(|chain| self.inner.modules.replaces(chain));
            let Some(index) = plain.names.iter().position(|known| *known == name && !is_custom) else { continue };
            let variable = &plain.variables[index];
            let values = match constraint {
                Constraint::UnitLength => with_unit_rows(variable)?,
                Constraint::Zero => variable.zeros_like()?,
                Constraint::Free => continue,
            };
            note_write(variable);
            assign(variable, &values)?;
        }
        Ok(())
    }
}
