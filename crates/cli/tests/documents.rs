//! The manual against the code.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use tallow_cli::sweep::Sweep;
use tallow_cli::{Job, read_toml};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(root().join(path)).unwrap().replace('\r', "")
}

/// The files under `folder` with this extension, as paths from the root.
fn files(folder: &str, extension: &str) -> Vec<String> {
    let paths = walkdir::WalkDir::new(root().join(folder)).into_iter().map(|entry| entry.unwrap().into_path());
    let wanted = paths.filter(|path| path.extension().is_some_and(|found| found == extension));
    wanted.map(|path| path.strip_prefix(root()).unwrap().to_string_lossy().replace('\\', "/")).collect()
}

/// One setting with one meaning, and its default in each algorithm that has it.
struct Setting {
    key: String,
    meaning: String,
    defaults: Vec<(&'static str, String)>,
}

impl Setting {
    fn algorithms(&self) -> Vec<&str> {
        self.defaults.iter().map(|(algorithm, _)| *algorithm).collect()
    }

    fn row(&self) -> String {
        let mut groups: Vec<(&str, Vec<&str>)> = Vec::new();
        for (algorithm, value) in &self.defaults {
            match groups.iter_mut().find(|(known, _)| known == value) {
                Some((_, users)) => users.push(algorithm),
                None => groups.push((value, vec![algorithm])),
            }
        }
        let describe = |(value, users): &(&str, Vec<&str>)| match groups.len() {
            1 => format!("`{value}`"),
            _ => format!("`{value}` ({})", users.join(", ")),
        };
        format!(
            "| `{}` | {} | {} |\n",
            self.key,
            groups.iter().map(describe).collect::<Vec<_>>().join("; "),
            self.meaning
        )
    }
}

fn settings() -> Vec<Setting> {
    let mut settings: Vec<Setting> = Vec::new();
    for entry in tallow_cli::ALGORITHMS {
        let env = if entry.actions == "continuous" { "Pendulum-v1" } else { "CartPole-v1" };
        let (config, schema) = (Job::new(entry.name, env).preset("none").prepare().unwrap().config, entry.schema());
        for (key, value) in config.into_iter().filter(|(key, _)| !["algorithm", "env", "env_args"].contains(&&key[..]))
        {
            let meaning = schema["properties"][&key]["description"].as_str().expect(&key).replace('\n', " ");
            let default = (entry.name, value.to_string().replace('"', "").replace("0.00000001", "1e-8"));
            match settings.iter_mut().find(|known| known.key == key && known.meaning == meaning) {
                Some(known) => known.defaults.push(default),
                None => settings.push(Setting { key, meaning, defaults: vec![default] }),
            }
        }
    }
    settings
}

#[test]
fn the_page_of_settings_is_what_the_schema_says() {
    let mut settings = settings();
    settings.sort_by_cached_key(|setting| (Reverse(setting.defaults.len()), setting.algorithms().join(" ")));
    let mut page = "# Settings\n\nA test makes this page from the code; `TALLOW_BLESS=1 cargo xtask test` renews it.\n"
        .to_string();
    for section in settings.chunk_by(|first, second| first.algorithms() == second.algorithms()) {
        let algorithms = section[0].algorithms();
        let title =
            if algorithms.len() == tallow_cli::ALGORITHMS.len() { "Every run".into() } else { algorithms.join(", ") };
        page += &format!("\n## {title}\n\n| Key | Default | Meaning |\n|---|---|---|\n");
        page.extend(section.iter().map(Setting::row));
    }
    if std::env::var_os("TALLOW_BLESS").is_some() {
        std::fs::write(root().join("docs/settings.md"), &page).unwrap();
    }
    assert!(read("docs/settings.md") == page, "docs/settings.md is out of date; set TALLOW_BLESS=1 to renew it");
}

#[test]
fn unsafe_code_and_candle_are_only_where_the_architecture_says() {
    let page = read("docs/architecture.md");
    let named: BTreeSet<_> = page
        .lines()
        .filter_map(|line| Some(format!("crates/{}", line.strip_prefix("| `crates/")?.split('`').next()?)))
        .collect();
    let allowance = ["allow(", "unsafe_code)"].concat();
    assert_eq!(
        files("crates", "rs").into_iter().filter(|path| read(path).contains(&allowance)).collect::<BTreeSet<_>>(),
        named
    );

    let crates: Vec<_> = page.lines().filter_map(|line| line.strip_prefix("| `tallow")).collect();
    assert_eq!(crates.len(), root().join("crates").read_dir().unwrap().count() - 1, "all but the benchmarks");
    for row in crates {
        let folder = row.split('`').next().unwrap().strip_prefix('-').unwrap_or("tallow");
        let manifest = read_toml(root().join(format!("crates/{folder}/Cargo.toml"))).unwrap();
        let needs_candle = ["candle-core", "tallow-models", "tallow-algorithms", "tallow"]
            .iter()
            .any(|name| manifest["dependencies"].get(name).is_some());
        assert_eq!(needs_candle, row.ends_with("| yes |"), "{row}");
    }
}

#[test]
fn links_lead_somewhere_and_sweep_files_are_valid() {
    for page in files("docs", "md").into_iter().chain(["README.md".into()]) {
        let text = read(&page);
        let targets = text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split([')', '#']).next())
            .filter(|target| !target.starts_with("http"));
        targets
            .for_each(|target| assert!(root().join(&page).parent().unwrap().join(target).exists(), "{page}: {target}"));
    }
    for file in files("docs/sweeps", "toml") {
        let sweep = Sweep::read(root().join(file)).unwrap();
        sweep.runs().iter().filter(|(_, job)| !job.env.contains(':')).for_each(|(_, job)| drop(job.prepare().unwrap()));
    }
}

/// `python_manual.rs` runs the shell and Python snippets.
#[test]
fn every_other_snippet_is_part_of_a_file_that_is_tested() {
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let examples = files("crates", "rs").into_iter().filter(|path| path.contains("/examples/"));
    let tested: Vec<_> = examples.chain(files("docs/sweeps", "toml")).map(|path| words(&read(path))).collect();
    for page in files("docs", "md").into_iter().chain(["README.md".into()]) {
        for (language, code) in read(&page).split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
            let is_tested = match language {
                "rust" | "toml" => tested.iter().any(|file| file.contains(&words(code))),
                "text" => code.split("tallow ").skip(1).all(is_in_the_help),
                _ => ["sh", "python"].contains(&language),
            };
            assert!(is_tested, "{page}: {code}");
        }
    }
}

/// Whether a verb's synopsis names exactly the flags that its `--help` does.
fn is_in_the_help(synopsis: &str) -> bool {
    let flags = |text: &str| -> BTreeSet<String> {
        let words = text.split([' ', '[', '\n']).filter(|word| word.starts_with("--") && *word != "--help");
        words.map(|word| word.trim_end_matches(|letter: char| !letter.is_alphabetic()).into()).collect()
    };
    let verb = synopsis.split_whitespace().next().unwrap();
    let help = std::process::Command::new(env!("CARGO_BIN_EXE_tallow")).args([verb, "--help"]).output().unwrap();
    help.status.success() && flags(&String::from_utf8_lossy(&help.stdout)) == flags(synopsis)
}
