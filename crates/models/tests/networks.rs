//! Networks and optimizers: the fused form against plain candle, and both against PyTorch.

mod support;

use std::collections::HashMap;

use support::*;
use tallow_core::Pixels;
use tallow_models::candle_nn::{self, Module};
use tallow_models::tallow_policy::{Frozen, Infer, Input};
use tallow_models::*;

const ACTIVATIONS: [Activation; 7] = {
    use Activation::*;
    [Relu, Tanh, Identity, LeakyRelu, Elu, Silu, Gelu]
};

fn mlp(inputs: usize, hidden: &[usize], outputs: usize) -> Architecture {
    Architecture::new(&Space::bounded(inputs, 0.0, 1.0)).branch("head", hidden, Activation::Tanh, outputs)
}

/// The outputs of the first `N` branches, then the gradients of a random loss for every weight and input.
fn outputs_and_gradients<const N: usize>(
    architecture: &Architecture,
    rows: usize,
    pixels: bool,
    backend: &Backend,
) -> Result<Vec<Tensor>> {
    let (network, mut rng) = (Network::new(architecture.clone(), &Init::Uniform, Seed(1), backend)?, Seed(2).rng());
    let mut variable = |width: usize| Var::from_tensor(&random(&[rows, width.max(1)], &mut rng, backend));
    let (floats, side) = (variable(architecture.inputs)?, variable(architecture.side_inputs)?);
    let input = if pixels {
        // With an odd number of rows, a few specks lie on a plain ground, so that many patches are equal.
        (floats.detach().abs()?.clamp([0.0, 2.4][rows % 2], 2.5)? * 100.0)?.to_dtype(candle_core::DType::U8)?
    } else {
        floats.as_tensor().clone()
    };
    let outputs: [_; N] = network.forward_with(&input, (architecture.side_inputs > 0).then_some(&side))?;
    if architecture.side_inputs == 0 {
        let bytes = input.flatten_all()?.to_vec1::<u8>().unwrap_or_default();
        let floats = values(&input)?;
        let mut frozen = Frozen::new(network.weights()?)?;
        let acted = frozen.infer(if pixels { Input::Bytes(&bytes) } else { Input::Floats(&floats) }, &[])?.outputs;
        assert_close("a loaded network", &outputs[0], acted, 5e-5);
    }
    let joined = Tensor::cat(&outputs, 1)?;
    let store = (&joined * random(joined.dims(), &mut rng, backend))?.sum_all()?.backward()?;
    let gradients = network.gradients(&store)?.into_iter().map(|(_, gradient)| gradient);
    Ok(outputs
        .into_iter()
        .chain(gradients)
        .chain([floats, side].iter().filter_map(|input| store.get(input).cloned()))
        .collect())
}

fn widths(rng: &mut Rng) -> Vec<usize> {
    (0..rng.below(3)).map(|_| [1, 2, 7, 8, 17, 33, 64, 130][rng.below(8)]).collect()
}

fn with_random_heads(architecture: Architecture, rng: &mut Rng) -> Architecture {
    let shared = architecture.shared(&widths(rng), ACTIVATIONS[rng.below(7)]).side_input(rng.below(3));
    ["first", "second"]
        .into_iter()
        .fold(shared, |network, name| network.branch(name, &widths(rng), ACTIVATIONS[rng.below(7)], 1 + rng.below(9)))
}

#[test]
fn dense_networks_agree_on_awkward_shapes() {
    for case in 0..80 {
        let mut rng = Seed(case).rng();
        let architecture = with_random_heads(Architecture::new(&Space::bounded(1 + rng.below(20), 0.0, 1.0)), &mut rng);
        let (rows, name) = ([1, 2, 5, 31, 33, 100, 301][rng.below(7)], format!("case {case}"));
        assert_backends_agree(&name, |backend| outputs_and_gradients::<2>(&architecture, rows, false, backend));
        assert_backends_agree(&name, |backend| outputs_and_gradients::<1>(&architecture, rows, false, backend));
    }
    for rows in [1, 9, 120] {
        assert_backends_agree("wide", |backend| {
            outputs_and_gradients::<1>(&mlp(5, &[601, 530, 257], 3), rows, false, backend)
        });
    }
}

