//! Python environments under `target/`.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

use anyhow::{Context, Result};

use crate::shell::{root, run, target};

/// The interpreter of the environment for tests and lints.
pub fn for_tests() -> Result<PathBuf> {
    provision("tests", "xtask/requirements.txt")
}

/// The interpreter of the environment `name`, which is made or updated to hold `requirements`.
pub fn provision(name: &str, requirements: &str) -> Result<PathBuf> {
    let (folder, requirements) = (target().join("python").join(name), root().join(requirements));
    let (python, stamp) =
        (folder.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" }), folder.join("installed.txt"));
    let wanted = fs::read(&requirements)?;
    if fs::read(&stamp).ok().as_ref() != Some(&wanted) {
        eprintln!("installing Python packages into {}", folder.display());
        let base = env::var_os("TALLOW_PYTHON").unwrap_or_else(|| "python3".into());
        run(Command::new(base).args(["-m", "venv"]).arg(&folder))
            .context("this needs Python 3.11 or later, with its venv module")?;
        // Standard output is kept for results.
        run(Command::new(&python)
            .args(["-m", "pip", "install", "--quiet", "-r"])
            .arg(&requirements)
            .stdout(io::stderr()))?;
        fs::write(stamp, wanted)?;
    }
    Ok(python)
}
