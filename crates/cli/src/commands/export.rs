use std::io::{Write, stdout};
use std::path::PathBuf;

use crate::PolicyFile;
use anyhow::Result;
use clap::Args;

#[derive(Args)]
pub struct Export {
    /// A policy.safetensors or best.safetensors
    policy_file: PathBuf,
    /// The model to write, with the input `obs` and the output `action`
    #[arg(long, value_name = "FILE")]
    onnx: PathBuf,
}

impl Export {
    pub fn run(self) -> Result<u8> {
        let policy = PolicyFile::open(&self.policy_file)?.policy;
        super::write_output(&self.onnx, "onnx", |file| Ok(file.write_all(&policy.to_onnx()?)?))?;
        writeln!(stdout(), "wrote {}", self.onnx.display())?;
        Ok(0)
    }
}