#[test]
fn convolutional_networks_agree_on_awkward_shapes() {
    for case in 0..40 {
        let mut rng = Seed(case).rng();
        let [frames, channels, extra_height, extra_width] = [3, 3, 12, 12].map(|most| 1 + rng.below(most));
        let (stem, side) = [(Stem::Atari, 35), (Stem::Grid, 2), (Stem::Flat, 0)][case as usize % 3];
        let space = Space::Pixels(Pixels { frames, height: side + extra_height, width: side + extra_width, channels });
        let (architecture, rows) =
            (with_random_heads(Architecture::with_stem(&space, stem).unwrap(), &mut rng), 1 + rng.below(5));
        assert_backends_agree(&format!("case {case}"), |backend| {
            outputs_and_gradients::<2>(&architecture, rows, case % 2 == 0, backend)
        });
    }
    // candle's own strided convolution fails on this size.
    let screen = Space::Pixels(Pixels { frames: 1, height: 210, width: 160, channels: 1 });
    let architecture = Architecture::with_stem(&screen, Stem::Auto).unwrap().branch("head", &[], Activation::Relu, 2);
    assert_backends_agree("210×160", |backend| outputs_and_gradients::<1>(&architecture, 2, true, backend));
}

#[test]
fn networks_with_an_extractor_for_each_image_agree() {
    for case in 0..20 {
        let mut rng = Seed(case).rng();
        let part = |index: usize| {
            let [height, width, channels] = [9, 9, 3].map(|most| 1 + rng.below(most));
            let image = Space::Pixels(Pixels { frames: 1, height, width, channels });
            (index.to_string(), if index == 1 || rng.chance(0.5) { image } else { Space::bounded(width, 0.0, 1.0) })
        };
        let space = Space::Dict((0..4).map(part).collect());
        let stem = Architecture::with_stem_and_features(&space, Stem::Auto, (case % 2 == 0).then_some(5)).unwrap();
        let architecture = with_random_heads(stem, &mut rng);
        assert_backends_agree(&format!("case {case}"), |backend| {
            outputs_and_gradients::<2>(&architecture, 3, false, backend)
        });
    }
}

#[test]
fn convolution_gradients_match_pytorch() {
    #[derive(serde::Deserialize)]
    struct Recorded {
        pixels: Vec<u8>,
        output: Vec<f32>,
        weights: HashMap<String, Vec<f32>>,
        gradients: HashMap<String, Vec<f32>>,
    }
    let recorded: Recorded = serde_json::from_str(include_str!("recorded/convolution.json")).unwrap();
    let first = Conv {
        planes: 2,
        height: 14,
        width: 11,
        channels: 3,
        filters: 4,
        kernel: 4,
        stride: 3,
        activation: Activation::Relu,
    };
    let second = Conv {
        planes: 1,
        height: 4,
        width: 3,
        channels: 4,
        filters: 3,
        kernel: 2,
        stride: 1,
        activation: Activation::Tanh,
    };
    let mut architecture = Architecture::new(&Space::Pixels(Pixels { frames: 2, height: 14, width: 11, channels: 3 }));
    architecture.trunk = vec![Layer::Conv(first), Layer::Conv(second)];
    for backend in backends() {
        let network = Network::new(
            architecture.clone().branch("head", &[], Activation::Relu, 2),
            &Init::Uniform,
            Seed(0),
            &backend,
        )
        .unwrap();
        let shaped = |(name, like): (String, Tensor)| {
            (name.clone(), backend.tensor(&recorded.weights[&name], like.shape()).unwrap())
        };
        network.load(&network.tensors().unwrap().into_iter().map(shaped).collect()).unwrap();
        let [output] =
            network.forward(&Tensor::from_slice(&recorded.pixels, (2, ()), backend.device()).unwrap()).unwrap();
        assert_close("output", &output, &recorded.output, 1e-5);
        let mut acted = Vec::new();
        network.infer(Obs::Pixels(&recorded.pixels), &mut acted).unwrap();
        assert_close("acting", &output, &acted, 1e-6);
        let mut frozen = Frozen::new(network.weights().unwrap()).unwrap();
        assert_close("frozen", &output, frozen.infer(Input::Bytes(&recorded.pixels), &[]).unwrap().outputs, 1e-6);
        for (name, gradient) in
            network.gradients(&output.sqr().unwrap().sum_all().unwrap().backward().unwrap()).unwrap()
        {
            assert_close(&name, &gradient, &recorded.gradients[&name], 1e-5);
        }
    }
}

