use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use crate::sb3::{Model, SavedModel};
use crate::{EnvSpec, Error, Policy, envs};
use anyhow::Result;
use clap::Args;
use tallow_core::InFile;

use super::environment::Environment;
use super::terminal::say;

#[derive(Args)]
pub struct Import {
    /// A model that Stable-Baselines3 has saved
    #[arg(value_name = "SB3_ZIP")]
    model: PathBuf,
    /// The statistics that it was trained with
    #[arg(long, value_name = "FILE.pkl")]
    vecnormalize: Option<PathBuf>,
    /// The .safetensors file to write
    #[arg(long, value_name = "POLICY_FILE")]
    out: PathBuf,
    #[command(flatten)]
    env: Environment,
}

impl Import {
    pub fn run(self) -> Result<u8> {
        let spec = self.env.spec()?;
        if spec.is_none() && !(self.env.env_arg.is_empty() && self.env.wrapper.is_empty()) {
            return Err(Error::Setting("--env-arg and --wrapper need --env".into()).into());
        }
        let Model { algorithm, spaces, policy, env_steps, .. } =
            convert(&self.model, self.vecnormalize.as_deref(), spec.as_ref())?;
        let bytes = policy.to_bytes(&spec.unwrap_or_default())?;
        super::write_output(&self.out, "safetensors", |file| Ok(file.write_all(&bytes)?))?;
        writeln!(stdout(), "wrote {}: {algorithm} after {env_steps} steps, for {spaces}", self.out.display())?;
        Ok(0)
    }
}

/// Reads a model, for this environment if there is one, and says what was dropped.
pub fn convert(path: &Path, vecnormalize: Option<&Path>, env: Option<&EnvSpec>) -> Result<Model, Error> {
    let saved = vecnormalize.into_iter().try_fold(SavedModel::open(path)?, SavedModel::with_vecnormalize)?;
    let env = env.map(|spec| envs::make(spec, 1, 1)).transpose()?;
    let model = saved.convert(env.as_ref().map(|env| env.spaces())).in_file(path)?;
    model.notices.iter().for_each(say);
    Ok(model)
}
