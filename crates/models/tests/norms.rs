//! Layer and batch normalisation: both forms against PyTorch, as `recorded/record_norms.py` ran it, and against each other.

mod support;

use std::collections::HashMap;

use support::*;
use tallow_models::tallow_policy::{Frozen, Infer, Input};
use tallow_models::*;

type Named = HashMap<String, Vec<f32>>;

#[derive(serde::Deserialize)]
struct Case {
    initial: Named,
    passes: Vec<Pass>,
}

#[derive(serde::Deserialize)]
struct Pass {
    training: bool,
    input: Vec<f32>,
    output: Vec<f32>,
    input_gradient: Vec<f32>,
    gradients: Named,
    state: Named,
}

fn vector(width: usize) -> Architecture {
    Architecture::new(&Space::bounded(width, 0.0, 1.0))
}

/// Named tensors as one, beside the same of `expected`, where a statistic has no gradient.
fn joined(tensors: Vec<(String, Tensor)>, expected: &Named) -> Result<(Tensor, Vec<f32>)> {
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for (name, tensor) in tensors {
        theirs.extend(if name.contains("running") && !expected.contains_key(&name) {
            vec![0.0; tensor.elem_count()]
        } else {
            expected[&name].clone()
        });
        ours.push(tensor.flatten_all()?);
    }
    Ok((Tensor::cat(&ours, 0)?, theirs))
}

fn assert_matches_pytorch(case: &str, architecture: &Architecture) -> Result<()> {
    let cases: HashMap<String, Case> = serde_json::from_str(include_str!("recorded/norms.json")).unwrap();
    for backend in backends() {
        let network = Network::new(architecture.clone(), &Init::Uniform, Seed(0), &backend)?;
        let mut weights = network.weights()?;
        weights.tensors.iter_mut().for_each(|(name, array)| array.values.clone_from(&cases[case].initial[name]));
        network.set_weights(&weights)?;
        for pass in &cases[case].passes {
            let rows = pass.input.len() / architecture.inputs;
            let input = Var::from_tensor(&backend.tensor(&pass.input, (rows, architecture.inputs))?)?;
            let [output] = if pass.training { network.in_training() } else { network.clone() }.forward(&input)?;
            let store = output.sin()?.sum_all()?.backward()?;
            assert_close("output", &output, &pass.output, 1e-5);
            assert_close("the input's gradient", store.get(&input).unwrap(), &pass.input_gradient, 2e-5);
            let (ours, theirs) = joined(network.gradients(&store)?, &pass.gradients)?;
            assert_close("gradients", &ours, &theirs, 1e-5);
            let (ours, theirs) = joined(network.tensors()?, &pass.state)?;
            assert_close("weights and statistics", &ours, &theirs, 1e-6);
            if !pass.training {
                let mut acted = Vec::new();
                network.in_training().infer(Obs::Floats(&pass.input), &mut acted)?;
                assert_close("acting", &output, &acted, 1e-5);
                assert_close(
                    "frozen",
                    &output,
                    Frozen::new(network.weights()?)?.infer(Input::Floats(&pass.input), &[])?.outputs,
                    1e-5,
                );
            }
        }
    }
    Ok(())
}

#[test]
fn layer_norm_matches_pytorch() -> Result<()> {
    let image = Space::Pixels(Pixels { frames: 1, height: 4, width: 3, channels: 2 });
    let architecture = Architecture::with_stem(&image, Stem::Grid)?.branch("head", &[19], Activation::Tanh, 2);
    assert_matches_pytorch("layer", &architecture.layer_normalized())
}

#[test]
fn batch_norm_matches_pytorch_in_both_modes() -> Result<()> {
    assert_matches_pytorch("batch", &vector(3).branch("head", &[19], Activation::Relu, 2).batch_normalized())
}

/// The outputs of twin branches in training, the gradient of their side input, and the weights after a step.
fn trained(architecture: &Architecture, backend: &Backend) -> Result<Vec<Tensor>> {
    let (network, mut rng) = (Network::new(architecture.clone(), &Init::Uniform, Seed(1), backend)?, Seed(2).rng());
    let (input, side) =
        (random(&[600, 5], &mut rng, backend), Var::from_tensor(&random(&[600, 2], &mut rng, backend))?);
    let [first, second] = network.in_training().forward_with(&input, Some(&side))?;
    let loss = (&first * &second)?.mean_all()?;
    let of_side = loss.backward()?.get(&side).unwrap().clone();
    // So large an ε makes the step proportional to the gradient.
    Optimizer::new([&network], Rule::adam(1.0), backend)?.minimize(&loss, 1.0)?;
    Ok([first, second, of_side].into_iter().chain(network.tensors()?.into_iter().map(|(_, tensor)| tensor)).collect())
}

#[test]
fn large_batches_agree_between_the_forms_and_on_any_threads() {
    let twins = ["first", "second"]
        .into_iter()
        .fold(vector(5).side_input(2), |network, name| network.branch(name, &[70, 33], Activation::Silu, 3));
    for architecture in [twins.clone().layer_normalized(), twins.batch_normalized()] {
        assert_backends_agree("twins", |backend| trained(&architecture, backend));
        let [one, three] = [1, 3].map(|threads| {
            let backend = Backend::cpu().with_pool(Pool::new(threads));
            let tensors = trained(&architecture, &backend).unwrap();
            assert_eq!(backend.pool().workers() > 0, threads > 1, "the work is shared");
            tensors.iter().map(|tensor| values(tensor).unwrap()).collect::<Vec<_>>()
        });
        assert!(one == three);
    }
}

#[test]
fn a_batch_is_standardised_without_gradients_and_far_from_zero() -> Result<()> {
    let mut architecture = vector(1).branch("head", &[], Activation::Relu, 1).batch_normalized();
    architecture.branches[0].layers.truncate(1);
    for backend in backends() {
        let network = Network::new(architecture.clone(), &Init::Uniform, Seed(0), &backend)?;
        let [output] = network.in_training().forward_detached(&backend.column(&[99_998.0, 100_002.0])?, None)?;
        let standard = 2.0 / 4.001_f32.sqrt();
        assert_close("output", &output, &[-standard, standard], 1e-6);
        let running =
            ["mean", "var"].map(|name| network.weights().unwrap().tensors[&format!("head.0.running_{name}")].values[0]);
        assert!((running[0] - 1_000.0).abs() < 1e-3 && (running[1] - 1.07).abs() < 1e-6, "{running:?}");
    }
    Ok(())
}

#[test]
fn units_get_weights_of_length_one_however_they_are_stored() -> Result<()> {
    let image = Space::Pixels(Pixels { frames: 1, height: 4, width: 3, channels: 2 });
    let architecture = Architecture::with_stem(&image, Stem::Grid)?.branch("head", &[1, 9, 20], Activation::Relu, 2);
    for backend in backends() {
        let network = Network::new(architecture.clone().batch_normalized(), &Init::Uniform, Seed(0), &backend)?;
        let mut expected = network.weights()?.tensors;
        for (name, Array { shape, values }) in &mut expected {
            if shape.len() > 1 {
                for unit in values.chunks_mut(shape[1..].iter().product()) {
                    let length = unit.iter().map(|weight| weight * weight).sum::<f32>().sqrt();
                    unit.iter_mut().for_each(|weight| *weight /= length);
                }
            } else if ["head.1.bias", "head.3.bias", "head.5.bias"].contains(&name.as_str()) {
                values.fill(0.0);
            }
        }
        network.normalize_units()?;
        network.tensors()?.iter().for_each(|(name, tensor)| assert_close(name, tensor, &expected[name].values, 1e-6));
    }
    Ok(())
}
