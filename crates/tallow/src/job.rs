use std::path::{Path, PathBuf};

use serde::Serialize;
use tallow_algorithms::Modules;
use tallow_core::{EnvSpec, Error, InFile, Result, check, migrate};
use tallow_runner::{RunFolder, RunSettings};
use toml::{Table, Value};

use crate::LaunchSettings;
use crate::settings::{apply, read_toml, split_net_arch, to_table, to_value};

/// A run, described by names and settings.
///
/// Settings are layered: the algorithm's defaults, the preset, then [`config`](Self::config) and
/// [`set`](Self::set) in the order of their calls.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Job {
    /// The algorithm's name, or [`auto`](Self::AUTO).
    pub algorithm: String,
    /// The environment's name.
    pub env: String,
    /// The preset's name, or `none`. By default it is the tuned one if there is one, and else `general`.
    pub preset: Option<String>,
    /// Arguments for the environment.
    pub env_args: Table,
    /// The Gymnasium wrappers around it, innermost first, each as `module:NAME` or `module:NAME(key=value)`.
    pub wrappers: Vec<String>,
    /// The environment that policies are chosen and scored on, if that is another. It gets the same wrappers.
    pub eval_env: Option<String>,
    /// Arguments for that environment or, if there is none, those that differ in evaluation.
    pub eval_env_args: Table,
    /// What to start from: a policy file, a run's folder, or a model that Stable-Baselines3 has saved.
    pub from: Option<PathBuf>,
    /// The statistics that such a model was trained with.
    pub vecnormalize: Option<PathBuf>,
    /// An `.npz` file of [demonstrations](crate::read_demonstrations), which are cloned first.
    pub demos: Option<PathBuf>,
    /// Settings that override the preset's.
    pub settings: Table,
    /// The user's own modules, in place of built-in chains.
    pub modules: Modules,
    /// How many threads `auto` stands for, if not one for each core. A sweep shares the cores out this way.
    pub cores: Option<usize>,
}

impl Job {
    /// In place of an algorithm's name, this has one [chosen](crate::Choice) once the environment has been made.
    pub const AUTO: &str = "auto";

    /// An evaluation plays at most this many episodes at once.
    #[doc(hidden)]
    pub const EVALUATION_LANES: usize = 16;

    /// A run of `algorithm` on `env`, with the tuned preset if there is one, and else the general one.
    pub fn new(algorithm: &str, env: &str) -> Self {
        Self {
            algorithm: algorithm.into(),
            env: env.into(),
            preset: None,
            env_args: Table::new(),
            wrappers: Vec::new(),
            eval_env: None,
            eval_env_args: Table::new(),
            from: None,
            vecnormalize: None,
            demos: None,
            settings: Table::new(),
            modules: Modules::default(),
            cores: None,
        }
    }

    /// The job that the run in `folder` was started with.
    pub fn of_run(folder: impl AsRef<Path>) -> Result<Self> {
        let path = folder.as_ref().join(RunFolder::CONFIG);
        let missing = migrate::MISSING_SETTINGS.parse().map_err(Error::other)?;
        Self::new("", "").preset("none").config(missing)?.config(read_toml(&path)?).in_file(path)
    }

    /// This job, with the algorithm and the settings that it leaves open as the run in `folder` has them, if any.
    ///
    /// What `auto` and the general preset give depends on `steps`, so without this a longer job would be another run.
    pub fn continuing(mut self, folder: impl AsRef<Path>) -> Result<Self> {
        if !folder.as_ref().join(RunFolder::CONFIG).exists() {
            return Ok(self);
        }
        let mut stored = Self::of_run(&folder)?;
        if self.algorithm == Self::AUTO || self.algorithm == stored.algorithm {
            stored.settings.extend(split_net_arch(self.settings)?);
            (self.algorithm, self.settings) = (stored.algorithm, stored.settings);
        }
        Ok(self.going_on_in(folder.as_ref()))
    }

    /// A run that has a checkpoint no longer needs the files that it started from.
    pub(crate) fn going_on_in(self, folder: &Path) -> Self {
        let has_begun = folder.join(RunFolder::CHECKPOINT).exists();
        if has_begun { Self { from: None, vecnormalize: None, demos: None, ..self } } else { self }
    }

    /// Starts from this policy file, run's folder or model of Stable-Baselines3's.
    pub fn starting_from(self, path: impl Into<PathBuf>) -> Self {
        Self { from: Some(path.into()), ..self }
    }

    /// Starts by cloning the demonstrations in this `.npz` file.
    pub fn with_demos(self, path: impl Into<PathBuf>) -> Self {
        Self { demos: Some(path.into()), ..self }
    }

    /// Uses the preset with this name, or `none`.
    pub fn preset(self, name: &str) -> Self {
        Self { preset: Some(name.into()), ..self }
    }

    /// Overrides one setting with a number, a word, a list or `None`.
    pub fn set(mut self, key: &str, value: impl Serialize) -> Self {
        self.settings.insert(key.into(), to_value(value));
        self
    }

    /// Passes an argument to the environment.
    pub fn env_arg(mut self, key: &str, value: impl Serialize) -> Self {
        self.env_args.insert(key.into(), to_value(value));
        self
    }

    /// Uses these modules in place of the chains that they name.
    pub fn with_modules(self, modules: Modules) -> Self {
        Self { modules, ..self }
    }

