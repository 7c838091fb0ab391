use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use tallow_cli::settings::{parse_assignment, parse_count};
use tallow_cli::{EnvSpec, Error, Job, PolicyFile, Pool, Seed, Value, evaluate, film};

#[derive(Args)]
pub struct Eval {
    /// A policy.safetensors or best.safetensors
    policy_file: PathBuf,
    /// The environment [default: the one that the policy was trained on]
    #[arg(long)]
    env: Option<String>,
    /// Pass an argument to the environment
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_assignment)]
    env_arg: Vec<(String, Value)>,
    /// Episodes to play
    #[arg(long, value_name = "N", default_value = "10", value_parser = parse_count)]
    episodes: u64,
    /// The seed of those episodes
    #[arg(long, value_name = "N", default_value = "0", value_parser = parse_count)]
    seed: u64,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Film the first episode
    #[arg(long, value_name = "FILE")]
    gif: Option<PathBuf>,
}

impl Eval {
    pub fn run(self) -> Result<ExitCode> {
        let PolicyFile { policy, env: stored, .. } = PolicyFile::open(&self.policy_file)?;
        let mut policy = policy.with_pool(Pool::new(Pool::cores()));
        let (spec, episodes) = (self.env_spec(stored)?, self.episodes as usize);
        // A stream of its own, so that these are never the episodes that chose the best policy.
        let seed = Seed(self.seed).stream("scoring");
        if let Some(path) = &self.gif {
            let mut filmed = spec.clone();
            if spec.name.starts_with("gym:") {
                filmed.args.insert("render_mode".into(), "rgb_array".into());
            }
            let mut env = tallow_envs::make(&filmed, 1, 1)?;
            super::write_output(path, "gif", |file| film(&mut policy, &mut env, seed, file))?;
        }
        let mut env = tallow_envs::make(&spec, episodes.clamp(1, Job::EVALUATION_LANES), Pool::cores())?;
        let scores = evaluate(&mut policy, &mut env, episodes, seed)?;
        if self.json {
            writeln!(stdout(), "{}", serde_json::to_string(&scores)?)?;
        } else {
            let (mean, deviation) = (scores.mean_return, scores.std_return);
            writeln!(stdout(), "mean return {mean:.2} ± {deviation:.2} over {episodes} episodes of {}", spec.name)?;
        }
        Ok(ExitCode::SUCCESS)
    }

    /// The stored arguments apply only to the stored environment.
    fn env_spec(&self, stored: EnvSpec) -> Result<EnvSpec, Error> {
        let name = self.env.as_ref().unwrap_or(&stored.name);
        if name.is_empty() {
            return Err(Error::Setting("the policy file names no environment; give one with --env".into()));
        }
        if self.env.is_none() && tallow_envs::PythonEnv::imports_module(name) {
            // Both are quoted for a shell, and the name comes from a file that anyone may have written.
            let quoted = |text: &str| format!("'{}'", text.escape_debug().to_string().replace("\\'", r"'\''"));
            let command = format!("tallow eval {} --env {}", quoted(&self.policy_file.to_string_lossy()), quoted(name));
            return Err(Error::Setting(format!(
                "this policy's environment imports a Python module; if you trust it, run: {command}"
            )));
        }
        let given = self
            .env_arg
            .iter()
            .fold(Job::new("", name), |job, (key, value)| job.env_arg(key, value.clone()))
            .env_spec()?;
        let kept = if *name == stored.name { stored.args } else { Default::default() };
        Ok(EnvSpec { args: kept.into_iter().chain(given.args).collect(), ..given })
    }
}
