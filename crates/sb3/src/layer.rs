//! One layer's weights, and the changes to them that leave a network's function as it is.

use tallow_core::Result;
use tallow_policy::Array;

use crate::file::malformed;
use crate::inputs::Affine;
use crate::tensors::Tensors;

/// A dense layer or a convolution, as a row of weights and a bias for each output.
pub struct Layer {
    /// The shape of a row.
    row_shape: Vec<usize>,
    pub units: Vec<Unit>,
}

#[derive(Clone)]
pub struct Unit {
    pub weights: Vec<f32>,
    pub bias: f32,
}

impl Layer {
    /// The layer with this name, whose weights have so many `axes`.
    pub fn read(tensors: &mut Tensors, name: &str, axes: usize) -> Result<Self> {
        Self::read_named(tensors, name, "", axes)
    }

    /// As [`read`](Self::read), from the tensors whose names have this `ending`.
    pub fn read_named(tensors: &mut Tensors, name: &str, ending: &str, axes: usize) -> Result<Self> {
        let (weight, bias) =
            (tensors.read(&format!("{name}.weight{ending}"), axes)?, tensors.read(&format!("{name}.bias{ending}"), 1)?);
        if weight.shape[0] != bias.values.len() {
            return Err(malformed(format_args!("the weights and biases of {name:?} differ in number")));
        }
        let rows = weight.values.chunks(weight.values.len() / bias.values.len());
        let units = rows.zip(bias.values).map(|(row, bias)| Unit { weights: row.to_vec(), bias }).collect();
        Ok(Self { row_shape: weight.shape[1..].to_vec(), units })
    }

    /// The layers of a `Sequential`, in which each is followed by an activation.
    pub fn read_sequence(tensors: &mut Tensors, name: &str, axes: usize) -> Result<Vec<Self>> {
        let names = (0..).step_by(2).map(|index| format!("{name}.{index}"));
        let names: Vec<_> = names.take_while(|name| tensors.has(&format!("{name}.weight"))).collect();
        names.iter().map(|name| Self::read(tensors, name, axes)).collect()
    }

    /// The number of weights of each unit.
    pub fn inputs(&self) -> usize {
        self.row_shape.iter().product()
    }

    /// A unit that gives `bias` whatever the input.
    pub fn constant(&self, bias: f32) -> Unit {
        Unit { weights: vec![0.0; self.inputs()], bias }
    }

    /// Makes it read our `columns`, for each of which it is told the one that it read before, and how their values relate.
    pub fn reread(&mut self, columns: &[(usize, Affine)]) -> Result<()> {
        if columns.len() != self.inputs() || columns.iter().any(|(theirs, _)| *theirs >= columns.len()) {
            return Err(malformed(format_args!("a layer of {} inputs is given {}", self.inputs(), columns.len())));
        }
        for Unit { weights, bias } in &mut self.units {
            let terms = columns.iter().map(|&(theirs, affine)| (f64::from(weights[theirs]), affine));
            *bias += terms.clone().map(|(weight, affine)| weight * affine.shift).sum::<f64>() as f32;
            *weights = terms.map(|(weight, affine)| (weight * affine.scale) as f32).collect();
        }
        Ok(())
    }

    /// Its weight and its bias.
    pub fn into_arrays(self) -> [Array; 2] {
        let Self { row_shape, units } = self;
        let bias = Array { shape: vec![units.len()], values: units.iter().map(|unit| unit.bias).collect() };
        let shape = [units.len()].into_iter().chain(row_shape).collect();
        [Array { shape, values: units.into_iter().flat_map(|unit| unit.weights).collect() }, bias]
    }
}
