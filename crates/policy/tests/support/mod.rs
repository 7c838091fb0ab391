use tallow_kernels::Layout;
use tallow_policy::*;

/// A network whose weights are drawn from a normal distribution.
pub fn network(architecture: Architecture) -> Frozen {
    let mut rng = Seed(0).rng();
    let tensors = architecture.tensors(Layout::Acting).map(|(name, spec)| {
        let deviation = ((spec.values() / spec.shape[0]) as f32).sqrt().recip();
        (name, Array { values: (0..spec.values()).map(|_| deviation * rng.normal()).collect(), shape: spec.shape })
    });
    Frozen::new(Weights::new(architecture.clone(), tensors.collect(), Vec::new()).unwrap()).unwrap()
}
