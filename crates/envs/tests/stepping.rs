//! Vector stepping, the time limit and the environment checker.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU32, Ordering};

use tallow_envs::*;

fn cart_pole() -> TimeLimit<CartPole> {
    TimeLimit::new(CartPole::default(), 15)
}

#[test]
fn a_reset_is_never_a_transition() {
    let mut env = Serial::new(1, Probe::counter).unwrap();
    let mut episodes = Vec::new();
    let pairs = [(); 5].map(|()| {
        let steps = env.step(&[0.0]).unwrap();
        episodes.extend_from_slice(steps.episodes().unwrap());
        (steps.obs.floats().unwrap()[0], steps.next_obs.floats().unwrap()[0])
    });
    assert_eq!(pairs, [(0.0, 1.0), (1.0, 2.0), (2.0, 3.0), (3.0, 4.0), (0.0, 1.0)]);
    assert_eq!(episodes, [Episode::new(0, 10.0, 4)]);
}

#[test]
fn an_end_on_the_last_allowed_step_is_a_termination() {
    let mut env = Serial::new(1, || TimeLimit::new(Probe::constant(), 1)).unwrap();
    assert_eq!(env.step(&[0.0]).unwrap().status, [Status::Terminated]);
}

#[test]
fn two_seeds_of_four_lanes_give_eight_streams() {
    let mut env = Serial::new(4, cart_pole).unwrap();
    let mut starts = HashSet::new();
    for seed in [0, 1] {
        env.reset(Seed(seed)).unwrap();
        starts.extend(env.obs().as_bytes().chunks(16).map(<[u8]>::to_vec));
    }
    assert_eq!(starts.len(), 8);
}

#[test]
fn threaded_stepping_equals_serial_and_shares_its_saved_state() {
    for (lanes, threads) in [(1, 4), (7, 3), (8, 2)] {
        let mut serial = Serial::new(lanes, cart_pole).unwrap();
        let mut threaded = Threaded::new(lanes, threads, cart_pole).unwrap();
        serial.reset(Seed(3)).unwrap();
        threaded.reset(Seed(3)).unwrap();
        let mut rng = Seed(0).rng();
        for step in 0..100 {
            let actions: Vec<_> = (0..lanes).map(|_| rng.below(2) as f32).collect();
            assert_eq!(serial.step(&actions).unwrap(), threaded.step(&actions).unwrap());
            if step == 50 {
                let saved = serial.save().unwrap();
                assert_eq!(saved, threaded.save().unwrap());
                threaded = Threaded::new(lanes, 2, cart_pole).unwrap();
                threaded.restore(&saved).unwrap();
            }
            assert_eq!(serial.obs(), threaded.obs());
        }
    }
}

#[test]
fn illegal_actions_are_refused_before_any_lane_moves() {
    let mut env = Serial::new(2, cart_pole).unwrap();
    let before = env.save().unwrap();
    for actions in [&[0.0][..], &[0.0, 2.0], &[0.0, 0.5], &[0.0, f32::NAN]] {
        assert!(env.step(actions).is_err(), "{actions:?}");
    }
    assert_eq!(env.save().unwrap(), before);
}

#[test]
fn arguments_are_applied_and_misspellings_are_named() {
    let spec = |key: &str, value: f64| EnvSpec::named("Pendulum-v1").with_arg(key, value);
    assert_eq!(make(&spec("max_episode_steps", 1.0), 1, 1).unwrap().step(&[0.0]).unwrap().status, [Status::Truncated]);
    let mut weightless = make(&spec("g", 0.0), 1, 1).unwrap();
    let steps = weightless.step(&[0.0]).unwrap();
    assert_eq!(steps.obs.floats().unwrap()[2], steps.next_obs.floats().unwrap()[2]);
    let error = |spec| make(&spec, 1, 1).err().unwrap().to_string();
    assert!(error(spec("max_steps", 1.0)).contains("`max_episode_steps`"));
    assert!(error(spec("max_episode_steps", 0.5)).contains("whole number"));
    assert!(error(EnvSpec::named("cartpole")).contains("`CartPole-v1`"));
}

#[test]
fn the_native_environments_pass_the_check() {
    check_env(cart_pole).unwrap();
    check_env(Catch::default).unwrap();
    check_env(|| TimeLimit::new(Acrobot::default(), 500)).unwrap();
    check_env(|| TimeLimit::new(MountainCar::default(), 200)).unwrap();
    check_env(|| TimeLimit::new(MountainCarContinuous::default(), 999)).unwrap();
    check_env(|| TimeLimit::new(Pendulum::default(), 200)).unwrap();
    for probe in [Probe::constant, Probe::delayed, Probe::endless, Probe::bandit, Probe::matching, Probe::counter] {
        check_env(probe).unwrap();
        check_env(|| probe().continuous(-3.0, 5.0)).unwrap();
    }
}

/// An environment with the one fault that the checker's message should name.
struct Faulty(&'static str, u32);

impl Env for Faulty {
    type Obs = f32;

    fn spaces(&self) -> Spaces {
        Spaces::new(Space::bounded(2, 0.0, if self.0 == "outside" { 3.0 } else { 1e9 }), Space::Discrete(2))
    }

    fn reset(&mut self, _: &mut Rng) {
        static HIDDEN_RANDOMNESS: AtomicU32 = AtomicU32::new(0);
        self.1 = if self.0 == "equal seeds" { HIDDEN_RANDOMNESS.fetch_add(1, Ordering::Relaxed) } else { 0 };
    }

    fn step(&mut self, action: Action, _: &mut Rng) -> Outcome {
        assert!(self.0 != "panics" || action.index() == 0);
        self.1 += 1;
        Outcome::new(if self.0 == "reward" { f32::NAN } else { 0.0 }, self.1 >= 7 && self.0 != "TimeLimit")
    }

    fn observe(&self, obs: &mut [f32]) {
        obs[..if self.0 == "every value" { 1 } else { 2 }].fill(self.1 as f32);
    }

    fn saved_state(&mut self) -> Option<&mut dyn Persist> {
        Some(self)
    }
}

impl Persist for Faulty {
    fn persist(&mut self, archive: &mut Archive) -> Result<()> {
        if self.0 == "restored copy" { Ok(()) } else { archive.value("count", &mut self.1) }
    }
}

#[test]
fn the_check_names_each_fault() {
    check_env(|| Faulty("sound", 0)).unwrap();
    for fault in ["outside", "equal seeds", "reward", "TimeLimit", "every value", "restored copy"] {
        let message = check_env(|| Faulty(fault, 0)).unwrap_err().to_string();
        assert!(message.contains(fault), "{fault}: {message}");
    }
}

#[test]
fn a_panic_on_a_worker_is_an_error_from_then_on() {
    let mut env = Threaded::new(2, 2, || Faulty("panics", 0)).unwrap();
    for actions in [[0.0, 1.0], [0.0, 0.0]] {
        assert!(env.step(&actions).unwrap_err().to_string().contains("panicked"));
    }
}