#[test]
fn results_do_not_depend_on_the_number_of_threads() {
    let screen = Space::Pixels(Pixels { frames: 4, height: 84, width: 84, channels: 1 });
    let atari = Architecture::with_stem(&screen, Stem::Auto).unwrap().branch("head", &[512], Activation::Relu, 6);
    let sparse = Architecture::new(&Space::bounded(4, 0.0, 1.0)).branch("head", &[256, 300], Activation::Relu, 3);
    let cases =
        [(mlp(4, &[256, 256], 2), 300, false), (sparse.clone(), 256, false), (sparse, 333, false), (atari, 9, true)];
    for (architecture, rows, pixels) in cases {
        let [one, two, five] = [1, 2, 5].map(|threads| {
            let backend = Backend::cpu().with_pool(Pool::new(threads));
            let tensors = outputs_and_gradients::<1>(&architecture, rows, pixels, &backend).unwrap();
            assert_eq!(backend.pool().workers(), threads - 1, "the work is shared");
            tensors.iter().map(|tensor| values(tensor).unwrap()).collect::<Vec<_>>()
        });
        assert!(one == two && one == five);
    }
}

#[test]
fn initial_weights_are_seeded_and_have_the_promised_form() {
    let weights = |init: &Init, seed| {
        Network::new(mlp(100, &[30], 50), init, Seed(seed), &Backend::cpu()).unwrap().tensors().unwrap()
    };
    let [first, again, other] = [0, 0, 1].map(|seed| values(&weights(&Init::Uniform, seed)[0].1).unwrap());
    assert!(first == again && first != other);
    assert!((0.099..=0.1).contains(&first.iter().fold(0.0, |most, weight| weight.abs().max(most))));

    let orthogonal = weights(&Init::Orthogonal { output_gains: vec![0.01] }, 0);
    for (rows, squared_gain) in [(orthogonal[0].1.clone(), 2.0), (orthogonal[2].1.t().unwrap(), 1e-4)] {
        let identity: Vec<_> = (0..900).map(|cell| if cell % 31 == 0 { squared_gain } else { 0.0 }).collect();
        assert_close("W·Wᵀ", &rows.matmul(&rows.t().unwrap()).unwrap(), &identity, 1e-5);
    }
    assert_close("biases", &orthogonal[1].1, &[0.0; 30], 0.0);
}

#[test]
fn a_target_shares_no_memory_and_follows_at_its_rate() {
    for backend in backends() {
        let online = Network::new(mlp(2, &[3], 1), &Init::Uniform, Seed(0), &backend).unwrap();
        let (target, first) = (online.deep_copy().unwrap(), |network: &Network| network.tensors().unwrap().remove(0).1);
        let before = first(&online);
        online
            .load(
                &online.tensors().unwrap().into_iter().map(|(name, tensor)| (name, (tensor + 1.0).unwrap())).collect(),
            )
            .unwrap();
        for (tau, moved) in [(0.0, 0.0), (0.25, 0.25), (1.0, 1.0)] {
            target.follow(&online, tau).unwrap();
            assert_close("target", &first(&target), &values(&(&before + moved).unwrap()).unwrap(), 1e-6);
        }
        assert!(online.clone().follow(&online, 0.5).is_err());
    }
}

#[test]
fn first_steps_have_their_worked_sizes() {
    let cases = [
        (Rule::Rmsprop { decay: 0.99, epsilon: 1e-5 }, None, 6.993e-3, 0.1),
        (Rule::RmspropTf { decay: 0.99, epsilon: 1e-5 }, None, 7.035e-5, 0.1),
        (Rule::RmspropTf { decay: 0.99, epsilon: 1e-5 }, Some(0.05), 3.5175e-5, 0.05),
        (Rule::adam(1e-8), None, 7e-4, 0.01),
    ];
    for backend in backends() {
        for (rule, max_norm, step, mean) in cases {
            let weight = Var::from_tensor(&backend.column(&[0.0]).unwrap()).unwrap();
            let mut optimizer = Optimizer::new([&weight], rule, &backend).unwrap().clipped(max_norm).unwrap();
            optimizer.minimize(&weight.affine(0.1, 0.0).unwrap(), 7e-4).unwrap();
            assert_close("step", &weight.affine(-1.0 / step, 0.0).unwrap(), &[1.0], 1e-4);
            assert_close("mean", &optimizer.moments()[0], &[mean], 1e-4);
        }
    }
}

#[test]
fn training_agrees_and_its_state_moves_between_backends() {
    let train = |backend: &Backend, saved: Option<&[u8]>| -> Result<_> {
        let [network, frozen] =
            [0, 1].map(|seed| Network::new(mlp(3, &[9], 3), &Init::Uniform, Seed(seed), backend).unwrap());
        let mut optimizer = Optimizer::new([&network], Rule::adam(1e-5), backend)?.clipped(Some(0.5))?;
        saved.map_or(Ok(()), |bytes| optimizer.restore(bytes))?;
        for _ in 0..3 {
            // The network is used twice, and through one that is not trained.
            let [once] = network.forward(&random(&[4, 3], &mut Seed(optimizer.steps()).rng(), backend))?;
            let [twice] = network.forward(&frozen.forward::<1>(&once)?[0])?;
            optimizer.minimize(&twice.sqr()?.sum_all()?, 0.01)?;
        }
        Ok((network.tensors()?.into_iter().map(|(_, tensor)| tensor).collect::<Vec<_>>(), optimizer.save()?))
    };
    assert_backends_agree("from scratch", |backend| Ok(train(backend, None)?.0));
    for origin in backends() {
        let (_, saved) = train(&origin, None).unwrap();
        assert_backends_agree("resumed", |backend| Ok(train(backend, Some(&saved))?.0));
    }
}

