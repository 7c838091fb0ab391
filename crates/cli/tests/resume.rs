//! Runs that are killed, interrupted, extended or damaged.

mod support;

use std::time::Duration;

use support::{Desk, finish, short_runs, wait_until};
use tallow_core::Seed;

const CHECKPOINT: &str = "checkpoint/state.bin";
const SHORT: &str =
    "train dqn CartPole-v1 --preset none --set net_arch=[4] --set buffer_size=20 --set eval_freq=100 --set log_freq=50";

#[test]
fn a_run_that_is_killed_again_and_again_ends_as_the_unbroken_one() {
    let (desk, mut rng, mut kills_in_a_write) = (Desk::new(), Seed(0).rng(), 0);
    for (index, line) in short_runs().iter().enumerate() {
        let (whole, broken) = (format!("whole{index}"), format!("broken{index}"));
        desk.run(&format!("{line} --out {whole}"));
        let exists = |name: &str| desk.path(&broken).join(name).exists();
        let mut child = desk.spawn(&format!("{line} --set checkpoint_freq=97 --out {broken}"));
        wait_until(|| exists("config.toml"));
        let mut kills = 0;
        while !exists("summary.json") {
            // The first kill comes before any checkpoint. The others come at random, every second one in a write.
            if kills > 0 {
                let stamp = || desk.path(&broken).join(CHECKPOINT).metadata().and_then(|file| file.modified()).ok();
                let before = stamp();
                wait_until(|| stamp() != before || child.try_wait().unwrap().is_some());
                std::thread::sleep(Duration::from_micros(rng.below(8_000) as u64));
            }
            if kills % 2 == 1 {
                wait_until(|| exists("checkpoint/state.bin.partial") || child.try_wait().unwrap().is_some());
            }
            child.kill().unwrap();
            assert!(matches!(child.wait().unwrap().code(), None | Some(0)), "{line}");
            (kills, kills_in_a_write) =
                (kills + 1, kills_in_a_write + u32::from(exists("checkpoint/state.bin.partial")));
            child = desk.spawn(&format!("resume {broken} --threads {}", 1 + kills % 3));
        }
        assert!(child.wait().unwrap().success());
        desk.assert_same_run(&whole, &broken);
        let [whole, broken] =
            [whole, broken].map(|run| desk.read(&format!("{run}/events.out.tfevents.0.tallow")).len());
        assert_eq!(whole, broken);
    }
    assert!(kills_in_a_write > 0);
}

#[cfg(unix)]
#[test]
fn a_signal_checkpoints_and_exploration_carries_on_where_it_was() {
    let desk = Desk::new();
    let line = format!(
        "{SHORT} --steps 60000 --set log_freq=6000 --set eval_freq=3e4 --set exploration_fraction=1 --set exploration_final_eps=0.1"
    );
    desk.run(&format!("{line} --out whole"));
    assert_eq!(desk.logs("whole")["rollout/exploration_rate"][4], "0.55");
    for name in ["INT", "TERM"] {
        let mut child = desk.spawn(&format!("{line} --out {name}"));
        wait_until(|| desk.path(name).join("progress.csv").exists());
        support::signal(&child, "STOP");
        desk.refuse(2, &format!("resume {name}"), "another process is training");
        support::signal(&child, name);
        support::signal(&child, "CONT");
        assert_eq!(child.wait().unwrap().code(), Some(130));
        assert!(desk.path(name).join(CHECKPOINT).exists() && !desk.path(name).join("summary.json").exists());
        assert!(desk.expect(0, &format!("resume {name}")).1.contains("resuming at step"));
        desk.assert_same_run("whole", name);
    }
}

#[test]
fn a_finished_run_is_left_alone_unless_it_is_extended() {
    let desk = Desk::new();
    let line = format!("{SHORT} --set exploration_fraction=0");
    desk.run(&format!("{line} --steps 200 --out run"));
    let before = desk.files("run");
    assert!(desk.run("resume run").contains("is finished"));
    desk.refuse(2, "resume run --steps 100", "at least the 200");
    desk.refuse(2, &format!("{line} --out run"), "already holds a run");
    desk.refuse(2, "resume nowhere", "config.toml");
    assert!(before == desk.files("run") && !desk.path("nowhere").exists());

    desk.run("resume run --steps 4e2");
    desk.run("train --config run/config.toml --out long");
    desk.assert_same_run("run", "long");
    assert_eq!(desk.json("long/summary.json")["env_steps"], 400);

    desk.run(&format!("{line} --steps 200 --set checkpoint_freq=0 --out unsaved"));
    let before = desk.files("unsaved");
    desk.refuse(2, "resume unsaved --steps 400", "without a checkpoint");
    assert!(before == desk.files("unsaved"));
}

