//! Sweeps on a Ray cluster, in a network namespace with only loopback.
#![cfg(target_os = "linux")]

mod support;

use std::process::Command;

use support::{Desk, finish};

const SWEEP: &str = "algorithms = ['dqn', 'a2c']\nenvs = ['CartPole-v1']\nseeds = 2\n[settings]\nnet_arch = [32]";

/// The exit status and the output of the sweep into `cluster`, during which `mishap` happens.
fn sweep_on_ray(desk: &Desk, mishap: &str) -> (i64, String) {
    let mut command = Command::new("unshare");
    command.current_dir(desk.path(".")).args(["--map-root-user", "--net"]).arg(tallow_envs::interpreter());
    command.arg(support::script_path("ray_cluster.py")).args([mishap, env!("CARGO_BIN_EXE_tallow")]);
    let (printed, message) = finish(0, command.args(["sweep", "sweep.toml", "--out", "cluster"]));
    let result: serde_json::Value = serde_json::from_str(printed.lines().last().unwrap()).unwrap();
    assert_eq!(result["under_way"], 2, "{printed}{message}");
    (result["status"].as_i64().unwrap(), printed + &message)
}

#[test]
#[ignore = "needs Python"]
fn a_sweep_survives_an_interruption_and_the_loss_of_a_node() {
    let desk = Desk::new();
    desk.write("sweep.toml", SWEEP);
    desk.run("sweep sweep.toml --out local");
    assert_eq!(sweep_on_ray(&desk, "interrupt").0, 130);
    assert_eq!(desk.files("cluster").keys().filter(|name| name.ends_with("state.bin")).count(), 2);
    let (status, output) = sweep_on_ray(&desk, "lose a node");
    assert_eq!(status, 0, "{output}");
    for run in desk.path("local").read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()) {
        desk.assert_same_run(&format!("local/{run}"), &format!("cluster/{run}"));
    }
    assert_eq!(desk.path("cluster").read_dir().unwrap().count(), 4);
}

#[test]
#[ignore = "needs Python"]
fn a_killed_run_fails_once_and_a_large_folder_comes_back_whole() {
    let desk = Desk::new();
    let settings = "steps = 1e6\nlearning_starts = 1e6\nbatch_size = 1e4\nnet_arch = []\neval_freq = 0\nlog_freq = 1e5";
    desk.write(
        "sweep.toml",
        format!("algorithms = ['dqn']\nenvs = ['CartPole-v1']\nseeds = 2\npreset = 'none'\n[settings]\n{settings}"),
    );
    let (status, output) = sweep_on_ray(&desk, "kill a run");
    assert!(status == 1 && output.contains("1 finished, 0 skipped, 1 failed"), "{output}");
    assert!(output.contains("SIGKILL") && output.contains("training dqn on CartPole-v1"), "{output}");
    let (name, checkpoint) = desk.files("cluster").into_iter().find(|(name, _)| name.ends_with("state.bin")).unwrap();
    assert!(checkpoint.len() > 40_000_000);
    desk.run(&format!("resume cluster/{} --steps 1000001", name.iter().next().unwrap().display()));
}
