//! `tallow tune`.

mod support;

use support::{Desk, signal, wait_until};

const TUNE: &str = "tune a2c CartPole-v1 --preset none --threads 1 --set net_arch=[16] --set eval_episodes=4";
const RATES: &str = "learning_rate = [1e-9, 3e-3]\nn_steps = { low = 8, high = 16 }";

#[test]
fn a_search_finds_the_rate_that_learns_and_scores_it_on_fresh_seeds() {
    let desk = Desk::new();
    desk.write("space.toml", RATES);
    let printed = desk.run(&format!(
        "{TUNE} --set learning_rate=1e-9 --set n_envs=2 --trials 1 --steps 40 --out pinned --space space.toml"
    ));
    assert!(printed.contains("as given") && desk.json("pinned/search.json")["space"].get("learning_rate").is_none());

    desk.write("start.toml", "learning_rate = 1e-9");
    let printed =
        desk.run(&format!("{TUNE} --config start.toml --trials 9 --steps 8000 --out search --space space.toml"));
    let best = tallow_cli::read_toml(desk.path("search/best.toml")).unwrap();
    assert_eq!((&best["learning_rate"], &best["steps"]), (&3e-3.into(), &8000.into()));

    let journal = desk.json("search/search.json");
    let mut seeds = Vec::new();
    for (number, trial) in journal["trials"].as_array().unwrap().iter().enumerate() {
        assert_eq!(desk.path(&format!("search/trials/{number:04}")).exists(), trial["stage"] != "pruned");
        seeds.push(
            tallow_cli::read_toml(desk.path(&format!("search/trials/{number:04}-short/config.toml"))).unwrap()["seed"]
                .clone(),
        );
    }
    assert!(seeds.len() == 9 && printed.contains("pruned"), "{printed}");

    let (winner, mut total) = (journal["finalists"][0]["trial"].as_u64().unwrap(), 0.0);
    for repeat in 0..3 {
        let run = format!("search/finalists/{winner:04}-{repeat}");
        let seed = tallow_cli::read_toml(desk.path(&run).join("config.toml")).unwrap()["seed"].clone();
        desk.run(&format!("train --config search/best.toml --threads 1 --seed {seed} --out again-{repeat}"));
        desk.assert_same_run(&run, &format!("again-{repeat}"));
        total += desk.json(&format!("{run}/summary.json"))["mean_return"].as_f64().unwrap();
        assert!(!seeds.contains(&seed));
        seeds.push(seed);
    }
    let score: f64 = printed.split("with mean return ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    assert!((score / (total / 3.0) - 1.0).abs() < 0.05, "{printed}");

    desk.run("report search --out page.html");
    let page = desk.text("page.html");
    assert!(page.contains("Trials of a2c on CartPole-v1") && page.contains(&format!("<td>{winner}</td><td>best</td>")));
}

#[test]
fn a_search_that_is_killed_or_extended_ends_as_an_unbroken_one() {
    let desk = Desk::new();
    let line = |trials, out| format!("{TUNE} --steps 1200 --jobs 2 --trials {trials} --out {out}");
    desk.run(&line(14, "whole"));
    desk.run(&line(6, "broken"));
    for (name, run) in [("KILL", "0007"), ("INT", "0010")] {
        let mut child = desk.spawn(&line(14, "broken"));
        wait_until(|| desk.path(&format!("broken/trials/{run}-short")).exists());
        signal(&child, name);
        child.wait().unwrap();
    }
    desk.run(&line(14, "broken"));
    for file in ["search.json", "best.toml"] {
        assert_eq!(desk.text(&format!("whole/{file}")), desk.text(&format!("broken/{file}")));
    }
    let before = desk.files("whole");
    desk.run(&line(14, "whole"));
    desk.refuse(2, &format!("{} --seed 1", line(14, "whole")), "a search with another `seed`");
    desk.refuse(2, &format!("{} --set gamma=0.99", line(14, "whole")), "another space");
    assert!(before == desk.files("whole"));
}

#[test]
fn a_failed_trial_does_not_end_a_search() {
    let desk = Desk::new();
    desk.write("space.toml", "gamma = [7]");
    let printed = desk.run(&format!("{TUNE} --steps 40 --trials 2 --space space.toml --out search"));
    assert!(printed.contains("failed: `gamma`") && printed.contains("best: trial 0"), "{printed}");
}

#[test]
fn a_bad_search_is_refused_before_anything_is_written() {
    let desk = Desk::new();
    let spaces = [
        ("", "no setting to vary"),
        ("gama = [0.9]", "`gamma`"),
        ("gamma = []", "a list of choices"),
        ("gamma = 0.9", "a list of choices"),
        ("gamma = [nan]", "`nan`"),
        ("gamma = ['high']", "`gamma` cannot be"),
        ("gamma = { low = 0.9, high = 0.8 }", "`low` under `high`"),
        ("gamma = { low = 0, high = inf }", "finite"),
        ("gamma = { low = 0, high = 1, log = true }", "log scale"),
        ("seed = [1, 2]", "the same in every trial"),
    ];
    for (space, cause) in spaces {
        desk.write("space.toml", space);
        desk.refuse(2, &format!("{TUNE} --trials 2 --space space.toml --out search"), cause);
    }
    desk.refuse(2, &format!("{TUNE} --trials 0 --out search"), "`trials`");
    desk.refuse(2, &format!("{TUNE} --trials 2 --set eval_freq=0 --out search"), "`eval_freq`");
    assert!(!desk.path("search").exists());
    desk.write("mine/best.toml", "mine");
    desk.refuse(2, &format!("{TUNE} --trials 2 --out mine"), "`best.toml`, but no search");
}

#[test]
#[ignore = "needs Python"]
#[cfg(target_os = "linux")]
fn a_search_on_ray_that_loses_a_node_ends_as_a_local_one() {
    let (desk, line) = (Desk::new(), format!("{TUNE} --steps 80000 --trials 2 --out"));
    desk.run(&format!("{line} local"));
    let mut command = std::process::Command::new("unshare");
    command.current_dir(desk.path(".")).args(["--map-root-user", "--net"]).arg(tallow_envs::interpreter());
    command.arg(support::script_path("ray_cluster.py")).args(["lose a node", env!("CARGO_BIN_EXE_tallow")]);
    support::finish(0, command.args(line.split_whitespace()).arg("cluster"));
    assert_eq!(desk.text("local/search.json"), desk.text("cluster/search.json"));
}
