//! Gymnasium's spaces as Tallow's, by the rules of the worker in `tallow-envs`. The tests compare the two.

use tallow_core::{Form, Pixels, Space, Spaces};

use crate::gym::{GymPart, Kind};
use crate::pickle::Dtype;

const MIN_BOARD: usize = 5;
const MIN_PHOTO: usize = 32;

/// The spaces of an environment that shows `obs`, takes `action` and perhaps has masks.
pub fn spaces(obs: &[GymPart], action: &GymPart, is_masked: bool) -> Spaces {
    let mut sorted: Vec<_> = obs.iter().collect();
    sorted.sort_by_key(|part| &part.key);
    let (mut parts, mut forms) = (Vec::new(), Vec::new());
    for part in sorted {
        let (name, image, mut form) = (part.key.as_deref().unwrap_or("obs"), image(part), form(part));
        (form.name, form.pixel_range) = (Some(name.into()), image.map(|(_, range)| range));
        let space = image.map_or_else(|| plain(part), |(pixels, _)| Space::Pixels(pixels));
        parts.push((if name == Space::MASK { format!("{name} input") } else { name.into() }, space));
        forms.push(form);
    }
    let is_dict = obs[0].key.is_some();
    let mut spaces = Spaces::new(if is_dict { Space::Dict(parts) } else { parts.remove(0).1 }, actions(action));
    if is_masked {
        let mut mask = Form::default();
        (mask.name, mask.dtype) = (Some(Space::MASK.into()), Some(Dtype::BOOL.name()));
        forms.push(mask);
        spaces = spaces.masked();
    }
    (spaces.presentation.obs, spaces.presentation.action) = (forms, vec![form(action)]);
    spaces.presentation.flattened = !is_dict && matches!(obs[0].kind, Kind::MultiDiscrete(_));
    spaces
}

/// Rounded inward, the bounds keep actions inside a space of doubles.
pub fn actions(part: &GymPart) -> Space {
    let Kind::Box { low, high } = &part.kind else { return plain(part) };
    let inward = |(&low, &high): (&f64, &f64)| {
        let nearest = (low as f32, high as f32);
        let inner_low = if f64::from(nearest.0) < low { nearest.0.next_up() } else { nearest.0 };
        let inner_high = if f64::from(nearest.1) > high { nearest.1.next_down() } else { nearest.1 };
        if inner_low <= inner_high { (inner_low, inner_high) } else { nearest }
    };
    let (low, high) = low.iter().zip(high).map(inward).unzip();
    Space::Continuous { low, high }
}

/// The part, were it no image.
pub fn plain(part: &GymPart) -> Space {
    let narrow = |bounds: &[f64]| bounds.iter().map(|&bound| bound as f32).collect::<Vec<_>>();
    match &part.kind {
        Kind::Box { low, high } => Space::continuous(narrow(low), narrow(high)),
        Kind::Discrete(choices) => Space::Discrete(*choices),
        Kind::MultiDiscrete(choices) => Space::MultiDiscrete(choices.clone()),
        Kind::MultiBinary => Space::MultiBinary(part.width()),
    }
}

fn form(part: &GymPart) -> Form {
    let mut form = Form::default();
    form.path = part.key.iter().map(|key| key.as_str().into()).collect();
    (form.shape, form.dtype) = (Some(part.shape.clone()), Some(part.dtype.name()));
    if let Kind::Discrete(_) | Kind::MultiDiscrete(_) = part.kind {
        form.start = vec![0; part.width()];
    }
    form
}

/// Images are squarer than they are deep, and most have at most four channels.
fn has_channels_first(first: usize, middle: usize, last: usize) -> bool {
    let oblongness = |one: usize, other: usize| one.max(other) as f64 / one.min(other) as f64;
    if middle == first || middle == last {
        middle != first
    } else if (first <= 4) != (last <= 4) {
        first <= 4
    } else {
        1.5 * oblongness(middle, last) < oblongness(first, middle)
    }
}

/// If Tallow takes the part for an image: its layout, and the values that are stored as 0 and as 255.
fn image(part: &GymPart) -> Option<(Pixels, [f32; 2])> {
    let [frames, height, width, channels] = match part.shape[..] {
        [height, width] => [1, height, width, 1],
        [first, middle, last] if has_channels_first(first, middle, last) => [first, middle, last, 1],
        [height, width, channels] => [1, height, width, channels],
        _ => part.shape[..].try_into().ok()?,
    };
    let (low, high) = match &part.kind {
        Kind::Box { low, high } => (low.iter().copied().reduce(f64::min)?, high.iter().copied().reduce(f64::max)?),
        Kind::MultiBinary => (0.0, 1.0),
        _ => return None,
    };
    let (side, is_unit, is_full) = (height.min(width), (low, high) == (0.0, 1.0), (low, high) == (0.0, 255.0));
    let range = if [Dtype::BYTE, Dtype::BOOL].contains(&part.dtype) && (high <= 1.0 || high >= 128.0) {
        Some([0.0, if high <= 1.0 { 1.0 } else { 255.0 }])
    } else if side < MIN_BOARD {
        None
    } else if let Dtype('f', _) = part.dtype {
        let is_photo = side >= MIN_PHOTO && (is_unit || (low, high) == (-1.0, 1.0));
        (is_photo || is_full).then_some([low, high])
    } else {
        let is_board = high - low <= if part.shape.len() > 2 { 255.0 } else { 16.0 };
        (is_board || is_full).then_some([low, if is_unit { 1.0 } else { low + 255.0 }])
    };
    Some((Pixels { frames, height, width, channels }, range?.map(|bound| bound as f32)))
}