#[test]
fn a_damaged_or_foreign_checkpoint_is_refused_and_nothing_is_lost() {
    let desk = Desk::new();
    let checkpoint = |name: &str, line: &str| {
        desk.run(&format!("{line} --steps 200 --out {name}"));
        desk.read(&format!("{name}/{CHECKPOINT}"))
    };
    let good = checkpoint("run", SHORT);
    let flipped =
        |at: usize| good.iter().enumerate().map(|(index, byte)| byte ^ if index == at { 2 } else { 0 }).collect();
    for (bytes, cause) in [
        (good[..good.len() / 2].to_vec(), "cut short"),
        (Vec::new(), "not a Tallow checkpoint"),
        (flipped(good.len() / 2), "checksum"),
        (flipped(9), "upgrade Tallow"),
        (checkpoint("env", &SHORT.replace("-v1", "-v0")), "\"CartPole-v0\""),
        (checkpoint("seed", &format!("{SHORT} --seed 1")), "`seed`"),
        (checkpoint("width", &SHORT.replace("[4]", "[5]")), "`network`"),
        (checkpoint("algorithm", "train ppo CartPole-v1 --preset none"), "another kind of run"),
    ] {
        desk.write(&format!("run/{CHECKPOINT}"), bytes);
        let before = desk.files("run");
        desk.refuse(1, "resume run --steps 400", cause);
        assert!(before == desk.files("run"), "{cause}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_an_error_that_keeps_what_was_saved() {
    let desk = Desk::new();
    desk.run(&format!("{SHORT} --set exploration_fraction=0 --steps 200 --out run"));
    for (steps, file) in [(300, CHECKPOINT), (400, "policy.safetensors"), (500, "progress.csv")] {
        // Every write to this device fails as on a full disk.
        let (name, checkpoint) = (format!("run/{file}"), format!("run/{CHECKPOINT}"));
        let before = (desk.read(&name), desk.read(&checkpoint));
        std::os::unix::fs::symlink("/dev/full", desk.path(&format!("{name}.partial"))).unwrap();
        desk.refuse(1, &format!("resume run --steps {steps}"), &format!("{file}: No space left"));
        assert!(before == (desk.read(&name), desk.read(&checkpoint)));
        desk.run("resume run");
    }
    desk.run("train --config run/config.toml --out whole");
    desk.assert_same_run("run", "whole");
}

#[cfg(unix)]
#[test]
fn a_read_only_folder_is_an_error() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    use std::os::unix::process::CommandExt;
    let desk = Desk::new();
    desk.run(&format!("{SHORT} --steps 200 --out run"));
    let set_mode = |name, mode| std::fs::set_permissions(desk.path(name), PermissionsExt::from_mode(mode)).unwrap();
    set_mode(".", 0o755);
    set_mode("run", 0o555);
    finish(0, std::process::Command::new("cp").arg(env!("CARGO_BIN_EXE_tallow")).arg(desk.path("tallow")));
    let before = desk.files("run");
    for line in ["resume run --steps 400", "train --out run/inner"] {
        let mut command = std::process::Command::new(desk.path("tallow"));
        // Permissions do not bind root.
        if desk.path(".").metadata().unwrap().uid() == 0 {
            command.uid(65_534);
        }
        assert!(finish(1, command.current_dir(desk.path(".")).args(line.split(' '))).1.contains("Permission denied"));
    }
    assert!(before == desk.files("run"));
    set_mode("run", 0o755);
}

#[test]
fn a_diverging_run_stops_and_keeps_its_last_good_files() {
    let desk = Desk::new();
    let line = "train td3 Pendulum-v1 --preset none --set net_arch=[4,4] --set learning_rate=1e30 --set checkpoint_freq=50 --out run";
    let (_, message) = desk.expect(1, line);
    assert!(message.contains("at step 10") && message.contains("is NaN or infinite"), "{message}");
    desk.run("eval run/policy.safetensors");
    assert!(desk.expect(1, "resume run").1.contains("resuming at step 100"));
}
