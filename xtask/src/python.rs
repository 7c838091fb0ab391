//! Python environments under `target/`, and the wheel.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use anyhow::{Context, Result};

use crate::shell::{root, run, target};

/// The interpreter of the environment for tests and lints.
pub fn for_tests() -> Result<PathBuf> {
    provision("tests", "xtask/requirements.txt", None)
}

/// That of the environment with the peers.
pub fn for_peers() -> Result<PathBuf> {
    provision("peers", "crates/bench/peers/requirements.txt", Some("crates/bench/peers/requirements-alone.txt"))
}

/// Runs a module, from the workspace's folder. Standard output is kept for results.
pub fn module(python: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(python);
    command.current_dir(root()).arg("-m").args(args).stdout(io::stderr());
    command
}

/// Builds the wheel with this cargo `profile`, and installs it for `python`.
pub fn install_wheel(python: &Path, profile: &str) -> Result<()> {
    let wheels = target().join("wheels").join(profile);
    let _ = fs::remove_dir_all(&wheels);
    let build = ["maturin", "build", "--manifest-path", "crates/python/Cargo.toml", "--profile", profile, "--out"];
    run(module(python, &build).arg(&wheels))?;
    let wheel = wheels.read_dir()?.next().context("maturin has built no wheel")??.path();
    run(module(python, &["pip", "install", "--quiet", "--force-reinstall", "--no-deps"]).arg(wheel))
}

/// The interpreter of the environment `name`, which is made or updated to hold `requirements`, and those in `alone`.
fn provision(name: &str, requirements: &str, alone: Option<&str>) -> Result<PathBuf> {
    let folder = target().join("python").join(name);
    let (python, stamp) =
        (folder.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" }), folder.join("installed.txt"));
    let files = [requirements].into_iter().chain(alone);
    let wanted = files.map(|file| fs::read_to_string(root().join(file))).collect::<io::Result<String>>()?;
    if fs::read_to_string(&stamp).ok().as_ref() != Some(&wanted) {
        eprintln!("installing Python packages into {}", folder.display());
        let base = env::var_os("TALLOW_PYTHON").unwrap_or_else(|| "python3".into());
        run(Command::new(base).args(["-m", "venv"]).arg(&folder))
            .context("this needs Python 3.11 or later, with its venv module")?;
        let install = |args: &[&str]| run(module(&python, &["pip", "install", "--quiet"]).args(args));
        install(&["-r", requirements])?;
        alone.map_or(Ok(()), |file| install(&["--no-deps", "-r", file]))?;
        fs::write(stamp, wanted)?;
    }
    Ok(python)
}
