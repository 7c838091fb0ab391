//! Demonstrations, from arrays that hold them as the environment itself writes them.

use std::io::{Read, Seek};

use tallow_algorithms::Demonstrations;
use tallow_core::{Error, Form, ObsBuffer, Part, Result, Role, Space, Spaces, Status, Widths};

use crate::npz::Npz;

const ENDS: [&str; 2] = ["terminations", "truncations"];
/// The most bytes that the observations and actions may take.
const MAX_BYTES: u64 = 4 << 30;

/// Reads an `.npz` file with a row for each step, for an environment with these `spaces`.
///
/// It holds `observations` and `actions`; a part of either is `observations.KEY`. With `terminations`, `truncations`,
/// `rewards` and `next_observations` the rows are whole transitions. Masks that observations do not hold are
/// `action_masks` and `next_action_masks`.
pub fn read_demonstrations(file: impl Read + Seek, spaces: &Spaces) -> Result<Demonstrations> {
    let (mut file, shown) = (Npz::new(file)?, &spaces.presentation);
    let first = array_name("actions", &spaces.action, &spaces.action.parts()[0], shown.action.first());
    let rows = file.shape(&first)?.first().copied().unwrap_or(0);
    let Widths { floats, pixels } = spaces.obs.widths() + spaces.action.widths();
    if (rows as u64).saturating_mul((4 * floats + pixels) as u64) > MAX_BYTES {
        return Err(Error::Input(format!("the observations and actions of {rows} steps would take over 4 GiB")));
    }
    let mut arrays = Arrays { file, rows };
    let is_whole = arrays.file.names().iter().any(|name| name.starts_with("next_observations"));
    let actions = arrays.members("actions", &spaces.action, &shown.action, false)?.view().blocks().0.to_vec();
    let obs = arrays.members("observations", &spaces.obs, &shown.obs, is_whole)?;
    let demonstrations = Demonstrations::new(spaces, obs, actions)?;
    if !is_whole && !ENDS.iter().any(|name| arrays.file.has(name)) {
        return Ok(demonstrations);
    }
    let [terminations, truncations] = ENDS.map(|name| arrays.column(name, &Space::MultiBinary(1)));
    let status = terminations?.into_iter().zip(truncations?).map(|ends| match ends {
        (0.0, 0.0) => Status::Running,
        (0.0, _) => Status::Truncated,
        _ => Status::Terminated,
    });
    if !is_whole {
        return demonstrations.with_episodes(status.collect());
    }
    let rewards = arrays.column("rewards", &Space::symmetric(&[f32::INFINITY]))?;
    let next_obs = arrays.members("next_observations", &spaces.obs, &shown.obs, true)?;
    demonstrations.with_transitions(rewards, next_obs, status.collect())
}

/// The array that holds one `part` of the members of a `space`, which as a `whole` have this name.
fn array_name(whole: &str, space: &Space, part: &Part, form: Option<&Form>) -> String {
    let word = |key: &serde_json::Value| key.as_str().map_or_else(|| key.to_string(), String::from);
    let path: Vec<_> = match form {
        Some(form) => form.path.iter().map(word).collect(),
        None if part.role == Role::Mask || space.inputs().len() == 1 => Vec::new(),
        None => vec![part.name.clone()],
    };
    match part.role {
        Role::Mask if path.is_empty() => whole.replace("observations", "action_masks"),
        _ => [vec![whole.into()], path].concat().join("."),
    }
}

struct Arrays<R> {
    file: Npz<R>,
    rows: usize,
}

impl<R: Read + Seek> Arrays<R> {
    fn column(&mut self, name: &str, space: &Space) -> Result<Vec<f32>> {
        Ok(self.members(name, space, &[], true)?.view().blocks().0.to_vec())
    }

    /// The rows of a `space` whose parts have these `forms`, if any. Unless one `needs_mask`, a missing one allows all.
    fn members(&mut self, whole: &str, space: &Space, forms: &[Form], needs_mask: bool) -> Result<ObsBuffer> {
        let named = |(index, part)| (array_name(whole, space, &part, forms.get(index)), part, forms.get(index));
        let (mut parts, widths): (Vec<_>, _) =
            (space.parts().into_iter().enumerate().map(named).collect(), space.widths());
        parts.retain(|(name, part, _)| part.role != Role::Mask || needs_mask || self.file.has(name));
        parts.iter().try_for_each(|(name, part, form)| self.check_shape(name, part, *form))?;

        let (mut buffer, plain) = (ObsBuffer::default(), Form::default());
        buffer.resize(space, self.rows);
        let members = buffer.view_mut();
        members.floats.fill(1.0);
        for (name, part, form) in parts {
            let (form, width, choices) = (form.unwrap_or(&plain), part.range.len(), part.space.choice_counts());
            let starts: Vec<_> = form.starts().take(choices.len()).collect();
            let [low, high] = form.pixel_range.unwrap_or([0.0, 255.0]).map(f64::from);
            self.file.for_each(&name, |at, value| {
                let (row, column) = (at / width, at % width);
                let refuse = |expected: String| {
                    Err(Error::Input(format!("row {row} of `{name}` has {value}, which is not {expected}")))
                };
                let place = |stride: usize| row * stride + part.range.start + column;
                if part.pixels().is_some() {
                    let level = ((value - low) / (high - low) * 255.0).round();
                    let is_fraction = high - low == 255.0 && form.is_whole() && value.fract() != 0.0;
                    if is_fraction || !(-127.0..=382.0).contains(&level) {
                        return refuse(format!("a pixel from {low} to {high}"));
                    }
                    members.pixels[place(widths.pixels)] = level as u8;
                } else if let Some((&count, &start)) = choices.get(column).zip(starts.get(column)) {
                    let index = value - start as f64;
                    if index.fract() != 0.0 || !(0.0..count as f64).contains(&index) {
                        return refuse(format!("a whole number from {start} to {}", start + count as i64 - 1));
                    }
                    members.floats[place(widths.floats)] = index as f32;
                } else {
                    members.floats[place(widths.floats)] = value as f32;
                }
                Ok(())
            })?;
        }
        Ok(buffer)
    }

    fn check_shape(&mut self, name: &str, part: &Part, form: Option<&Form>) -> Result<()> {
        let (shape, rows) = (self.file.shape(name)?, self.rows);
        let (&found, each) = shape.split_first().unwrap_or((&0, &[]));
        let sides = |shape: &[usize]| shape.iter().copied().filter(|&side| side != 1).collect::<Vec<_>>();
        let declared = form.and_then(|form| form.shape.clone()).filter(|_| part.role != Role::Mask);
        let fits = declared
            .as_ref()
            .map_or(each.iter().product::<usize>() == part.range.len(), |own| sides(own) == sides(each));
        if !fits {
            let expected = declared.unwrap_or(vec![part.range.len()]);
            return Err(Error::Input(format!(
                "each row of `{name}` has the shape {each:?}, but must have {expected:?}"
            )));
        }
        if found != rows {
            let (row, holder) =
                (found.min(rows), if found < rows { "only the actions have" } else { "the actions lack" });
            return Err(Error::Input(format!("`{name}` has {found} rows, and the actions {rows}: {holder} row {row}")));
        }
        Ok(())
    }
}
