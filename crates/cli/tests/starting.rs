//! Runs that start from an earlier policy, a run's folder, or a model of Stable-Baselines3's.

#[path = "../../sb3/tests/support/mod.rs"]
mod recorded;
mod support;

use recorded::FILES;
use support::{Desk, short_runs};
use tallow_algorithms::{Parameters, Tunable};
use tallow_cli::policy::bundle;
use tallow_cli::sb3::{Model, SavedModel};
use tallow_cli::{Job, Policy, PolicyFile, Table};

/// The agent of a new run like that in the folder `run`, which starts `from` a path and has no other setting.
fn agent(desk: &Desk, run: &str, from: &str) -> (Box<dyn Tunable>, Table) {
    let (earlier, file) = (Job::of_run(desk.path(run)).unwrap(), desk.path(run).join("policy.safetensors"));
    let job = Job::new(&earlier.algorithm, &earlier.env).set("steps", 1_000).starting_from(desk.path(from));
    job.build_agent(PolicyFile::open(file).unwrap().policy.spaces()).expect(run)
}

/// All that the run in a folder has learned.
fn learned(desk: &Desk, run: &str) -> Parameters {
    let spaces = PolicyFile::open(desk.path(run).join("policy.safetensors")).unwrap().policy.spaces().clone();
    let mut job = Job::of_run(desk.path(run)).unwrap();
    job.from = None;
    let (mut agent, _) = job.build_agent(&spaces).unwrap();
    tallow_runner::checkpoint::read_agent(&desk.path(run).join("checkpoint/state.bin"), &mut *agent).unwrap();
    agent.parameters().unwrap()
}

#[test]
fn every_kind_of_policy_comes_over_whole_and_a_folder_brings_its_critics_and_temperature() {
    let desk = Desk::new();
    let unshared = "train a2c Catch-v0 --preset none --set shared_stem=false --set shared_trunk=false".into();
    let features = "train dqn Catch-v0 --set features_dim=12 --set activation=silu --set net_arch=[5,6]".into();
    for (index, line) in short_runs().into_iter().chain([unshared, features]).enumerate() {
        let run = &format!("{index}");
        desk.run(&format!("{} --steps 300 --out {run}", line.replace("--steps 3000", "")));
        let (file, before) = (format!("{run}/policy.safetensors"), learned(&desk, run));
        let PolicyFile { env, .. } = PolicyFile::open(desk.path(&file)).unwrap();
        for from in [&file, run] {
            let (mut agent, settings) = agent(&desk, run, from);
            let after = agent.parameters().unwrap();
            let is_acting = |name: &&String| !name.starts_with("critic") && *name != "log_std" || from == run;
            for name in before["policy"].keys().filter(is_acting) {
                assert_eq!(after["policy"][name], before["policy"][name], "{line}: {name}");
            }
            desk.write("new.safetensors", agent.policy().to_bytes(&env).unwrap());
            assert_eq!(desk.scores("new.safetensors --episodes 2"), desk.scores(&format!("{file} --episodes 2")));
            if let Some(critics) = before.get("critics") {
                assert_eq!(after["critics"] == *critics, from == run, "{line}");
            }
            if from == run && settings.get("ent_coef") == Some(&"auto".into()) {
                let [before, after] = [&before, &after].map(|all| all["temperature"]["log_ent_coef"].values[0]);
                assert!((before - after).abs() < 1e-6, "{line}");
            }
        }
    }
}

#[test]
fn critics_learn_during_their_warm_up_and_the_policy_only_after_it() {
    for (names, group, critic) in [
        ("ppo Pendulum-v1 --set n_steps=64", "policy", "critic.0.weight"),
        ("a2c Catch-v0", "policy", "critic.0.weight"),
        ("dqn CartPole-v1 --set dueling=true", "policy", "value.0.weight"),
        ("sac Pendulum-v1", "critics", "critic0.0.weight"),
        ("td3 Pendulum-v1", "critics", "critic0.0.weight"),
        ("xqc Pendulum-v1 --set learning_starts=100", "critics", "critic0.1.weight"),
    ] {
        let (desk, line) = (Desk::new(), format!("train {names} --preset none --steps 256 --set net_arch=[8]"));
        desk.run(&format!("{line} --out first"));
        desk.run(&format!("{line} --from first --set critic_warm_up=1000 --out held"));
        desk.run(&format!("{line} --from first --set critic_warm_up=5 --out freed"));
        let [first, held, freed] = ["first", "held", "freed"].map(|run| learned(&desk, run));
        let acting = |all: &Parameters| {
            let mut arrays = all["policy"].clone();
            arrays.retain(|name, _| !name.starts_with("critic") && !name.starts_with("value"));
            (arrays, all.get("temperature").map(|own| (1e4 * own["log_ent_coef"].values[0]).round()))
        };
        assert!(acting(&held) == acting(&first) && acting(&freed) != acting(&first), "{names}");
        assert_ne!(held[group][critic], first[group][critic], "{names}");
    }
}

