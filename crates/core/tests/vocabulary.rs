//! Worked values for spaces, seeds, schedules, statistics and saved state.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;

use tallow_core::rand::RngExt;
use tallow_core::*;

#[test]
fn unit_actions_map_to_uneven_bounds() {
    let space = Space::continuous([0.0, -3.0], [10.0, 1.0]);
    let mut actions = [-1.0, -1.0, 0.0, 0.0, 1.0, 1.0, 7.0, -7.0];
    space.scale_from_unit(&mut actions);
    assert_eq!(actions, [0.0, -3.0, 5.0, -1.0, 10.0, 1.0, 10.0, -3.0]);
}

#[test]
fn scaled_actions_never_round_past_their_bounds() {
    let mut rng = Seed(0).rng();
    for _ in 0..10_000 {
        let low = rng.uniform(-100.0, 100.0) as f32;
        let space = Space::continuous([low], [low + rng.uniform(0.0, 3.0) as f32]);
        let mut actions = [-1.0, 1.0];
        space.scale_from_unit(&mut actions);
        assert!(space.contains(&actions), "{actions:?} in {space:?}");
    }
}

#[test]
fn unbounded_actions_are_refused_but_unbounded_observations_are_not() {
    for bound in [f32::INFINITY, f32::MAX] {
        let wide = Space::symmetric(&[1.0, bound]);
        let error = Spaces::new(Space::Discrete(2), wide.clone()).validate().unwrap_err();
        assert!(error.to_string().contains("unbounded"), "{error}");
        Spaces::new(wide, Space::Discrete(2)).validate().unwrap();
    }
}

#[test]
fn contradictory_spaces_are_refused() {
    let huge = Pixels { frames: usize::MAX, height: usize::MAX, width: 2, channels: 1 };
    for obs in [
        Space::Discrete(0),
        Space::continuous([1.0], [0.0]),
        Space::continuous([0.0], [f32::NAN]),
        Space::continuous([0.0], [1.0, 1.0]),
        Space::Pixels(huge),
    ] {
        assert!(Spaces::new(obs.clone(), Space::Discrete(2)).validate().is_err(), "{obs:?}");
    }
}

#[test]
fn a_discrete_space_holds_only_whole_indices_in_range() {
    assert!(Space::Discrete(3).contains(&[0.0, 1.0, 2.0]));
    for index in [-1.0, 0.5, 3.0, f32::NAN] {
        assert!(!Space::Discrete(3).contains(&[0.0, index]), "{index}");
    }
}

#[test]
fn infinite_bounds_survive_json() {
    let space = Space::symmetric(&[0.1, f32::INFINITY, f32::MAX]);
    assert_eq!(serde_json::from_str::<Space>(&serde_json::to_string(&space).unwrap()).unwrap(), space);
}

#[test]
fn termination_outranks_truncation() {
    assert_eq!(Status::from_flags(true, true), Status::Terminated);
}

#[test]
fn neighbouring_seeds_lanes_and_streams_are_all_different() {
    let mut first_draws = HashSet::new();
    for seed in (0..32).map(Seed) {
        for parent in [seed, seed.stream("weights"), seed.stream("sampling")] {
            for lane in 0..32 {
                assert!(first_draws.insert(parent.index(lane).rng().random::<u64>()));
            }
        }
    }
}

#[test]
fn thresholds_are_crossed_once_whatever_the_lane_count() {
    for lanes in [1, 3, 4] {
        let (mut progress, mut crossings) = (Progress::start(5_100), 0);
        while progress.env_steps < progress.total_steps {
            progress.advance(lanes);
            crossings += u32::from(progress.crossed(501));
            assert!(!progress.crossed(0));
        }
        assert_eq!(crossings, 10);
    }
}

#[test]
fn only_the_last_update_before_a_report_is_logged() {
    // Four lanes, an update every 12 steps, and a report on the step that passes 22: step 24.
    let mut progress = Progress::start(100);
    progress.report_at = 22;
    let logged = [(); 2].map(|()| {
        (0..3).for_each(|_| progress.advance(4));
        progress.reports_within(12)
    });
    assert_eq!(logged, [false, true]);
}

#[test]
fn schedules_read_as_rl_zoo_writes_them() {
    let read = |text| toml::from_str::<BTreeMap<String, Schedule>>(text).map(|table| table["x"]);
    let mut progress = Progress::start(100);
    // The rate is that at the start of the last step, so the update after a run's final step still has one.
    [25, 4].into_iter().for_each(|steps| progress.advance(steps));
    assert_eq!(read("x = 'lin_4e-3'").unwrap().at(progress), 3e-3);
    assert_eq!(read("x = 2").unwrap().at(progress), 2.0);
    assert!(read("x = 'linear'").is_err());
}

#[test]
fn running_statistics_keep_their_precision_far_from_zero() {
    let mut stats = RunningStats::new(2);
    stats.update(&[1e6 + 1.0, 2.0, 1e6 + 2.0, 2.0]);
    stats.update(&[1e6 + 6.0, 2.0]);
    assert!((stats.mean(0) - 1_000_003.0).abs() < 1e-9 && (stats.variance(0) - 14.0 / 3.0).abs() < 1e-9);
    assert_eq!((stats.mean(1), stats.variance(1)), (2.0, 0.0));
    assert_eq!(mean_and_variance([1.0, 2.0, 6.0]), (3.0, 14.0 / 3.0));
}

#[test]
fn a_restored_stream_continues_and_foreign_or_short_state_is_refused() {
    let (mut original, mut copy) = (Seed(1).rng(), Seed(2).rng());
    let bytes = original.save().unwrap();
    copy.restore(&bytes).unwrap();
    assert_eq!(copy.normal(), original.normal());
    assert!((0..bytes.len()).all(|len| copy.restore(&bytes[..len]).is_err()));
    assert!(RunningStats::new(1).restore(&bytes).unwrap_err().to_string().contains("another kind of run"));
}

#[test]
fn the_checksum_is_crc32c_and_catches_every_flipped_bit() {
    let mut sealer = Sealer::new(Vec::new());
    sealer.write_all(b"123456789").unwrap();
    let sealed = sealer.seal().unwrap();
    assert_eq!(sealed[9..], 0xE306_9283_u32.to_le_bytes());
    verify_checksum(&sealed[..], 13).unwrap();
    for bit in 0..sealed.len() * 8 {
        let mut damaged = sealed.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert!(verify_checksum(&damaged[..], 13).is_err());
    }
}
