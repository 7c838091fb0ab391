//! From the network's output to the environment's action.

use tallow_core::{Form, Result, Space, Spaces};

use super::proto::{Attribute, DataType, Graph};
use crate::{Factor, Head};

/// Declares an output for each part of the action and, if it has any choices, their `scores`.
pub fn decode(graph: &mut Graph, spaces: &Spaces, head: &Head, output: &str, mask: Option<&str>) -> Result<()> {
    let (best, scores) = best(graph, head, output, mask);
    for (index, part) in spaces.action.parts().iter().enumerate() {
        let (form, width) = (spaces.presentation.action.get(index).cloned().unwrap_or_default(), part.range.len());
        let value = graph.columns(&best, part.range.clone());
        let (value, own_type) = if let Space::Continuous { low, high } = &part.space {
            (scale(graph, &value, [low, high], &form), DataType::FLOAT)
        } else {
            let (indices, starts) =
                (graph.cast(&value, DataType::INT64), graph.integers(&form.starts().take(width).collect::<Vec<_>>()));
            (graph.node("Add", &[&indices, &starts], []), DataType::INT64)
        };
        let shape = form.shape.clone().unwrap_or(if part.space.choices().is_some() { Vec::new() } else { vec![width] });
        let name = if part.name.is_empty() { "action".into() } else { format!("action.{}", part.name) };
        let value = graph.reshape(&value, &shape);
        graph.output(&name, &value, DataType::named(form.dtype.as_deref(), own_type)?, &shape);
    }
    if !scores.is_empty() {
        let scores = graph.join(&scores);
        graph.output("scores", &scores, DataType::FLOAT, &[spaces.action.choice_counts().iter().sum()]);
    }
    Ok(())
}

/// The best action as [`Head::best`] gives it, and the outputs from which choices were made.
fn best(graph: &mut Graph, head: &Head, output: &str, mask: Option<&str>) -> (String, Vec<String>) {
    let (mut values, mut scores, mut start, mut mask_start) = (Vec::new(), Vec::new(), 0, 0);
    for equal in head.factors().chunk_by(|first, second| first.both_choose(second) && first == second) {
        let (factor, outputs) = (&equal[0], equal.len() * equal[0].outputs());
        if let Some(choices) = factor.choices() {
            let mut own = graph.columns(output, start..start + outputs);
            let flags = equal.len() * choices;
            if let Factor::Quantiles { quantiles, .. } = *factor {
                own = graph.reshape(&own, &[flags, quantiles]);
                own = graph.node(
                    "ReduceMean",
                    &[&own],
                    [Attribute::integers("axes", &[2]), Attribute::integer("keepdims", 0)],
                );
            }
            if let Some(mask) = mask {
                let (legal, lowest) =
                    (graph.columns(mask, mask_start..mask_start + flags), graph.floats(&[f32::MIN], &[1]));
                own = graph.node("Where", &[&legal, &own, &lowest], []);
                mask_start += flags;
            }
            let groups = graph.reshape(&own, &[equal.len(), choices]);
            let indices =
                graph.node("ArgMax", &[&groups], [Attribute::integer("axis", 2), Attribute::integer("keepdims", 0)]);
            values.push(graph.cast(&indices, DataType::FLOAT));
            scores.push(own);
        } else {
            let means = graph.columns(output, start..start + factor.width());
            values.push(if factor.squashes() { graph.node("Tanh", &[&means], []) } else { means });
        }
        start += outputs;
    }
    (graph.join(&values), scores)
}

fn scale(graph: &mut Graph, value: &str, [low, high]: [&[f32]; 2], form: &Form) -> String {
    let (middles, half_ranges): (Vec<_>, Vec<_>) =
        low.iter().zip(high).map(|(low, high)| (low / 2.0 + high / 2.0, high / 2.0 - low / 2.0)).unzip();
    let mut value = graph.with_floats("Mul", value, &half_ranges);
    value = graph.with_floats("Add", &value, &middles);
    value = graph.clamp(&value, low, high);
    if form.is_whole() { graph.node("Round", &[&value], []) } else { value }
}
