use serde::{Deserialize, Serialize};
use tallow_core::{Error, Pixels, Result, Space, check};
use tallow_kernels::{Activation, Conv, Dense, Input, Layer, Layout, Net, TensorSpec};

/// The name of the trunk's tensors, and of the module that may replace it.
const TRUNK: &str = "trunk";

/// The layers of a network: a trunk, which may be empty, and the branches that it feeds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Architecture {
    /// Values in one row of the input.
    pub inputs: usize,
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

/// The convolutions that read an image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Stem {
    /// `atari` for images of at least 36×36, `grid` for those of at least 3×3, and otherwise `flat`.
    #[default]
    Auto,
    /// 32 filters of 8×8 at stride 4, 64 of 4×4 at stride 2, and 64 of 3×3 (Mnih et al. 2015).
    Atari,
    /// 16 filters of 8×8 at stride 4 and 32 of 4×4 at stride 2 (Mnih et al. 2013), for a third of the work.
    Small,
    /// 16 filters of 3×3, as in MinAtar's baselines (Young and Tian 2019).
    Grid,
    /// None: the pixels go straight to dense layers.
    Flat,
}

impl Stem {
    /// The stem that is used for this space.
    pub fn resolve(self, space: &Space) -> Self {
        match (self, space) {
            (Self::Auto, Space::Pixels(pixels)) if pixels.height.min(pixels.width) >= 36 => Self::Atari,
            (Self::Auto, Space::Pixels(pixels)) if pixels.height.min(pixels.width) >= 3 => Self::Grid,
            (Self::Auto, _) => Self::Flat,
            (chosen, _) => chosen,
        }
    }

    /// Filters, kernel and stride of each convolution.
    fn convolutions(self) -> &'static [[usize; 3]] {
        match self {
            Self::Atari => &[[32, 8, 4], [64, 4, 2], [64, 3, 1]],
            Self::Small => &[[16, 8, 4], [32, 4, 2]],
            Self::Grid => &[[16, 3, 1]],
            Self::Auto | Self::Flat => &[],
        }
    }
}

fn dense_layers(inputs: usize, widths: &[usize], activation: Activation) -> impl Iterator<Item = Layer> {
    let inputs = [inputs].into_iter().chain(widths.iter().copied());
    inputs.zip(widths).map(move |(inputs, &outputs)| Layer::Dense(Dense { inputs, outputs, activation }))
}

impl Architecture {
    /// The most layers in one chain, and the most branches.
    pub(crate) const MAX_LAYERS: usize = 256;
    /// The most parameters in one layer, and the most values in one row of its input or output.
    pub(crate) const MAX_LAYER_SIZE: usize = 1 << 30;

    /// No layers yet, for observations from `space`.
    pub fn new(space: &Space) -> Self {
        Self { inputs: space.units(), trunk: Vec::new(), side_inputs: 0, branches: Vec::new() }
    }

    /// Starts with the convolutions of `stem`, if `space` is an image.
    pub fn with_stem(space: &Space, stem: Stem) -> Result<Self> {
        let (mut architecture, stem) = (Self::new(space), stem.resolve(space));
        let mut shape = match space {
            Space::Pixels(pixels) => *pixels,
            _ if stem == Stem::Flat => return Ok(architecture),
            _ => return Err(Error::Setting(format!("`stem` needs an image, but observations are {space}"))),
        };
        for &[filters, kernel, stride] in stem.convolutions() {
            let Pixels { frames: planes, height, width, channels } = shape;
            let conv = Conv { planes, height, width, channels, filters, kernel, stride, activation: Activation::Relu };
            let [height, width] = conv.output_size();
            if height.min(width) == 0 {
                return Err(Error::Setting(format!("an image of {space} is too small for this `stem`")));
            }
            shape = Pixels { frames: 1, height, width, channels: filters };
            architecture.trunk.push(Layer::Conv(conv));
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

    /// The name of the first branch, by which a network is known.
    pub fn name(&self) -> &str {
        self.branches.first().map_or("", |branch| &branch.name)
    }

    /// The width of the trunk's output, or of the input if there is no trunk.
    pub fn features(&self) -> usize {
        self.trunk.last().map_or(self.inputs, Layer::outputs)
    }

    /// The width of each branch's output.
    pub fn outputs(&self) -> impl Iterator<Item = usize> + Clone {
        self.branches.iter().map(|branch| branch.layers.last().map_or(0, Layer::outputs))
    }

    /// Every layer: the trunk's, then each branch's.
    pub fn layers(&self) -> impl Iterator<Item = &Layer> {
        self.chains().flat_map(|(_, layers)| layers)
    }

    /// The name and layers of the trunk, if there is one, and of each branch.
    pub fn chains(&self) -> impl Iterator<Item = (&str, &[Layer])> {
        let branches = self.branches.iter().map(|branch| (branch.name.as_str(), &branch.layers[..]));
        [(TRUNK, &self.trunk[..])].into_iter().filter(|(_, layers)| !layers.is_empty()).chain(branches)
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
        let branches: Vec<_> = self.branches.iter().map(|branch| branch.layers.clone()).collect();
        Net::with_layout(&self.trunk, self.side_inputs, &branches, layout)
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
        let lengths = self.chains().map(|(_, layers)| layers.len()).chain([self.branches.len()]);
        if !lengths.into_iter().all(|len| (1..=Self::MAX_LAYERS).contains(&len)) {
            return refuse("it needs from 1 to 256 branches, each of 1 to 256 layers");
        }
        let sizes =
            self.layers().flat_map(|layer| [layer.inputs(), layer.outputs(), layer.parameters()]).chain([self.inputs]);
        if !sizes.into_iter().all(|size| (1..=Self::MAX_LAYER_SIZE).contains(&size)) {
            return refuse("each layer in `net_arch` needs at least one unit and at most 2^30 weights");
        }
        let fits = |layers: &[Layer], inputs| {
            layers.iter().try_fold(inputs, |width, layer| (layer.inputs() == width).then(|| layer.outputs())).is_some()
        };
        let joined = self.features().saturating_add(self.side_inputs);
        if !fits(&self.trunk, self.inputs) || !self.branches.iter().all(|branch| fits(&branch.layers, joined)) {
            return refuse("the widths of its layers do not fit together");
        }
        if self.chains().enumerate().any(|(index, (name, _))| self.chains().take(index).any(|(other, _)| other == name))
        {
            return refuse("two chains have the same name");
        }
        Ok(())
    }
}
