//! Simulators that cannot be copied freely, that ignore their seed, or that come wrapped.

mod support;

use support::{Desk, wait_until};

const QUICK: &str = "--preset none --set n_steps=64 --set learning_rate=0.01 --set eval_freq=1000 --set steps=3000";

#[track_caller]
fn assert_solves(desk: &Desk, env: &str, flags: &str) -> String {
    let (_, said) = desk.expect(0, &format!("train ppo gym:habits:{env} {QUICK} {flags} --out run"));
    let summary = desk.json("run/summary.json");
    let scores = desk.scores(&format!("run/best.safetensors --env gym:habits:{env}"));
    assert_eq!([&summary["best_return"], &summary["mean_return"], &scores["mean_return"]], [10.0; 3], "{env} {flags}");
    std::fs::remove_dir_all(desk.path("run")).unwrap();
    said
}

#[test]
#[ignore = "needs Python"]
fn copies_share_a_process_only_if_they_are_independent() {
    let desk = Desk::with_habits();
    assert!(!assert_solves(&desk, "Cue", "--set n_envs=4").contains("own process"));
    for env in ["OnePerProcess", "Jealous"] {
        assert_solves(&desk, env, "");
        assert!(assert_solves(&desk, env, "--set n_envs=4 --threads 1").contains("own process"));
    }
}

#[test]
#[ignore = "needs Python"]
fn a_simulator_that_exists_only_once_is_evaluated_between_its_episodes() {
    let desk = Desk::with_habits();
    for env in ["Listening", "InAFile"] {
        assert!(assert_solves(&desk, env, "").contains("between episodes"));
        desk.refuse(2, &format!("train ppo gym:habits:{env} --set n_envs=2"), "`n_envs` must be 1");
    }
    desk.run("train auto gym:habits:Listening --steps 1e6 --set stop_seconds=0.01 --out long");
    assert!(desk.text("long/config.toml").contains("n_envs = 1\n"));
    desk.run("train dqn gym:habits:Listening --steps 100 --set eval_freq=33 --set log_freq=1000 --out waits");
    assert_eq!(desk.logs("waits")["time/total_timesteps"], ["40", "70", "100"]);
    assert_eq!(desk.json("waits/summary.json")["episodes"], 10);
}

#[test]
#[ignore = "needs Python"]
fn every_generator_follows_the_seed_and_nothing_else() {
    for source in ["numpy", "random", "own", "old"] {
        let desk = Desk::with_habits();
        let train = |flags: &str| {
            desk.write("layouts", "");
            desk.run(&format!(
                "train ppo gym:habits:Careless --env-arg source={source} {QUICK} --set n_envs=4 {flags}"
            ));
            let mut layouts: Vec<_> = desk.text("layouts").lines().map(String::from).collect();
            layouts.dedup();
            <[_; 1]>::try_from(layouts).expect("every copy has the same layout")
        };
        assert_eq!(train("--threads 1 --seed 3 --out one"), train("--threads 3 --seed 3 --out three"));
        desk.assert_same_run("one", "three");
        assert_eq!(desk.scores("one/best.safetensors --env gym:habits:Careless")["mean_return"], 10.0, "{source}");
        assert_ne!(train("--seed 3 --steps 1"), train("--seed 4 --steps 1"));
    }
}

#[test]
#[ignore = "needs Python"]
fn normalising_wrappers_are_taken_over_or_refused() {
    let desk = Desk::with_habits();
    for flags in ["", "--env-arg clipped=true"] {
        assert!(assert_solves(&desk, "normalized", flags).contains("NormalizeObservation and NormalizeReward"));
    }
    desk.refuse(2, "train ppo gym:habits:normalized --env-arg stacked=true", "inside FrameStackObservation");
    desk.refuse(2, "train ppo gym:habits:normalized --set normalize=false", "NormalizeObservation");
}

#[test]
#[ignore = "needs Python"]
fn a_registered_time_limit_and_stored_arguments_are_kept() {
    let desk = Desk::with_habits();
    for (id, length) in [("Endless", 10.0), ("Marathon-v2", 20.0)] {
        desk.run(&format!("train ppo gym:habits:{id} {QUICK} --env-arg pay=2 --out {id}"));
        let scores = desk.scores(&format!("{id}/best.safetensors --env gym:habits:Endless"));
        assert_eq!([&scores["mean_length"], &scores["mean_return"]], [length, 2.0 * length]);
    }
    desk.run("train ppo CartPole-v1 --steps 10 --env-arg max_episode_steps=3 --out native");
    assert_eq!(desk.scores("native/best.safetensors --env gym:CartPole-v1")["mean_length"], 3.0);
}

