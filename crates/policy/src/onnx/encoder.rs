use tallow_core::{Presentation, Result, Space};
use tallow_kernels::PIXEL_SCALE;

use super::proto::{DataType, Graph};
use crate::Encoder;

/// Declares the input, and turns it into the network's.
pub fn encode(graph: &mut Graph, space: &Space, shown: &Presentation, encoder: &Encoder) -> Result<String> {
    let (own_type, own_shape) = match space {
        Space::Discrete(_) => (DataType::INT64, Vec::new()),
        Space::Pixels(pixels) => {
            let optional = |size| Some(size).filter(|&size| size > 1);
            (
                DataType::UINT8,
                [optional(pixels.frames), Some(pixels.height), Some(pixels.width), optional(pixels.channels)]
                    .into_iter()
                    .flatten()
                    .collect(),
            )
        }
        _ => (DataType::FLOAT, vec![space.width()]),
    };
    let data_type = DataType::named(shown.obs_dtype.as_deref(), own_type)?;
    graph.input("obs", data_type, shown.obs_shape.as_ref().unwrap_or(&own_shape));
    let mut value = graph.reshape("obs", &[space.width()]);
    if let Space::Discrete(choices) = space {
        let indices =
            graph.integers(&(0..*choices as i64).map(|index| index.wrapping_add(shown.obs_start)).collect::<Vec<_>>());
        value = graph.cast(&value, DataType::INT64);
        value = graph.node("Equal", &[&value, &indices], []);
    }
    value = graph.cast(&value, DataType::FLOAT);
    // Statistics are of bytes, in which a binary pixel is 0 or 255. A network without them reads fractions.
    match (space, encoder.stats().is_some(), shown.binary_pixels) {
        (Space::Pixels(_), false, false) => value = graph.with_floats("Mul", &value, &[PIXEL_SCALE]),
        (Space::Pixels(_), true, true) => value = graph.with_floats("Mul", &value, &[u8::MAX.into()]),
        _ => {}
    }
    if encoder.stats().is_some() {
        value = graph.with_floats("Sub", &value, &encoder.means);
        value = graph.with_floats("Mul", &value, &encoder.scales);
        value = graph.clamp(&value, &[-Encoder::CLIP], &[Encoder::CLIP]);
    }
    Ok(value)
}
