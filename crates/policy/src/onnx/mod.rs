//! A policy as an ONNX model, from observations as the environment gives them to actions as it takes them.

mod encoder;
mod head;
mod layers;
mod proto;
mod recurrent;

use prost::Message;
use tallow_core::{Policy, Result};

use self::proto::{DataType, Graph, Model};
use crate::NetworkPolicy;

impl NetworkPolicy {
    /// The policy as an ONNX model (opset 17), with an input for each part of a batch of observations, and an output
    /// for each part of their actions.
    ///
    /// Normalisation, masking and scaling are inside. All have the environment's own types.
    pub fn to_onnx(&self) -> Result<Vec<u8>> {
        let (weights, spaces, mut graph) = (self.weights()?, self.spaces(), Graph::named("policy"));
        // `state` holds the stacks, and then the recurrent layer's.
        let stacks = encoder::stack_width(spaces, self.frame_stack());
        let width = stacks + weights.architecture.memory().map_or(0, |layer| layer.state());
        let mut next_state = Vec::new();
        let (input, mask) = encoder::encode(&mut graph, spaces, &self.encoder, self.frame_stack(), &mut next_state)?;
        let output = layers::network(&mut graph, &weights, &input, stacks..width, &mut next_state)?;
        if width > 0 {
            let next_state = graph.join(&next_state);
            graph.input("state", DataType::FLOAT, &[width]);
            graph.output("next_state", &next_state, DataType::FLOAT, &[width]);
        }
        head::decode(&mut graph, spaces, self.head(), &output, mask.as_deref())?;
        Model::new(graph).map(|model| model.encode_to_vec())
    }
}
