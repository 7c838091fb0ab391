//! Runs the commands of each page of the manual, in order, with every training cut short.

mod support;

use std::path::Path;

use support::Desk;
use tallow_cli::{Table, read_toml};

/// These install, build or need other machines. `.ci/run` and the Ray test cover what they can of them.
const NOT_RUN: [&str; 9] = [
    "pip install ",
    "cargo install ",
    "cargo xtask bench",
    "cargo xtask test",
    "python3 -m pip install ",
    "ray start ",
    "tallow sweep docs/sweeps/replay.toml --out runs/replay --ray ",
    "for test in tests/",
    "./tallow-bench ",
];

fn root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

fn desk_with_short_sweeps() -> Desk {
    let desk = Desk::new();
    for entry in root().join("docs/sweeps").read_dir().unwrap().map(Result::unwrap) {
        let mut sweep = read_toml(entry.path()).unwrap();
        let mut short: Table = "steps = 2_000\neval_freq = 0\nlog_freq = 500".parse().unwrap();
        if sweep["algorithms"].as_array().unwrap().iter().all(|name| name.as_str().unwrap().ends_with("dqn")) {
            short.extend("buffer_size = 2_000\nlearning_starts = 1_900".parse::<Table>().unwrap());
        }
        sweep.entry("settings").or_insert(Table::new().into()).as_table_mut().unwrap().extend(short);
        sweep.insert("seeds".into(), 1.into());
        desk.write(&format!("docs/sweeps/{}", entry.file_name().display()), sweep.to_string());
    }
    desk
}

/// The program's arguments for a line of the manual.
fn shortened(line: &str) -> String {
    let args = line.strip_prefix("tallow ").or(line.strip_prefix("cargo xtask ")).expect(line);
    let mut words: Vec<_> = args.split_whitespace().collect();
    let (flag, value) = match words[0] {
        "train" if args.contains("atari:") => ("--steps", "2_000 --env-arg max_episode_frames=400"),
        "train" => ("--steps", "5_000"),
        "resume" => ("--steps", "6_000"),
        "eval" => ("--episodes", "1"),
        _ => return args.into(),
    };
    if let Some(at) = words.iter().position(|word| *word == flag) {
        words.drain(at..at + 2);
    }
    format!("{} {flag} {value}", words.join(" "))
}

/// Runs the commands of one page, and counts them.
fn follow(page: &Path) -> usize {
    let (text, desk, mut commands) = (std::fs::read_to_string(page).unwrap(), desk_with_short_sweeps(), 0);
    for (language, code) in text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
        // A block that names no file uses the Python package, whose own tests run it.
        if let Some(name) =
            code.lines().next().and_then(|line| line.strip_prefix("# ")).filter(|_| language == "python")
        {
            desk.write(name, code);
        }
        let lines = code.lines().filter(|_| language == "sh").filter_map(|line| line.split(" #").next());
        for line in lines.filter(|line| !NOT_RUN.iter().any(|start| line.starts_with(start))) {
            desk.run(&shortened(line));
            commands += 1;
        }
    }
    commands
}

#[test]
#[ignore = "needs Python"]
fn the_commands_in_the_manual_work() {
    let pages = root().join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension() == Some("md".as_ref())).chain([root().join("README.md")]);
    let readers: Vec<_> = pages.map(|page| std::thread::spawn(move || follow(&page))).collect();
    let commands: usize = readers.into_iter().map(|reader| reader.join().unwrap()).sum();
    assert!(commands >= 20, "{commands}");
}
