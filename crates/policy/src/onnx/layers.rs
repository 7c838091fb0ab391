use std::ops::Range;

use tallow_core::{Error, Result};
use tallow_kernels::{Activation, BatchNorm, Layer, LayerNorm, Layout};

use super::proto::{Attribute, Graph};
use super::recurrent;
use crate::{Architecture, Extractor, Weights};

/// Runs `input` through the extractors, the trunk and the first branch, whose memory is these columns of `state`.
pub fn network(
    graph: &mut Graph,
    weights: &Weights,
    input: &str,
    memory: Range<usize>,
    next_state: &mut Vec<String>,
) -> Result<String> {
    let (architecture, mut features, mut end) = (&weights.architecture, Vec::new(), 0);
    let mut chain = |graph: &mut Graph, name: &str, layers: &[Layer], input: String| {
        if weights.custom_modules.iter().any(|custom| custom == name) {
            return Err(Error::Setting(format!("the policy's {name:?} is a custom module, which cannot be exported")));
        }
        layers.iter().enumerate().try_fold(input, |input, (index, layer)| {
            let arrays = layer.tensors(Layout::Acting).into_iter();
            let arrays = arrays.map(|spec| &weights.tensors[&Architecture::tensor_name(name, index, spec.name)]);
            let tensors: Vec<_> = arrays.map(|array| graph.floats(&array.values, &array.shape)).collect();
            apply(graph, layer, &tensors, &input, &memory, next_state)
        })
    };
    for Extractor { name, start, layers } in &architecture.extractors {
        features.extend((end < *start).then(|| graph.columns(input, end..*start)));
        end = start + layers[0].inputs();
        let part = graph.columns(input, *start..end);
        features.push(chain(graph, name, layers, part)?);
    }
    features.extend((end < architecture.inputs).then(|| graph.columns(input, end..architecture.inputs)));
    let chains = architecture.chains().skip(architecture.extractors.len());
    let (mut used, features) = (chains.take(1 + usize::from(!architecture.trunk.is_empty())), graph.join(&features));
    used.try_fold(features, |value, (name, layers)| chain(graph, name, layers, value))
}

/// `tensors` names the layer's, in its own order.
fn apply(
    graph: &mut Graph,
    layer: &Layer,
    tensors: &[String],
    input: &str,
    memory: &Range<usize>,
    next_state: &mut Vec<String>,
) -> Result<String> {
    match layer {
        Layer::Recurrent(layer) => {
            let state = recurrent::step(graph, layer, tensors, input, memory.start);
            next_state.extend_from_slice(&state);
            Ok(state[0].clone())
        }
        Layer::Dense(dense) => {
            let sums = graph.node("Gemm", &[input, &tensors[0], &tensors[1]], [Attribute::integer("transB", 1)]);
            activate(graph, dense.activation, sums)
        }
        Layer::Conv(conv) => {
            // ONNX puts channels first, and Tallow last.
            let mut value = graph.reshape(input, &[conv.planes, conv.height, conv.width, conv.channels]);
            value = graph.node("Transpose", &[&value], [Attribute::integers("perm", &[0, 1, 4, 2, 3])]);
            value = graph.reshape(&value, &[conv.planes * conv.channels, conv.height, conv.width]);
            let strides = Attribute::integers("strides", &[conv.stride as i64; 2]);
            value = graph.node("Conv", &[&value, &tensors[0], &tensors[1]], [strides]);
            value = graph.node("Transpose", &[&value], [Attribute::integers("perm", &[0, 2, 3, 1])]);
            value = graph.reshape(&value, &[layer.outputs()]);
            activate(graph, conv.activation, value)
        }
        Layer::Activate(layer) => activate(graph, layer.activation, input.into()),
        Layer::LayerNorm(norm) => {
            let mut value = graph.reshape(input, &[norm.groups, norm.channels]);
            let epsilon = Attribute::float("epsilon", LayerNorm::EPSILON);
            value = graph.node("LayerNormalization", &[&value, &tensors[0], &tensors[1]], [epsilon]);
            value = graph.reshape(&value, &[layer.outputs()]);
            activate(graph, norm.activation, value)
        }
        Layer::BatchNorm(norm) => {
            let inputs: Vec<_> = [input].into_iter().chain(tensors.iter().map(String::as_str)).collect();
            let value = graph.node("BatchNormalization", &inputs, [Attribute::float("epsilon", BatchNorm::EPSILON)]);
            activate(graph, norm.activation, value)
        }
    }
}

fn activate(graph: &mut Graph, activation: Activation, value: String) -> Result<String> {
    Ok(match activation {
        Activation::Identity => value,
        Activation::Relu => graph.node("Relu", &[&value], []),
        Activation::Tanh => graph.node("Tanh", &[&value], []),
        // ONNX's default slope is the same.
        Activation::LeakyRelu => graph.node("LeakyRelu", &[&value], []),
        Activation::Elu => graph.node("Elu", &[&value], []),
        Activation::Silu => {
            let gate = graph.node("Sigmoid", &[&value], []);
            graph.node("Mul", &[&value, &gate], [])
        }
        Activation::Gelu => {
            let mut gate = graph.with_floats("Mul", &value, &[std::f32::consts::FRAC_1_SQRT_2]);
            gate = graph.node("Erf", &[&gate], []);
            gate = graph.with_floats("Add", &gate, &[1.0]);
            gate = graph.with_floats("Mul", &gate, &[0.5]);
            graph.node("Mul", &[&value, &gate], [])
        }
        other => return Err(Error::Setting(format!("the activation {other:?} cannot be exported"))),
    })
}
