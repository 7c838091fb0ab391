//! The manual against the code.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use tallow_cli::sweep::Sweep;
use tallow_cli::{Job, Table, read_toml};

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

/// A table of the fields that these structs declare, with their doc comments and each algorithm's default.
fn settings_table(title: &str, structs: &[&str], algorithms: &[&str]) -> String {
    let source: String = files("crates", "rs").iter().filter(|path| path.contains("/src/")).map(read).collect();
    let config = |algorithm: &&str| {
        let env = if *algorithm == "td3" { "Pendulum-v1" } else { "CartPole-v1" };
        Job::new(algorithm, env).preset("none").prepare().unwrap().config
    };
    let configs: Vec<Table> = algorithms.iter().map(config).collect();
    let mut text = format!("\n## {title}\n\n| Key | Default | Meaning |\n|---|---|---|\n");
    for name in structs {
        let body = source.split_once(&format!("pub struct {name} {{\n")).unwrap().1.split_once("\n}").unwrap().0;
        for pair in body.lines().map(str::trim).collect::<Vec<_>>().windows(2) {
            let (Some(meaning), Some(field)) = (pair[0].strip_prefix("/// "), pair[1].strip_prefix("pub ")) else {
                continue;
            };
            let key = field.split(':').next().unwrap();
            let mut defaults: Vec<(String, Vec<&str>)> = Vec::new();
            for (algorithm, config) in algorithms.iter().zip(&configs) {
                let value = config[key].to_string().replace('"', "").replace("0.00000001", "1e-8");
                match defaults.iter_mut().find(|(known, _)| *known == value) {
                    Some((_, users)) => users.push(algorithm),
                    None => defaults.push((value, vec![algorithm])),
                }
            }
            let describe = |(value, users): &(String, Vec<&str>)| match defaults.len() {
                1 => format!("`{value}`"),
                _ => format!("`{value}` ({})", users.join(", ")),
            };
            text += &format!(
                "| `{key}` | {} | {meaning} |\n",
                defaults.iter().map(describe).collect::<Vec<_>>().join("; ")
            );
        }
    }
    text
}

#[test]
fn the_page_of_settings_is_what_the_code_says() {
    let off_policy = ["dqn", "sac", "sac-v", "td3"];
    let page = [
        "# Settings\n\nA test makes this page from the code; `TALLOW_BLESS=1 cargo xtask test` renews it.\n".into(),
        settings_table("Every run", &["RunSettings", "LaunchSettings"], &["dqn"]),
        settings_table("Networks", &["NetworkSettings"], &[&off_policy[..], &["reinforce", "a2c", "ppo"]].concat()),
        settings_table("Off-policy algorithms", &["OffPolicySettings"], &off_policy),
        settings_table("dqn, soft-dqn and mdqn", &["DqnSettings"], &["dqn"]),
        settings_table("soft-dqn and mdqn", &["MunchausenSettings"], &["soft-dqn", "mdqn"]),
        settings_table("sac and sac-v", &["SacSettings"], &["sac", "sac-v"]),
        settings_table("sac-v", &["SacVSettings"], &["sac-v"]),
        settings_table("td3", &["Td3Settings"], &["td3"]),
        settings_table("On-policy algorithms", &["OnPolicySettings"], &["reinforce", "a2c", "ppo"]),
        settings_table("reinforce", &["ReinforceSettings"], &["reinforce"]),
        settings_table("a2c and ppo", &["ActorCriticSettings"], &["a2c", "ppo"]),
        settings_table("a2c", &["A2cSettings"], &["a2c"]),
        settings_table("ppo", &["PpoSettings"], &["ppo"]),
    ]
    .concat();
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

    let crates: Vec<_> = page.lines().filter_map(|line| line.strip_prefix("| `tallow-")).collect();
    assert_eq!(crates.len(), 8);
    for row in crates {
        let manifest = read_toml(root().join(format!("crates/{}/Cargo.toml", row.split('`').next().unwrap()))).unwrap();
        let needs_candle = ["candle-core", "tallow-models", "tallow-algorithms"]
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
