use serde::{Deserialize, Serialize};
use tallow_core::{Error, Result, Space, check};
use tallow_kernels::{
    Activate, Activation, BatchNorm, Cell, Dense, Input, Layer, LayerNorm, Layout, Net, Recurrent, TensorSpec,
};

use crate::Stem;

/// The name of the trunk's tensors, and of the module that may replace it.
const TRUNK: &str = "trunk";

/// The layers of a network: extractors and a trunk, which it may lack, and the branches that those feed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Architecture {
    /// Values in one row of the input.
    pub inputs: usize,
    /// The layers for each image, if the input has several parts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extractors: Vec<Extractor>,
    /// The layers that all branches share.
    pub trunk: Vec<Layer>,
    /// Values that join the trunk's output, such as a critic's action.
    pub side_inputs: usize,
    /// One chain of layers for each output.
    pub branches: Vec<Branch>,
}

/// A named chain of layers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Branch {
    /// The prefix of its tensors' names.
    pub name: String,
    /// Its layers, the output layer included.
    pub layers: Vec<Layer>,
}

/// The layers that read one of several parts of the input. Their output takes that part's place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Extractor {
    /// The prefix of its tensors' names.
    pub name: String,
    /// The first column that it reads.
    pub start: usize,
    /// Its layers.
    pub layers: Vec<Layer>,
}

fn dense_layers(inputs: usize, widths: &[usize], activation: Activation) -> impl Iterator<Item = Layer> {
    let (inputs, is_fused) = ([inputs].into_iter().chain(widths.iter().copied()), activation.can_be_fused());
    inputs.zip(widths).flat_map(move |(inputs, &outputs)| {
        let dense = Dense { inputs, outputs, activation: if is_fused { activation } else { Activation::Identity } };
        [Layer::Dense(dense)]
            .into_iter()
            .chain((!is_fused).then_some(Layer::Activate(Activate { width: outputs, activation })))
    })
}

/// Puts `norm(units, outputs, activation)` between each of the first `count` layers that has weights and its activation.
fn insert_norms(layers: &mut Vec<Layer>, count: usize, norm: impl Fn(usize, usize, Activation) -> Layer) {
    for index in (0..count).rev() {
        let outputs = layers[index].outputs();
        let (units, activation) = match &mut layers[index] {
            Layer::Dense(dense) => (dense.outputs, &mut dense.activation),
            Layer::Conv(conv) => (conv.filters, &mut conv.activation),
            _ => continue,
        };
        let norm = norm(units, outputs, std::mem::replace(activation, Activation::Identity));
        layers.insert(index + 1, norm);
    }
}

impl Architecture {
    /// The most layers in one chain, and the most branches.
    pub(crate) const MAX_LAYERS: usize = 256;
    /// The most parameters in one layer, and the most values in one row of its input or output.
    pub(crate) const MAX_LAYER_SIZE: usize = 1 << 30;

    /// No layers yet, for observations from `space`.
    pub fn new(space: &Space) -> Self {
        Self { inputs: space.units(), extractors: Vec::new(), trunk: Vec::new(), side_inputs: 0, branches: Vec::new() }
    }

    /// Starts with the convolutions of `stem`, for each image in `space`.
    pub fn with_stem(space: &Space, stem: Stem) -> Result<Self> {
        Self::with_stem_and_features(space, stem, None)
    }

    /// As [`with_stem`](Self::with_stem), with a dense layer of `features` ReLUs after each image's convolutions.
    ///
    /// Those of an image that is the only input are the start of the trunk.
    pub fn with_stem_and_features(space: &Space, stem: Stem, features: Option<usize>) -> Result<Self> {
        let (mut architecture, inputs, mut start) = (Self::new(space), space.inputs(), 0);
        if inputs.iter().all(|part| part.pixels().is_none())
            && (stem.resolve(space) != Stem::Flat || features.is_some())
        {
            let key = if features.is_some() { "features_dim" } else { "stem" };
            return Err(Error::Setting(format!("`{key}` needs an image, but observations are {space}")));
        }
        for part in &inputs {
            if let Some(image) = part.pixels() {
                let mut layers = stem.layers(image)?;
                let width = layers.last().map_or(part.range.len(), Layer::outputs);
                layers.extend(dense_layers(width, features.as_slice(), Activation::Relu));
                if inputs.len() == 1 {
                    architecture.trunk = layers;
                } else if !layers.is_empty() {
                    let name = format!("image{}", architecture.extractors.len());
                    architecture.extractors.push(Extractor { name, start, layers });
                }
            }
            start += part.space.units();
        }
        Ok(architecture)
    }

    /// Adds dense layers to the trunk. Call this before adding branches.
    pub fn shared(mut self, widths: &[usize], activation: Activation) -> Self {
        let features = self.features();
        self.trunk.extend(dense_layers(features, widths, activation));
        self
    }

