//! Recurrent layers: both forms against PyTorch, as `recorded/record_recurrent.py` ran it, and against each other.

mod support;

use std::collections::HashMap;

use support::*;
use tallow_models::tallow_policy::{Frozen, Infer, Input};
use tallow_models::*;

#[derive(serde::Deserialize)]
struct Case {
    weights: HashMap<String, Vec<f32>>,
    gradients: HashMap<String, Vec<f32>>,
    input: Vec<f32>,
    side: Vec<f32>,
    output: Vec<f32>,
    states: Vec<f32>,
    input_gradient: Vec<f32>,
}

fn vector(width: usize) -> Architecture {
    Architecture::new(&Space::bounded(width, 0.0, 1.0))
}

#[test]
fn outputs_states_and_gradients_match_pytorch() -> Result<()> {
    let cases: HashMap<String, Case> = serde_json::from_str(include_str!("recorded/recurrent.json")).unwrap();
    for (case, cell) in [(&cases["lstm"], Cell::Lstm), (&cases["gru"], Cell::Gru)] {
        for backend in backends() {
            let architecture = vector(3).branch("head", &[], Activation::Tanh, 2).recurrent(cell, 5);
            let network = Network::new(architecture, &Init::Uniform, Seed(0), &backend)?;
            let mut weights = network.weights()?;
            weights.tensors.iter_mut().for_each(|(name, array)| array.values.clone_from(&case.weights[name]));
            network.set_weights(&weights)?;
            let input = Var::from_tensor(&backend.tensor(&case.input, (13, 3))?)?;
            let side = backend.tensor(&case.side, (13, case.side.len() / 13))?;
            let [output] = network.forward_with(&input, Some(&side))?;
            let store = output.sin()?.sum_all()?.backward()?;
            assert_close("output", &output, &case.output, 1e-5);
            assert_close("the input's gradient", store.get(&input).unwrap(), &case.input_gradient, 1e-5);
            for (name, gradient) in network.gradients(&store)? {
                assert_close(&name, &gradient, &case.gradients[&name], 1e-5);
            }
            assert_close("states", &backend.column(&network.states(&input, &side)?[0])?, &case.states, 1e-5);

            let mut frozen = Frozen::new(weights)?;
            let acted = frozen.infer(Input::Floats(&case.input), &case.side)?;
            assert_close("frozen output", &backend.column(acted.outputs)?, &case.output, 1e-5);
            assert_close("frozen states", &backend.column(acted.states)?, &case.states, 1e-5);
        }
    }
    Ok(())
}

#[test]
fn the_forms_agree_behind_a_trunk_with_two_branches_and_interleaved_lanes() {
    for (cell, hidden, rows, distance) in [(Cell::Lstm, 33, 300, 7), (Cell::Gru, 40, 70, 1), (Cell::Lstm, 1, 1, 3)] {
        assert_backends_agree(&format!("{cell:?} {hidden}"), |backend| {
            let shared = vector(6).shared(&[9], Activation::Relu);
            let branches = shared.branch("actor", &[8], Activation::Tanh, 3).branch("critic", &[], Activation::Tanh, 1);
            let (architecture, rng) = (branches.recurrent(cell, hidden), &mut Seed(0).rng());
            let distances: Vec<_> = (0..rows).map(|_| (distance * usize::from(rng.chance(0.9))) as f32).collect();
            let states = random(&[rows, architecture.side_inputs - 1], rng, backend);
            let side = Tensor::cat(&[backend.column(&distances)?, states], 1)?;
            let network = Network::new(architecture, &Init::Uniform, Seed(0), backend)?;
            let [actor, critic] = network.forward_with(&random(&[rows, 6], rng, backend), Some(&side))?;
            let store = (actor.sin()?.sum_all()? + critic.sqr()?.sum_all()?)?.backward()?;
            let mut gradients = network.gradients(&store)?;
            gradients.sort_by(|first, second| first.0.cmp(&second.0));
            Ok([actor, critic].into_iter().chain(gradients.into_iter().map(|(_, gradient)| gradient)).collect())
        });
    }
}

#[test]
fn a_recurrent_layer_that_is_out_of_place_is_refused() {
    let whole =
        vector(3).branch("a", &[], Activation::Tanh, 2).branch("b", &[], Activation::Tanh, 1).recurrent(Cell::Gru, 4);
    whole.validate().unwrap();
    let (mut swapped, mut beyond) = (whole.clone(), whole.clone());
    swapped.branches.swap(0, 1);
    beyond.branches[1].layers[0] = Layer::Recurrent(Recurrent { index: 2, ..*whole.memory().unwrap() });
    for architecture in [swapped, beyond] {
        assert!(architecture.validate().unwrap_err().to_string().contains("recurrent"));
    }
}
