use tallow_core::{Result, Space, Spaces};

use super::proto::{Attribute, DataType, Graph};
use crate::Head;

/// Turns the network's output into the action, and declares that as the output.
pub fn decode(
    graph: &mut Graph,
    Spaces { action: space, presentation: shown, .. }: &Spaces,
    head: &Head,
    output: &str,
) -> Result<()> {
    let mut value = graph.columns(output, 0..space.units());
    let Space::Continuous { low, high } = space else {
        let index = graph.node("ArgMax", &[&value], [Attribute::integer("axis", 1), Attribute::integer("keepdims", 0)]);
        let first = graph.integers(&[shown.action_start]);
        value = graph.node("Add", &[&index, &first], []);
        graph.output("action", &value, DataType::named(shown.action_dtype.as_deref(), DataType::INT64)?, &[]);
        return Ok(());
    };
    if head.factors()[0].squashes() {
        value = graph.node("Tanh", &[&value], []);
    }
    let (middles, half_ranges): (Vec<_>, Vec<_>) =
        low.iter().zip(high).map(|(low, high)| (low / 2.0 + high / 2.0, high / 2.0 - low / 2.0)).unzip();
    value = graph.with_floats("Mul", &value, &half_ranges);
    value = graph.with_floats("Add", &value, &middles);
    value = graph.clamp(&value, low, high);
    if shown.rounds_actions() {
        value = graph.node("Round", &[&value], []);
    }
    let shape = shown.action_shape.clone().unwrap_or_else(|| vec![space.width()]);
    value = graph.reshape(&value, &shape);
    graph.output("action", &value, DataType::named(shown.action_dtype.as_deref(), DataType::FLOAT)?, &shape);
    Ok(())
}
