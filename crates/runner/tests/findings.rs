//! What the end of a run says of fixed policies, in a game whose scores are known.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tallow_core::{Action, Env, Outcome, Rng};
use tallow_envs::Serial;
use tallow_runner::*;

const STEPS: u64 = 10_000;

/// Shows a side, 0 or 1, and a mask that always forbids action 2.
#[derive(Clone)]
struct Game {
    /// The reward for a side and an action, and whether that ends the episode early.
    rule: fn(usize, usize) -> (f32, bool),
    length: u32,
    side: usize,
    age: u32,
    steps: Arc<AtomicU64>,
}

impl Env for Game {
    type Obs = f32;

    fn spaces(&self) -> Spaces {
        Spaces::new(Space::bounded(1, 0.0, 1.0), Space::Discrete(3)).masked()
    }

    fn reset(&mut self, rng: &mut Rng) {
        (self.side, self.age) = (rng.below(2), 0);
    }

    fn step(&mut self, action: Action, rng: &mut Rng) -> Outcome {
        assert_ne!(action.index(), 2);
        self.steps.fetch_add(1, Ordering::Relaxed);
        let (reward, ends) = (self.rule)(self.side, action.index());
        (self.side, self.age) = (rng.below(2), self.age + 1);
        Outcome::new(reward, ends || self.age == self.length)
    }

    fn observe(&self, obs: &mut [f32]) {
        obs.copy_from_slice(&[self.side as f32, 1.0, 1.0, 0.0]);
    }
}

/// From a side to an action.
type Habit = fn(f32) -> f32;

struct Player {
    spaces: Spaces,
    best: Habit,
    drawn: Habit,
}

fn play(habit: Habit, obs: Obs, actions: &mut [f32]) -> Result<()> {
    actions.iter_mut().zip(obs.blocks().0.chunks(4)).for_each(|(action, row)| *action = habit(row[0]));
    Ok(())
}

impl Policy for Player {
    fn spaces(&self) -> &Spaces {
        &self.spaces
    }

    fn act(&mut self, obs: Obs, actions: &mut [f32]) -> Result<()> {
        play(self.best, obs, actions)
    }

    fn sample(&mut self, obs: Obs, _: &mut Rng, actions: &mut [f32]) -> Result<()> {
        play(self.drawn, obs, actions)
    }
}

impl Agent for Player {
    fn policy(&mut self) -> &mut dyn Policy {
        self
    }

    fn explore(&mut self, obs: Obs, _: Progress, actions: &mut [f32]) -> Result<()> {
        self.act(obs, actions)
    }

    fn learn(&mut self, _: &Steps, _: Progress) -> Result<()> {
        Ok(())
    }

    fn truncate_episodes(&mut self) -> Result<()> {
        Ok(())
    }

    fn updates(&self) -> u64 {
        0
    }

    fn report(&mut self, _: &mut Metrics) {}
}

impl Persist for Player {
    fn persist(&mut self, _: &mut Archive) -> Result<()> {
        Ok(())
    }
}

/// The rivals that a run on one copy of the game names. It also checks what the comparison cost.
fn rivals(rule: fn(usize, usize) -> (f32, bool), length: u32, best: Habit, drawn: Habit) -> Vec<Rival> {
    let game = Game { rule, length, side: 0, age: 0, steps: Arc::default() };
    let (steps, player) = (game.steps.clone(), Player { spaces: game.spaces(), best, drawn });
    let env = Serial::new(1, || game.clone()).unwrap();
    let summary =
        Trainer::new(env, player, RunSettings::new(STEPS, 0)).unwrap().evaluate_between_episodes().train().unwrap();
    // Beside training there are one evaluation, the final score and the rivals.
    assert!(steps.load(Ordering::Relaxed) <= STEPS + 100 + STEPS / 10 + 4 * STEPS / 25);
    summary.findings.into_iter().map(|finding| finding.rival).collect()
}

const RIGHT: Habit = |side| side;
const WRONG: Habit = |side| 1.0 - side;

fn matching(side: usize, action: usize) -> (f32, bool) {
    (f32::from(side == action), false)
}

#[test]
fn a_solved_task_and_one_in_which_all_tie_raise_no_alarm() {
    assert_eq!(rivals(matching, 4, RIGHT, RIGHT), []);
    assert_eq!(rivals(|side, _| (side as f32, false), 4, WRONG, RIGHT), []);
    assert_eq!(rivals(|_, _| (0.0, false), 4, WRONG, RIGHT), []);
}

#[test]
fn each_way_of_failing_is_named() {
    assert_eq!(rivals(matching, 4, WRONG, WRONG), [Rival::Random]);
    assert_eq!(rivals(matching, 4, WRONG, RIGHT), [Rival::Random, Rival::Sampling]);
    // Trading pays on one side and costs far more on the other, and the policy never trades.
    let trading = |side: usize, action: usize| (if action == 1 { 0.0 } else { [-9.0, 1.0][side] }, false);
    assert_eq!(rivals(trading, 4, |_| 1.0, |_| 1.0), [Rival::Constant(vec![1.0])]);
}

#[test]
fn a_rival_that_never_finishes_is_cut_short_and_proves_nothing() {
    // Only action 1 ends an episode, at a cost, so the constant 0 would seem the better.
    let leaving = |side: usize, action: usize| (action as f32 * [-9.0, -1.0][side], action == 1);
    assert_eq!(rivals(leaving, u32::MAX, RIGHT, RIGHT), []);
}
