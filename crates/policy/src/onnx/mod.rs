//! A policy as an ONNX model, from observations as the environment gives them to actions as it takes them.

mod encoder;
mod head;
mod layers;
mod proto;

use prost::Message;
use tallow_core::{Policy, Result};

use self::proto::{Graph, Model};
use crate::NetworkPolicy;

impl NetworkPolicy {
    /// The policy as an ONNX model (opset 17) with the input `obs` and the output `action`, each a batch.
    ///
    /// Normalisation and scaling are inside. Both have the environment's own types.
    pub fn to_onnx(&self) -> Result<Vec<u8>> {
        let (weights, spaces, mut graph) = (self.weights()?, self.spaces(), Graph::named("policy"));
        let mut value = encoder::encode(&mut graph, &spaces.obs, &spaces.presentation, &self.encoder)?;
        let unused_branches = weights.architecture.branches.len() - 1;
        for (name, layers) in
            weights.architecture.chains().take(weights.architecture.chains().count() - unused_branches)
        {
            value = layers::chain(&mut graph, &weights, name, layers, value)?;
        }
        head::decode(&mut graph, spaces, self.head(), &value)?;
        Ok(Model::new(graph).encode_to_vec())
    }
}
