//! RL Zoo's hyperparameter files, read as its `ExperimentManager` reads them.

mod environment;
mod literal;

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Map, Value};
use serde_saphyr::options::DuplicateKeyPolicy;
use tallow_core::{Error, Result, check};
use toml::Table;

use crate::algorithm::{Algorithm, Extractor};
use crate::file::{self, MIB};
use crate::settings::{Settings, fields};

/// These change nothing that is learned.
const INCIDENTAL: [&str; 5] = ["optimize_memory_usage", "verbose", "stats_window_size", "monitor_kwargs", "device"];
/// The θ and the time step of Stable-Baselines3's Ornstein-Uhlenbeck noise.
const ORNSTEIN_UHLENBECK: (f64, f64) = (0.15, 0.01);

/// A file such as `ppo.yml`, with an entry for each environment.
#[derive(Clone, Debug)]
pub struct ZooFile(BTreeMap<String, Map<String, Value>>);

/// One entry in Tallow's terms.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ZooEntry {
    /// What it changes of the algorithm's defaults.
    pub settings: Table,
    /// Arguments for the environment.
    pub env_args: Table,
    /// The wrappers around it, innermost first, each as `module:NAME(key=value)`.
    pub wrappers: Vec<String>,
    /// Which entry it is, and what was replaced, a line each. They may quote the file.
    pub notices: Vec<String>,
}

impl ZooFile {
    /// Reads a file of at most 1 MiB. Nothing in it is run.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        file::open(path.as_ref(), MIB, Self::parse)
    }

    /// As [`open`](Self::open), from the file's bytes.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        // PyYAML lets a key be given twice.
        let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins, with_snippet: false };
        serde_saphyr::from_slice_with_options(bytes, options).map(Self).map_err(|cause| {
            Error::Setting(format!("expected RL Zoo's YAML, with settings under each environment's name: {cause}"))
        })
    }

    /// The entry for `env`, or else the one for `atari` or the `default` one. Both names are Tallow's.
    pub fn entry(&self, algorithm: &str, env: &str) -> Result<ZooEntry> {
        let known = Algorithm::ALL.into_iter().find(|known| known.name() == algorithm);
        let algorithm =
            known.ok_or_else(|| check::unknown("RL Zoo algorithm", algorithm, Algorithm::ALL.map(Algorithm::name)))?;
        let (name, mut entry) = self.find(env).map(|(name, entry)| (name, entry.clone()))?;

        let policy = entry.remove("policy").unwrap_or("MlpPolicy".into());
        let mut settings = Settings::new(algorithm, Extractor::of_policy(policy.as_str().unwrap_or_default()));
        settings.notice(format!("using RL Zoo's entry `{}`", name.escape_debug()));
        if let Some("MlpLstmPolicy" | "CnnLstmPolicy" | "MultiInputLstmPolicy") = policy.as_str() {
            settings.set("recurrent", "lstm");
            // RecurrentPPO's defaults.
            settings.set("n_steps", 128);
            settings.set("batch_size", 128);
        } else if !["MlpPolicy", "CnnPolicy", "MultiInputPolicy"].iter().any(|known| policy == *known) {
            settings.lacking.push(format!("policy: {}", policy.as_str().map_or(policy.to_string(), String::from)));
        }
        let (env_args, wrappers) = environment::take(&mut entry, env, &mut settings)?;
        translate(&entry, &mut settings)?;
        if !settings.lacking.is_empty() {
            let keys = settings.lacking.join("`, `");
            return Err(Error::Setting(format!("in the entry `{name}`, Tallow has no counterpart of `{keys}`")));
        }
        Ok(ZooEntry { settings: settings.table, env_args, wrappers, notices: settings.notices })
    }

    fn find(&self, env: &str) -> Result<(&String, &Map<String, Value>)> {
        let bare = env.rsplit(':').next().unwrap_or(env);
        let id = if env.starts_with("atari:") { format!("{bare}NoFrameskip-v4") } else { bare.into() };
        let is_atari = id.contains("NoFrameskip-") || id.starts_with("ALE/");
        let found = [id.as_str(), if is_atari { "atari" } else { "default" }].map(|name| self.0.get_key_value(name));
        found[0].or(found[1]).ok_or_else(|| check::unknown("entry", &id, self.0.keys().map(String::as_str)))
    }
}

