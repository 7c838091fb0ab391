//! The encoder that is free of scale.

use tallow_policy::{Encoder, Obs, Pixels, Space};

fn encoded(encoder: &Encoder, obs: Obs<'_>) -> Vec<f32> {
    encoder.encode(obs, &mut Vec::new()).unwrap().blocks().0.to_vec()
}

#[track_caller]
fn assert_close(values: &[f32], expected: &[f32]) {
    let is_close = values.iter().zip(expected).all(|(value, expected)| (value - expected).abs() < 0.01);
    assert!(is_close && values.len() == expected.len(), "{values:?}");
}

/// Its columns keep varying, are constant, are one-hot among 500, and are rarely −3 or 3.
fn seasoned(unit: f32, shift: f32) -> Encoder {
    let mut encoder = Encoder::scale_free(&Space::bounded(4, -1e6, 1e6));
    for row in 0..10_000 {
        let spike = [(0, -3.0), (1, 3.0)].into_iter().find(|&(at, _)| row % 2_000 == at).map_or(0.0, |(_, size)| size);
        let values = [(row % 5) as f32, 7.0, f32::from(row % 500 == 9), spike];
        encoder.observe(Obs::Floats(&values.map(|value| unit * value + shift)));
    }
    encoder
}

#[test]
fn rare_and_constant_columns_are_not_magnified_in_any_units() {
    // Each spike counts with one usual row, but for the first two of the ten, which cancel each other.
    let [root, spike] = [2.0, 1.8].map(f32::sqrt);
    for (unit, shift) in [(1.0, 0.0), (1e3, 3e3), (1e-9, 0.0)] {
        let obs = [4.0, 8.0, 1.0, -3.0].map(|value| unit * value + shift);
        assert_close(&encoded(&seasoned(unit, shift), Obs::Floats(&obs)), &[root, 0.0, root, -spike]);
    }
}

#[test]
fn its_arrays_hold_all_that_it_has_learned() {
    let (encoder, obs) = (seasoned(1.0, 0.0), Obs::Floats(&[1.0, 7.0, 1.0, 3.0]));
    let mut copy = Encoder::scale_free(encoder.space());
    copy.set_arrays(&encoder.arrays()).unwrap();
    assert_close(&encoded(&copy, obs), &encoded(&encoder, obs));
}

#[test]
fn images_indices_and_flags_are_left_as_they_are() {
    let image = Space::Pixels(Pixels { frames: 1, height: 1, width: 2, channels: 1 });
    let mut alone = Encoder::scale_free(&image);
    alone.observe(Obs::Pixels(&[0, 200, 9, 100]));
    assert_eq!(alone.encode(Obs::Pixels(&[1, 2]), &mut Vec::new()).unwrap(), Obs::Pixels(&[1, 2]));

    let parts =
        [("a", image), ("b", Space::Discrete(2)), ("c", Space::MultiBinary(1)), ("d", Space::bounded(1, 0.0, 99.0))];
    let mut mixed = Encoder::scale_free(&Space::Dict(parts.map(|(name, space)| (name.into(), space)).into()));
    mixed.observe(Obs::Mixed { floats: &[0.0, 0.0, 10.0, 1.0, 1.0, 30.0], pixels: &[0, 4, 1, 2] });
    let obs = Obs::Mixed { floats: &[1.0, 1.0, 40.0], pixels: &[1, 4] };
    assert_close(&encoded(&mixed, obs), &[0.25, 1.0, 0.0, 1.0, 1.0, 2.0]);
}
