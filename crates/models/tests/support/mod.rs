use tallow_models::candle_core::Device;
use tallow_models::candle_core::utils::{cuda_is_available, metal_is_available};
use tallow_models::*;

/// The plain form on the CPU, which is the oracle, then any GPU that is compiled in, then the fused form.
pub fn backends() -> Vec<Backend> {
    let gpus = [cuda_is_available().then(|| Device::new_cuda(0)), metal_is_available().then(|| Device::new_metal(0))];
    let devices = [Device::Cpu].into_iter().chain(gpus.into_iter().flatten().map(Result::unwrap));
    devices.map(Backend::unfused).chain([Backend::cpu()]).collect()
}

pub fn random(shape: &[usize], rng: &mut Rng, backend: &Backend) -> Tensor {
    backend.tensor(&(0..shape.iter().product()).map(|_| rng.normal()).collect::<Vec<_>>(), shape).unwrap()
}

/// Compares to within `tolerance` of the largest expected value.
#[track_caller]
pub fn assert_close(what: &str, ours: &Tensor, expected: &[f32], tolerance: f32) {
    let (ours, scale) = (values(ours).unwrap(), expected.iter().fold(1e-3, |most, value| value.abs().max(most)));
    assert_eq!(ours.len(), expected.len(), "{what}");
    for (index, (ours, expected)) in ours.iter().zip(expected).enumerate() {
        assert!((ours - expected).abs() <= tolerance * scale, "{what}, value {index}: {ours} against {expected}");
    }
}

/// Checks that `compute` gives the same tensors on every backend.
#[track_caller]
pub fn assert_backends_agree(what: &str, compute: impl Fn(&Backend) -> Result<Vec<Tensor>>) {
    let mut results = backends().into_iter().map(|backend| (compute(&backend).unwrap(), backend));
    let (oracle, _) = results.next().unwrap();
    for (tensors, backend) in results {
        assert_eq!(tensors.len(), oracle.len());
        for (index, (ours, expected)) in tensors.iter().zip(&oracle).enumerate() {
            assert_eq!(ours.dims(), expected.dims(), "{what}, tensor {index}");
            assert_close(&format!("{what} on {backend:?}, tensor {index}"), ours, &values(expected).unwrap(), 5e-5);
        }
    }
}
