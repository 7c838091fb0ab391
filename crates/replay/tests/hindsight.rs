//! Relabelled transitions, against worked values.

use tallow_replay::tallow_core::{GoalPairs, Judgements, Outcome};
use tallow_replay::*;

/// A walk through these places toward 9. The parts are the achieved goal, and then the desired one.
fn walked(places: &[f32], last: Status, choice: GoalChoice, horizon: usize) -> Hindsight {
    let place = Space::bounded(1, 0.0, 9.0);
    let spaces =
        Spaces::new(Space::dict([("achieved_goal", place.clone()), ("desired_goal", place)]), Space::Discrete(9));
    let mut hindsight = Hindsight::new(&spaces, ReplaySettings::new(9).with_returns(horizon, 0.5), 1, choice).unwrap();
    for (step, pair) in places.windows(2).enumerate() {
        assert!(!hindsight.is_due());
        let status = [if step + 2 == places.len() { last } else { Status::Running }];
        let (obs, next_obs) = ([pair[0], 9.0], [pair[1], 9.0]);
        hindsight.push(&Steps::new(&obs[..], &[step as f32], &[-1.0], &next_obs[..], &status)).unwrap();
    }
    hindsight
}

fn arrive(goals: GoalPairs<'_>) -> Result<Option<Judgements>> {
    Ok(goals.judged_by(|achieved, desired| {
        Some(Outcome::new(if achieved == desired { 4.0 } else { -1.0 }, achieved == desired))
    }))
}

fn relabelled(
    mut hindsight: Hindsight,
    mut judge: fn(GoalPairs<'_>) -> Result<Option<Judgements>>,
    seed: u64,
) -> Batch {
    let mut batch = Batch::default();
    assert!(hindsight.relabel(&mut judge, &mut Seed(seed).rng(), &mut batch).unwrap() && !hindsight.is_due());
    batch
}

#[test]
fn returns_and_ends_are_those_of_the_new_goal() {
    let batch = relabelled(walked(&[0.0, 3.0, 1.0, 2.0, 3.0], Status::Truncated, GoalChoice::Final, 2), arrive, 0);
    assert_eq!(batch.obs.floats().unwrap(), [0.0, 3.0, 3.0, 3.0, 1.0, 3.0, 2.0, 3.0]);
    assert_eq!(batch.next_obs.floats().unwrap(), [3.0, 3.0, 2.0, 3.0, 3.0, 3.0, 3.0, 3.0]);
    assert_eq!(batch.action, [0.0, 1.0, 2.0, 3.0]);
    assert_eq!(batch.reward, [4.0, -1.5, 1.0, 4.0]);
    assert_eq!(batch.discount, [0.0, 0.25, 0.0, 0.0]);
}

#[test]
fn an_end_that_no_goal_explains_stays_and_a_time_limit_is_bootstrapped() {
    let silent = |goals: GoalPairs<'_>| Ok(arrive(goals)?.map(|judged| Judgements { ends: Vec::new(), ..judged }));
    for (last, discount) in [(Status::Terminated, 0.0), (Status::Truncated, 0.5)] {
        assert_eq!(
            relabelled(walked(&[0.0, 1.0, 2.0], last, GoalChoice::Final, 1), silent, 0).discount,
            [0.5, discount]
        );
    }
}

#[test]
fn future_goals_are_all_those_achieved_from_that_step_on() {
    for (choice, expected) in [(GoalChoice::Future, &[2, 3][..]), (GoalChoice::Episode, &[1, 2, 3])] {
        let goal = |seed| relabelled(walked(&[0.0, 1.0, 2.0, 3.0], Status::Truncated, choice, 1), arrive, seed);
        let goals: std::collections::BTreeSet<_> =
            (0..50).map(|seed| goal(seed).obs.floats().unwrap()[3] as u8).collect();
        assert_eq!(Vec::from_iter(goals), expected);
    }
}

#[test]
fn rewards_that_differ_from_those_paid_are_an_error() {
    let mut doubled = |goals: GoalPairs<'_>| Ok(goals.judged_by(|_, _| Some(Outcome::new(-2.0, false))));
    let mut hindsight = walked(&[0.0, 1.0, 2.0], Status::Truncated, GoalChoice::Future, 1);
    let error = hindsight.relabel(&mut doubled, &mut Seed(0).rng(), &mut Batch::default()).unwrap_err().to_string();
    assert!(error.contains("paid -1") && error.contains("gives -2"), "{error}");
}
