//! What is drawn: the sum-tree, sampled frequencies, importance weights and refusals.

use tallow_replay::*;

fn spaces() -> Spaces {
    Spaces::new(Space::bounded(1, 0.0, 1e6), Space::Discrete(2))
}

fn push(replay: &mut Replay) {
    replay.push(&Steps::new(&[0.0], &[0.0], &[0.0], &[0.0], &[Status::Running])).unwrap();
}

fn filled(sampling: Sampling, priority_exponent: f64, capacity: usize, priorities: &[f32]) -> Replay {
    let settings = ReplaySettings::new(capacity).with_sampling(sampling).with_priorities(priority_exponent, 1e-6);
    let mut replay = Replay::new(&spaces(), settings).unwrap();
    priorities.iter().for_each(|_| push(&mut replay));
    replay.update_priorities(&(0..priorities.len() as u64).collect::<Vec<_>>(), priorities).unwrap();
    replay
}

/// Checks how often each id is drawn, to within four standard errors.
#[track_caller]
fn assert_frequencies(replay: &mut Replay, shares: &[f64]) {
    let (mut rng, mut batch, mut counts) = (Seed(0).rng(), Batch::default(), vec![0.0; shares.len()]);
    for _ in 0..20_000 {
        replay.sample(5, &mut rng, &mut batch).unwrap();
        batch.ids.iter().for_each(|&id| counts[id as usize] += 1e-5);
    }
    for (found, share) in counts.iter().zip(shares) {
        let exact = share / shares.iter().sum::<f64>();
        assert!((found - exact).abs() <= 4.0 * (exact * 1e-5).sqrt(), "{counts:?} against {shares:?}");
    }
}

#[test]
fn rounding_never_drifts_into_an_empty_slot() {
    let mut tree = SumTree::new(1_000).unwrap();
    for update in 0..1_000_000 {
        tree.set(&[update % 3], &[if update % 2 == 0 { 1e8 } else { 1e-8 }]).unwrap();
    }
    tree.set(&[0, 1, 2], &[1.0; 3]).unwrap();
    assert_eq!(tree.total(), 3.0);
    assert_eq!([0.0, 3.0_f64.next_down(), 3.0].map(|mass| tree.find(mass)), [Some(0), Some(2), Some(2)]);
}

#[test]
fn a_mass_on_a_boundary_goes_right() {
    let mut tree = SumTree::new(3).unwrap();
    assert_eq!(tree.find(0.0), None);
    tree.set(&[0, 1, 2], &[10.0, 5.0, 2.0]).unwrap();
    let count = |index| (0..=16).filter(|&mass| tree.find(mass.into()) == Some(index)).count();
    assert_eq!([0, 1, 2].map(count), [10, 5, 2]);
    tree.set(&[0, 1, 2], &[0.0, 1.0, 0.0]).unwrap();
    assert_eq!([-1.0, 0.0, 5.0, f64::NAN].map(|mass| tree.find(mass)), [Some(1); 4]);
}

#[test]
fn the_tree_matches_a_linear_scan() {
    let mut rng = Seed(0).rng();
    for len in [1, 7, 8, 9, 64, 65, 700] {
        let (mut tree, mut weights) = (SumTree::new(len).unwrap(), vec![0.0; len]);
        for _ in 0..500 {
            let (index, weight) = (rng.below(len), rng.below(4) as f64);
            weights[index] = weight;
            tree.set(&[index], &[weight]).unwrap();
            assert_eq!(tree.total(), weights.iter().sum::<f64>());
            let mass = rng.uniform(0.0, tree.total()).floor();
            assert_eq!(tree.find(mass), (0..len).find(|&index| weights[..=index].iter().sum::<f64>() > mass));
        }
    }
}

#[test]
fn frequencies_match_exact_probabilities() {
    assert_frequencies(&mut filled(Sampling::Proportional, 1.0, 9, &[1.0, 1.0, 1.0, 97.0]), &[0.01, 0.01, 0.01, 0.97]);
    assert_frequencies(&mut filled(Sampling::Rank, 1.0, 9, &[0.2, 3.0, 0.1, 1.0]), &[0.16, 0.48, 0.12, 0.24]);
    assert_frequencies(&mut filled(Sampling::Uniform, 1.0, 9, &[0.2, 3.0, 0.1, 1.0]), &[0.25; 4]);

    let priorities: Vec<_> = (0..70).map(|index| (index * 37 % 70 + 1) as f32).collect();
    for exponent in [0.0, 0.7] {
        let shares =
            |share: fn(f64) -> f64| priorities.iter().map(|&p| share(p.into()).powf(exponent)).collect::<Vec<_>>();
        assert_frequencies(
            &mut filled(Sampling::Proportional, exponent, 99, &priorities),
            &shares(|priority| priority),
        );
        assert_frequencies(
            &mut filled(Sampling::Rank, exponent, 99, &priorities),
            &shares(|priority| 1.0 / (71.0 - priority)),
        );
    }
}

#[test]
fn a_newcomer_takes_the_highest_priority_with_the_exponent_applied_once() {
    let mut replay = filled(Sampling::Proportional, 0.5, 9, &[16.0, 1.0]);
    push(&mut replay);
    assert_frequencies(&mut replay, &[4.0, 1.0, 4.0]);
}

#[test]
fn a_late_update_leaves_the_newcomer_alone() {
    for (sampling, shares) in [(Sampling::Proportional, [0.0, 1.0, 3.0]), (Sampling::Rank, [0.0, 1.0, 2.0])] {
        let mut replay = filled(sampling, 1.0, 2, &[3.0, 2.0]);
        push(&mut replay);
        replay.update_priorities(&[0, 1], &[0.01, 1.0]).unwrap();
        assert_frequencies(&mut replay, &shares);
    }
}

