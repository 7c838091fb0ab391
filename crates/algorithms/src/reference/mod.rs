//! Tests of whole updates, which need the learners' private parts.

mod recorded;
mod worked;

use std::collections::HashMap;

use tallow_core::{Metrics, Progress};
use tallow_models::candle_core::Device;
use tallow_models::{Backend, Network, Tensor};

use crate::Context;

/// The fused CPU backend, the plain one, and any GPU that is compiled in.
fn backends() -> Vec<Backend> {
    use tallow_models::candle_core::utils::{cuda_is_available, metal_is_available};
    let gpus = [cuda_is_available().then(|| Device::new_cuda(0)), metal_is_available().then(|| Device::new_metal(0))];
    let devices = [Device::Cpu].into_iter().chain(gpus.into_iter().flatten().map(Result::unwrap));
    devices.map(Backend::unfused).chain([Backend::cpu()]).collect()
}

fn load(network: &Network, values: impl Fn(&str) -> Vec<f32>) {
    let shaped = |(name, like): (String, Tensor)| {
        (name.clone(), network.backend().tensor(&values(&name), like.shape()).unwrap())
    };
    network.load(&network.tensors().unwrap().into_iter().map(shaped).collect::<HashMap<_, _>>()).unwrap();
}

/// Runs `work` as a logged update, and returns its result and its logs.
fn logged<R>(
    backend: &Backend,
    normal: &mut dyn FnMut() -> f32,
    work: impl FnOnce(&mut Context<'_>) -> crate::Result<R>,
) -> (R, Metrics) {
    let mut metrics = Metrics::default();
    let result = work(&mut Context::new(Progress::start(1), 0.01, backend, Some(&mut metrics), normal));
    (result.unwrap(), metrics)
}
