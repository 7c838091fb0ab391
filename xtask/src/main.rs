//! `cargo xtask`: builds and launches. It holds no product logic.

mod bench;
mod ci;
mod cross;
mod gpu;
mod python;
mod shell;
mod test;
mod toolchain;
mod train;
mod wasm;

use std::process::ExitCode;

const USAGE: &str = "\
usage: cargo xtask VERB

  train [ARGS]                              build tallow and run `tallow train ARGS`
  bench [WORKLOAD]... [--peers] [--json]    time the workloads, with --peers beside other libraries
  test [--python] [--learning] [--device D] the tests; add those against Python packages, of the presets, or on a GPU
  ci                                        formatting, lints, and `test --python`
  wasm                                      build tallow-policy for WebAssembly
  cross [arm|windows]                       run on Arm Linux and Windows under emulators; with neither, also `gpu check`
  gpu check                                 build the CUDA back end and type-check the Metal one
  gpu pack                                  pack the CUDA tests and benchmarks for a machine without Rust";

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let result = match args.split_first().map(|(verb, rest)| (verb.as_str(), rest)) {
        Some(("train", rest)) => train::run(rest),
        Some(("bench", rest)) => bench::run(rest),
        Some(("test", rest)) => test::run(rest),
        Some(("ci", [])) => ci::run(),
        Some(("wasm", [])) => wasm::run(),
        Some(("cross", rest)) => cross::run(rest),
        Some(("gpu", [job])) if job == "check" => gpu::check(),
        Some(("gpu", [job])) if job == "pack" => gpu::pack(),
        Some(("help" | "--help" | "-h", _)) => {
            println!("{USAGE}");
            Ok(())
        }
        _ => Err(shell::Usage(USAGE.into()).into()),
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::from(if error.is::<shell::Usage>() { 2 } else { 1 })
        },
        |()| ExitCode::SUCCESS,
    )
}
