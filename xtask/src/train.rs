use anyhow::Result;

use crate::shell::{become_command, release};

pub fn run(args: &[String]) -> Result<()> {
    become_command(release("tallow-cli", args).arg("train").args(args))
}
