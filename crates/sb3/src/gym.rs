//! Pickled Gymnasium spaces.

use tallow_core::{Result, Spaces};

use crate::file::{lacking, malformed};
use crate::pickle::{Dtype, Object};

/// A space that has no parts: the whole of one, or a value of a `Dict`.
#[derive(Clone)]
pub struct GymPart {
    pub key: Option<String>,
    pub kind: Kind,
    pub shape: Vec<usize>,
    pub dtype: Dtype,
}

#[derive(Clone)]
pub enum Kind {
    Box { low: Vec<f64>, high: Vec<f64> },
    Discrete(usize),
    MultiDiscrete(Vec<usize>),
    MultiBinary,
}

/// The parts of a space, in its own order. Together they may have as many values or choices as there is `room` for.
pub fn parts(space: Object<'_>, whole: &str, mut room: usize) -> Result<Vec<GymPart>> {
    let Some(parts) = space.field("spaces").filter(|_| space.maker() == Some("Dict")) else {
        return Ok(vec![GymPart::read(None, space, whole, &mut room)?]);
    };
    if !(1..=Spaces::MAX_PARTS).contains(&parts.entries().len()) {
        return Err(malformed(format_args!("{whole} must have from 1 to {} parts", Spaces::MAX_PARTS)));
    }
    let part = |(key, part): (Object<'_>, _)| {
        let key = key.text().ok_or_else(|| malformed(format_args!("a key of {whole} is no string")))?;
        room = room.saturating_sub(key.len());
        GymPart::read(Some(key.into()), part, whole, &mut room)
    };
    parts.entries().map(part).collect()
}

impl GymPart {
    fn read(key: Option<String>, space: Object<'_>, whole: &str, room: &mut usize) -> Result<Self> {
        let (class, label) = (space.maker().unwrap_or("?"), label(key.as_deref(), whole));
        if !["Box", "Discrete", "MultiDiscrete", "MultiBinary"].contains(&class) {
            return Err(lacking(format_args!("{label}, which is a {class:?}")));
        }
        let starts = space.field("start").and_then(|start| start.array(*room).or(start.number().map(|one| vec![one])));
        if starts.is_some_and(|starts| starts.iter().any(|&start| start != 0.0)) {
            return Err(lacking(format_args!("{label}, whose `start` is not 0: Stable-Baselines3 ignores that")));
        }
        let part = Self::decode(key, class, space, *room).filter(|part| (1..=*room).contains(&part.units()));
        let part = part.ok_or_else(|| malformed(format_args!("{label} is damaged, or too large for such a file")))?;
        *room -= part.units();
        Ok(part)
    }

    fn decode(key: Option<String>, class: &str, space: Object<'_>, room: usize) -> Option<Self> {
        let shape = space.field("_shape")?.shape()?;
        let len = shape.iter().try_fold(1_usize, |len, &size| len.checked_mul(size))?;
        let array = |name| space.field(name)?.array(room).filter(|values| values.len() == len);
        let count = |number: f64| (number >= 1.0).then_some(number as usize);
        let kind = match class {
            "Box" => Kind::Box { low: array("low")?, high: array("high")? },
            "Discrete" if len == 1 => Kind::Discrete(count(space.field("n")?.number()?)?),
            "MultiDiscrete" => Kind::MultiDiscrete(array("nvec")?.into_iter().map(count).collect::<Option<_>>()?),
            "MultiBinary" => Kind::MultiBinary,
            _ => return None,
        };
        Some(Self { key, kind, shape, dtype: space.field("dtype")?.dtype()? })
    }

    /// The number of its values.
    pub fn width(&self) -> usize {
        self.shape.iter().product()
    }

    /// The same, once indices are one-hot.
    pub fn units(&self) -> usize {
        match &self.kind {
            Kind::Discrete(choices) => *choices,
            Kind::MultiDiscrete(choices) => choices.iter().copied().fold(0, usize::saturating_add),
            Kind::Box { .. } | Kind::MultiBinary => self.width(),
        }
    }

    /// Stable-Baselines3's `is_image_space`. It saves such a space with the channels first.
    pub fn is_image(&self) -> bool {
        let Kind::Box { low, high } = &self.kind else { return false };
        let is_full = low.iter().all(|&low| low == 0.0) && high.iter().all(|&high| high == 255.0);
        self.shape.len() == 3 && self.dtype == Dtype::BYTE && is_full
    }

    /// How a message names it, as a part of the observation.
    pub fn label(&self) -> String {
        label(self.key.as_deref(), "the observation")
    }
}

fn label(key: Option<&str>, whole: &str) -> String {
    key.map_or(whole.into(), |key| format!("the part {key:?} of {whole}"))
}