    /// Takes on the contents of a config file: settings, and any of the job's own fields.
    pub fn config(mut self, config: Table) -> Result<Self> {
        for (key, value) in config {
            match (key.as_str(), value) {
                ("algorithm", Value::String(name)) => self.algorithm = name,
                ("env", Value::String(name)) => self.env = name,
                ("preset", Value::String(name)) => self.preset = Some(name),
                ("env_args", Value::Table(args)) => self.env_args.extend(args),
                ("eval_env", Value::String(name)) => self.eval_env = Some(name),
                ("from", Value::String(path)) => self.from = Some(path.into()),
                ("vecnormalize", Value::String(path)) => self.vecnormalize = Some(path.into()),
                ("demos", Value::String(path)) => self.demos = Some(path.into()),
                ("eval_env_args", Value::Table(args)) => self.eval_env_args.extend(args),
                ("wrappers", value) => {
                    let refuse =
                        |_| Error::Setting(format!("`wrappers` must be a list such as [\"module:NAME\"], not {value}"));
                    self.wrappers = value.clone().try_into().map_err(refuse)?;
                }
                ("algorithm" | "env" | "preset" | "eval_env" | "from" | "vecnormalize" | "demos", value) => {
                    return Err(Error::Setting(format!("`{key}` must be a name, not {value}")));
                }
                ("env_args" | "eval_env_args", value) => {
                    return Err(Error::Setting(format!("`{key}` must be a table, not {value}")));
                }
                (_, value) => _ = self.settings.insert(key, value),
            }
        }
        Ok(self)
    }

    /// The job as a config file would hold it, with nothing resolved.
    #[doc(hidden)]
    pub fn to_config(&self) -> Table {
        let names = [("algorithm", Some(&self.algorithm)), ("env", Some(&self.env)), ("preset", self.preset.as_ref())];
        let names = names.into_iter().filter_map(|(key, name)| Some((key.to_string(), name?.as_str().into())));
        let env_args = ("env_args".into(), self.env_args.clone().into());
        names.chain(self.settings.clone()).chain(self.optional_fields()).chain([env_args]).collect()
    }

    /// The wrappers, the evaluation environment and the files to start from, as far as there are any.
    pub(crate) fn optional_fields(&self) -> Table {
        let absolute = |path: &Option<PathBuf>| Some(std::path::absolute(path.as_ref()?).ok()?.to_str()?.into());
        let fields = [
            ("from", absolute(&self.from)),
            ("vecnormalize", absolute(&self.vecnormalize)),
            ("demos", absolute(&self.demos)),
            ("wrappers", (!self.wrappers.is_empty()).then(|| self.wrappers.clone().into())),
            ("eval_env", self.eval_env.clone().map(Value::from)),
            ("eval_env_args", (!self.eval_env_args.is_empty()).then(|| self.eval_env_args.clone().into())),
        ];
        fields.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect()
    }

    /// A name for a folder: the algorithm, the environment and `details`, with only characters that are safe in a path.
    #[doc(hidden)]
    pub fn folder_name(&self, details: &str) -> String {
        let name = format!("{}-{}{details}", self.algorithm, self.env);
        let safe = |letter: char| if letter.is_ascii_alphanumeric() || "_=.".contains(letter) { letter } else { '-' };
        name.trim_start_matches('.').chars().take(120).map(safe).collect()
    }

    /// The environment's name and arguments.
    pub fn env_spec(&self) -> Result<EnvSpec> {
        let launch: LaunchSettings = apply(&to_table(&LaunchSettings::default())?, &self.settings)?;
        let mut spec = EnvSpec::named(&self.env);
        spec.wrappers.clone_from(&self.wrappers);
        if spec.name.starts_with("gym:") {
            let run: RunSettings = apply(&to_table(&RunSettings::default())?, &self.settings)?;
            (spec.seed, spec.adapt) = (launch.env_seed.fixed().unwrap_or(run.seed), launch.adapt_env);
        }
        self.env_args.iter().try_fold(spec, |spec, (key, value)| Ok(spec.with_arg(key, argument(key, value)?)))
    }

    /// Those of the environment for evaluation.
    pub fn eval_env_spec(&self) -> Result<EnvSpec> {
        let mut job = self.clone();
        if let Some(other) = self.eval_env.as_ref().filter(|name| **name != self.env) {
            (job.env, job.env_args) = (other.clone(), Table::new());
        }
        job.env_args.extend(self.eval_env_args.clone());
        job.env_spec()
    }
}

/// An argument as JSON, in which it travels.
fn argument(key: &str, value: &Value) -> Result<serde_json::Value> {
    // JSON would silently make such a number null.
    let is_portable = !value.is_datetime() && value.as_float().is_none_or(f64::is_finite);
    check::require(key, value, is_portable, "free of dates, `inf` and `nan`, or else a quoted string")?;
    match value {
        // TOML has no null, so Python's word for it is taken as Python would.
        Value::String(word) if word == "None" => Ok(serde_json::Value::Null),
        Value::Array(values) => values.iter().map(|value| argument(key, value)).collect(),
        Value::Table(table) => table.iter().map(|(name, value)| Ok((name.clone(), argument(key, value)?))).collect(),
        plain => serde_json::to_value(plain).map_err(Error::other),
    }
}
