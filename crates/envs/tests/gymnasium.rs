//! The native environments against trajectories recorded from Gymnasium.

use serde::Deserialize;
use tallow_core::mean_and_variance;
use tallow_envs::*;

#[derive(Deserialize)]
struct Recording {
    max_episode_steps: u64,
    obs_low: Vec<String>,
    obs_high: Vec<String>,
    start_mean: Vec<f64>,
    start_std: Vec<f64>,
    episodes: Vec<RecordedEpisode>,
}

#[derive(Deserialize)]
struct RecordedEpisode {
    start: Vec<f64>,
    steps: Vec<RecordedStep>,
}

/// Action, observation, reward, terminated, truncated.
type RecordedStep = (Vec<f32>, Vec<f32>, f32, bool, bool);

fn recording(name: &str) -> Recording {
    let all: serde_json::Value = serde_json::from_str(include_str!("recorded/gymnasium.json")).unwrap();
    Recording::deserialize(&all[name]).unwrap()
}

fn follows<E: Env<Obs = f32>, const N: usize>(name: &str, starting_at: impl Fn([f64; N]) -> E) {
    let recording = recording(name);
    let close = |ours: f32, theirs: f32| (ours - theirs).abs() <= 2e-5 * theirs.abs().max(1.0);
    for episode in recording.episodes {
        let mut env = TimeLimit::new(starting_at(episode.start.try_into().unwrap()), recording.max_episode_steps);
        for (index, (action, obs, reward, terminated, truncated)) in episode.steps.into_iter().enumerate() {
            let outcome = env.step(Action::new(&action), &mut Seed(0).rng());
            let mut ours = vec![0.0; obs.len()];
            env.observe(&mut ours);
            assert!(ours.iter().zip(&obs).all(|(a, b)| close(*a, *b)), "{name} step {index}: {ours:?} against {obs:?}");
            assert!(close(outcome.reward, reward), "{name} step {index}: {outcome:?} against {reward}");
            assert_eq!(outcome.status, Status::from_flags(terminated, truncated), "{name} step {index}");
        }
    }
}

#[test]
fn trajectories_agree() {
    follows("CartPole-v0", |state| CartPole { state });
    follows("CartPole-v1", |state| CartPole { state });
    follows("Acrobot-v1", |state| Acrobot { state });
    follows("MountainCar-v0", |state| MountainCar { state });
    follows("MountainCarContinuous-v0", |state| MountainCarContinuous { state });
    follows("Pendulum-v1", |state| Pendulum { state, ..Pendulum::default() });
}

#[test]
fn bounds_and_starting_states_agree() {
    for name in names().filter(|name| *name != "Catch-v0") {
        let (recording, env) = (recording(name), make(&EnvSpec::named(name), 2_000, 1).unwrap());
        let parse = |bounds: &[String]| bounds.iter().map(|text| text.parse().unwrap()).collect::<Vec<f32>>();
        assert_eq!(
            env.spaces().obs,
            Space::continuous(parse(&recording.obs_low), parse(&recording.obs_high)),
            "{name}"
        );
        let (starts, width) = (env.obs().floats().unwrap(), env.spaces().obs.width());
        for (column, (their_mean, their_std)) in recording.start_mean.iter().zip(&recording.start_std).enumerate() {
            let (mean, variance) = mean_and_variance(starts[column..].iter().step_by(width).copied());
            assert!((mean - their_mean).abs() <= 0.12 * their_std, "{name} column {column}");
            assert!((variance.sqrt() - their_std).abs() <= 0.08 * their_std, "{name} column {column}");
        }
    }
}

#[test]
fn time_limits_agree() {
    for name in names().filter(|name| *name != "Catch-v0") {
        let mut env = make(&EnvSpec::named(name), 1, 1).unwrap();
        let length = loop {
            // Balance the pole; elsewhere, doing nothing never ends an episode.
            let action = match (env.obs().floats().unwrap(), env.spaces().action.choices()) {
                (obs, Some(2)) => f32::from(0.1 * obs[0] + 0.3 * obs[1] + 3.0 * obs[2] + obs[3] > 0.0),
                (_, choices) => f32::from(choices.is_some()),
            };
            if let [episode] = env.step(&[action]).unwrap().episodes().unwrap() {
                break episode.length;
            }
        };
        assert_eq!(length, recording(name).max_episode_steps, "{name}");
    }
}

#[test]
fn a_negative_angle_wraps_as_in_python() {
    let mut pendulum = Pendulum { state: [-4.0, 0.0], ..Pendulum::default() };
    let reward = pendulum.step(Action::new(&[0.0]), &mut Seed(0).rng()).reward;
    assert!((reward + 5.212935).abs() < 1e-5, "{reward}");
}
