//! `tallow train`, `eval` and `list`: files, repeatability, settings and refusals.

mod support;

use support::Desk;
use tallow_cli::{Job, presets};
use tallow_envs::{Action, Env, Outcome, Pixels, Rng, Serial, Space, Spaces};

const SHORT: &str =
    "train dqn CartPole-v1 --steps 2500 --set net_arch=[160,160] --set eval_freq=1000 --set eval_episodes=3";

#[test]
fn a_run_leaves_its_files_and_its_policy_can_be_scored() {
    let desk = Desk::new();
    assert!(desk.run(SHORT).contains("best policy: runs"));
    let run = "runs/dqn-CartPole-v1-1";
    let (summary, logs) = (desk.json(&format!("{run}/summary.json")), desk.logs(run));
    // Two updates every four steps, after the first thousand.
    assert_eq!((&summary["env_steps"], &summary["updates"]), (&2_500.into(), &750.into()));
    assert_eq!(logs["time/total_timesteps"], ["1000", "2000", "2500"]);
    assert_eq!(logs["rollout/exploration_rate"], ["0.04"; 3]);
    assert!(logs["train/loss"][0].is_empty() && !logs["train/action_gap"][2].is_empty());
    let evaluations = logs["eval/mean_reward"].iter().map(|cell| cell.parse::<f64>().unwrap());
    let (_, best_step) = evaluations.zip([1_000, 2_000, 2_500]).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
    assert_eq!(summary["best_env_steps"], best_step);

    let eval = |more| {
        serde_json::from_str::<serde_json::Value>(&desk.run(&format!("eval {run}/best.safetensors --json {more}")))
            .unwrap()
    };
    let capped = eval("--episodes 21 --env-arg max_episode_steps=5");
    assert_eq!(
        [&capped["episodes"], &capped["mean_return"], &capped["std_return"]].map(|value| value.as_f64().unwrap()),
        [21.0, 5.0, 0.0]
    );
    assert!(eval("--seed 1") == eval("--seed 1") && eval("--seed 1") != eval("--seed 2"));
    desk.refuse(
        2,
        &format!("eval {run}/best.safetensors --env Pendulum-v1"),
        "the policy is for continuous(4) observations",
    );
    desk.refuse(1, &format!("eval {run}/config.toml"), "not a whole Tallow policy file");
    desk.refuse(2, &format!("eval {run}"), "this is a folder");
    desk.refuse(2, "eval missing.safetensors", "missing.safetensors");
    desk.run("train --steps 1");
    assert!(desk.path("runs/dqn-CartPole-v1-2/policy.safetensors").exists());
}

#[test]
fn equal_settings_give_equal_bytes_whatever_the_threads_logs_and_evaluation() {
    let desk = Desk::new();
    let policy = |name: &str, line: &str| {
        desk.run(&format!("{line} --out {name}"));
        desk.read(&format!("{name}/policy.safetensors"))
    };
    let first = policy("first", &format!("{SHORT} --threads 1 --env-arg max_episode_steps=30"));
    assert!(first == policy("repeated", "train --config first/config.toml --threads 3"));
    assert!(
        first
            == policy(
                "silent",
                "train dqn CartPole-v1 --config first/config.toml --set eval_freq=0 --set log_freq=0 --set checkpoint_freq=0"
            )
    );
    assert!(first != policy("reseeded", "train --config first/config.toml --seed 1"));
    let names: Vec<_> = desk.files("silent").into_keys().collect();
    assert_eq!(names, [".lock", "config.toml", "policy.safetensors", "summary.json"].map(std::path::PathBuf::from));
}

#[test]
fn logging_changes_no_algorithms_weights() {
    let desk = Desk::new();
    for (index, line) in support::short_runs().iter().enumerate() {
        let [logged, silent] = [1, 0].map(|log_freq| {
            desk.run(&format!(
                "{} --steps 600 --set log_freq={log_freq} --out {index}-{log_freq}",
                line.replace("--steps 3000", "")
            ));
            desk.read(&format!("{index}-{log_freq}/policy.safetensors"))
        });
        assert!(logged == silent, "{line}");
    }
}

