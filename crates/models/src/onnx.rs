//! A policy as an ONNX model, from observations as the environment gives them to actions as it takes them.

mod proto;

use std::collections::HashMap;

use prost::Message;
use tallow_core::{Error, Presentation, Space};
use tallow_kernels::{Activation, Layer};

use self::proto::{Attribute, DataType, Graph, Model};
use crate::{Encoder, NetworkPolicy, Result, Tensor, values};

impl NetworkPolicy {
    /// The policy as an ONNX model (opset 17) with the input `obs` and the output `action`, each a batch.
    ///
    /// Normalisation and scaling are inside. A discrete action is an `int64`; a continuous one is `float`.
    pub fn to_onnx(&self) -> Result<Vec<u8>> {
        let architecture = self.network.architecture();
        let acting =
            [("trunk", &architecture.trunk), (&architecture.branches[0].name, &architecture.branches[0].layers)];
        if let Some(chain) = self.network.custom_chains().find(|chain| acting.iter().any(|(name, _)| name == chain)) {
            return Err(
                Error::Setting(format!("the policy's `{chain}` is a custom module, which cannot be exported")).into()
            );
        }
        let (mut graph, shown) = (Graph::named("policy"), &self.spaces.presentation);
        let mut value = encode(&mut graph, &self.spaces.obs, shown, &self.encoder)?;
        let tensors: HashMap<_, _> = self.network.tensors()?.into_iter().collect();
        for (chain, layers) in acting {
            for (index, layer) in layers.iter().enumerate() {
                let [weight, bias] = crate::network::tensor_names(chain, index).map(|name| &tensors[&name]);
                value = apply(&mut graph, layer, [weight, bias], &value)?;
            }
        }
        decode(&mut graph, &self.spaces.action, shown, self.squashed, &value);
        Ok(Model::new(graph).encode_to_vec())
    }
}

fn reshape(graph: &mut Graph, value: &str, row: &[usize]) -> String {
    let shape = graph.integers(&[-1].into_iter().chain(row.iter().map(|&size| size as i64)).collect::<Vec<_>>());
    graph.node("Reshape", &[value, &shape], [])
}

/// `op(value, constants)`, with one constant for all columns or one for each.
fn with_floats(graph: &mut Graph, op: &str, value: &str, constants: &[f32]) -> String {
    let constants = graph.floats(constants, &[constants.len()]);
    graph.node(op, &[value, &constants], [])
}

fn clamp(graph: &mut Graph, value: &str, low: &[f32], high: &[f32]) -> String {
    let raised = with_floats(graph, "Max", value, low);
    with_floats(graph, "Min", &raised, high)
}

/// Declares the input, and turns it into the network's.
fn encode(graph: &mut Graph, space: &Space, shown: &Presentation, encoder: &Encoder) -> Result<String> {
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
    let unknown = |name| Error::Setting(format!("ONNX has no type for observations of {name}"));
    let data_type =
        shown.obs_dtype.as_ref().map_or(Ok(own_type), |name| DataType::of_numpy(name).ok_or_else(|| unknown(name)))?;
    graph.input("obs", data_type, shown.obs_shape.as_ref().unwrap_or(&own_shape));
    let mut value = reshape(graph, "obs", &[space.width()]);
    if let Space::Discrete(choices) = space {
        let indices =
            graph.integers(&(0..*choices as i64).map(|index| index.wrapping_add(shown.obs_start)).collect::<Vec<_>>());
        value = graph.node("Equal", &[&value, &indices], []);
    }
    value = graph.node("Cast", &[&value], [Attribute::integer("to", DataType::FLOAT.0.into())]);
    // Statistics are of bytes, in which a binary pixel is 0 or 255. A network without them reads fractions.
    match (space, encoder.stats().is_some(), shown.binary_pixels) {
        (Space::Pixels(_), false, false) => value = with_floats(graph, "Mul", &value, &[1.0 / 255.0]),
        (Space::Pixels(_), true, true) => value = with_floats(graph, "Mul", &value, &[255.0]),
        _ => {}
    }
    if encoder.stats().is_some() {
        value = with_floats(graph, "Sub", &value, &encoder.means);
        value = with_floats(graph, "Mul", &value, &encoder.scales);
        value = clamp(graph, &value, &[-Encoder::CLIP], &[Encoder::CLIP]);
    }
    Ok(value)
}

fn apply(graph: &mut Graph, layer: &Layer, [weight, bias]: [&Tensor; 2], input: &str) -> Result<String> {
    let (weight, bias) = (graph.floats(&values(weight)?, weight.dims()), graph.floats(&values(bias)?, bias.dims()));
    let output = match layer {
        Layer::Dense(_) => graph.node("Gemm", &[input, &weight, &bias], [Attribute::integer("transB", 1)]),
        Layer::Conv(conv) => {
            // ONNX puts channels first, and Tallow last.
            let mut value = reshape(graph, input, &[conv.planes, conv.height, conv.width, conv.channels]);
            value = graph.node("Transpose", &[&value], [Attribute::integers("perm", &[0, 1, 4, 2, 3])]);
            value = reshape(graph, &value, &[conv.planes * conv.channels, conv.height, conv.width]);
            value = graph.node(
                "Conv",
                &[&value, &weight, &bias],
                [Attribute::integers("strides", &[conv.stride as i64; 2])],
            );
            value = graph.node("Transpose", &[&value], [Attribute::integers("perm", &[0, 2, 3, 1])]);
            reshape(graph, &value, &[layer.outputs()])
        }
    };
    Ok(match layer.activation() {
        Activation::Identity => output,
        Activation::Relu => graph.node("Relu", &[&output], []),
        Activation::Tanh => graph.node("Tanh", &[&output], []),
        other => return Err(Error::Setting(format!("the activation {other:?} cannot be exported")).into()),
    })
}

/// Turns the network's output into the action, and declares that as the output.
fn decode(graph: &mut Graph, space: &Space, shown: &Presentation, squashed: bool, output: &str) {
    let [start, end, axis] = [0, space.units() as i64, 1].map(|value| graph.integers(&[value]));
    let mut value = graph.node("Slice", &[output, &start, &end, &axis], []);
    let Space::Continuous { low, high } = space else {
        let index = graph.node("ArgMax", &[&value], [Attribute::integer("axis", 1), Attribute::integer("keepdims", 0)]);
        let first = graph.integers(&[shown.action_start]);
        value = graph.node("Add", &[&index, &first], []);
        return graph.output("action", &value, DataType::INT64, &[]);
    };
    if squashed {
        value = graph.node("Tanh", &[&value], []);
    }
    let (middles, half_ranges): (Vec<_>, Vec<_>) =
        low.iter().zip(high).map(|(low, high)| (low / 2.0 + high / 2.0, high / 2.0 - low / 2.0)).unzip();
    value = with_floats(graph, "Mul", &value, &half_ranges);
    value = with_floats(graph, "Add", &value, &middles);
    value = clamp(graph, &value, low, high);
    let shape = shown.action_shape.clone().unwrap_or_else(|| vec![space.width()]);
    value = reshape(graph, &value, &shape);
    graph.output("action", &value, DataType::FLOAT, &shape);
}
