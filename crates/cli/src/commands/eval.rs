use std::io::{Write, stdout};
use std::path::PathBuf;

use crate::envs::{Maker, PythonEnv};
use crate::sb3::SavedModel;
use crate::settings::parse_count;
use crate::{EnvSpec, Error, Evaluation, Figure, Job, NetworkPolicy, PolicyFile, Pool, Seed, Value, film};
use anyhow::Result;
use clap::Args;
use tallow_core::printable;

use super::environment::Environment;
use super::import;
use super::terminal::{quoted, say};

pub const CUT_ADVICE: &str = "episodes that went on too long were cut and scored as they stood; `--env-arg max_episode_steps=N` sets a time limit";

/// What is said of episodes that did not end.
pub fn cut_off(episodes: usize) -> String {
    if episodes == 0 { String::new() } else { format!(", {episodes} of them cut") }
}

/// What is said of the share of episodes that succeeded.
pub fn successes(rate: Option<f64>) -> String {
    rate.map_or(String::new(), |rate| format!(", success rate {}", Figure::new(rate)))
}

#[derive(Args)]
pub struct Eval {
    /// A policy.safetensors or best.safetensors, or a saved model's .zip
    policy_file: PathBuf,
    /// The statistics that a Stable-Baselines3 model was trained with
    #[arg(long, value_name = "FILE.pkl")]
    vecnormalize: Option<PathBuf>,
    #[command(flatten)]
    env: Environment,
    /// Draw actions from the policy's distribution, in place of its best ones
    #[arg(long)]
    stochastic: bool,
    /// The most threads to use; results do not depend on it [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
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
    pub fn run(self) -> Result<u8> {
        let (policy, stored) = self.open()?;
        let threads = self.threads.map_or_else(Pool::cores, usize::from);
        let mut policy = policy.with_pool(Pool::new(threads));
        if self.stochastic && !policy.head().is_stochastic() {
            say("this policy has no distribution to draw from, so it plays its best actions");
        }
        let (spec, episodes) = (self.env_spec(&stored)?, self.episodes as usize);
        // A stream of its own, so that these are never the episodes that chose the best policy.
        let seed = Seed(self.seed).stream("scoring");
        if let Some(path) = &self.gif {
            let filmed = if spec.name.starts_with("gym:") {
                spec.clone().with_arg("render_mode", "rgb_array")
            } else {
                spec.clone()
            };
            let mut env = Maker::new(&filmed, 1).inheriting(&stored).for_evaluation(1)?;
            super::write_output(path, "gif", |file| film(&mut policy, &mut env, seed, file))?;
        }
        let mut maker = Maker::new(&spec, threads).inheriting(&stored);
        let mut env = maker.for_evaluation(episodes.clamp(1, Job::EVALUATION_LANES))?;
        maker.take_notices().into_iter().for_each(say);
        let mut evaluation = Evaluation::new(episodes, seed);
        evaluation.stochastic = self.stochastic;
        let scores = evaluation.run(&mut policy, &mut env)?;
        if self.json {
            writeln!(stdout(), "{}", serde_json::to_string(&scores)?)?;
        } else {
            let (mean, deviation) =
                (Figure::new(scores.mean_return).within(scores.mean_return_error), Figure::new(scores.std_return));
            let (name, cut) =
                (printable(&spec.name), cut_off(scores.cut_episodes) + &successes(scores.reported.success_rate));
            writeln!(
                stdout(),
                "mean return {mean} over {episodes} episodes of {name}{cut}; their deviation is {deviation}"
            )?;
            for (key, mean) in &scores.reported.info {
                writeln!(stdout(), "  {key}: {}", Figure::new(*mean))?;
            }
        }
        if scores.cut_episodes > 0 {
            say(CUT_ADVICE);
        }
        Ok(0)
    }

    /// The policy, and the environment that its file names.
    fn open(&self) -> Result<(NetworkPolicy, EnvSpec), Error> {
        let refuse = |reason: &str| Err(Error::Setting(reason.into()));
        if !SavedModel::is_at(&self.policy_file) {
            let PolicyFile { policy, env, .. } = PolicyFile::open(&self.policy_file)?;
            let advice = "--vecnormalize is for Stable-Baselines3's models; Tallow's hold their own statistics";
            return if self.vecnormalize.is_some() { refuse(advice) } else { Ok((policy, env)) };
        }
        let Some(spec) = self.env.spec()? else {
            return refuse("a Stable-Baselines3 model names no environment; give one with --env");
        };
        Ok((import::convert(&self.policy_file, self.vecnormalize.as_deref(), Some(&spec))?.policy, EnvSpec::default()))
    }

    /// The environment as far as the user has typed it. What is `stored` comes from a file that anyone may have written.
    fn env_spec(&self, stored: &EnvSpec) -> Result<EnvSpec, Error> {
        let name = self.env.name.as_ref().unwrap_or(&stored.name);
        if name.is_empty() {
            return Err(Error::Setting("the policy file names no environment; give one with --env".into()));
        }
        let mut words = vec!["--env".to_string(), stored.name.clone()];
        for (key, value) in &stored.args {
            words.extend(["--env-arg".into(), format!("{key}={}", as_toml(value))]);
        }
        words.extend(stored.wrappers.iter().flat_map(|wrapper| ["--wrapper".into(), wrapper.clone()]));
        if stored.wrappers.iter().chain([&stored.name]).any(|name| name.contains(char::is_control))
            || stored.args.iter().any(|(key, value)| key.contains(char::is_control) || is_obeyed(value))
        {
            return Err(Error::Format(format!("the policy file's environment has control characters: {words:?}")));
        }
        let lacks_wrappers = self.env.wrapper.is_empty() && !stored.wrappers.is_empty();
        if lacks_wrappers && *name != stored.name {
            say("the policy was trained with wrappers, which only --wrapper applies");
        }
        if (self.env.name.is_none() && PythonEnv::imports_module(name)) || (lacks_wrappers && *name == stored.name) {
            let words = [self.policy_file.to_string_lossy().into_owned()].into_iter().chain(words);
            let command = words.fold("tallow eval".to_string(), |command, word| format!("{command} {}", quoted(&word)));
            return Err(Error::Setting(format!(
                "this policy's environment imports a Python module; if you trust it and its arguments, run: {command}"
            )));
        }
        self.env.spec_of(name)
    }
}

/// Whether any text in `value` would have a terminal do more than show it.
fn is_obeyed(value: &serde_json::Value) -> bool {
    match value {
        serde_json::Value::String(text) => printable(text) != *text,
        serde_json::Value::Array(values) => values.iter().any(is_obeyed),
        serde_json::Value::Object(fields) => {
            fields.iter().any(|(key, value)| printable(key) != *key || is_obeyed(value))
        }
        _ => false,
    }
}

/// A value as `--env-arg` takes it.
fn as_toml(value: &serde_json::Value) -> Value {
    match value {
        serde_json::Value::Array(values) => Value::Array(values.iter().map(as_toml).collect()),
        serde_json::Value::Object(fields) => {
            Value::Table(fields.iter().map(|(key, value)| (key.clone(), as_toml(value))).collect())
        }
        plain => Value::try_from(plain).unwrap_or_else(|_| "None".into()),
    }
}
