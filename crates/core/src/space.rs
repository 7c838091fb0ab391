use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Archive, Error, Obs, Result, Rng, Widths, check};

/// The set that an observation or an action is drawn from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Space {
    /// One of this many choices, stored as a single number: its index.
    Discrete(usize),
    /// A vector of floats. Observations may be unbounded; actions may not.
    Continuous {
        /// The lower bound of each value.
        #[serde(with = "bounds")]
        low: Vec<f32>,
        /// The upper bound of each value.
        #[serde(with = "bounds")]
        high: Vec<f32>,
    },
    /// A stack of images, stored as bytes.
    Pixels(Pixels),
}

/// The shape of an image observation: frames oldest first, each `[height, width, channels]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pixels {
    /// How many consecutive frames are stacked.
    pub frames: usize,
    /// Rows in a frame.
    pub height: usize,
    /// Columns in a frame.
    pub width: usize,
    /// Values for each pixel.
    pub channels: usize,
}

impl Pixels {
    /// Bytes in one frame.
    pub fn frame_len(&self) -> usize {
        self.height.saturating_mul(self.width).saturating_mul(self.channels)
    }
}

impl Space {
    /// The most choices or values that a space may have. An `f32` holds every index below it.
    pub const MAX_SIZE: usize = 1 << 24;

    /// A continuous space with bounds for each value.
    pub fn continuous(low: impl Into<Vec<f32>>, high: impl Into<Vec<f32>>) -> Self {
        Self::Continuous { low: low.into(), high: high.into() }
    }

    /// A continuous space from `-high` to `high`.
    pub fn symmetric(high: &[f32]) -> Self {
        Self::continuous(high.iter().map(|bound| -bound).collect::<Vec<_>>(), high)
    }

    /// A continuous space of `width` values with the same bounds.
    pub fn bounded(width: usize, low: f32, high: f32) -> Self {
        Self::continuous(vec![low; width], vec![high; width])
    }

    /// How many numbers store one member.
    pub fn width(&self) -> usize {
        match self {
            Self::Discrete(_) => 1,
            Self::Continuous { low, .. } => low.len(),
            Self::Pixels(pixels) => pixels.frame_len().saturating_mul(pixels.frames),
        }
    }

    /// How many of those numbers are floats, and how many are bytes.
    pub fn widths(&self) -> Widths {
        match self {
            Self::Pixels(_) => Widths { floats: 0, pixels: self.width() },
            _ => Widths { floats: self.width(), pixels: 0 },
        }
    }

    /// How many units a network needs for one member: one for each choice, or for each value.
    pub fn units(&self) -> usize {
        self.choices().unwrap_or_else(|| self.width())
    }

    /// The number of choices, if the space is discrete.
    pub fn choices(&self) -> Option<usize> {
        if let Self::Discrete(choices) = self { Some(*choices) } else { None }
    }

    /// Whether every row of `values` is a member of this discrete or continuous space.
    pub fn contains(&self, values: &[f32]) -> bool {
        match self {
            Self::Discrete(choices) => {
                // From this size on every float is whole, so adding it rounds. Unlike a cast, that vectorises.
                const WHOLE: f32 = 8_388_608.0;
                let is_whole = |index: f32| (index + WHOLE - WHOLE == index) | (index >= WHOLE);
                values
                    .iter()
                    .fold(true, |all, &index| all & (index >= 0.0) & (index < *choices as f32) & is_whole(index))
            }
            Self::Continuous { low, high } => {
                values.len().is_multiple_of(low.len())
                    && values
                        .iter()
                        .zip(low.iter().zip(high).cycle())
                        .all(|(value, (low, high))| (low..=high).contains(&value))
            }
            Self::Pixels(_) => false,
        }
    }

    /// Draws whole rows of actions uniformly: indices, or values within ±1 for [`scale_from_unit`](Self::scale_from_unit).
    #[inline]
    pub fn draw(&self, rng: &mut Rng, actions: &mut [f32]) {
        match self {
            Self::Discrete(choices) => actions.fill_with(|| rng.below(*choices) as f32),
            _ => actions.fill_with(|| rng.uniform(-1.0, 1.0) as f32),
        }
    }

    /// Clips continuous actions to [-1, 1] and maps them to the bounds. Discrete ones stay as they are.
    ///
    /// # Panics
    /// On bounds that [`Spaces::validate`] refuses.
    pub fn scale_from_unit(&self, actions: &mut [f32]) {
        let Self::Continuous { low, high } = self else { return };
        for (action, (&low, &high)) in actions.iter_mut().zip(low.iter().zip(high).cycle()) {
            let (middle, half_range) = (low / 2.0 + high / 2.0, high / 2.0 - low / 2.0);
            *action = (middle + action.clamp(-1.0, 1.0) * half_range).clamp(low, high);
        }
    }