#[test]
fn settings_are_layered_and_files_from_windows_are_read() {
    let desk = Desk::new();
    let text = "# réglages\r\nsteps = 1e1\r\ngamma = 0.5\r\ntau = 1\r\nbuffer_size = 1_000\r\nmax_grad_norm = 'none'\r\nnet_arch = [8.0]\r\n";
    desk.write("bom.toml", format!("\u{feff}{text}"));
    desk.write("utf16.toml", format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    for name in ["bom", "utf16"] {
        desk.run(&format!("train dqn CartPole-v1 --config {name}.toml --set gamma=.25 --set learning_starts=1e2 --seed 1_000 --out {name}"));
        let config = desk.text(&format!("{name}/config.toml"));
        let expected = [
            "steps = 10",
            "gamma = 0.25",
            "learning_starts = 100",
            "seed = 1000",
            "net_arch = [8]",
            "max_grad_norm = \"none\"",
        ];
        // The last two are the preset's and the algorithm's.
        for line in expected.into_iter().chain(["batch_size = 128", "train_freq = 4"]) {
            assert!(config.lines().any(|found| found == line), "{line} is not in\n{config}");
        }
    }
}

#[test]
fn wrong_calls_name_their_cause_and_leave_nothing() {
    let desk = Desk::new();
    desk.write("broken.toml", "gamma = 0,9");
    desk.write("empty.toml", "# to do");
    for (line, cause) in [
        ("dqm CartPole-v1", "nearest valid one is `dqn`"),
        ("PPO CartPole-v1", "nearest valid one is `ppo`"),
        ("dqn Cartpole-v1", "nearest valid one is `CartPole-v1`"),
        ("dqn CartPole-v1 --set learning_rat=1", "nearest valid one is `learning_rate`"),
        ("ppo CartPole-v1 --set lambda=1", "nearest valid one is `gae_lambda`"),
        ("reinforce CartPole-v0 --preset texbook", "nearest valid one is `textbook`"),
        ("dqn Pendulum-v1", "DQN needs discrete actions"),
        ("td3 CartPole-v1", "TD3 needs continuous actions"),
        ("dqn CartPole-v1 --set gamma=1.5", "`gamma` must be between 0 and 1"),
        ("dqn CartPole-v1 --set gamma=nan", "`gamma` must be between 0 and 1"),
        ("dqn CartPole-v1 --set gamma=none", "needs a value"),
        ("dqn CartPole-v1 --set batch_size=2.5", "`batch_size` cannot be 2.5"),
        ("dqn CartPole-v1 --set batch_size=-1", "`batch_size` cannot be -1"),
        ("dqn CartPole-v1 --set replay=per", "`proportional`"),
        ("dqn CartPole-v1 --set net_arch=[0]", "`net_arch`"),
        ("dqn CartPole-v1 --set stem=atari", "needs an image"),
        ("dqn CartPole-v1 --set double=True", "write true"),
        ("dqn CartPole-v1 --env-arg slippery=FALSE", "write false"),
        ("dqn CartPole-v1 --env-arg size=(4,4)", "is not TOML"),
        ("ppo CartPole-v1 --set n_timesteps=10", "nearest valid one is `steps`"),
        ("ppo LunarLander-v3", "`gym:LunarLander-v3`"),
        ("mdqn CartPole-v1 --set double=true", "`double`"),
        ("dqn CartPole-v1 --set gamma", "KEY=VALUE"),
        ("dqn CartPole-v1 --steps 0", "`steps` must be at least 1"),
        ("dqn CartPole-v1 --threads 0", "`threads`"),
        ("dqn CartPole-v1 --set n_envs=1e9", "`n_envs`"),
        ("dqn CartPole-v1 --set net_arch=[1e6,1e6]", "of memory"),
        (
            "dqn CartPole-v1 --set n_envs=6e4 --set n_steps=1e4 --set buffer_size=4e9 --set batch_size=1e7 --set net_arch=[1e5]",
            "of memory",
        ),
        ("ppo CartPole-v1 --set n_steps=1e15", "of memory"),
        ("dqn CartPole-v1 --device tpu", "`device` cannot be"),
        ("dqn CartPole-v1 --config broken.toml", "line 1"),
        ("dqn CartPole-v1 --config absent.toml", "absent.toml"),
        ("dqn CartPole-v1 --config empty.toml", "holds no settings"),
        ("ppo CartPole-v1 --set use_sde=true", "unknown ppo setting `use_sde`\n"),
        ("dqn", "<ENV>"),
    ] {
        desk.refuse(2, &format!("train {line}"), cause);
    }
    assert_eq!(desk.files(".").len(), 2);
}

#[test]
fn every_setting_refuses_nonsense_or_survives_it() {
    for entry in tallow_cli::ALGORITHMS {
        let env = if entry.actions == "discrete" { "CartPole-v1" } else { "Pendulum-v1" };
        let job =
            Job::new(entry.name, env).preset("none").set("steps", 120).set("net_arch", vec![2]).set("eval_freq", 0);
        let numeric = |(_, value): &(String, toml::Value)| !value.is_table();
        for (key, _) in
            job.prepare().unwrap().config.into_iter().skip(2).filter(numeric).filter(|(key, _)| key != "threads")
        {
            for value in [f64::NAN, -1e300, -1.0, 0.0] {
                // A refusal comes before any work, and names the setting.
                match job.clone().set(&key, value).prepare() {
                    Ok(mut prepared) => {
                        assert!(!value.is_nan() && prepared.trainer.train().is_ok(), "{} {key}={value}", entry.name)
                    }
                    Err(error) => assert!(
                        error.to_string().contains(&format!("`{key}`")),
                        "{} {key}={value}: {error}",
                        entry.name
                    ),
                }
            }
        }
    }
}

/// Has an Atari game's spaces, and nothing to show.
struct BlankScreen;

impl Env for BlankScreen {
    type Obs = u8;

    fn spaces(&self) -> Spaces {
        Spaces::new(Space::Pixels(Pixels { frames: 4, height: 84, width: 84, channels: 1 }), Space::Discrete(6))
    }

    fn reset(&mut self, _: &mut Rng) {}

    fn step(&mut self, _: Action, _: &mut Rng) -> Outcome {
        Outcome::new(0.0, true)
    }

    fn observe(&self, obs: &mut [u8]) {
        obs.fill(0);
    }
}

#[test]
fn every_preset_is_valid_and_listed() {
    let listing = Desk::new().run("list");
    for preset in presets() {
        assert!(listing.contains(&preset.envs.join(", ")));
        for algorithm in &preset.algorithms {
            // Presets for Python environments are tried on a native one.
            let stand_in = if algorithm.contains("qn") { "Catch-v0" } else { "Pendulum-v1" };
            let env = tallow_envs::names().find(|name| *name == preset.envs[0]).unwrap_or(stand_in);
            let job = Job::new(algorithm, env).preset("none").config(preset.settings.clone()).unwrap();
            if preset.envs[0].starts_with("atari:") {
                job.prepare_on(|lanes| Serial::new(lanes, || BlankScreen)).unwrap();
            } else {
                job.prepare().unwrap();
            }
        }
    }
}

#[test]
fn stop_return_waits_for_a_hundred_episodes() {
    let desk = Desk::new();
    desk.run("train ppo CartPole-v1 --preset none --set stop_return=3 --env-arg max_episode_steps=3 --out run");
    let summary = desk.json("run/summary.json");
    assert_eq!(
        (&summary["env_steps"], &summary["ending"], &summary["mean_return"]),
        (&300.into(), &"stopped".into(), &3.0.into())
    );
}

#[test]
fn every_native_environment_makes_a_moving_film() {
    use image::AnimationDecoder;
    let desk = Desk::new();
    for env in tallow_envs::names() {
        desk.run(&format!(
            "train ppo {env} --preset none --steps 1 --set eval_freq=0 --env-arg max_episode_steps=8 --out {env}"
        ));
        desk.run(&format!("eval {env}/policy.safetensors --gif films/{env}.gif"));
        let gif = std::io::Cursor::new(desk.read(&format!("films/{env}.gif")));
        let frames = image::codecs::gif::GifDecoder::new(gif).unwrap().into_frames().collect_frames().unwrap();
        assert!(frames.len() == 8 && frames[0].buffer() != frames[7].buffer(), "{env}");
    }
    desk.refuse(2, "eval Catch-v0/policy.safetensors --gif Catch-v0/policy.safetensors", "must end in .gif");
}
