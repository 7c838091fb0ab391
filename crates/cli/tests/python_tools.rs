//! The program beside TensorBoard, Gymnasium, ONNX Runtime, SciPy and Ray. `cargo xtask test --python` runs these.

mod support;

use std::process::Command;

use serde_json::Value;
use support::export::check_export;
use support::{Desk, finish, short_runs};
use tallow_cli::report::Bootstrap;
use tallow_core::Seed;

fn numbers(values: &Value) -> Vec<f64> {
    values.as_array().unwrap().iter().map(|value| value.as_f64().unwrap()).collect()
}

/// A desk that holds `samples.py`, the environments of the bridge's own tests.
fn desk_with_samples() -> Desk {
    let desk = Desk::new();
    desk.write(
        "samples.py",
        std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../envs/tests/python_envs/samples.py")).unwrap(),
    );
    desk
}

#[test]
#[ignore = "needs Python"]
fn tensorboard_reads_what_the_csv_holds_across_a_resume() {
    let desk = Desk::new();
    desk.run("train dqn CartPole-v1 --steps 2000 --out run");
    desk.run("resume run --steps 4000");
    let (events, logs) = (desk.python("read_events.py", &["run"]), desk.logs("run"));
    assert_eq!(events.as_object().unwrap().len(), logs.len() + 2);
    for (tag, cells) in &logs {
        let rows = logs["time/total_timesteps"].iter().zip(cells).filter(|(_, cell)| !cell.is_empty());
        let expected: Vec<_> =
            rows.map(|(step, cell)| vec![step.parse::<f64>().unwrap(), cell.parse::<f32>().unwrap().into()]).collect();
        assert_eq!(events[tag].as_array().unwrap().iter().map(numbers).collect::<Vec<_>>(), expected, "{tag}");
    }
}

#[test]
#[ignore = "needs Python"]
fn onnx_runtime_returns_our_actions() {
    let desk = desk_with_samples();
    for (index, line) in short_runs().iter().enumerate() {
        desk.run(&format!("{line} --out {index}"));
        check_export(&desk, &index.to_string());
    }
    for (index, (env, form)) in [
        ("Pendulum-v1", "float[3] -> float[1]"),
        ("atari:Pong", "uint8[4, 84, 84] -> int64[]"),
        (
            "atari:Pong --env-arg grayscale=false --env-arg frame_stack=2 --env-arg screen_size=40",
            "uint8[2, 40, 40, 3] -> int64[]",
        ),
        ("gym:MinAtar/Breakout-v1", "bool[10, 10, 4] -> int64[]"),
        ("gym:MinAtar/Breakout-v1 --set normalize=true", "bool[10, 10, 4] -> int64[]"),
        ("gym:samples:Counter-v0", "double[1] -> int64[]"),
        ("gym:samples:Fixed --env-arg shown=discrete --env-arg taken=doubles", "int64[] -> double[1, 2]"),
        ("gym:samples:Fixed --env-arg taken=integers --set ortho_init=false", "float16[] -> int32[2]"),
        ("gym:samples:Fixed --env-arg taken=narrow", "float16[] -> int32[]"),
    ]
    .into_iter()
    .enumerate()
    {
        desk.run(&format!("train a2c {env} --preset none --steps 10 --set eval_freq=0 --out other{index}"));
        let declared = check_export(&desk, &format!("other{index}")).replace("action ", "");
        assert!(declared.starts_with(&format!("obs {form}")), "{declared}");
    }
}

#[test]
#[ignore = "needs Python"]
fn an_exported_policy_scores_as_well_in_gymnasium() {
    let desk = Desk::new();
    for (run, env, tolerance) in [("a2c", "CartPole-v1", 10.0), ("ppo", "Pendulum-v1", 40.0)] {
        desk.run(&format!("train {run} {env} --threads 1 --out {run}"));
        desk.run(&format!("export {run}/best.safetensors --onnx model.onnx"));
        let ours: Value =
            serde_json::from_str(&desk.run(&format!("eval {run}/best.safetensors --episodes 100 --json"))).unwrap();
        let [ours, theirs] = [&ours["mean_return"], &desk.python("run_onnx.py", &["model.onnx", env, "100"])]
            .map(|mean| mean.as_f64().unwrap());
        println!("{env}: {ours:.1} here, and {theirs:.1} in Gymnasium");
        assert!(ours > -250.0 && (ours - theirs).abs() < tolerance, "{env}: {ours} against {theirs}");
    }
}

#[test]
#[ignore = "needs Python"]
fn the_statistics_agree_with_scipy() {
    let mut rng = Seed(0).rng();
    for count in [10, 13, 50] {
        let values: Vec<f64> = (0..count).map(|_| f64::from(rng.normal()).exp()).collect();
        let texts: Vec<_> = values.iter().map(f64::to_string).collect();
        let scipy = numbers(&Desk::new().python("bootstrap.py", &texts.iter().map(String::as_str).collect::<Vec<_>>()));
        let (ours, tolerance) = (Bootstrap::new(100_000).estimate(values).unwrap(), 0.02 * (scipy[2] - scipy[1]));
        assert!((ours.mean - scipy[0]).abs() < 1e-12, "{ours:?} against {scipy:?}");
        assert!(
            (ours.low - scipy[1]).abs() < tolerance && (ours.high - scipy[2]).abs() < tolerance,
            "{ours:?} against {scipy:?}"
        );
    }
}

#[test]
#[ignore = "needs Python"]
fn a_missing_interpreter_or_package_comes_with_the_command_that_installs_it() {
    let desk = Desk::new();
    finish(0, Command::new(tallow_envs::interpreter()).args(["-m", "venv", "--without-pip"]).arg(desk.path("bare")));
    for (python, env, advice) in [
        ("absent", "gym:CartPole-v1", "apt install python3"),
        ("bare/bin/python", "gym:CartPole-v1", "bare/bin/python -m pip install gymnasium"),
        ("bare/bin/python", "atari:Pong", "-m pip install ale-py"),
    ] {
        let (_, message) = finish(2, desk.command(&format!("train dqn {env}")).env("TALLOW_PYTHON", desk.path(python)));
        assert!(message.contains(advice), "{message}");
    }
}

#[test]
#[ignore = "needs Python"]
fn atari_resumes_exactly_and_python_environments_are_filmed() {
    let desk = Desk::new();
    let line = "train dqn atari:Breakout --preset none --set n_envs=2 --set buffer_size=150 --set batch_size=4 --set exploration_fraction=0 \
                --set eval_freq=200 --set eval_episodes=1 --set log_freq=100 --set net_arch=[8] --env-arg max_episode_frames=300";
    desk.run(&format!("{line} --steps 400 --out whole"));
    desk.run(&format!("{line} --steps 200 --out halves"));
    desk.run("resume halves --steps 400 --threads 1");
    desk.assert_same_run("whole", "halves");

    desk.run("train ppo gym:LunarLander-v3 --steps 1 --set n_envs=1 --set eval_freq=0 --env-arg max_episode_steps=5 --out lander");
    for run in ["whole", "lander"] {
        desk.run(&format!("eval {run}/policy.safetensors --episodes 1 --gif {run}.gif"));
        assert!(image::open(desk.path(&format!("{run}.gif"))).unwrap().width() >= 320);
    }
}
