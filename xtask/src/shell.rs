//! Running cargo and other programs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt};

use anyhow::{Context, Result, ensure};

/// A wrong call.
#[derive(Debug)]
pub struct Usage(pub String);

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// The workspace's folder.
pub fn root() -> PathBuf {
    let manifest = env::var_os("CARGO_MANIFEST_DIR").unwrap_or_else(|| env!("CARGO_MANIFEST_DIR").into());
    Path::new(&manifest).parent().map(Path::to_path_buf).unwrap_or_default()
}

pub fn target() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// A cargo command on this workspace, which keeps the caller's working folder.
pub fn cargo(verb: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.arg(verb).arg("--manifest-path").arg(root().join("Cargo.toml"));
    command
}

/// The value of the flag `--name`, written with a space or an equals sign.
pub fn flag_value<'a>(args: &'a [String], name: &str) -> Option<&'a str> {
    let joined = args.iter().find_map(|arg| arg.strip_prefix(name)?.strip_prefix('='));
    joined.or_else(|| args.windows(2).find(|pair| pair[0] == name).map(|pair| pair[1].as_str()))
}

/// The flags that switch on the feature for `--device`, if it needs one.
pub fn device_features(args: &[String]) -> Vec<&str> {
    flag_value(args, "--device")
        .filter(|device| ["cuda", "metal"].contains(device))
        .map_or(Vec::new(), |device| vec!["--features", device])
}

/// `cargo run --release` for one package, with `args`.
pub fn release(package: &str, args: &[String]) -> Command {
    let mut command = cargo("run");
    command.args(["--release", "--package", package]).args(device_features(args)).arg("--");
    command
}

pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start {:?}", command.get_program()))?;
    ensure!(status.success(), "{command:?} failed ({status})");
    Ok(())
}

/// Hands this process over to `command`, so that signals and the exit status are its own.
pub fn become_command(command: &mut Command) -> Result<()> {
    #[cfg(unix)]
    return Err(std::os::unix::process::CommandExt::exec(command)).context("cannot start cargo");
    #[cfg(not(unix))]
    std::process::exit(command.status()?.code().unwrap_or(1))
}
