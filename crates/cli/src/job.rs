use std::path::Path;

use serde::Serialize;
use tallow_algorithms::Setup;
use tallow_core::{EnvSpec, Error, InFile, Result, VecEnv, check};
use tallow_runner::{RunFolder, RunSettings, Trainer};
use toml::{Table, Value};

use crate::settings::{apply, read_toml, to_table, to_value};
use crate::{AlgorithmEntry, LaunchSettings, presets};

/// Other libraries' names for settings, where the nearest by spelling would mislead.
const SYNONYMS: [(&str, &str); 8] = [
    ("n_timesteps", "steps"),
    ("total_timesteps", "steps"),
    ("lr", "learning_rate"),
    ("policy", "net_arch"),
    ("policy_kwargs", "net_arch"),
    ("use_sde", "noise_correlation"),
    ("action_noise", "noise_std"),
    ("n_eval_episodes", "eval_episodes"),
];

/// A run, described by names and settings.
///
/// Settings are layered: the algorithm's defaults, the preset, then [`config`](Self::config) and
/// [`set`](Self::set) in the order of their calls.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Job {
    /// The algorithm's name.
    pub algorithm: String,
    /// The environment's name.
    pub env: String,
    /// The preset's name, or `none`. By default it is the tuned one, if there is one.
    pub preset: Option<String>,
    /// Arguments for the environment.
    pub env_args: Table,
    /// Settings that override the preset's.
    pub settings: Table,
}

/// A job that has passed every check.
#[derive(Debug)]
#[non_exhaustive]
pub struct Prepared {
    /// The trainer, not yet in any folder.
    pub trainer: Trainer,
    /// Every resolved setting, as `config.toml` holds them.
    pub config: Table,
}

impl Job {
    /// An evaluation plays at most this many episodes at once.
    #[doc(hidden)]
    pub const EVALUATION_LANES: usize = 16;

    /// A run of `algorithm` on `env`, with the tuned preset if there is one.
    pub fn new(algorithm: &str, env: &str) -> Self {
        Self {
            algorithm: algorithm.into(),
            env: env.into(),
            preset: None,
            env_args: Table::new(),
            settings: Table::new(),
        }
    }

    /// The job that the run in `folder` was started with.
    pub fn of_run(folder: impl AsRef<Path>) -> Result<Self> {
        let path = folder.as_ref().join(RunFolder::CONFIG);
        Self::new("", "").preset("none").config(read_toml(&path)?).in_file(path)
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

    /// Takes on the contents of a config file: settings, and any `algorithm`, `env`, `preset` and `env_args`.
    pub fn config(mut self, config: Table) -> Result<Self> {
        for (key, value) in config {
            match (key.as_str(), value) {
                ("algorithm", Value::String(name)) => self.algorithm = name,
                ("env", Value::String(name)) => self.env = name,
                ("preset", Value::String(name)) => self.preset = Some(name),
                ("env_args", Value::Table(args)) => self.env_args.extend(args),
                ("algorithm" | "env" | "preset", value) => {
                    return Err(Error::Setting(format!("`{key}` must be a name, not {value}")));
                }
                ("env_args", value) => return Err(Error::Setting(format!("`env_args` must be a table, not {value}"))),
                (_, value) => _ = self.settings.insert(key, value),
            }
        }
        Ok(self)
    }

    /// The job as a config file would hold it, with nothing resolved.
    pub(crate) fn to_config(&self) -> Table {
        let names = [("algorithm", Some(&self.algorithm)), ("env", Some(&self.env)), ("preset", self.preset.as_ref())];
        let names = names.into_iter().filter_map(|(key, name)| Some((key.to_string(), name?.as_str().into())));
        names.chain(self.settings.clone()).chain([("env_args".into(), self.env_args.clone().into())]).collect()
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
        // Arguments travel as JSON, where such a number would silently become null.
        fn is_portable(value: &Value) -> bool {
            match value {
                Value::Float(number) => number.is_finite(),
                Value::Datetime(_) => false,
                Value::Array(values) => values.iter().all(is_portable),
                Value::Table(table) => table.values().all(is_portable),
                _ => true,
            }
        }
        let argument = |(key, value): (&String, &Value)| {
            check::require(key, value, is_portable(value), "free of dates, `inf` and `nan`, or else a quoted string")?;
            // TOML has no null, so Python's word for it is taken as Python would.
            Ok((
                key.clone(),
                serde_json::to_value(Some(value).filter(|value| value.as_str() != Some("None")))
                    .map_err(Error::other)?,
            ))
        };
        Ok(EnvSpec { name: self.env.clone(), args: self.env_args.iter().map(argument).collect::<Result<_>>()? })
    }

    /// Resolves and checks every setting, and builds the environments and the agent.
    ///
    /// A `threads` setting applies to the whole process.
    pub fn prepare(&self) -> Result<Prepared> {
        let spec = self.env_spec()?;
        self.prepare_on(|lanes| tallow_envs::make(&spec, lanes, tallow_models::threads()))
    }

    /// As [`prepare`](Self::prepare), on your own environment, which `make` builds with the given number of lanes.
    ///
    /// The job's `env` then only names it in files and reports, and picks the preset.
    pub fn prepare_on<V: VecEnv + 'static>(&self, mut make: impl FnMut(usize) -> Result<V>) -> Result<Prepared> {
        let entry = AlgorithmEntry::named(&self.algorithm)?;
        let mut overrides = presets::find(self.preset.as_deref(), entry.name, &self.env)?;
        overrides.extend(self.settings.clone());
        let run: RunSettings = apply(&to_table(&RunSettings::default())?, &overrides)?;
        let launch: LaunchSettings = apply(&to_table(&LaunchSettings::default())?, &overrides)?;
        run.validate()?;
        let shared: Table = to_table(&run)?.into_iter().chain(to_table(&launch)?).collect();

        launch.limit_threads()?;
        let (spec, backend) = (self.env_spec()?, launch.backend()?);
        let env = Box::new(make(launch.n_envs)?);
        let defaults = entry.defaults(env.spaces())?;
        let known = || defaults.keys().chain(shared.keys()).map(String::as_str);
        if let Some(key) = overrides.keys().find(|key| !known().any(|known| known == *key)) {
            let synonym = SYNONYMS.iter().find(|(foreign, own)| foreign == key && known().any(|known| known == *own));
            let candidates = known().filter(|known| synonym.is_none_or(|(_, own)| own == known));
            return Err(check::unknown(&format!("{} setting", entry.name), key, candidates));
        }

        let (setup, eval_lanes) =
            (Setup::new(&env, run.seed).with_backend(backend), run.eval_episodes.min(Self::EVALUATION_LANES));
        let evaluates = run.eval_freq != 0;
        let (mut trainer, resolved) = (entry.assemble)(&defaults, &overrides, setup, env, run)?;
        if evaluates {
            trainer = trainer.evaluate_on(make(eval_lanes)?)?;
        }
        let mut config =
            Table::from_iter([("algorithm".into(), entry.name.into()), ("env".into(), self.env.as_str().into())]);
        config.extend(shared.into_iter().chain(resolved));
        config.insert("env_args".into(), self.env_args.clone().into());
        Ok(Prepared { trainer: trainer.with_env_spec(spec), config })
    }

