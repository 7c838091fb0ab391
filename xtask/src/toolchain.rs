//! Toolchains from conda-forge.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::shell::{run, target};

/// Installs `packages` under `target/`, and returns a command whose path starts with their programs.
pub fn with_toolchain(name: &str, packages: &str, mut command: Command) -> Result<(Command, PathBuf)> {
    let prefix = target().join("toolchains").join(name);
    let stamp = prefix.join("installed.txt");
    if fs::read_to_string(&stamp).ok().as_deref() != Some(packages) {
        let mut create = Command::new("micromamba");
        create
            .args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"])
            .arg(&prefix)
            .args(packages.split(' '));
        run(&mut create).context("this needs micromamba on the path")?;
        fs::write(stamp, packages)?;
    }
    let inherited = env::var_os("PATH").unwrap_or_default();
    command.env("PATH", env::join_paths([prefix.join("bin")].into_iter().chain(env::split_paths(&inherited)))?);
    // candle's kernels take minutes to compile, so each back end keeps its own build folder.
    command.env("CARGO_TARGET_DIR", target().join(name));
    Ok((command, prefix))
}
