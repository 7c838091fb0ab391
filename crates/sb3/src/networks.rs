//! An extractor and the dense layers after it, as one of Tallow's networks.

use tallow_core::{Result, Space};
use tallow_kernels::Layout;
use tallow_policy::{Activation, Architecture, Cell, Stem, Weights};

use crate::file::malformed;
use crate::inputs::{Affine, Input, Inputs};
use crate::layer::Layer;
use crate::tensors::Tensors;

/// The filters of `NatureCNN`'s last convolution.
const FILTERS: usize = 64;

/// Converts the networks of one policy.
pub struct Networks<'a> {
    pub tensors: Tensors,
    pub inputs: &'a Inputs<'a>,
    /// The observations, stacked if at all.
    pub obs: &'a Space,
    pub activation: Activation,
    /// Whether each network's convolutions count as its own layers, in place of a trunk that others share.
    pub is_unshared: bool,
    /// The name of the LSTM that comes before the next network's dense layers.
    pub lstm: Option<&'static str>,
}

pub struct Network {
    pub weights: Weights,
    /// The widths of its hidden dense layers.
    pub net_arch: Vec<usize>,
    /// The width of the layer after its convolutions.
    pub features_dim: Option<usize>,
    pub recurrent_size: Option<usize>,
}

impl Networks<'_> {
    /// The dense layers of a `Sequential`, and then the one named `output`.
    pub fn dense(&mut self, sequence: &str, output: Option<&str>) -> Result<Vec<Layer>> {
        let mut layers = Layer::read_sequence(&mut self.tensors, sequence, 2)?;
        layers.extend(output.map(|name| Layer::read(&mut self.tensors, name, 2)).transpose()?);
        if layers.is_empty() { Err(malformed(format_args!("it has no {sequence:?}"))) } else { Ok(layers) }
    }

    /// The branch `name`, whose `dense` layers read the output of `extractor` and then `side_inputs` more values.
    pub fn convert(
        &mut self,
        name: &str,
        extractor: &str,
        mut dense: Vec<Layer>,
        side_inputs: usize,
    ) -> Result<Network> {
        let (mut layers, mut features_dim) = (Vec::new(), None);
        for input in self.inputs.parts.iter().filter(|input| input.is_convolved) {
            layers.extend(self.nature_cnn(extractor, input)?);
            features_dim = layers.last().map(|layer| layer.units.len());
        }
        let read = |name| ["_ih_l0", "_hh_l0"].map(|side| Layer::read_named(&mut self.tensors, name, side, 2));
        let mut lstm = self.lstm.take().map(read).into_iter().flatten().collect::<Result<Vec<_>>>()?;
        lstm.first_mut().unwrap_or(&mut dense[0]).reread(&self.columns(features_dim.unwrap_or(0), side_inputs))?;
        let recurrent_size = lstm.last().map(Layer::inputs);

        let mut net_arch: Vec<_> = dense.iter().map(|layer| layer.units.len()).collect();
        let (outputs, stem) =
            (net_arch.pop().unwrap_or(0), if features_dim.is_some() { Stem::Atari } else { Stem::Flat });
        let architecture = Architecture::with_stem_and_features(self.obs, stem, features_dim)?
            .side_input(side_inputs)
            .branch(name, &net_arch, self.activation, outputs);
        let architecture = if self.is_unshared { architecture.unshared() } else { architecture };
        let architecture =
            recurrent_size.into_iter().fold(architecture, |plain, size| plain.recurrent(Cell::Lstm, size));
        let arrays = |layers: Vec<Layer>| layers.into_iter().map(Layer::into_arrays);
        let (weights, biases): (Vec<_>, Vec<_>) = arrays(lstm).map(Into::into).unzip();
        let arrays = arrays(layers).flatten().chain(weights).chain(biases).chain(arrays(dense).flatten());
        let tensors = architecture.tensors(Layout::Training).map(|(name, _)| name).zip(arrays).collect();
        Ok(Network {
            weights: Weights::new(architecture, tensors, Vec::new()).map_err(malformed)?,
            net_arch,
            features_dim,
            recurrent_size,
        })
    }

    fn nature_cnn(&mut self, extractor: &str, input: &Input<'_>) -> Result<[Layer; 4]> {
        let owner = input.saved.key.as_ref().map_or(extractor.into(), |key| format!("{extractor}.extractors.{key}"));
        let mut read = |name, axes| Layer::read(&mut self.tensors, &format!("{owner}.{name}"), axes);
        let mut layers = [read("cnn.0", 4)?, read("cnn.2", 4)?, read("cnn.4", 4)?, read("linear.0", 2)?];
        let [first, .., linear] = &mut layers;
        // With no padding, every weight of a filter always meets a pixel, so its bias can take on a shift.
        first.reread(&(0..first.inputs()).map(|column| (column, input.affine)).collect::<Vec<_>>())?;
        // PyTorch flattens filter by filter, and Tallow place by place.
        let places = linear.inputs() / FILTERS;
        let columns = (0..places * FILTERS).map(|at| (at % FILTERS * places + at / FILTERS, Affine::SAME));
        linear.reread(&columns.collect::<Vec<_>>()).map(|()| layers)
    }

    /// For each input of our first dense layer, theirs. They join parts in the space's order, and Tallow in sorted order.
    fn columns(&self, features_dim: usize, side_inputs: usize) -> Vec<(usize, Affine)> {
        let parts = &self.inputs.parts;
        let width = |input: &Input<'_>| if input.is_convolved { features_dim } else { input.order.len() };
        let mut columns = Vec::new();
        for input in parts {
            let start: usize = parts.iter().filter(|other| other.position < input.position).map(width).sum();
            match input.is_convolved {
                true => columns.extend((start..start + features_dim).map(|theirs| (theirs, Affine::SAME))),
                false => columns.extend(input.order.iter().map(|theirs| (start + theirs, input.affine))),
            }
        }
        let end = columns.len();
        columns.extend((end..end + side_inputs).map(|theirs| (theirs, Affine::SAME)));
        columns
    }
}