    /// A trainer that carries on the run in `folder`, or `None` if nothing is left to do.
    ///
    /// `changes` may hold `steps`, which extends the run and is stored, and `threads` and `device`, which are not.
    pub fn resume(folder: impl AsRef<Path>, changes: &Table) -> Result<Option<Trainer>> {
        let folder = folder.as_ref();
        let mut job = Self::of_run(folder)?;
        let changeable = ["steps", "threads", "device"];
        if let Some(key) = changes.keys().find(|key| !changeable.contains(&key.as_str())) {
            return Err(check::unknown("setting for a resumed run", key, changeable));
        }
        let steps_of = |job: &Self| {
            Ok::<_, Error>(apply::<RunSettings>(&to_table(&RunSettings::default())?, &job.settings)?.steps)
        };
        let planned = steps_of(&job)?;
        job.settings.extend(changes.clone());
        let steps = steps_of(&job)?;
        check::require(
            "steps",
            steps,
            steps >= planned,
            format!("at least the {planned} that the run was started for"),
        )?;
        if let Some(summary) = RunFolder::summary(folder)? {
            let was_stopped = summary.ending == Some(tallow_runner::Ending::Stopped);
            check::require(
                "steps",
                steps,
                !was_stopped || steps == planned,
                "left alone, since the run has reached its `stop_return`",
            )?;
            if was_stopped || summary.env_steps >= steps {
                return Ok(None);
            }
        }

        let locked = RunFolder::open_or_create(folder)?;
        let mut trainer = job.prepare()?.trainer.in_folder(locked)?;
        if steps > planned {
            // Only a run whose checkpoint opens has its plan changed.
            trainer.restore()?;
            let path = folder.join(RunFolder::CONFIG);
            let mut config = read_toml(&path)?;
            config.insert("steps".into(), Value::try_from(steps).map_err(Error::other)?);
            tallow_runner::write_atomically(&path, |file| Ok(file.write_all(config.to_string().as_bytes())?))?;
        }
        Ok(Some(trainer))
    }
}

impl Prepared {
    /// The trainer, for a new run in `folder`, whose `config.toml` is written.
    pub fn start_in(self, folder: impl AsRef<Path>) -> Result<Trainer> {
        let folder = RunFolder::create(folder)?;
        folder.write(RunFolder::CONFIG, self.config.to_string().as_bytes())?;
        self.trainer.in_folder(folder)
    }
}