#[test]
fn weights_are_scaled_by_the_largest_in_the_batch() {
    // Ids 1 and 3 have priorities 2 and 4, and ranks 3 and 1.
    for (sampling, beta, expected) in [
        (Sampling::Proportional, 1.0, 0.5),
        (Sampling::Proportional, 0.5, 0.5_f32.sqrt()),
        (Sampling::Rank, 1.0, 1.0 / 3.0),
        (Sampling::Uniform, 1.0, 1.0),
    ] {
        let mut replay = filled(sampling, 1.0, 4, &[1.0, 2.0, 3.0, 4.0]);
        replay.set_importance_exponent(beta).unwrap();
        let (mut rng, mut batch) = (Seed(0).rng(), Batch::default());
        while batch.ids != [1, 3] {
            replay.sample(2, &mut rng, &mut batch).unwrap();
        }
        assert!(
            batch.weight[0] == 1.0 && (batch.weight[1] - expected).abs() < 1e-6,
            "{sampling:?}: {:?}",
            batch.weight
        );
    }
}

#[test]
fn bad_input_is_an_error_that_changes_nothing() {
    assert!(Replay::new(&spaces(), ReplaySettings::new(0)).is_err() && SumTree::new(0).is_err());
    for sampling in [Sampling::Uniform, Sampling::Proportional, Sampling::Rank] {
        let error = filled(sampling, 1.0, 4, &[]).sample(1, &mut Seed(0).rng(), &mut Batch::default()).unwrap_err();
        assert!(error.to_string().contains("empty"), "{error}");

        let mut replay = filled(sampling, 1.0, 4, &[1.0, 2.0]);
        let before = replay.save().unwrap();
        for bad in [f32::NAN, f32::INFINITY, -1.0] {
            assert!(replay.update_priorities(&[0, 1], &[50.0, bad]).is_err());
        }
        assert!(replay.update_priorities(&[0, 1], &[50.0]).is_err());
        assert!(replay.update_priorities(&[0, 2], &[50.0, 1.0]).is_err());
        let good = Steps::new(&[0.0], &[0.0], &[0.0], &[0.0], &[Status::Running]);
        let faults: [fn(&mut Steps); 6] = [
            |steps| steps.obs = Obs::Floats(&[0.0; 2]),
            |steps| steps.obs = Obs::Pixels(&[0]),
            |steps| steps.next_obs = Obs::Floats(&[]),
            |steps| steps.action = &[0.0; 2],
            |steps| steps.reward = &[],
            |steps| steps.status = &[],
        ];
        for spoil in faults {
            let mut steps = good;
            spoil(&mut steps);
            assert!(replay.push(&steps).is_err());
        }
        assert_eq!(replay.save().unwrap(), before);
    }
}

/// Updates until Q-learning has solved Schaul et al.'s Blind Cliffwalk from a fixed memory of all action sequences.
fn cliffwalk_updates(sampling: Sampling, seed: u64) -> u32 {
    const STATES: usize = 10;
    let gamma = 1.0 - 1.0 / STATES as f64;
    let settings =
        ReplaySettings::new(2 << STATES).with_returns(1, gamma).with_sampling(sampling).with_priorities(1.0, 1e-4);
    let mut replay = Replay::new(&spaces(), settings).unwrap();
    for sequence in 0..1_usize << STATES {
        // Action 1 goes on and action 0 falls off; only the last step onwards pays.
        for state in 0..(sequence.trailing_ones() as usize + 1).min(STATES) {
            let action = sequence >> state & 1;
            let won = action == 1 && state + 1 == STATES;
            let status = [Status::from_flags(won || action == 0, false)];
            replay
                .push(&Steps::new(&[state as f32], &[action as f32], &[won.into()], &[state as f32 + 1.0], &status))
                .unwrap();
        }
    }
    let (mut q, mut rng, mut batch) = ([[0.0_f32; 2]; STATES + 1], Seed(seed).rng(), Batch::default());
    let truth = |state: usize| gamma.powi((STATES - 1 - state) as i32) as f32;
    let mut solved = |_: &u32| {
        replay.sample(1, &mut rng, &mut batch).unwrap();
        let state = batch.obs.view().floats().unwrap()[0] as usize;
        let target = batch.reward[0] + batch.discount[0] * q[state + 1][0].max(q[state + 1][1]);
        let value = &mut q[state][batch.action[0] as usize];
        replay.update_priorities(&batch.ids, &[(target - *value).abs()]).unwrap();
        *value += 0.25 * (target - *value);
        (0..STATES).map(|state| (q[state][1] - truth(state)).powi(2)).sum::<f32>() < 1e-3 * 2.0 * STATES as f32
    };
    (1..1_000_000).find(&mut solved).unwrap()
}

#[test]
fn priorities_cross_the_blind_cliffwalk_several_times_sooner() {
    let [uniform, proportional, rank] = [Sampling::Uniform, Sampling::Proportional, Sampling::Rank].map(|sampling| {
        let mut updates: Vec<_> = (0..9).map(|seed| cliffwalk_updates(sampling, seed)).collect();
        updates.sort_unstable();
        updates[4]
    });
    println!("median updates: uniform {uniform}, proportional {proportional}, rank-based {rank}");
    assert!(uniform > 3 * proportional && uniform > 3 * rank, "{uniform} against {proportional} and {rank}");
}
