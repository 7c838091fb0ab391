//! The settings that a policy was built with, as far as its layers and its head show them.

use tallow_core::Policy;
use tallow_policy::{Activation, Architecture, Factor, Layer, NetworkPolicy, Stem};
use toml::Table;

use crate::settings::to_value;

/// The best known of the algorithms that make such a policy.
pub(crate) fn algorithm(policy: &NetworkPolicy) -> &'static str {
    let (architecture, head) = (policy.architecture(), policy.head());
    match &head.factors()[0] {
        _ if architecture.name() != "actor" => "dqn",
        _ if architecture.layers().any(|layer| matches!(layer, Layer::BatchNorm(_))) => "xqc",
        _ if architecture.branches.len() > 1 => "ppo",
        Factor::Squashed { .. } => "sac",
        Factor::Point { squashed: true, .. } if architecture.outputs().next() == Some(head.outputs()) => "td3",
        Factor::Point { squashed: true, .. } => "sac",
        _ => "ppo",
    }
}

fn widths(layers: &[Layer]) -> Vec<usize> {
    layers.iter().filter(|layer| matches!(layer, Layer::Dense(_))).map(Layer::outputs).collect()
}

/// The size of each convolution's output, up to the end of the acting branch.
fn convolutions(architecture: &Architecture) -> Vec<usize> {
    let chains = architecture.chains().count() - architecture.branches.len().saturating_sub(1);
    let layers = architecture.chains().take(chains).flat_map(|(_, layers)| layers);
    layers.filter(|layer| matches!(layer, Layer::Conv(_))).map(Layer::outputs).collect()
}

/// That of the last hidden layer among these.
fn activation(layers: &[Layer]) -> Option<Activation> {
    layers.iter().rev().find_map(|&(mut layer)| match layer {
        Layer::Activate(own) => Some(own.activation),
        _ => layer.fused_activation().copied().filter(|own| *own != Activation::Identity),
    })
}

/// Those of every algorithm that could make it. Each takes the ones that it has.
pub(crate) fn settings(policy: &NetworkPolicy) -> Table {
    let (architecture, obs) = (policy.architecture(), policy.spaces().obs.stacked(policy.frame_stack()));
    let (trunk, branch) = (&architecture.trunk, &architecture.branches[0].layers);
    let (mut shared, mut own) = (widths(trunk), widths(branch));
    own.pop();
    let is_unshared = branch.iter().any(|layer| matches!(layer, Layer::Conv(_)));
    let shares_trunk = own.is_empty() && !shared.is_empty() && architecture.branches.len() > 1;
    let features_dim = match architecture.extractors.first() {
        Some(extractor) => widths(&extractor.layers).pop(),
        None if shares_trunk => None,
        None => shared.pop(),
    };
    let fits = |stem: &Stem| {
        Architecture::with_stem(&obs, *stem).is_ok_and(|plain| convolutions(&plain) == convolutions(architecture))
    };
    let (factors, memory) = (policy.head().factors(), architecture.memory());
    let is_softplus = factors.iter().any(|factor| matches!(factor, Factor::Softplus { .. }));
    let quantiles = if let Factor::Quantiles { quantiles, .. } = factors[0] { Some(quantiles) } else { None };
    let settings = [
        ("net_arch", to_value(if shares_trunk { shared } else { own })),
        ("activation", to_value(activation(branch).or(activation(trunk)).unwrap_or(Activation::Relu))),
        ("layer_norm", architecture.layers().any(|layer| matches!(layer, Layer::LayerNorm(_))).into()),
        (
            "stem",
            to_value([Stem::Auto, Stem::Atari, Stem::Small, Stem::Grid].into_iter().find(fits).unwrap_or(Stem::Flat)),
        ),
        ("features_dim", to_value(features_dim)),
        ("frame_stack", to_value(policy.frame_stack())),
        ("shared_trunk", shares_trunk.into()),
        ("shared_stem", (!is_unshared).into()),
        ("recurrent", to_value(memory.map(|layer| layer.cell))),
        ("gaussian_head", if is_softplus { "softplus" } else { "log_std" }.into()),
        ("dueling", (architecture.name() == "advantage").into()),
        ("quantiles", to_value(quantiles)),
    ];
    let size = memory.map(|layer| ("recurrent_size", to_value(layer.hidden)));
    // With nothing to standardise, the setting concerns only rewards.
    let has_vectors = obs.inputs().iter().any(|part| part.space.is_continuous());
    let normalize =
        (has_vectors || policy.encoder.stats().is_some()).then(|| ("normalize", to_value(policy.encoder.setting())));
    settings.into_iter().chain(size).chain(normalize).map(|(key, value)| (key.into(), value)).collect()
}
