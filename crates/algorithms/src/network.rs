use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tallow_core::{Space, Spaces};
use tallow_models::{Activation, Architecture, Result, Stem};

/// The shape of an algorithm's networks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct NetworkSettings {
    /// The widths of the hidden dense layers.
    pub net_arch: Vec<usize>,
    /// The function after each hidden dense layer: `relu` or `tanh`.
    pub activation: Activation,
    /// The convolutions that read an image: `auto`, `atari`, `small`, `grid` or `flat`.
    pub stem: Stem,
    /// Standardise each value or pixel of the observations, and divide rewards by the deviation of the discounted return.
    pub normalize: bool,
}

impl NetworkSettings {
    /// Hidden layers of these widths, without normalisation.
    pub fn new(net_arch: &[usize], activation: Activation) -> Self {
        Self { net_arch: net_arch.to_vec(), activation, stem: Stem::Auto, normalize: false }
    }

    /// For an image, switches to the one dense layer that usually follows its convolutions, and says so.
    pub fn adapt_to_images(&mut self, spaces: &Spaces) -> bool {
        let width = match self.stem.resolve(&spaces.obs) {
            Stem::Atari | Stem::Small => 512,
            Stem::Grid => 128,
            _ => return false,
        };
        (self.net_arch, self.activation) = (vec![width], Activation::Relu);
        true
    }

    /// The stem, a side input of `side_inputs` values, and for each head a branch with its name and outputs.
    pub fn architecture(&self, obs: &Space, side_inputs: usize, heads: &[(&str, usize)]) -> Result<Architecture> {
        let stem = Architecture::with_stem(obs, self.stem)?.side_input(side_inputs);
        Ok(heads
            .iter()
            .fold(stem, |network, &(name, outputs)| network.branch(name, &self.net_arch, self.activation, outputs)))
    }
}
