//! `tests/formats/N` holds runs that were saved in version N of the formats. They must open for ever.
//!
//! Each was stopped at 120 steps. The program that saved it also wrote `scores.json`, from its policy, and
//! `continued.safetensors`, by resuming it to 200 steps. `record.sh` does all that for a new version.

#[path = "support/custom.rs"]
mod custom;
mod support;

use std::path::{Path, PathBuf};

use support::{Desk, finish};
use tallow_cli::{Job, PolicyFile, RunFolder};

fn formats() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats")
}

/// A desk with a copy of each stored run whose name is `wanted`, as `run`.
fn stored_runs(wanted: impl Fn(&str) -> bool) -> Vec<(PathBuf, Desk)> {
    let runs = walkdir::WalkDir::new(formats()).min_depth(2).max_depth(2).sort_by_file_name();
    let runs = runs.into_iter().map(Result::unwrap).filter(|run| wanted(run.file_name().to_str().unwrap()));
    let copy = |run: walkdir::DirEntry| {
        let desk = Desk::new();
        for (name, contents) in desk.files(run.path().to_str().unwrap()) {
            desk.write(&format!("run/{}", name.display()), contents);
        }
        desk.write("stored.py", std::fs::read(formats().join("stored.py")).unwrap());
        (run.into_path(), desk)
    };
    runs.map(copy).collect()
}

/// Another kind of CPU rounds differently, so the weights need only be close.
#[track_caller]
fn assert_continued_as_it_did(run: &Path, desk: &Desk) {
    let files = ["policy", "continued"].map(|name| desk.read(&format!("run/{name}.safetensors")));
    let [ours, theirs] = files.each_ref().map(|bytes| safetensors::SafeTensors::deserialize(bytes).unwrap());
    for (name, expected) in theirs.iter().filter(|(name, _)| *name != "checksum") {
        let [ours, expected] = [ours.tensor(name).unwrap(), expected]
            .map(|view| view.data().as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect::<Vec<_>>());
        let is_close = ours.iter().zip(&expected).all(|(ours, expected)| (ours - expected).abs() < 2e-5);
        assert!(is_close && ours.len() == expected.len(), "{run:?}, {name}: {ours:?} against {expected:?}");
    }
}

fn assert_opens_whole(run: &Path, desk: &Desk) {
    let env = Job::of_run(desk.path("run")).unwrap().env;
    let expected = desk.json("run/scores.json")["mean_return"].as_f64().unwrap();
    let assert_scores_as_it_did = || {
        let mut command = desk.command("eval run/policy.safetensors --json --env");
        let scores: serde_json::Value = serde_json::from_str(&finish(0, command.arg(&env)).0).unwrap();
        assert!((scores["mean_return"].as_f64().unwrap() - expected).abs() <= 1e-4 * expected.abs(), "{run:?}");
    };
    assert_scores_as_it_did();
    for (from, out) in [("run", "again"), ("run/policy.safetensors", "anew")] {
        desk.run(&format!("train --config run/config.toml --from {from} --steps 2 --out {out}"));
    }
    // Without a summary, resuming writes the policy again from the checkpoint.
    std::fs::remove_file(desk.path("run/policy.safetensors")).unwrap();
    desk.run("resume run");
    assert_scores_as_it_did();
    assert!(desk.expect(0, "resume run --steps 200").1.contains("resuming at step"));
    assert_continued_as_it_did(run, desk);
    desk.run("resume run --steps 210");
}

#[test]
fn stored_runs_on_native_environments_open_whole() {
    let runs = stored_runs(|name| !name.starts_with("gym-") && name != "custom-module");
    assert!(runs.len() >= 10);
    runs.iter().for_each(|(run, desk)| assert_opens_whole(run, desk));
}

#[test]
#[ignore = "needs Python"]
fn stored_runs_on_python_environments_open_whole() {
    let runs = stored_runs(|name| name.starts_with("gym-"));
    assert!(runs.len() >= 5);
    runs.iter().for_each(|(run, desk)| assert_opens_whole(run, desk));
}

#[test]
fn stored_runs_with_a_users_own_parts_open_whole() {
    let runs = stored_runs(|name| name == "custom-module");
    assert!(!runs.is_empty());
    for (run, desk) in runs {
        PolicyFile::open_with(desk.path("run").join(RunFolder::POLICY), &custom::modules()).unwrap();
        custom::trainer(&desk.path("run"), 200).unwrap().train().unwrap();
        assert_continued_as_it_did(&run, &desk);
    }
}
