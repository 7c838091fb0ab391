//! The bridge, against the real packages. `cargo xtask test --python` runs these.

use serde_json::{Value, json};
use tallow_envs::*;

fn open(name: &str, args: Value, lanes: usize, workers: usize) -> Result<Box<dyn VecEnv>> {
    let mut spec = EnvSpec::named(name.replace("samples:", "gym:tests.python_envs.samples:"));
    spec.args = serde_json::from_value(args).unwrap();
    make(&spec, lanes, workers)
}

fn refusal(name: &str, args: Value) -> String {
    open(name, args, 2, 1).err().expect(name).to_string()
}

#[test]
#[ignore = "needs Python"]
fn a_reset_is_never_a_transition_and_actions_keep_their_start() {
    for (name, args) in
        [("samples:Counter-v0", json!({})), ("samples:Counter", json!({"max_episode_steps": 4, "habit": "noisy"}))]
    {
        let mut env = open(name, args, 1, 1).unwrap();
        let mut episodes = Vec::new();
        let seen = [0.0, 1.0, 2.0, 2.0, 0.0].map(|action| {
            let actions = [action];
            let steps = env.step(&actions).unwrap();
            episodes.extend(
                steps.episodes().unwrap().iter().map(|episode| (episode.total_reward, episode.length, steps.status[0])),
            );
            [steps.obs.floats().unwrap()[0], steps.next_obs.floats().unwrap()[0], steps.reward[0]]
        });
        assert_eq!(seen, [[0.0, 1.0, -1.0], [1.0, 2.0, 0.0], [2.0, 3.0, 1.0], [3.0, 4.0, 1.0], [0.0, 1.0, -1.0]]);
        assert_eq!(episodes, [(1.0, 4, Status::Truncated)]);
    }
    let mut env = open("samples:Counter", json!({"habit": "both flags"}), 1, 1).unwrap();
    assert_eq!(env.step(&[0.0]).unwrap().status, [Status::Terminated]);
}

#[test]
#[ignore = "needs Python"]
fn every_kind_of_observation_arrives() {
    let image: Vec<u8> = (0..30).collect();
    for (shown, space, obs) in [
        ("scalar", "continuous(1)", Obs::Floats(&[0.5])),
        ("integers", "continuous(4)", Obs::Floats(&[1.0, 2.0, 3.0, -4.0])),
        ("unbounded", "continuous(2)", Obs::Floats(&[1.0, 2.0])),
        ("discrete", "discrete(4)", Obs::Floats(&[2.0])),
        ("multi-discrete", "multi-discrete([2, 3])", Obs::Floats(&[1.0, 2.0])),
        ("multi-binary", "multi-binary(3)", Obs::Floats(&[1.0, 0.0, 1.0])),
        ("nested", "{a.0: discrete(2), a.1: continuous(1), b: multi-binary(1)}", Obs::Floats(&[0.0, 7.0, 1.0])),
        ("channels last", "pixels(1×3×5×2)", Obs::Pixels(&image)),
        ("channels first", "pixels(2×3×5×1)", Obs::Pixels(&image)),
        ("board", "continuous(2)", Obs::Floats(&[2.0, 1.0])),
        ("grid", "pixels(1×1×1×2)", Obs::Pixels(&[255, 0])),
    ] {
        let mut env = open("samples:Fixed", json!({"shown": shown}), 1, 1).unwrap();
        assert_eq!((env.spaces().obs.to_string().as_str(), env.obs()), (space, obs), "{shown}");
        assert_eq!(env.step(&[0.0]).unwrap().next_obs, obs, "{shown}");
    }
}

#[test]
#[ignore = "needs Python"]
fn box_actions_are_legal_in_their_own_type() {
    for (taken, action, sum) in [("doubles", [0.125, 0.25], 0.375), ("integers", [1.6, 5.0], 7.0)] {
        assert_eq!(open("samples:Fixed", json!({"taken": taken}), 1, 1).unwrap().step(&action).unwrap().reward, [sum]);
    }
}

#[test]
#[ignore = "needs Python"]
fn refusals_name_their_cause() {
    for (name, args, cause) in [
        ("samples:Fixed", json!({"shown": "text"}), "no network can read the observation[0], which is Text"),
        ("samples:Fixed", json!({"taken": "text"}), "the action space['a'] is Text"),
        ("samples:Fixed", json!({"taken": "unbounded"}), "unbounded"),
        ("samples:Fixed", json!({"shown": "faint image"}), "from 0.25 to 0.5"),
        ("samples:Fixed", json!({"shown": "blank image"}), "from nan"),
        ("samples:Fixed", json!({"shown": "stray part"}), "the observation['a'] is [4, 0]"),
        ("samples:Fixed", json!({"shown": "missing key"}), "lacks the key 'a'"),
        ("gym:./samples.py:Fixed", json!({}), "not a module's name"),
        ("samples:Fxied", json!({}), "`Fixed`"),
        ("samples:needs_a_package", json!({}), "-m pip install no_such_package"),
        ("gym:no_such_module:Env", json!({}), "no Python module `no_such_module`"),
        ("gym:LunarLandr-v3", json!({}), "`LunarLander-v3`"),
        ("atari:SpaceInvader", json!({}), "`SpaceInvaders`"),
        ("atari:Pong", json!({"frameskip": 2}), "`frame_skip`"),
        ("atari:Pong", json!({"frame_skip": 0}), "from 1 to"),
    ] {
        let message = refusal(name, args);
        assert!(message.contains(cause), "{name}: {message}");
    }
}

