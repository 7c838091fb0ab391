use anyhow::Result;

use crate::python;
use crate::shell::{become_command, release};

pub fn run(args: &[String]) -> Result<()> {
    let mut command = release("tallow-bench", args);
    if args.iter().any(|arg| arg == "--peers") {
        command.env("TALLOW_PYTHON", python::provision("peers", "crates/bench/peers/requirements.txt")?);
    }
    become_command(command.args(args))
}