#[test]
#[ignore = "needs Python"]
fn evaluation_without_a_time_limit_costs_no_more_than_training() {
    let desk = Desk::with_habits();
    let printed =
        desk.run("train dqn gym:habits:Counted --steps 3000 --set eval_freq=1000 --set env_copies=shared --out run");
    let steps: u64 = desk.text("steps").lines().map(|count| count.parse::<u64>().unwrap()).sum();
    assert!(steps <= 2 * 3_000 && printed.contains("10 of them cut"), "{steps}: {printed}");
    assert_eq!(desk.json("run/summary.json")["cut_episodes"], 10);
}

#[test]
#[ignore = "needs Python"]
fn a_killed_run_on_gymnasium_resumes_to_the_same_bytes() {
    let desk = Desk::with_habits();
    let on_policy = "--set n_steps=50 --set n_epochs=2";
    for (index, run) in [
        "dqn gym:CartPole-v1 --set n_steps=3".into(),
        format!("ppo gym:LunarLander-v3 {on_policy} --env-arg enable_wind=true"),
        "sac gym:HalfCheetah-v5 --set batch_size=8 --env-arg max_episode_steps=170".into(),
        "a2c gym:FrozenLake-v1".into(),
        "dqn gym:MinAtar/Breakout-v1 --set batch_size=4".into(),
        format!("ppo gym:habits:Careless --env-arg source=numpy {on_policy}"),
    ]
    .iter()
    .enumerate()
    {
        let settings =
            "--preset none --steps 3000 --set n_envs=3 --set net_arch=[8] --set eval_freq=900 --set eval_episodes=2";
        let (whole, broken) = (format!("whole{index}"), format!("broken{index}"));
        desk.run(&format!("train {run} {settings} --out {whole}"));
        let mut child = desk.spawn(&format!("train {run} {settings} --set checkpoint_freq=700 --out {broken}"));
        wait_until(|| desk.path(&broken).join("checkpoint/state.bin").exists());
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(desk.expect(0, &format!("resume {broken} --threads 1")).1.contains("resuming at step"), "{run}");
        desk.assert_same_run(&whole, &broken);
        assert!(desk.json(&format!("{broken}/summary.json")).get("restarts").is_none());
    }
}

#[test]
#[ignore = "needs Python"]
fn an_episode_that_does_not_play_again_as_it_did_is_replaced_and_recorded() {
    let desk = Desk::with_habits();
    desk.run("train dqn gym:habits:Unrepeatable --steps 105 --set eval_freq=0 --out run");
    assert!(desk.expect(0, "resume run --steps 120").1.contains("new ones start"));
    assert_eq!(desk.json("run/summary.json")["restarts"], serde_json::json!([105]));
}

#[test]
#[ignore = "needs Python"]
fn the_memory_check_is_right_for_every_layout_of_image() {
    let desk = Desk::with_habits();
    for (shape, stacked, bytes) in [
        ("[3,40,40]", false, 4_800),
        ("[40,40,3]", false, 4_800),
        ("[4,40,40]", true, 1_600),
        ("[2,40,40,3]", true, 4_800),
    ] {
        let line = format!(
            "train dqn gym:habits:Shaped --env-arg shape={shape} --env-arg stacked={stacked} --set buffer_size=4e9"
        );
        let (_, message) = desk.expect(2, &format!("{line} --set eval_freq=0"));
        let estimate: f64 =
            message.split("about ").nth(1).and_then(|rest| rest.split(" TiB").next()).unwrap().parse().unwrap();
        let ratio = estimate * 1024_f64.powi(4) / 4e9 / f64::from(bytes);
        assert!((1.0..1.1).contains(&ratio), "{shape}: {message}");
    }
}

#[test]
#[ignore = "needs Python"]
fn a_space_within_the_limit_is_saved_and_one_past_it_is_refused() {
    let desk = Desk::with_habits();
    let line =
        "train a2c gym:habits:Shaped --env-arg dtype=float32 --steps 1 --set eval_freq=0 --set checkpoint_freq=0";
    desk.run(&format!("{line} --env-arg shape=[6000000] --set net_arch=[] --out run"));
    assert_eq!(
        tallow_cli::Policy::spaces(&tallow_cli::PolicyFile::open(desk.path("run/policy.safetensors")).unwrap().policy)
            .obs
            .width(),
        6_000_000
    );
    desk.refuse(2, &format!("{line} --env-arg shape=[16777217]"), "not 16777217");
}
