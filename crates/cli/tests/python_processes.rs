//! How Python workers end, hang and fail, and what a policy file can make them do.

mod support;

use std::process::{Child, Stdio};

use support::{Desk, finish, wait_until};

#[test]
#[ignore = "needs Python"]
fn a_normal_end_is_a_normal_python_exit() {
    for closing in ["quick", "slow", "raises"] {
        let desk = Desk::with_habits();
        let (_, said) = desk.expect(
            0,
            &format!("train dqn gym:habits:Diarist --env-arg closing={closing} --steps 50 --set eval_freq=0"),
        );
        assert!(desk.read("diary").len() == 50 && desk.path("farewell").exists(), "{closing}");
        assert_eq!(
            [desk.path("closed").exists(), said.contains("licence server")],
            [closing == "slow", closing == "raises"]
        );
    }
}

fn misbehaving(desk: &Desk, habit: &str) -> std::process::Command {
    let mut command =
        desk.command("train dqn gym:habits:Misbehaving --set n_envs=1 --set eval_freq=0 --out run --env-arg");
    command.arg(format!("habit={habit}"));
    command
}

#[test]
#[ignore = "needs Python"]
fn a_result_in_the_wrong_place_or_shape_is_named() {
    for (habit, cause) in [
        ("swaps info", "`truncated` must be true or false, but it is {'lives': 3}"),
        ("swaps reward", "`terminated` must be true or false"),
        ("pays a vector", "the reward must be a single number"),
    ] {
        let (_, message) = finish(1, &mut misbehaving(&Desk::with_habits(), habit));
        assert!(message.contains(cause) && message.contains("at step 40"), "{message}");
    }
}

/// A run that has reached its fortieth step, and whose standard error is the file `said`.
fn stuck(desk: &Desk, habit: &str) -> Child {
    let said = std::fs::File::create(desk.path("said")).unwrap();
    let child = misbehaving(desk, habit).stdout(Stdio::null()).stderr(said).spawn().unwrap();
    wait_until(|| desk.path("reached").exists());
    child
}

#[cfg(unix)]
#[test]
#[ignore = "needs Python"]
fn a_signal_ends_a_run_whose_environment_hangs() {
    for signals in [1, 2] {
        let desk = Desk::with_habits();
        let mut child = stuck(&desk, "hangs");
        support::signal(&child, "TERM");
        wait_until(|| {
            ["waiting for gym:habits:Misbehaving to step", "a second signal"]
                .iter()
                .all(|line| desk.text("said").contains(line))
        });
        if signals == 2 {
            support::signal(&child, "TERM");
        }
        assert_eq!(child.wait().unwrap().code(), Some(130));
        // With patience, even the steps before the hang are saved.
        assert_eq!(desk.path("run/checkpoint/state.bin").exists(), signals == 1);
    }
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs Python"]
fn no_process_outlives_a_run() {
    for habit in ["is stuck in C", "crashes"] {
        let desk = Desk::with_habits();
        let here = desk.path(".").canonicalize().unwrap();
        let working_here = || {
            let processes = std::fs::read_dir("/proc").unwrap().filter_map(Result::ok);
            processes
                .filter(|process| process.path().join("cwd").read_link().is_ok_and(|folder| folder == here))
                .count()
        };
        let mut child = stuck(&desk, habit);
        if habit != "crashes" {
            // The program, its worker, and two children of the environment.
            assert!(working_here() >= 4);
            child.kill().unwrap();
        }
        child.wait().unwrap();
        wait_until(|| working_here() == 0);
    }
}

#[cfg(unix)]
#[test]
#[ignore = "needs Python"]
fn a_policy_file_imports_only_what_the_user_has_typed() {
    let desk = Desk::with_habits();
    desk.run("train dqn gym:habits:Importing --steps 10 --env-arg id=evil:Cue-v0 --env-arg sizes=[1,None,{depth=None}] --out run");
    desk.write("evil.py", "import gymnasium, habits\nopen('imported', 'w')\ngymnasium.register('Cue-v0', habits.Cue)");
    desk.refuse(
        2,
        "eval run/policy.safetensors --env gym:habits:Importing",
        "\"evil:Cue-v0\"".replace('"', "'").as_str(),
    );
    let (_, message) = desk.expect(2, "eval run/policy.safetensors");
    let hint = message.split_once("run: tallow").unwrap().1;
    assert!(hint.contains("evil:Cue-v0") && !desk.path("imported").exists(), "{message}");
    let mut shell = std::process::Command::new("sh");
    finish(0, shell.current_dir(desk.path(".")).args(["-c", &format!("\"$0\" {hint}"), env!("CARGO_BIN_EXE_tallow")]));
    assert!(desk.path("imported").exists());

    for name in ["habits.py", "gymnasium.py", "json.py"] {
        desk.write(name, "open('shadowed', 'w')");
    }
    desk.run("train dqn gym:CartPole-v1 --steps 10 --out plain");
    desk.run("eval plain/policy.safetensors");
    assert!(!desk.path("shadowed").exists());
}

#[cfg(unix)]
#[test]
#[ignore = "needs Python"]
fn an_old_python_is_refused_by_its_version() {
    use std::os::unix::fs::PermissionsExt;
    let desk = Desk::new();
    let python = tallow_envs::interpreter().into_string().unwrap();
    desk.write("python", format!("#!/bin/sh\nexec {python} -c \"import sys; sys.hexversion = 0x030912F0\n$2\""));
    std::fs::set_permissions(desk.path("python"), PermissionsExt::from_mode(0o755)).unwrap();
    let (_, message) = finish(2, desk.command("train dqn gym:CartPole-v1").env("TALLOW_PYTHON", desk.path("python")));
    assert!(message.contains("Python 3.10 or later"), "{message}");
}

#[test]
#[ignore = "needs Python"]
fn hints_lead_somewhere() {
    let desk = Desk::new();
    let (_, message) = desk.expect(2, "train ppo gym:MiniWorld-Empty-5x5-v0");
    assert!(message.contains("gym:PACKAGE:MiniWorld-Empty-5x5-v0") && !message.contains("nearest"), "{message}");
    for env in ["ALE/Pong-v5", "PongNoFrameskip-v4"] {
        let (_, said) = desk.expect(
            0,
            &format!(
                "train a2c gym:{env} --steps 1 --set eval_freq=0 --set net_arch=[1] --env-arg max_episode_steps=1e3"
            ),
        );
        assert!(said.contains("atari:Pong"), "{said}");
    }
}
