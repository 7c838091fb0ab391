//! Policy files: round trips, and every way of being damaged.

mod support;

use std::io::Write;

use support::network;
use tallow_core::Sealer;
use tallow_policy::*;

/// A policy whose observations lie near 1,000.
fn policy() -> NetworkPolicy {
    let spaces = Spaces::new(Space::bounded(1, f32::NEG_INFINITY, f32::INFINITY), Space::continuous([0.0], [10.0]));
    let architecture = Architecture::new(&spaces.obs).branch("actor", &[3], Activation::Tanh, 1);
    let mut encoder = Encoder::new(&spaces.obs, true);
    encoder.observe(Obs::Floats(&[990.0, 1_010.0]));
    NetworkPolicy::new(&spaces, encoder, network(architecture), true).unwrap()
}

fn open(bytes: &[u8]) -> Result<PolicyFile> {
    PolicyFile::parse(bytes)
}

/// The file with one piece of text replaced by another of the same length, and a checksum that fits.
fn edited(bytes: &[u8], old: &str, new: &str) -> Vec<u8> {
    let at = bytes.windows(old.len()).position(|window| window == old.as_bytes()).unwrap();
    let mut sealer = Sealer::new(Vec::new());
    sealer.write_all(&[&bytes[..at], new.as_bytes(), &bytes[at + old.len()..bytes.len() - 4]].concat()).unwrap();
    sealer.seal().unwrap()
}

#[test]
fn a_loaded_policy_acts_as_it_did_and_acting_leaves_it_alone() {
    let (mut original, env) = (policy(), EnvSpec::named("Mine-v0").with_arg("size", 3));
    let bytes = original.to_bytes(&env).unwrap();
    let mut file = open(&bytes).unwrap();
    let [expected, found] = [&mut original, &mut file.policy].map(|policy| {
        let mut actions = [0.0; 2];
        policy.act(Obs::Floats(&[995.0, 1_005.0]), &mut actions).unwrap();
        actions
    });
    assert!(found == expected && (found[0] - found[1]).abs() > 0.01, "{found:?}");
    assert_eq!(
        file.policy.encoder.encode(Obs::Floats(&[995.0, 2_000.0]), &mut Vec::new()).unwrap(),
        Obs::Floats(&[-0.5, 10.0])
    );
    assert_eq!((file.policy.to_bytes(&file.env).unwrap(), file.env), (bytes, env));
}

#[test]
fn every_truncation_and_every_flipped_bit_is_an_error() {
    let bytes = policy().to_bytes(&EnvSpec::default()).unwrap();
    assert!((0..bytes.len()).all(|len| open(&bytes[..len]).is_err()));
    for bit in 0..8 * bytes.len() {
        let mut damaged = bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert!(open(&damaged).is_err(), "bit {bit}");
    }
}

#[test]
fn a_newer_version_and_a_description_that_lies_are_named() {
    let bytes = policy().to_bytes(&EnvSpec::default()).unwrap();
    for (old, new, cause) in [
        (r#"format_version\":2"#, r#"format_version\":3"#, "upgrade Tallow"),
        (r#"outputs\":3"#, r#"outputs\":4"#, "do not fit"),
        (r#"width\":1"#, r#"width\":2"#, "does not fit"),
        ("actor.0.bias", "actor.9.bias", "is missing"),
    ] {
        let error = open(&edited(&bytes, old, new)).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn observations_of_the_wrong_kind_are_errors() {
    for obs in [Obs::Pixels(&[0]), Obs::Floats(&[f32::NAN]), Obs::Floats(&[0.0, 0.0])] {
        assert!(policy().act(obs, &mut [0.0]).is_err(), "{obs:?}");
    }
    let one_hot = Encoder::new(&Space::Discrete(3), true);
    assert_eq!(
        one_hot.encode(Obs::Floats(&[2.0, 0.0]), &mut Vec::new()).unwrap(),
        Obs::Floats(&[0.0, 0.0, 1.0, 1.0, 0.0, 0.0])
    );
    assert!(one_hot.encode(Obs::Floats(&[3.0]), &mut Vec::new()).is_err());
}

#[test]
fn each_pixel_is_standardised_by_its_own_statistics_in_a_loaded_policy_too() {
    let spaces = Spaces::new(Space::Pixels(Pixels { frames: 1, height: 1, width: 3, channels: 1 }), Space::Discrete(2));
    let architecture = Architecture::new(&spaces.obs).branch("q", &[], Activation::Relu, 2);
    let mut encoder = Encoder::new(&spaces.obs, true);
    // The means are 20, 100 and 87, and the deviations 10, 100 and 0.
    encoder.observe(Obs::Pixels(&[10, 0, 87, 30, 200, 87]));
    let bytes = NetworkPolicy::new(&spaces, encoder, network(architecture), false)
        .unwrap()
        .to_bytes(&EnvSpec::default())
        .unwrap();
    let obs = Obs::Pixels(&[40, 50, 87, 0, 100, 88]);
    let (policy, mut features) = (open(&bytes).unwrap().policy, Vec::new());
    assert_eq!(policy.encoder.encode(obs, &mut features).unwrap(), Obs::Floats(&[2.0, -0.5, 0.0, -2.0, 0.0, 10.0]));
}

#[test]
fn a_description_too_long_for_a_header_is_a_tensor() {
    let bounds: Vec<_> = (1..=100_000).map(|index| index as f32).collect();
    let spaces = Spaces::new(Space::symmetric(&bounds), Space::Discrete(2));
    let architecture = Architecture::new(&spaces.obs).branch("q", &[], Activation::Relu, 2);
    let policy = NetworkPolicy::new(&spaces, Encoder::new(&spaces.obs, true), network(architecture), false).unwrap();
    let bytes = policy.to_bytes(&EnvSpec::default()).unwrap();
    assert!(u64::from_le_bytes(*bytes.first_chunk().unwrap()) < 1_000);
    assert_eq!(*open(&bytes).unwrap().policy.spaces(), spaces);
}
