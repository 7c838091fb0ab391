use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tallow_core::{Auto, Space, Spaces};
use tallow_models::{Activation, Architecture, Result, Stem};

/// The shape of an algorithm's networks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct NetworkSettings {
    /// The widths of the hidden dense layers.
    pub net_arch: Vec<usize>,
    /// The function after each hidden dense layer: `relu`, `tanh`, `leaky_relu`, `elu`, `silu` or `gelu`.
    pub activation: Activation,
    /// Normalise each hidden layer's outputs before its activation; a convolution's, over each pixel's channels.
    pub layer_norm: bool,
    /// The convolutions that read an image: `auto`, `atari`, `small`, `grid` or `flat`.
    pub stem: Stem,
    /// The width of a layer of ReLUs after each image's convolutions, before it joins any other parts; or `none`.
    pub features_dim: Option<usize>,
    /// How many consecutive observations the networks see.
    pub frame_stack: usize,
    /// `auto` makes learning the same in any units of observations and rewards; `true` does as `VecNormalize`, to images too.
    pub normalize: Auto<bool>,
}

impl NetworkSettings {
    /// Hidden layers of these widths, without normalisation.
    pub fn new(net_arch: &[usize], activation: Activation) -> Self {
        let net_arch = net_arch.to_vec();
        Self {
            net_arch,
            activation,
            layer_norm: false,
            stem: Stem::Auto,
            features_dim: None,
            frame_stack: 1,
            normalize: false.into(),
        }
    }

    /// Adds the dense layer that usually follows convolutions. It says whether that is now all of `net_arch`, as it
    /// is for an image that is the only input.
    pub fn adapt_to_images(&mut self, spaces: &Spaces) -> bool {
        let inputs = spaces.obs.inputs();
        let widths = inputs.iter().filter_map(|part| match self.stem.resolve(&part.space) {
            Stem::Atari | Stem::Small => Some(512),
            Stem::Grid => Some(128),
            _ => None,
        });
        let Some(width) = widths.max() else { return false };
        if inputs.len() > 1 {
            self.features_dim = Some(width.min(256));
            return false;
        }
        (self.net_arch, self.activation) = (vec![width], Activation::Relu);
        true
    }

    /// The layers that read images, which come before those of `net_arch`.
    pub(crate) fn stem(&self, obs: &Space) -> Result<Architecture> {
        Ok(Architecture::with_stem_and_features(obs, self.stem, self.features_dim)?)
    }

    /// Completes an architecture that has all its branches.
    pub(crate) fn finish(&self, architecture: Architecture) -> Architecture {
        if self.layer_norm { architecture.layer_normalized() } else { architecture }
    }

    /// The same, with other hidden layers if there are any.
    pub(crate) fn with_net_arch(&self, net_arch: Option<&Vec<usize>>) -> Self {
        Self { net_arch: net_arch.unwrap_or(&self.net_arch).clone(), ..self.clone() }
    }

    /// The stem, a side input of `side_inputs` values, and for each head a branch with its name and outputs.
    pub fn architecture(&self, obs: &Space, side_inputs: usize, heads: &[(&str, usize)]) -> Result<Architecture> {
        let stem = self.stem(obs)?.side_input(side_inputs);
        let branch = |network: Architecture, &(name, outputs): &(&str, usize)| {
            network.branch(name, &self.net_arch, self.activation, outputs)
        };
        Ok(self.finish(heads.iter().fold(stem, branch)))
    }
}
