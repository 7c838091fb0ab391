//! Building for GPUs on a Linux machine that has none. The toolchains come from conda-forge.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Result, ensure};

use crate::shell::{cargo, root, run, target};
use crate::toolchain::with_toolchain;

const CUDA_PACKAGES: &str = "cuda-version=13.0 cuda-nvcc-tools cuda-nvcc-impl cuda-cudart-dev cuda-driver-dev cuda-nvrtc-dev libcublas-dev libcurand-dev";
/// conda-forge's Rust is older than the one that the crates require. A dependency's build script needs clang.
const METAL_PACKAGES: &str = "rust=1.96 rust-std-aarch64-apple-darwin=1.96 clang";

/// The test programs that also run on a GPU when they are built for one.
pub const DEVICE_TESTS: [&str; 17] = [
    "--package",
    "tallow-models",
    "--package",
    "tallow-algorithms",
    "--package",
    "tallow-cli",
    "--lib",
    "--test",
    "networks",
    "--test",
    "norms",
    "--test",
    "operations",
    "--test",
    "recurrent",
    "--test",
    "devices",
];

fn for_cuda(verb: &str) -> Result<Command> {
    let (mut command, prefix) = with_toolchain("cuda", CUDA_PACKAGES, cargo(verb))?;
    command
        .env("CUDA_HOME", prefix)
        .env("CUDA_COMPUTE_CAP", env::var_os("CUDA_COMPUTE_CAP").unwrap_or_else(|| "90".into()));
    command.args(["--release", "--features", "cuda"]);
    Ok(command)
}

pub fn check() -> Result<()> {
    run(for_cuda("build")?.args(["--package", "tallow-cli"]))?;
    let (mut metal, prefix) = with_toolchain("metal", METAL_PACKAGES, cargo("check"))?;
    run(metal.env("RUSTC", prefix.join("bin/rustc")).env("CC_aarch64_apple_darwin", "clang").args([
        "--ignore-rust-version",
        "--target",
        "aarch64-apple-darwin",
        "--package",
        "tallow-cli",
        "--features",
        "metal",
    ]))
}

/// Gathers the program, the benchmarks and the device tests in `target/tallow-cuda.tar.xz`.
pub fn pack() -> Result<()> {
    let folder = target().join("tallow-cuda");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(folder.join("tests"))?;
    fs::create_dir_all(folder.join("peers"))?;
    for program in
        executables(for_cuda("build")?.args(["--package", "tallow-cli", "--package", "tallow-bench"]), false)?
    {
        copy_stripped(&program, &folder)?;
    }
    let tests = executables(for_cuda("test")?.arg("--no-run").args(DEVICE_TESTS), true)?;
    for test in tests {
        copy_stripped(&test, &folder.join("tests"))?;
    }
    for file in ["workloads.toml", "peers/peers.py", "peers/torch_updates.py"] {
        fs::copy(root().join("crates/bench").join(file), folder.join(file))?;
    }
    // The programs are mostly the same bytes, which a large dictionary stores once.
    let mut tar = Command::new("tar");
    run(tar.current_dir(target()).env("XZ_OPT", "--lzma2=preset=1,dict=192MiB").args([
        "-cJf",
        "tallow-cuda.tar.xz",
        "tallow-cuda",
    ]))?;
    println!("{}.tar.xz", folder.display());
    Ok(())
}

/// Runs cargo, and returns the executables that it reports: either the tests or the others.
fn executables(command: &mut Command, tests: bool) -> Result<Vec<PathBuf>> {
    let output = command.arg("--message-format=json-render-diagnostics").stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{command:?} failed ({})", output.status);
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>();
    let chosen = messages.flatten().filter(|message| message["profile"]["test"] == tests);
    let paths: Vec<_> = chosen.filter_map(|message| Some(message["executable"].as_str()?.into())).collect();
    ensure!(!paths.is_empty(), "{command:?} built nothing");
    Ok(paths)
}

fn copy_stripped(program: &Path, folder: &Path) -> Result<()> {
    run(Command::new("strip").arg("-o").arg(folder.join(program.file_name().unwrap_or_default())).arg(program))
}