    /// Gives the branches `width` more inputs. Call this before adding them.
    pub fn side_input(self, width: usize) -> Self {
        Self { side_inputs: width, ..self }
    }

    /// Adds a branch of `hidden` layers and a linear output layer.
    pub fn branch(mut self, name: &str, hidden: &[usize], activation: Activation, outputs: usize) -> Self {
        let inputs = self.features().saturating_add(self.side_inputs);
        let last =
            Dense { inputs: hidden.last().copied().unwrap_or(inputs), outputs, activation: Activation::Identity };
        let layers = dense_layers(inputs, hidden, activation).chain([Layer::Dense(last)]).collect();
        self.branches.push(Branch { name: name.into(), layers });
        self
    }

    /// Starts each branch with a recurrent layer of `hidden` units, whose states are the side input.
    ///
    /// Call this after adding the branches. There must be no other side input.
    pub fn recurrent(mut self, cell: Cell, hidden: usize) -> Self {
        let first = Recurrent { cell, features: self.features(), hidden, states: self.branches.len(), index: 0 };
        for (index, Branch { layers, .. }) in self.branches.iter_mut().enumerate() {
            if let Some(Layer::Dense(dense)) = layers.first_mut() {
                dense.inputs = hidden;
            }
            layers.insert(0, Layer::Recurrent(Recurrent { index, ..first }));
        }
        self.side_input(first.side())
    }

    /// The layer that gives the first branch memory, if there is one.
    #[inline]
    pub fn memory(&self) -> Option<&Recurrent> {
        if let Layer::Recurrent(layer) = self.branches.first()?.layers.first()? { Some(layer) } else { None }
    }

    /// The width of the side input, unless that holds states.
    pub fn foreign_inputs(&self) -> usize {
        if self.memory().is_some() { 0 } else { self.side_inputs }
    }

    /// Gives each branch its own copy of the trunk. There must be no side input.
    pub fn unshared(mut self) -> Self {
        let trunk = std::mem::take(&mut self.trunk);
        self.branches.iter_mut().for_each(|branch| _ = branch.layers.splice(..0, trunk.clone()));
        self
    }

    /// Gives each hidden layer a [`LayerNorm`] before its activation. Call this last.
    pub fn layer_normalized(mut self) -> Self {
        let norm = |channels: usize, outputs: usize, activation| {
            Layer::LayerNorm(LayerNorm { groups: outputs / channels.max(1), channels, activation })
        };
        let shared = self.extractors.iter_mut().map(|extractor| &mut extractor.layers).chain([&mut self.trunk]);
        let branches = self.branches.iter_mut().map(|branch| (&mut branch.layers, 1));
        for (layers, output_layers) in shared.map(|layers| (layers, 0)).chain(branches) {
            insert_norms(layers, layers.len().saturating_sub(output_layers), norm);
        }
        self
    }

    /// Starts each branch with a [`BatchNorm`], and gives its hidden layers one before their activations. Call this last.
    pub fn batch_normalized(mut self) -> Self {
        let norm = |width, activation| Layer::BatchNorm(BatchNorm { width, activation });
        let inputs = self.features().saturating_add(self.side_inputs);
        for Branch { layers, .. } in &mut self.branches {
            insert_norms(layers, layers.len().saturating_sub(1), |_, outputs, activation| norm(outputs, activation));
            layers.insert(0, norm(inputs, Activation::Identity));
        }
        self
    }

    /// The name of the first branch, by which a network is known.
    pub fn name(&self) -> &str {
        self.branches.first().map_or("", |branch| &branch.name)
    }

    /// The width of the trunk's output, or of its input if there is no trunk.
    pub fn features(&self) -> usize {
        self.trunk.last().map_or_else(|| self.extracted(), Layer::outputs)
    }

    /// The width of the input, once the extractors have replaced their parts.
    fn extracted(&self) -> usize {
        self.extractors.iter().fold(self.inputs, |width, Extractor { layers, .. }| {
            let [inputs, outputs] = [layers.first().map(Layer::inputs), layers.last().map(Layer::outputs)];
            width.saturating_sub(inputs.unwrap_or(0)).saturating_add(outputs.unwrap_or(0))
        })
    }

    /// Whether any layer is a convolution.
    pub fn has_convolutions(&self) -> bool {
        self.layers().any(|layer| matches!(layer, Layer::Conv(_)))
    }

    /// The width of each branch's output.
    pub fn outputs(&self) -> impl Iterator<Item = usize> + Clone {
        self.branches.iter().map(|branch| branch.layers.last().map_or(0, Layer::outputs))
    }