/// The lowest score under this tag.
fn lowest(desk: &Desk, run: &str, tag: &str) -> f64 {
    desk.logs(run)[tag].iter().filter_map(|score| score.parse().ok()).fold(f64::INFINITY, f64::min)
}

#[test]
fn the_return_never_dips_far_below_the_start() {
    let desk = Desk::new();
    desk.write("pole.zip", &FILES["cart-pole.zip"]);
    desk.run("train sac Pendulum-v1 --preset general --set net_arch=[32,32] --steps 8000 --out swing");
    for (run, names, least) in [
        ("a", "auto CartPole-v1 --from pole.zip --steps 10000", 450.0),
        ("b", "a2c CartPole-v1 --from a/policy.safetensors --steps 10000", 450.0),
        ("c", "auto Pendulum-v1 --from swing/policy.safetensors --steps 4000", -350.0),
    ] {
        desk.run(&format!("train {names} --set eval_freq=500 --set log_freq=500 --out {run}"));
        assert!(lowest(&desk, run, "eval/mean_reward") > least, "{names}: {:?}", desk.logs(run)["eval/mean_reward"]);
        assert!(desk.logs(run)["time/total_timesteps"][0].parse::<f64>().unwrap() <= 16.0, "the start is scored");
    }
    // Random actions would score about −1,200.
    assert!(lowest(&desk, "c", "rollout/ep_rew_mean") > -600.0);
}

#[test]
fn a_run_repeats_from_its_config_and_resumes_without_its_origin() {
    let (desk, line) = (Desk::new(), "train sac Pendulum-v1 --preset none --set net_arch=[8] --set batch_size=8");
    desk.run(&format!("{line} --steps 200 --out first"));
    desk.run(&format!("{line} --steps 300 --from first --out short"));
    desk.run("train --config short/config.toml --steps 400 --out whole");
    std::fs::remove_dir_all(desk.path("first")).unwrap();
    desk.run("resume short --steps 400");
    assert!(desk.read("short/policy.safetensors") == desk.read("whole/policy.safetensors"));
}

#[test]
fn a_search_keeps_the_network_that_it_starts_from() {
    let desk = Desk::new();
    desk.run("train a2c CartPole-v1 --preset general --set activation=elu --steps 100 --out first");
    assert!(!desk.run("tune auto CartPole-v1 --from first --trials 3 --steps 200 --out search").contains("failed"));
}

#[test]
fn a_mismatch_names_the_part_that_differs() {
    let desk = Desk::new();
    desk.run("train sac Pendulum-v1 --preset none --set net_arch=[8] --steps 10 --out run");
    for (flags, cause) in [
        ("sac MountainCarContinuous-v0", "continuous(3) observations"),
        ("sac Pendulum-v1 --set net_arch=[9]", "layer 0 of `actor`"),
        ("sac Pendulum-v1 --set activation=tanh", "layer 0 of `actor`"),
        ("sac Pendulum-v1 --set critic_net_arch=[9]", "critic0.0.bias"),
        ("sac Pendulum-v1 --set normalize=true", "`normalize`"),
        ("sac Pendulum-v1 --set frame_stack=2", "`frame_stack`"),
        ("td3 Pendulum-v1", "layer 1 of `actor`"),
        ("sac Pendulum-v1 --vecnormalize run", "`vecnormalize` needs"),
    ] {
        desk.refuse(2, &format!("train {flags} --from run --out new"), cause);
    }
    desk.refuse(2, "train sac Pendulum-v1 --from nothing --out new", "nothing");
    assert!(!desk.path("new").exists());
}
