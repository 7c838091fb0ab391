//! How each part of an observation reaches Stable-Baselines3's network, in terms of how it reaches Tallow's.

use tallow_core::{Error, Form, Part, Pixels, Result, Role, Space, Spaces};

use crate::algorithm::Extractor;
use crate::describe;
use crate::file::lacking;
use crate::gym::{GymPart, Kind};
use crate::pickle::Dtype;

/// Their value is `shift + scale · ours`.
#[derive(Clone, Copy, Debug)]
pub struct Affine {
    pub scale: f64,
    pub shift: f64,
}

impl Affine {
    pub const SAME: Self = Self { scale: 1.0, shift: 0.0 };
}

/// One part, which both networks read.
pub struct Input<'a> {
    pub saved: &'a GymPart,
    /// Its place among the saved parts.
    pub position: usize,
    /// As the environment shows it, before any stacking.
    pub space: Space,
    /// For each of our columns, theirs.
    pub order: Vec<usize>,
    /// The environment's own value, from the float or the byte that Tallow stores.
    pub raw: Affine,
    /// Their network's input, from ours.
    pub affine: Affine,
    pub is_convolved: bool,
}

/// The parts in Tallow's order.
pub struct Inputs<'a> {
    pub parts: Vec<Input<'a>>,
    /// How many observations `VecFrameStack` joined.
    pub frames: usize,
}

fn misfit(reason: impl std::fmt::Display) -> Error {
    Error::Setting(format!("the model does not fit the environment: {reason}"))
}

impl<'a> Inputs<'a> {
    /// `scales_images` is the policy's `normalize_images`.
    pub fn new(saved: &'a [GymPart], spaces: &Spaces, extractor: Extractor, scales_images: bool) -> Result<Self> {
        let (plain, mut parts) = (Form::default(), Vec::new());
        let forms = spaces.presentation.obs.iter().chain(std::iter::repeat(&plain));
        let frames = saved.iter().map(GymPart::units).sum::<usize>() / spaces.obs.units();
        for (part, form) in spaces.obs.parts().into_iter().zip(forms).filter(|(part, _)| part.role == Role::Input) {
            let name = form.name.as_ref().unwrap_or(&part.name);
            let position = saved.iter().position(|saved| saved.key.as_ref().is_none_or(|key| key == name));
            let position =
                position.ok_or_else(|| misfit(format_args!("it lacks {}", part.label("the observation"))))?;
            let is_image = saved[position].is_image();
            let is_convolved = match extractor {
                Extractor::Flatten => false,
                Extractor::NatureCnn => true,
                Extractor::Combined => is_image || (!scales_images && has_three_axes(&saved[position])),
            };
            let (order, saved) = (order(&saved[position], &part, form, frames, is_convolved)?, &saved[position]);
            let [low, high] = form.pixel_range.unwrap_or([0.0, 255.0]).map(f64::from);
            let divisor = if is_image && scales_images { 255.0 } else { 1.0 };
            let (raw, affine) = match part.pixels() {
                Some(_) => (
                    Affine { scale: (high - low) / 255.0, shift: low },
                    Affine { scale: (high - low) / divisor, shift: low / divisor },
                ),
                None => (Affine::SAME, Affine { scale: 1.0 / divisor, shift: 0.0 }),
            };
            parts.push(Input { saved, position, space: part.space, order, raw, affine, is_convolved });
        }
        let inputs = Self { parts, frames };
        inputs.check(saved).map(|()| inputs)
    }

    pub fn has_convolutions(&self) -> bool {
        self.parts.iter().any(|input| input.is_convolved)
    }

    /// The ways in which the two networks may not see quite the same.
    pub fn notices(&self) -> impl Iterator<Item = String> {
        let frames = self.frames;
        let stacking = (frames > 1).then(|| {
            format!("the model reads {frames} observations; `VecFrameStack` pads the first with zeros, and Tallow by repeating")
        });
        let rounded = self.images().filter(|image| matches!(image.saved.dtype, Dtype('f', _)));
        let rounding =
            |image: &Input<'_>| format!("{} is an image, so it is rounded to 256 levels", image.saved.label());
        rounded.map(rounding).chain(stacking)
    }

    fn images(&self) -> impl Iterator<Item = &Input<'a>> {
        self.parts.iter().filter(|input| matches!(input.space, Space::Pixels(_)))
    }

    fn check(&self, saved: &[GymPart]) -> Result<()> {
        for (position, part) in saved.iter().enumerate() {
            if self.parts.iter().filter(|input| input.position == position).count() != 1 {
                return Err(misfit(format_args!("it reads {}, which is no single input there", part.label())));
            }
        }
        match self.images().find(|image| !image.is_convolved && self.has_convolutions()) {
            Some(image) => Err(lacking(format_args!(
                "a model that flattens {} but convolves another image: one `stem` reads them all",
                image.saved.label()
            ))),
            None => Ok(()),
        }
    }
}

fn has_three_axes(part: &GymPart) -> bool {
    matches!(part.kind, Kind::Box { .. }) && part.shape.len() == 3
}

/// For each column of a stack of `frames` of the `part`, the column of the `saved` one that holds the same value.
fn order(saved: &GymPart, part: &Part, form: &Form, frames: usize, is_convolved: bool) -> Result<Vec<usize>> {
    let (label, shape, units) = (saved.label(), &saved.shape, part.space.units());
    let refusal =
        || misfit(format_args!("{label} is {} of {shape:?} in it, but {} there", describe::plain(saved), part.space));
    let is_same_kind = match (&saved.kind, &part.space) {
        (Kind::Box { .. }, Space::Continuous { .. } | Space::Pixels(_)) | (Kind::MultiBinary, Space::Pixels(_)) => true,
        _ => frames == 1 && describe::plain(saved) == part.space,
    };
    if !is_same_kind || saved.units() != frames * units {
        return Err(refusal());
    }
    let (columns, shown) = (0..saved.units(), form.shape.clone().unwrap_or_else(|| vec![part.range.len()]));
    let planes =
        part.pixels().filter(|image| *shape == [frames * image.frames * image.channels, image.height, image.width]);
    match planes {
        None if is_convolved => Err(lacking(format_args!(
            "convolutions over {label}, of the shape {shape:?}, which it reads as {}",
            part.space
        ))),
        _ if shown == *shape && !is_convolved => Ok(columns.collect()),
        // `VecTransposeImage` has put the channels first.
        Some(Pixels { height, width, channels, .. }) if is_convolved || saved.is_image() => {
            let area = height * width;
            Ok(columns
                .map(|at| (at / (area * channels) * channels + at % channels) * area + at / channels % area)
                .collect())
        }
        // `VecFrameStack` has joined observations along their last axis.
        _ => match shown.split_last().zip(shape.split_last()) {
            Some(((&last, outer), (&joined, same))) if outer == same && joined == last * frames => {
                Ok(columns.map(|at| at % units / last * joined + at / units * last + at % last).collect())
            }
            _ => Err(refusal()),
        },
    }
}