    fn validate(&self, role: &str) -> Result<()> {
        let refuse = |reason: &str| Err(Error::Setting(format!("the {role} space {reason}")));
        if !(1..=Self::MAX_SIZE).contains(&self.units()) {
            return refuse(&format!("must have from 1 to {} values or choices, not {}", Self::MAX_SIZE, self.units()));
        }
        match self {
            Self::Continuous { low, high } if low.len() != high.len() => {
                refuse(&format!("has {} lower bounds but {} upper ones", low.len(), high.len()))
            }
            Self::Continuous { low, high } if !low.iter().zip(high).all(|(low, high)| low <= high) => {
                refuse("has a bound that is NaN, or a lower bound above its upper one")
            }
            _ => Ok(()),
        }
    }
}

/// The alternate form, `{:#}`, shows a few bounds.
impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Discrete(choices) => write!(f, "discrete({choices})"),
            Self::Continuous { low, high } if f.alternate() && low.len() <= 32 => write!(f, "{low:?} to {high:?}"),
            Self::Continuous { low, .. } => write!(f, "continuous({})", low.len()),
            Self::Pixels(Pixels { frames, height, width, channels }) => {
                write!(f, "pixels({frames}×{height}×{width}×{channels})")
            }
        }
    }
}

/// What an environment shows and what it accepts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Spaces {
    /// The observation space.
    pub obs: Space,
    /// The action space.
    pub action: Space,
    /// How the environment itself writes their members.
    #[serde(default)]
    pub presentation: Presentation,
}

/// How a foreign environment writes observations and actions, where that differs from Tallow's way.
///
/// Training ignores this. An exported policy follows it, so that it fits the environment unchanged.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Presentation {
    /// The shape of an observation's array.
    pub obs_shape: Option<Vec<usize>>,
    /// NumPy's name for the type of its values.
    pub obs_dtype: Option<String>,
    /// Whether pixels come as 0 and 1, which Tallow stores as 0 and 255.
    pub binary_pixels: bool,
    /// The number of the first discrete observation.
    pub obs_start: i64,
    /// The shape of a continuous action's array.
    pub action_shape: Option<Vec<usize>>,
    /// The number of the first discrete action.
    pub action_start: i64,
    /// NumPy's name for the type of an action's values.
    pub action_dtype: Option<String>,
    /// The normalising wrapper whose job Tallow has taken over, and must do.
    pub normalized_by: Option<String>,
}

impl Presentation {
    /// Whether the environment takes only whole numbers, even from a continuous space.
    pub fn rounds_actions(&self) -> bool {
        self.action_dtype.as_ref().is_some_and(|dtype| !dtype.starts_with("float"))
    }
}

impl Spaces {
    /// Pairs an observation space with an action space.
    pub fn new(obs: Space, action: Space) -> Self {
        Self { obs, action, presentation: Presentation::default() }
    }

    /// Refuses empty, oversized or contradictory spaces, and unbounded actions.
    pub fn validate(&self) -> Result<()> {
        self.obs.validate("observation")?;
        self.action.validate("action")?;
        match &self.action {
            Space::Pixels(_) => Err(Error::Setting("actions must be discrete or continuous, not pixels".into())),
            Space::Continuous { low, high } if low.iter().chain(high).any(|bound| bound.abs() >= f32::MAX) => {
                Err(Error::Setting(
                    "the action space is unbounded; give every action the finite bounds that it really has".into(),
                ))
            }
            _ => Ok(()),
        }
    }

    /// Saves both spaces, or checks that the saved ones are the same.
    pub fn expect_in(&self, archive: &mut Archive<'_>) -> Result<()> {
        archive.expect_description("spaces", &Self::new(self.obs.clone(), self.action.clone()))
    }

    /// Checks that `obs` holds `rows` observations of this space's type and width.
    pub fn check_obs(&self, what: &str, obs: Obs<'_>, rows: usize) -> Result<()> {
        if matches!(obs, Obs::Pixels(_)) != matches!(self.obs, Space::Pixels(_)) {
            return Err(Error::Input(format!(
                "`{what}` has the wrong type for {}: pixels are `u8` and all else is `f32`",
                self.obs
            )));
        }
        check::length(what, obs.len(), rows * self.obs.width())
    }
}

impl fmt::Display for Spaces {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} observations and {} actions", self.obs, self.action)
    }
}

/// Bounds are stored as text, since JSON has no infinity.
mod bounds {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    struct Bound(f32);

    impl Serialize for Bound {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_str(&format_args!("{:?}", self.0))
        }
    }

    impl<'de> Deserialize<'de> for Bound {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            String::deserialize(deserializer)?.parse().map(Self).map_err(de::Error::custom)
        }
    }

    pub fn serialize<S: Serializer>(bounds: &[f32], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(bounds.iter().copied().map(Bound))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<f32>, D::Error> {
        Ok(Vec::<Bound>::deserialize(deserializer)?.into_iter().map(|Bound(bound)| bound).collect())
    }
}
