use serde::{Deserialize, Serialize};
use tallow_core::{Error, Pixels, Result, Space};
use tallow_kernels::{Activation, Conv, Layer};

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

    /// The convolutions for an image.
    pub(crate) fn layers(self, image: Pixels) -> Result<Vec<Layer>> {
        let (space, mut shape, mut layers) = (Space::Pixels(image), image, Vec::new());
        for &[filters, kernel, stride] in self.resolve(&space).convolutions() {
            let Pixels { frames: planes, height, width, channels } = shape;
            let conv = Conv { planes, height, width, channels, filters, kernel, stride, activation: Activation::Relu };
            let [height, width] = conv.output_size();
            if height.min(width) == 0 {
                return Err(Error::Setting(format!("an image of {space} is too small for this `stem`")));
            }
            shape = Pixels { frames: 1, height, width, channels: filters };
            layers.push(Layer::Conv(conv));
        }
        Ok(layers)
    }
}