#[test]
fn a_variable_without_a_gradient_and_a_loss_that_is_not_finite_are_errors() {
    for backend in backends() {
        let [used, unused] = [(); 2].map(|()| Var::from_tensor(&backend.column(&[1.0]).unwrap()).unwrap());
        let error = Optimizer::new([&used, &unused], Rule::adam(1e-8), &backend)
            .unwrap()
            .minimize(&used.sqr().unwrap(), 0.1)
            .unwrap_err();
        assert!(error.to_string().contains("gets no gradient"), "{error}");
    }
    let weight = Var::from_tensor(&Backend::cpu().column(&[0.0]).unwrap()).unwrap();
    let mut optimizer = Optimizer::new([&weight], Rule::adam(1e-8), &Backend::cpu()).unwrap();
    assert!(optimizer.minimize(&weight.log().unwrap(), 0.1).unwrap_err().to_string().contains("the loss"));
    assert!(optimizer.minimize(&weight.sqrt().unwrap(), 0.1).unwrap_err().to_string().contains("a weight"));
}

#[test]
fn a_users_module_is_seeded_trained_and_needed_to_load() {
    let modules = Modules::default().with("head", |inputs, outputs, variables| {
        let linear = candle_nn::linear(inputs, outputs, variables.pp("mine"))?;
        Ok(candle_nn::func(move |input| linear.forward(&input.sin()?)))
    });
    let build = || Network::with_modules(mlp(1, &[], 2), &Init::Uniform, Seed(0), &Backend::cpu(), &modules).unwrap();
    let (network, spaces) = (build(), Spaces::new(Space::bounded(1, 0.0, 1.0), Space::bounded(2, -1.0, 1.0)));
    let policy =
        |network: &Network| NetworkPolicy::new(&spaces, Encoder::new(&spaces.obs, false), network, true).unwrap();
    let bytes = |network: &Network| policy(network).to_bytes(&EnvSpec::default()).unwrap();
    assert_eq!(bytes(&network), bytes(&build()));

    let [output] = network.forward(&Backend::cpu().column(&[1.0]).unwrap()).unwrap();
    Optimizer::new([&network], Rule::adam(1e-8), network.backend())
        .unwrap()
        .minimize(&output.sum_all().unwrap(), 0.1)
        .unwrap();
    assert_ne!(bytes(&network), bytes(&build()));
    let loaded = PolicyFile::from_bytes(&bytes(&network), &modules).unwrap().policy;
    assert_eq!(loaded.to_bytes(&EnvSpec::default()).unwrap(), bytes(&network));
    assert!(PolicyFile::parse(&bytes(&network)).unwrap_err().to_string().contains("custom module"));
    assert!(
        PolicyFile::from_bytes(&bytes(&network), &Modules::default())
            .err()
            .unwrap()
            .to_string()
            .contains("custom module")
    );
}

#[test]
fn a_clone_of_a_policy_in_training_is_a_snapshot() {
    let spaces = Spaces::new(Space::bounded(1, 0.0, 9.0), Space::bounded(2, -1.0, 1.0));
    for backend in backends() {
        let network = Network::new(mlp(1, &[3], 2), &Init::Uniform, Seed(0), &backend).unwrap();
        let mut live = NetworkPolicy::new(&spaces, Encoder::new(&spaces.obs, true), &network, true).unwrap();
        let (mut snapshot, before) = (live.clone(), live.predict(Obs::Floats(&[1.0])).unwrap());
        let [output] = network.forward(&backend.column(&[1.0]).unwrap()).unwrap();
        Optimizer::new([&network], Rule::adam(1e-8), &backend)
            .unwrap()
            .minimize(&output.sum_all().unwrap(), 0.1)
            .unwrap();
        let [live, snapshot] = [&mut live, &mut snapshot].map(|policy| policy.predict(Obs::Floats(&[1.0])).unwrap()[0]);
        assert!(
            (snapshot - before[0]).abs() < 1e-6 && (live - before[0]).abs() > 0.01,
            "{before:?}, {snapshot}, {live}"
        );
    }
}