    /// Every layer, chain after chain.
    pub fn layers(&self) -> impl Iterator<Item = &Layer> {
        self.chains().flat_map(|(_, layers)| layers)
    }

    /// The name and layers of each extractor, of the trunk if there is one, and of each branch.
    pub fn chains(&self) -> impl Iterator<Item = (&str, &[Layer])> {
        let branches = self.branches.iter().map(|branch| (branch.name.as_str(), &branch.layers[..]));
        let extractors = self.extractors.iter().map(|extractor| (extractor.name.as_str(), &extractor.layers[..]));
        extractors.chain((!self.trunk.is_empty()).then_some((TRUNK, &self.trunk[..]))).chain(branches)
    }

    /// The full name and the description of each tensor, in the order of the flat vector.
    pub fn tensors(&self, layout: Layout) -> impl Iterator<Item = (String, TensorSpec)> {
        let layers = self
            .chains()
            .flat_map(|(chain, layers)| (0..).zip(layers).map(move |(index, layer)| (chain, index, layer)));
        layers.flat_map(move |(chain, index, layer)| {
            layer.tensors(layout).into_iter().map(move |spec| (Self::tensor_name(chain, index, spec.name), spec))
        })
    }

    /// The full name of a tensor of a chain's layer.
    pub fn tensor_name(chain: &str, layer: usize, tensor: &str) -> String {
        format!("{chain}.{layer}.{tensor}")
    }

    /// The kernels' form of an architecture that has been validated.
    #[doc(hidden)]
    pub fn net(&self, layout: Layout) -> Net {
        let branches: Vec<_> = self.branches.iter().map(|branch| &branch.layers[..]).collect();
        let extractors: Vec<_> =
            self.extractors.iter().map(|extractor| (extractor.start, &extractor.layers[..])).collect();
        Net::with_encoders(self.inputs, &extractors, &self.trunk, self.side_inputs, &branches, layout)
    }

    /// The number of rows in `input`, which must be whole.
    #[doc(hidden)]
    #[inline]
    pub fn rows(&self, input: Input<'_>) -> Result<usize> {
        let rows = input.values() / self.inputs;
        check::length("the input", input.values(), rows * self.inputs).map(|()| rows)
    }

    /// Refuses layers that are empty, past a limit, or do not fit together.
    pub fn validate(&self) -> Result<()> {
        let refuse = |reason: &str| Err(Error::Setting(format!("the network is not valid: {reason}")));
        let lengths =
            self.chains().map(|(_, layers)| layers.len()).chain([self.branches.len(), self.extractors.len().max(1)]);
        if !lengths.into_iter().all(|len| (1..=Self::MAX_LAYERS).contains(&len)) {
            return refuse("it needs from 1 to 256 branches, each of 1 to 256 layers, and at most 256 images");
        }
        let sizes = self
            .layers()
            .flat_map(|layer| [layer.inputs(), layer.outputs(), layer.parameters().max(1)])
            .chain([self.inputs]);
        if !sizes.into_iter().all(|size| (1..=Self::MAX_LAYER_SIZE).contains(&size)) {
            return refuse("each layer in `net_arch` needs at least one unit and at most 2^30 weights");
        }
        let fits = |layers: &[Layer], inputs| {
            layers.iter().try_fold(inputs, |width, layer| (layer.inputs() == width).then(|| layer.outputs())).is_some()
        };
        let joined = self.features().saturating_add(self.side_inputs);
        let end = self.extractors.iter().try_fold(0, |end, Extractor { start, layers, .. }| {
            (*start >= end && fits(layers, layers[0].inputs())).then(|| start.saturating_add(layers[0].inputs()))
        });
        if self.layers().any(Layer::needs_own_activation) {
            return refuse("SiLU and GELU must be layers of their own");
        }
        let expected = self.memory().into_iter().flat_map(|first| {
            (0..self.branches.len())
                .map(|index| Layer::Recurrent(Recurrent { index, states: self.branches.len(), ..*first }))
        });
        let recurrent = self.layers().filter(|layer| matches!(layer, Layer::Recurrent(_)));
        let starts = |first: &Recurrent| {
            first.features == self.features()
                && self.branches.iter().map(|branch| branch.layers[0]).eq(expected.clone())
        };
        if !recurrent.copied().eq(expected.clone()) || !self.memory().is_none_or(starts) {
            return refuse("a recurrent layer must start every branch or none");
        }
        if end.is_none_or(|end| end > self.inputs)
            || !fits(&self.trunk, self.extracted())
            || !self.branches.iter().all(|branch| fits(&branch.layers, joined))
        {
            return refuse("the widths of its layers do not fit together");
        }
        if self.chains().enumerate().any(|(index, (name, _))| self.chains().take(index).any(|(other, _)| other == name))
        {
            return refuse("two chains have the same name");
        }
        Ok(())
    }
}
