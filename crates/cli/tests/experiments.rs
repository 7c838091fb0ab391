//! `tallow sweep` and `tallow report`.

mod support;

use support::{Desk, wait_until};

const SWEEP: &str = r#"
algorithms = ["dqn", "ppo"]
envs = ["CartPole-v1"]
seeds = 2
preset = "none"
settings = { steps = 4e4, net_arch = [4], eval_freq = 2e4 }
grid = { gamma = [0.5, 0.9], env_args = { max_episode_steps = [20] } }
"#;

fn run_names(desk: &Desk, out: &str) -> Vec<String> {
    let mut names: Vec<_> =
        desk.path(out).read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_killed_sweep_carries_on_and_equals_single_runs() {
    let desk = Desk::new();
    desk.write("sweep.toml", SWEEP);
    assert!(desk.run("sweep sweep.toml --out whole --jobs 3").contains("8 finished, 0 skipped"));
    assert!(desk.run("sweep sweep.toml --out whole").contains("0 finished, 8 skipped"));
    let names = run_names(&desk, "whole");
    assert!(names[1].starts_with("dqn-CartPole-v1-env_args.max_episode_steps=20-gamma=0.5-seed=1-"), "{names:?}");

    let mut child = desk.spawn("sweep sweep.toml --out broken --jobs 1");
    wait_until(|| desk.path(&format!("broken/{}/best.safetensors", names[2])).exists());
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(!desk.run("sweep sweep.toml --out broken").contains(" 0 skipped"));
    names.iter().for_each(|name| desk.assert_same_run(&format!("whole/{name}"), &format!("broken/{name}")));

    let settings = "--set net_arch=[4] --set eval_freq=2e4 --set gamma=0.5 --env-arg max_episode_steps=20";
    desk.run(&format!("train dqn CartPole-v1 --preset none --steps 4e4 --seed 1 {settings} --out single"));
    desk.assert_same_run("single", &format!("whole/{}", names[1]));

    // Runs with other settings are never mistaken for these.
    desk.write("sweep.toml", SWEEP.replace("4e4", "10"));
    assert!(desk.run("sweep sweep.toml --out whole").contains("8 finished, 0 skipped"));
}

#[test]
fn a_failing_run_does_not_stop_the_others() {
    let desk = Desk::new();
    desk.write(
        "sweep.toml",
        "algorithms = ['td3', 'dqn']\nenvs = ['CartPole-v1']\nseeds = [7]\n[settings]\nsteps = 10",
    );
    let (printed, message) = desk.expect(1, "sweep sweep.toml --out runs --jobs 1");
    assert!(
        printed.contains("1 finished, 0 skipped, 1 failed") && message.contains("TD3 needs continuous actions"),
        "{printed}{message}"
    );
}

#[test]
fn wrong_sweep_files_are_refused_before_any_work() {
    let desk = Desk::new();
    for (old, new, cause) in [
        ("envs", "env", "`envs`"),
        ("\"ppo\"", "\"pop\"", "`ppo`"),
        ("seeds = 2", "seeds = 1e5", "number of runs"),
        ("seeds = 2", "seeds = []", "number of runs"),
        ("[0.5, 0.9]", "0.5", "must be a list"),
        ("steps =", "gamma =", "not both"),
        ("steps =", "seed =", "`seeds`"),
        ("steps =", "env =", "`envs`"),
        ("steps =", "step =", "`steps`"),
        ("0.9]", "'high']", "`gamma` cannot be"),
        ("Pole-v1", "Pol-v1", "`CartPole-v1`"),
        ("max_episode_steps", "max_steps", "`max_episode_steps`"),
    ] {
        desk.write("sweep.toml", SWEEP.replacen(old, new, 1));
        desk.refuse(2, "sweep sweep.toml --out runs", cause);
    }
    assert!(!desk.path("runs").exists());
}

/// A finished run whose return rises in a straight line to `score`.
fn write_run(desk: &Desk, name: &str, config: &str, score: f64) {
    desk.write(&format!("{name}/config.toml"), format!("algorithm = 'dqn'\nenv = 'Mine-v0'\n{config}"));
    let header = "time/total_timesteps,time/time_elapsed,rollout/ep_rew_mean,my/<i>tag";
    desk.write(&format!("{name}/progress.csv"), format!("{header}\n10,1,0,\n20,2,{score},5\n30,3"));
    let summary = serde_json::json!({"ending": "completed", "env_steps": 20, "updates": 1, "episodes": 1, "train_seconds": 2.0, "mean_return": score});
    desk.write(&format!("{name}/summary.json"), summary.to_string());
}

#[test]
fn a_report_groups_by_what_differs_and_keeps_names_as_text() {
    let desk = Desk::new();
    for (seed, score) in [-900.0, 20.0, 40.0, 900.0].into_iter().enumerate() {
        write_run(
            &desk,
            &format!("runs/a{seed}"),
            &format!("seed = {seed}\nthreads = {seed}\ngamma = 0.9\nreplay = 'rank'"),
            score,
        );
    }
    write_run(&desk, "runs/deep/b", "seed = 0\ngamma = 0.9\nreplay = '<script>alert(1)</script>'", 77.0);
    write_run(&desk, "runs/unfinished", "seed = 9\ngamma = 0.9\nreplay = 'rank'", 5_000.0);
    std::fs::remove_file(desk.path("runs/unfinished/summary.json")).unwrap();

    write_run(&desk, "runs/again", "seed = 3\ngamma = 0.9\nreplay = 'rank'", 900.0);

    let table = desk.run("report runs runs/a0 --out report.html");
    let rows: Vec<_> =
        table.lines().skip(1).map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(rows[0], "Mine-v0 dqn, replay=<script>alert(1)</script> 1 20 77.0 - - 2.0");
    assert_eq!(
        rows[1],
        "Mine-v0 dqn, replay=rank 4 (+1 unfinished) (+1 repeated) 20 30.0 (range -900.0 to 900.0) - - 2.0"
    );
    let page = desk.text("report.html");
    assert!(
        !page.contains("<script")
            && !page.contains("<i>")
            && page.contains("&lt;script&gt;")
            && page.contains("my/&lt;i&gt;tag")
    );
    assert!(page.matches("<svg").count() == 3 && !page.contains("95%"));
    desk.refuse(2, "report runs --out curve.svg --scalar rollout/ep_rew", "`rollout/ep_rew_mean`");
    desk.run("report runs --out curve.svg");
    assert!(desk.text("curve.svg").contains("&lt;script&gt;"));

    desk.write("runs/a0/progress.csv", "time/total_timesteps,x\n1,two\n3,4\n");
    desk.refuse(1, "report runs --out report.html", "progress.csv: line 2");
    std::fs::create_dir(desk.path("empty")).unwrap();
    desk.refuse(2, "report empty --out report.html", "holds no run");
}