/// A key that is not named here keeps its name, so the algorithm takes it or refuses it.
fn translate(entry: &Map<String, Value>, settings: &mut Settings) -> Result<()> {
    let get = |key: &str| entry.get(key).unwrap_or(&Value::Null);
    let (uses_sde, kwargs) = (*get("use_sde") == true, literal::parse("policy_kwargs", get("policy_kwargs"))?);
    let has_rmsprop = settings.algorithm == Algorithm::A2c && *get("use_rms_prop") != false;
    let has_hindsight = *get("replay_buffer_class") == "HerReplayBuffer";
    for (key, value) in entry {
        match key.as_str() {
            "n_timesteps" => settings.set("steps", value.clone()),
            "normalize" => normalize(&literal::parse(key, value)?, settings)?,
            "noise_type" => noise(value, get("noise_std"), settings)?,
            "use_rms_prop" => settings.set("optimizer", if has_rmsprop { "rmsprop" } else { "adam" }),
            "rms_prop_eps" if has_rmsprop => settings.set("optimizer_epsilon", value.clone()),
            "clip_range_vf" if value.as_f64().is_some_and(|range| range < 0.0) => {}
            "replay_buffer_class" if has_hindsight => {
                settings.hindsight(&literal::parse("replay_buffer_kwargs", get("replay_buffer_kwargs"))?)?;
            }
            "replay_buffer_kwargs" if has_hindsight => {}
            "replay_buffer_class" | "replay_buffer_kwargs" | "vec_env_wrapper" | "callback" => {
                settings.lacking.push(key.clone());
            }
            "policy_kwargs" | "rms_prop_eps" | "use_sde" | "sde_sample_freq" | "use_sde_at_warmup" => {}
            "noise_std" if entry.contains_key("noise_type") => {}
            _ if INCIDENTAL.contains(&key.as_str()) => {}
            _ => settings.argument(key, value),
        }
    }
    if uses_sde {
        settings.replace_sde(get("sde_sample_freq"));
    }
    settings.policy_kwargs(&kwargs, uses_sde)
}

/// Tallow's one setting covers observations and rewards together.
fn normalize(value: &Value, settings: &mut Settings) -> Result<()> {
    if !value.is_object() {
        settings.set("normalize", value.clone());
        return Ok(());
    }
    let is_off = value["norm_obs"] == false && value["norm_reward"] == false;
    settings.set("normalize", !is_off);
    for (key, value) in fields("normalize", value)?.filter(|_| !is_off) {
        match (key, value.as_f64()) {
            ("norm_obs" | "norm_reward", _) if *value == true => {}
            ("clip_obs" | "clip_reward", Some(10.0)) | ("epsilon", Some(1e-8)) => {}
            _ => settings.lacking.push(format!("normalize.{key}")),
        }
    }
    Ok(())
}

fn noise(kind: &Value, deviation: &Value, settings: &mut Settings) -> Result<()> {
    let process = match kind.as_str().map(str::trim) {
        None if kind.is_null() => return Ok(()),
        Some("normal") => None,
        Some("ornstein-uhlenbeck") => Some(ORNSTEIN_UHLENBECK),
        _ => return check::require("noise_type", kind, false, "normal or ornstein-uhlenbeck"),
    };
    check::require("noise_std", deviation, deviation.is_number(), "a number if there is a `noise_type`")?;
    settings.action_noise(&[0.0], deviation.as_f64().as_slice(), process);
    Ok(())
}
