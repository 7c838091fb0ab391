use anyhow::Result;

use crate::shell::{cargo, run as run_command, target};
use crate::{python, test};

/// The Python that ships, or that the benchmarks run. The scripts beside the tests are only linted.
const PYTHON_SOURCE: [&str; 4] =
    ["crates/python/python", "crates/envs/python", "crates/cli/python", "crates/bench/peers"];

fn lint_rust() -> Result<()> {
    run_command(cargo("fmt").args(["--all", "--check"]))?;
    run_command(cargo("clippy").args(["--workspace", "--all-targets", "--", "--deny", "warnings"]))?;
    run_command(cargo("doc").args(["--workspace", "--no-deps", "--lib"]).env("RUSTDOCFLAGS", "--deny warnings"))
}

pub fn run() -> Result<()> {
    let interpreter = std::thread::scope(|scope| {
        let installing = scope.spawn(python::for_tests);
        lint_rust().and(installing.join().expect("installing does not panic"))
    })?;
    let module = |args: &[&str]| run_command(&mut python::module(&interpreter, args));
    module(&["ruff", "check", "--no-cache", "crates"])?;
    module(&["ruff", "format", "--no-cache", "--check", "crates"])?;
    let cache = format!("--cache-dir={}", target().join("mypy").display());
    module(
        &[
            &["mypy", "--strict", "--ignore-missing-imports", "--untyped-calls-exclude=torch", &cache][..],
            &PYTHON_SOURCE,
        ]
        .concat(),
    )?;
    test::run(&["--python".into()])
}
