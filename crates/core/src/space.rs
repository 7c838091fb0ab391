use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Rng, Widths};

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
    /// An index for each of these numbers of choices.
    MultiDiscrete(Vec<usize>),
    /// This many values, each 0 or 1.
    MultiBinary(usize),
    /// Named [parts](Self::parts). A member is their floats in order, and apart from those their images in order.
    Dict(Vec<(String, Space)>),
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

/// What one of a member's floats may be.
#[derive(Clone, Copy)]
enum Slot {
    Choice(usize),
    Between(f32, f32),
}

impl Space {
    /// The most choices or values that a space may have. An `f32` holds every index below it.
    pub const MAX_SIZE: usize = 1 << 24;
    /// The name of the part of an observation that says which actions are legal.
    ///
    /// It has a value for each choice of each discrete part of the action, in order, which is 0 if that is illegal.
    /// A binary value has two choices.
    pub const MASK: &str = "action_mask";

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

    /// A space with these named parts.
    pub fn dict<'a>(parts: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Dict(parts.into_iter().map(|(name, part)| (name.into(), part)).collect())
    }

    /// How many numbers store one member.
    #[inline]
    pub fn width(&self) -> usize {
        let Widths { floats, pixels } = self.widths();
        floats.saturating_add(pixels)
    }

    /// How many of those numbers are floats, and how many are bytes.
    pub fn widths(&self) -> Widths {
        let floats = |floats| Widths { floats, pixels: 0 };
        match self {
            Self::Discrete(_) => floats(1),
            Self::Continuous { low, .. } => floats(low.len()),
            Self::Pixels(pixels) => Widths { floats: 0, pixels: pixels.frame_len().saturating_mul(pixels.frames) },
            Self::MultiDiscrete(choices) => floats(choices.len()),
            Self::MultiBinary(bits) => floats(*bits),
            Self::Dict(parts) => parts.iter().fold(floats(0), |sum, (_, part)| sum + part.widths()),
        }
    }

    /// How many units a network needs to read one member: one for each choice or value, and none for a mask.
    pub fn units(&self) -> usize {
        match self {
            Self::Discrete(choices) => *choices,
            Self::MultiDiscrete(choices) => choices.iter().copied().fold(0, usize::saturating_add),
            Self::Dict(parts) => {
                let inputs = parts.iter().filter(|(name, _)| name != Self::MASK);
                inputs.map(|(_, part)| part.units()).fold(0, usize::saturating_add)
            }
            _ => self.width(),
        }
    }

    /// The number of choices, if a member is a single index.
    pub fn choices(&self) -> Option<usize> {
        if let Self::Discrete(choices) = self { Some(*choices) } else { None }
    }

    /// The number of choices of each value that is an index or binary.
    pub fn choice_counts(&self) -> Vec<usize> {
        let mut counts = Vec::new();
        self.for_each_slot(&mut |slot| counts.extend(if let Slot::Choice(count) = slot { Some(count) } else { None }));
        counts
    }

    /// Whether every value of a member is an index or binary.
    pub fn is_discrete(&self) -> bool {
        self.is_made_of(|part| matches!(part, Self::Discrete(_) | Self::MultiDiscrete(_) | Self::MultiBinary(_)))
    }

    /// Whether every value of a member is continuous.
    pub fn is_continuous(&self) -> bool {
        self.is_made_of(|part| matches!(part, Self::Continuous { .. }))
    }

    fn is_made_of(&self, kind: fn(&Self) -> bool) -> bool {
        if let Self::Dict(parts) = self { parts.iter().all(|(_, part)| part.is_made_of(kind)) } else { kind(self) }
    }

    fn for_each_slot(&self, visit: &mut impl FnMut(Slot)) {
        match self {
            Self::Discrete(choices) => visit(Slot::Choice(*choices)),
            Self::Continuous { low, high } => {
                low.iter().zip(high).for_each(|(&low, &high)| visit(Slot::Between(low, high)))
            }
            Self::Pixels(_) => {}
            Self::MultiDiscrete(choices) => choices.iter().for_each(|&choices| visit(Slot::Choice(choices))),
            Self::MultiBinary(bits) => (0..*bits).for_each(|_| visit(Slot::Choice(2))),
            Self::Dict(parts) => parts.iter().for_each(|(_, part)| part.for_each_slot(visit)),
        }
    }

    /// Pairs each of `values`, which are whole rows, with what it may be.
    fn zip_slots<T>(&self, mut values: impl ExactSizeIterator<Item = T>, mut visit: impl FnMut(Slot, T)) {
        for _ in 0..values.len() / self.widths().floats.max(1) {
            self.for_each_slot(&mut |slot| values.next().into_iter().for_each(|value| visit(slot, value)));
        }
    }

    /// Whether every row of `values` holds the floats of a member. Never for a space that has only images.
    pub fn contains(&self, values: &[f32]) -> bool {
        // From this size on every float is whole, so adding it rounds. Unlike a cast, that vectorises.
        const WHOLE: f32 = 8_388_608.0;
        let is_index = |index: f32, choices: usize| {
            (index >= 0.0) & (index < choices as f32) & ((index + WHOLE - WHOLE == index) | (index >= WHOLE))
        };
        if let Self::Discrete(choices) = self {
            return values.iter().fold(true, |all, &index| all & is_index(index, *choices));
        }
        let mut all = values.len().checked_rem(self.widths().floats) == Some(0);
        self.zip_slots(values.iter(), |slot, &value| {
            all &= match slot {
                Slot::Choice(choices) => is_index(value, choices),
                Slot::Between(low, high) => (low..=high).contains(&value),
            }
        });
        all
    }

    /// Draws whole rows of actions uniformly: indices, or values within ±1 for [`scale_from_unit`](Self::scale_from_unit).
    #[inline]
    pub fn draw(&self, rng: &mut Rng, actions: &mut [f32]) {
        match self {
            Self::Discrete(choices) => actions.fill_with(|| rng.below(*choices) as f32),
            _ => self.draw_legal(rng, &[], actions),
        }
    }

    /// As [`draw`](Self::draw), among the actions that a [mask](Self::MASK) for each row allows. An empty one allows all.
    pub fn draw_legal(&self, rng: &mut Rng, mut masks: &[f32], actions: &mut [f32]) {
        self.zip_slots(actions.iter_mut(), |slot, action| {
            *action = match slot {
                Slot::Choice(choices) => {
                    rng.legal_choice(choices, masks.split_off(..choices).unwrap_or_default()) as f32
                }
                Slot::Between(..) => rng.uniform(-1.0, 1.0) as f32,
            }
        });
    }

    /// Whether `masks` allows every choice in these whole rows of `actions`. An empty one allows all.
    pub fn is_legal(&self, mut masks: &[f32], actions: &[f32]) -> bool {
        if masks.is_empty() {
            return true;
        }
        let mut all = true;
        self.zip_slots(actions.iter(), |slot, &index| {
            if let Slot::Choice(choices) = slot {
                all &= masks
                    .split_off(..choices)
                    .and_then(|mask| mask.get(index as usize))
                    .is_some_and(|&flag| flag != 0.0);
            }
        });
        all
    }

    /// Undoes [`scale_from_unit`](Self::scale_from_unit), and returns whether each index is one of its choices and
    /// each value was within `slack` of ±1, to which it is clipped.
    pub fn scale_to_unit(&self, actions: &mut [f32], slack: f32) -> bool {
        let mut all = true;
        self.zip_slots(actions.iter_mut(), |slot, action| match slot {
            Slot::Choice(choices) => all &= (0.0..choices as f32).contains(action) && action.fract() == 0.0,
            Slot::Between(low, high) => {
                let (middle, half_range) = (low / 2.0 + high / 2.0, high / 2.0 - low / 2.0);
                let unit = (*action - middle) / half_range.max(f32::MIN_POSITIVE);
                all &= unit.abs() <= 1.0 + slack;
                *action = unit.clamp(-1.0, 1.0);
            }
        });
        all
    }

    /// Clips continuous actions to [-1, 1] and maps them to the bounds. Discrete ones stay as they are.
    ///
    /// # Panics
    /// On bounds that [`Spaces::validate`](crate::Spaces::validate) refuses.
    pub fn scale_from_unit(&self, actions: &mut [f32]) {
        if self.is_discrete() {
            return;
        }
        self.zip_slots(actions.iter_mut(), |slot, action| {
            if let Slot::Between(low, high) = slot {
                let (middle, half_range) = (low / 2.0 + high / 2.0, high / 2.0 - low / 2.0);
                *action = (middle + action.clamp(-1.0, 1.0) * half_range).clamp(low, high);
            }
        });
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
            Self::MultiDiscrete(choices) if choices.len() <= 32 => write!(f, "multi-discrete({choices:?})"),
            Self::MultiDiscrete(choices) => {
                write!(f, "multi-discrete({} choices in {} values)", self.units(), choices.len())
            }
            Self::MultiBinary(bits) => write!(f, "multi-binary({bits})"),
            Self::Dict(parts) => {
                f.write_str("{")?;
                for (index, (name, part)) in parts.iter().enumerate() {
                    write!(f, "{}{}: ", if index == 0 { "" } else { ", " }, name.escape_debug())?;
                    part.fmt(f)?;
                }
                f.write_str("}")
            }
        }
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
