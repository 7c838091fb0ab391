use anyhow::Result;

use crate::shell::{cargo, run as run_command};
use crate::toolchain::with_toolchain;

pub fn run() -> Result<()> {
    let (mut build, prefix) = with_toolchain("wasm", "rust=1.96 rust-std-wasm32-unknown-unknown=1.96", cargo("build"))?;
    // conda-forge's Rust is older than the one that the crates require.
    build.env("RUSTC", prefix.join("bin/rustc")).arg("--ignore-rust-version");
    run_command(build.args(["--release", "--target", "wasm32-unknown-unknown", "--package", "tallow-policy"]))
}
