//! From the environment's observations to the network's input.

use tallow_core::{Form, Part, Result, Role, Space, Spaces};

use super::proto::{Attribute, DataType, Graph};
use crate::Encoder;
use crate::encoder::Input;

/// Declares the inputs, and returns the network's input and the mask as booleans.
pub fn encode(
    graph: &mut Graph,
    spaces: &Spaces,
    encoder: &Encoder,
    frames: usize,
    next_state: &mut Vec<String>,
) -> Result<(String, Option<String>)> {
    let (mut shown, mut mask, mut end) = (Vec::new(), None, 0);
    if spaces.presentation.flattened {
        graph.input("obs", DataType::FLOAT, &[spaces.obs.units()]);
    }
    for (index, part) in spaces.obs.parts().iter().enumerate() {
        let form = spaces.presentation.obs.get(index).cloned().unwrap_or_default();
        if part.role == Role::Mask {
            let flags = declare(graph, part, &form, DataType::BOOL)?;
            mask = Some(graph.cast(&flags, DataType::BOOL));
        } else if spaces.presentation.flattened {
            end += part.space.units();
            shown.push((graph.columns("obs", end - part.space.units()..end), part.space.units()));
        } else {
            shown.push((read(graph, part, &form)?, part.space.units()));
        }
    }
    let stacks = if frames > 1 {
        stack(graph, &shown, frames, next_state)
    } else {
        shown.into_iter().map(|(value, _)| value).collect()
    };
    let features: Vec<_> =
        stacks.into_iter().zip(&encoder.inputs).map(|(value, input)| scale(graph, value, input, encoder)).collect();
    Ok((graph.join(&features), mask))
}

/// Declares a part's input, and returns it as rows.
fn declare(graph: &mut Graph, part: &Part, form: &Form, own_type: DataType) -> Result<String> {
    let own_shape = match part.space {
        Space::Discrete(_) => Vec::new(),
        Space::Pixels(pixels) => {
            let optional = |size| Some(size).filter(|&size| size > 1);
            let sizes = [optional(pixels.frames), Some(pixels.height), Some(pixels.width), optional(pixels.channels)];
            sizes.into_iter().flatten().collect()
        }
        _ => vec![part.range.len()],
    };
    let name = form.name.as_deref().unwrap_or(if part.name.is_empty() { "obs" } else { &part.name });
    graph.input(name, DataType::named(form.dtype.as_deref(), own_type)?, form.shape.as_ref().unwrap_or(&own_shape));
    Ok(graph.reshape(name, &[part.range.len()]))
}

/// A part as floats, with indices one-hot and pixels from 0 to 255.
fn read(graph: &mut Graph, part: &Part, form: &Form) -> Result<String> {
    let own_type = match part.space {
        Space::Discrete(_) | Space::MultiDiscrete(_) => DataType::INT64,
        Space::Pixels(_) => DataType::UINT8,
        _ => DataType::FLOAT,
    };
    let mut value = declare(graph, part, form, own_type)?;
    if own_type == DataType::INT64 {
        // Each choice is compared with the value that it belongs to.
        let counts = part.space.choice_counts().into_iter().zip(form.starts());
        let (owners, choices): (Vec<_>, Vec<_>) = (0..)
            .zip(counts)
            .flat_map(|(owner, (count, start))| {
                (0..count as i64).map(move |choice| (owner, choice.wrapping_add(start)))
            })
            .unzip();
        let (owners, choices) = (graph.integers(&owners), graph.integers(&choices));
        value = graph.cast(&value, DataType::INT64);
        value = graph.node("Gather", &[&value, &owners], [Attribute::integer("axis", 1)]);
        value = graph.node("Equal", &[&value, &choices], []);
    }
    value = graph.cast(&value, DataType::FLOAT);
    if let Some([low, high]) = form.pixel_range {
        value = graph.with_floats("Sub", &value, &[low]);
        value = graph.with_floats("Mul", &value, &[255.0 / (high - low)]);
        value = graph.node("Round", &[&value], []);
        value = graph.clamp(&value, &[0.0], &[255.0]);
    }
    Ok(value)
}

/// The columns of `state` that stacks take: a flag that there are earlier observations, and then those.
pub fn stack_width(spaces: &Spaces, frames: usize) -> usize {
    if frames > 1 { 1 + (frames - 1) * spaces.obs.units() } else { 0 }
}

/// Puts each part, of its width, after its earlier values.
fn stack(graph: &mut Graph, shown: &[(String, usize)], frames: usize, next_state: &mut Vec<String>) -> Vec<String> {
    let flag = graph.columns("state", 0..1);
    let (has_past, mut end) = (graph.cast(&flag, DataType::BOOL), 1);
    next_state.push(graph.with_floats("Max", &flag, &[1.0]));
    let stack = |(value, width): &(String, usize)| {
        end += (frames - 1) * width;
        let (past, padding) =
            (graph.columns("state", end - (frames - 1) * width..end), graph.join(&vec![value.clone(); frames - 1]));
        let past = graph.node("Where", &[&has_past, &past, &padding], []);
        let stack = graph.join(&[past, value.clone()]);
        next_state.push(graph.columns(&stack, *width..frames * width));
        stack
    };
    shown.iter().map(stack).collect()
}

fn scale(graph: &mut Graph, value: String, input: &Input, encoder: &Encoder) -> String {
    if input.columns.is_empty() {
        return if input.part.pixels().is_some() {
            graph.with_floats("Mul", &value, &[input.pixel_scale()])
        } else {
            value
        };
    }
    let centred = graph.with_floats("Sub", &value, &encoder.means[input.columns.clone()]);
    let scaled = graph.with_floats("Mul", &centred, &encoder.scales[input.columns.clone()]);
    graph.clamp(&scaled, &[-Encoder::CLIP], &[Encoder::CLIP])
}
