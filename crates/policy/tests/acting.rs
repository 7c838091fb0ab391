//! What a game or a robot relies on.

mod support;

use std::collections::BTreeSet;
use std::process::Command;

use support::network;
use tallow_core::{ObsBuffer, mean_and_variance};
use tallow_policy::*;

#[test]
fn a_warm_policy_allocates_nothing() {
    let screen = |side| Space::Pixels(Pixels { frames: 4, height: side, width: side, channels: 1 });
    let vector = Space::bounded(17, -1.0, 1.0);
    for (obs, hidden, normalize) in [
        (vector.clone(), &[64, 64][..], true),
        (vector, &[700, 400], false),
        (Space::Discrete(9), &[33], false),
        (screen(84), &[512], false),
        (screen(10), &[128], true),
        (screen(2), &[], false),
    ] {
        let spaces = Spaces::new(obs.clone(), Space::bounded(3, -2.0, 2.0));
        let architecture =
            Architecture::with_stem(&obs, Stem::Auto).unwrap().branch("actor", hidden, Activation::Relu, 6);
        let head = Head::stochastic(&spaces.action);
        let policy =
            NetworkPolicy::with_head(&spaces, Encoder::new(&obs, normalize), network(architecture), head).unwrap();
        let mut policy = PolicyFile::parse(&policy.to_bytes(&EnvSpec::default()).unwrap()).unwrap().policy;
        for rows in [1, 5, 40] {
            let (mut batch, mut actions, mut rng) = (ObsBuffer::default(), vec![0.0; 3 * rows], Seed(0).rng());
            batch.resize(&obs, rows);
            policy.act(batch.view(), &mut actions).unwrap();
            let heap = allocation_counter::measure(|| {
                policy.act(batch.view(), &mut actions).unwrap();
                policy.sample(batch.view(), &mut rng, &mut actions).unwrap();
            });
            assert_eq!(heap.count_total, 0, "{rows} rows of {obs}");
        }
    }
}

/// The best action, and the mean and the variance of sampled ones, of a stored policy with these constant outputs.
fn best_and_moments(action: Space, factor: Factor, outputs: &[f32]) -> [f64; 3] {
    let spaces = Spaces::new(Space::Discrete(1), action);
    let architecture = Architecture::new(&spaces.obs).branch("actor", &[], Activation::Relu, outputs.len());
    let mut weights = network(architecture).weights().unwrap();
    weights
        .tensors
        .values_mut()
        .zip([outputs, &vec![0.0; outputs.len()]])
        .for_each(|(array, values)| array.values = values.into());
    let head = Head::new(&spaces.action, |_| factor.clone(), |_| factor.clone());
    let policy =
        NetworkPolicy::with_head(&spaces, Encoder::new(&spaces.obs, false), Frozen::new(weights).unwrap(), head);
    let mut policy = PolicyFile::parse(&policy.unwrap().to_bytes(&EnvSpec::default()).unwrap()).unwrap().policy;
    let (obs, mut actions) = (vec![0.0; 100_000], vec![0.0; 100_000]);
    policy.sample(Obs::Floats(&obs), &mut Seed(0).rng(), &mut actions).unwrap();
    let (mean, variance) = mean_and_variance(actions.iter().copied());
    [policy.predict(Obs::Floats(&[0.0])).unwrap()[0].into(), mean, variance]
}

#[test]
fn each_factor_has_its_worked_best_action_and_spread() {
    // Continuous actions are 5 + 10·x. tanh(½·ln 3) = ½, and softplus(−4.6) = 0.01.
    let (line, half) = (|| Space::bounded(1, -5.0, 15.0), 0.5 * 3_f32.ln());
    for (space, factor, outputs, expected) in [
        (Space::Discrete(2), Factor::Categorical { choices: 2 }, &[0.0, 3_f32.ln()][..], [1.0, 0.75, 0.1875]),
        (Space::Discrete(2), Factor::Values { choices: 2 }, &[0.0, 0.1], [1.0, 1.0, 0.0]),
        (Space::Discrete(2), Factor::Quantiles { choices: 2, quantiles: 2 }, &[5.0, -4.0, 0.0, 2.0], [1.0, 1.0, 0.0]),
        (line(), Factor::Point { width: 1, squashed: false }, &[3.0], [15.0, 15.0, 0.0]),
        (line(), Factor::Point { width: 1, squashed: true }, &[half], [10.0, 10.0, 0.0]),
        (line(), Factor::Gaussian { deviations: vec![0.1] }, &[0.2], [7.0, 7.0, 1.0]),
        (line(), Factor::Softplus { width: 1 }, &[half, -4.6], [10.0, 10.0, 1.0]),
        (line(), Factor::Squashed { width: 1 }, &[half, 0.04_f32.ln()], [10.0, 9.994, 0.09]),
    ] {
        let found = best_and_moments(space, factor.clone(), outputs);
        assert!(
            found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 0.012),
            "{factor:?}: {found:?}"
        );
    }
}

#[test]
fn few_crates_lie_under_this_one_and_none_of_them_is_candle_or_starts_threads() {
    let args = "tree --offline --package tallow-policy --edges normal,build --prefix none --format {p}";
    let output = Command::new(env!("CARGO")).args(args.split(' ')).output().unwrap();
    let tree = String::from_utf8(output.stdout).unwrap();
    let crates: BTreeSet<_> = tree.lines().skip(1).map(|line| line.trim_end_matches(" (*)")).collect();
    assert!((10..=70).contains(&crates.len()) && !tree.contains("candle") && !tree.contains("rayon"), "{tree}");
}