#[test]
#[ignore = "needs Python"]
fn failures_arrive_with_their_cause() {
    for (habit, cause) in [
        ("raises", "raise ValueError(\"the pole melted\")"),
        ("exits", "SystemExit: 3"),
        ("old", "as in Gymnasium"),
        ("misshapen", "has the shape (2,)"),
        ("crashes", "exit status: 7"),
        ("forks", "exit status: 7"),
    ] {
        let mut env = open("samples:Counter", json!({"habit": habit}), 2, 2).unwrap();
        let message = env.step(&[0.0; 2]).unwrap_err().to_string();
        assert!(message.contains(cause), "{habit}: {message}");
        assert!(env.step(&[0.0; 2]).unwrap_err().to_string().contains("must be reset"));
        env.reset(Seed(1)).unwrap();
        assert!(env.step(&[0.0; 2]).unwrap_err().to_string().contains(cause), "{habit}");
    }
}

/// Steps both with the same random actions, and compares all that they return.
fn assert_same_play(first: &mut dyn VecEnv, second: &mut dyn VecEnv, steps: usize) {
    let (space, mut rng) = (first.spaces().action.clone(), Seed(0).rng());
    for _ in 0..steps {
        let mut draw = || space.choices().map_or(rng.uniform(-1.0, 1.0) as f32, |choices| rng.below(choices) as f32);
        let actions: Vec<_> = (0..first.lanes() * space.width()).map(|_| draw()).collect();
        assert!(first.step(&actions).unwrap() == second.step(&actions).unwrap());
    }
}

#[test]
#[ignore = "needs Python"]
fn results_do_not_depend_on_the_number_of_workers() {
    for name in ["gym:CartPole-v1", "gym:HalfCheetah-v5", "gym:LunarLander-v3", "gym:MinAtar/Breakout-v1", "atari:Pong"]
    {
        let [mut one, mut two] = [1, 2].map(|workers| open(name, json!({}), 3, workers).unwrap());
        [&mut one, &mut two].into_iter().for_each(|env| env.reset(Seed(5)).unwrap());
        assert_same_play(&mut one, &mut two, 150);
    }
}

#[test]
#[ignore = "needs Python"]
fn atari_frames_equal_those_of_gymnasiums_wrappers() {
    let mut ours =
        open("atari:Breakout", json!({"noop_max": 0, "fire_reset": false, "terminal_on_life_loss": false}), 1, 1)
            .unwrap();
    assert_same_play(&mut ours, &mut open("samples:WrappedAtari", json!({}), 1, 1).unwrap(), 100);
}

#[test]
#[ignore = "needs Python"]
fn the_learner_sees_lives_and_clipped_rewards_but_the_log_sees_the_game() {
    let plain = json!({"clip_reward": false, "terminal_on_life_loss": false});
    let [(lives, clipped, score), (games, raw, same_score)] = [json!({}), plain].map(|args| {
        let (mut env, mut ends, mut total) = (open("atari:SpaceInvaders", args, 1, 1).unwrap(), 0, 0.0);
        loop {
            let steps = env.step(&[1.0]).unwrap();
            (ends, total) = (ends + u32::from(steps.status[0].ends_episode()), total + f64::from(steps.reward[0]));
            if let [game] = steps.episodes().unwrap() {
                break (ends, total, game.total_reward);
            }
            // A lost life resets nothing.
            let successor = steps.next_obs.as_bytes().to_vec();
            assert_eq!(env.obs().as_bytes(), successor);
        }
    });
    assert_eq!((lives, games, score, same_score), (3, 1, raw, raw));
    assert!(clipped > 0.0 && 5.0 * clipped <= raw, "{clipped} and {raw}");
}

#[test]
#[ignore = "needs Python"]
fn an_idle_player_is_served_each_life_unless_firing_is_off() {
    for (args, lengths, lives, end) in [
        (json!({}), 80..200, 5, Status::Terminated),
        (json!({"terminal_on_life_loss": false}), 80..200, 1, Status::Terminated),
        (json!({"fire_reset": false}), 26_990..27_001, 1, Status::Truncated),
        // A game that is cut with lives left is truncated, and the next starts with all of them.
        (json!({"max_episode_frames": 200}), 40..51, 2, Status::Truncated),
    ] {
        let mut env = open("atari:Breakout", args.clone(), 1, 1).unwrap();
        for _ in 0..if lengths.end < 1_000 { 2 } else { 1 } {
            let mut ends = Vec::new();
            let length = loop {
                let steps = env.step(&[0.0]).unwrap();
                ends.extend(steps.status.iter().copied().filter(|status| status.ends_episode()));
                if let [game] = steps.episodes().unwrap() {
                    break game.length;
                }
            };
            assert!(
                lengths.contains(&length) && ends.len() == lives && ends[lives - 1] == end,
                "{args}: {length}, {ends:?}"
            );
        }
    }
}

#[test]
#[ignore = "needs Python"]
fn atari_continues_exactly_from_its_saved_state_or_from_a_seed() {
    let [mut original, mut heir] =
        [1, 2].map(|workers| open("atari:Breakout", json!({"repeat_action_probability": 0.25}), 2, workers).unwrap());
    for step in 0..70 {
        original.step(&[(step % 4) as f32; 2]).unwrap();
    }
    heir.saved_state().unwrap().restore(&original.saved_state().unwrap().save().unwrap()).unwrap();
    assert_same_play(&mut original, &mut heir, 400);
    original.step(&[1.0; 2]).unwrap();
    [&mut original, &mut heir].into_iter().for_each(|env| env.reset(Seed(1)).unwrap());
    assert_same_play(&mut original, &mut heir, 100);
}
