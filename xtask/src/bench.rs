use anyhow::Result;

use crate::python;
use crate::shell::{become_command, release};

pub fn run(args: &[String]) -> Result<()> {
    let mut command = release("tallow-bench", args);
    if args.iter().any(|arg| arg == "--peers") {
        let interpreter = python::for_peers()?;
        python::install_wheel(&interpreter, "release")?;
        command.env("TALLOW_PYTHON", interpreter);
    }
    become_command(command.args(args))
}
