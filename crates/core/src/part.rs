//! A space as the list of its parts.

use std::ops::Range;

use crate::{Pixels, Space, Widths};

/// What a part of an observation is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// Networks read it.
    Input,
    /// It says which actions are legal.
    Mask,
}

/// A part of a space that has no parts of its own.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Part {
    /// Its key, as `outer.inner` if it is nested. Empty for a space that is no `Dict`.
    pub name: String,
    /// What it is for.
    pub role: Role,
    /// Its own space.
    pub space: Space,
    /// Where it lies among a member's floats or, for an image, its bytes.
    pub range: Range<usize>,
}

impl Part {
    /// Its shape, if it is an image.
    pub fn pixels(&self) -> Option<Pixels> {
        if let Space::Pixels(pixels) = self.space { Some(pixels) } else { None }
    }

    /// How a message names it, as a part of `whole`.
    pub fn label(&self, whole: &str) -> String {
        if self.name.is_empty() { whole.into() } else { format!("the part `{}` of {whole}", self.name.escape_debug()) }
    }
}

impl Space {
    /// The parts, in order. A space that is no `Dict` is its own only part.
    pub fn parts(&self) -> Vec<Part> {
        let mut parts = Vec::new();
        self.list_parts(String::new(), Role::Input, &mut Widths::default(), &mut parts);
        parts
    }

    /// The parts that networks read.
    pub fn inputs(&self) -> Vec<Part> {
        self.parts().into_iter().filter(|part| part.role == Role::Input).collect()
    }

    /// Where the [mask](Self::MASK) lies among a member's floats; an empty range if there is none.
    pub fn mask(&self) -> Range<usize> {
        self.parts().into_iter().find(|part| part.role == Role::Mask).map_or(0..0, |part| part.range)
    }

    fn list_parts(&self, name: String, role: Role, end: &mut Widths, parts: &mut Vec<Part>) {
        let Self::Dict(inner) = self else {
            let start = std::mem::replace(end, *end + self.widths());
            let range = if let Self::Pixels(_) = self { start.pixels..end.pixels } else { start.floats..end.floats };
            return parts.push(Part { name, role, space: self.clone(), range });
        };
        for (key, part) in inner {
            let full_name = if name.is_empty() { key.clone() } else { format!("{name}.{key}") };
            part.list_parts(full_name, if key == Self::MASK { Role::Mask } else { role }, end, parts);
        }
    }

    /// The space in which each input is its last `frames` values, oldest first.
    #[must_use]
    pub fn stacked(&self, frames: usize) -> Self {
        match self {
            _ if frames == 1 => self.clone(),
            Self::Discrete(choices) => Self::MultiDiscrete(vec![*choices; frames]),
            Self::Continuous { low, high } => Self::continuous(low.repeat(frames), high.repeat(frames)),
            Self::Pixels(pixels) => Self::Pixels(Pixels { frames: pixels.frames * frames, ..*pixels }),
            Self::MultiDiscrete(choices) => Self::MultiDiscrete(choices.repeat(frames)),
            Self::MultiBinary(bits) => Self::MultiBinary(bits * frames),
            Self::Dict(parts) => {
                let stack = |name: &str, part: &Self| part.stacked(if name == Self::MASK { 1 } else { frames });
                Self::Dict(parts.iter().map(|(name, part)| (name.clone(), stack(name, part))).collect())
            }
        }
    }
}
