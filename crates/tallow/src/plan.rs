//! A job's settings, as they are resolved layer by layer.

use std::collections::BTreeMap;

use tallow_algorithms::{Setup, Tunable};
use tallow_core::{Agent, Error, InFile, Result, Space, Spaces, VecEnv, check};
use tallow_runner::{RunSettings, Trainer};
use toml::{Table, Value};

use crate::general::{self, Problem};
use crate::origin::{self, Origin};
use crate::presets::{self, Found};
use crate::settings::{apply, split_net_arch, to_table};
use crate::{AlgorithmEntry, Choice, Job, LaunchSettings, Prepared};

/// Other libraries' names for settings, where the nearest by spelling would mislead.
const SYNONYMS: [(&str, &str); 7] = [
    ("n_timesteps", "steps"),
    ("total_timesteps", "steps"),
    ("lr", "learning_rate"),
    ("policy", "net_arch"),
    ("policy_kwargs", "net_arch"),
    ("use_sde", "noise_correlation"),
    ("n_eval_episodes", "eval_episodes"),
];

/// Settings that change no result, so a resumed run does not report that they differ.
const INCIDENTAL: [&str; 3] = ["threads", "device", "cuda_graphs"];
/// A buffer of images that might take more than this is measured before it is allowed.
const LARGE_BUFFER_BYTES: f64 = 1e9;

/// Where the training environment comes from.
pub(crate) trait Source {
    type Env: VecEnv;

    fn make(&mut self, lanes: usize) -> Result<Self::Env>;

    /// How many of the `wanted` lanes it is fit to give.
    fn afford(&mut self, wanted: usize) -> Result<usize> {
        Ok(wanted)
    }
}

impl<V: VecEnv, F: FnMut(usize) -> Result<V>> Source for F {
    type Env = V;

    fn make(&mut self, lanes: usize) -> Result<V> {
        self(lanes)
    }
}

/// A job's settings, as far as they have been resolved.
pub(crate) struct Plan {
    job: Job,
    /// The preset's settings, and over those the job's.
    overrides: Table,
    /// Whether the general preset is to go under those, once the problem is known.
    is_general: bool,
    choice: Option<Choice>,
    /// What the agent is to start from, until it has.
    origin: Option<Origin>,
    notices: Vec<String>,
    pub run: RunSettings,
    pub launch: LaunchSettings,
    pub resolved: Table,
}

impl Plan {
    /// Resolves the settings that every run has.
    pub fn new(job: &Job) -> Result<Self> {
        let (preset, is_general) = match presets::find(job.preset.as_deref(), &job.algorithm, &job.env)? {
            Found::Settings(settings) => (settings, false),
            Found::General => (Table::new(), true),
        };
        let mut plan = Self {
            job: job.clone(),
            overrides: split_net_arch(job.settings.clone())?,
            is_general,
            choice: None,
            origin: None,
            notices: Vec::new(),
            run: RunSettings::default(),
            launch: LaunchSettings::default(),
            resolved: Table::new(),
        };
        plan.underlay(preset).map(|()| plan)
    }

    /// As [`new`](Self::new), and checks the algorithm's name, and its settings' names and types.
    pub fn checked(job: &Job) -> Result<Self> {
        let plan = Self::new(job)?;
        // Spaces change some defaults, but no key or type.
        let any_spaces = Spaces::new(Space::Discrete(1), Space::Discrete(1));
        if job.algorithm == Job::AUTO {
            let candidates = Choice::CANDIDATES.iter().map(|name| AlgorithmEntry::named(name)?.defaults(&any_spaces));
            plan.check_keys(&candidates.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())?;
        } else {
            let entry = AlgorithmEntry::named(&job.algorithm)?;
            let defaults = entry.defaults(&any_spaces)?;
            plan.check_keys(&defaults)?;
            (entry.resolve)(&defaults, &plan.overrides)?;
        }
        let is_evaluated_alike = job.eval_env_spec()? == job.env_spec()?;
        let evaluates = plan.eval_lanes() > 0 || is_evaluated_alike;
        check::require("eval_freq", 0, evaluates, "above 0 if evaluation has an environment of its own")?;
        Ok(plan)
    }

    /// Takes on those of these `settings` that it has no value for.
    fn underlay(&mut self, mut settings: Table) -> Result<()> {
        settings.extend(std::mem::take(&mut self.overrides));
        self.overrides = settings;
        self.run = apply(&to_table(&RunSettings::default())?, &self.overrides)?;
        self.launch = apply(&to_table(&LaunchSettings::default())?, &self.overrides)?;
        self.run.validate()?;
        self.resolved = to_table(&self.run)?.into_iter().chain(to_table(&self.launch)?).collect();
        Ok(())
    }

    /// Whether the general preset decides the number of lanes.
    fn picks_lanes(&self) -> bool {
        self.is_general && !self.overrides.contains_key("n_envs")
    }

    /// The number of lanes to train on. The general preset has no more than `afford` allows of those that it wants.
    fn lanes(&self, afford: impl FnOnce(usize) -> Result<usize>) -> Result<usize> {
        if self.picks_lanes() { afford(general::lanes(self.run.steps)) } else { Ok(self.launch.n_envs) }
    }

    /// Makes the training environment, and chooses the algorithm for it if that is `auto`.
    pub fn open<V: VecEnv>(&mut self, source: &mut impl Source<Env = V>) -> Result<V> {
        let lanes = self.lanes(|wanted| source.afford(wanted))?;
        let env = source.make(lanes)?;
        self.choose(env.spaces())?;
        // The chosen algorithm may have a tuned preset, with lanes of its own.
        let needed = self.lanes(|_| Ok(lanes))?;
        if needed == lanes {
            return Ok(env);
        }
        drop(env);
        source.make(needed)
    }

    /// Becomes the plan of the algorithm that suits these spaces, if it is that of `auto`, and follows its origin.
    pub fn choose(&mut self, spaces: &Spaces) -> Result<()> {
        let origin = Origin::open(&self.job, spaces)?;
        if self.job.algorithm == Job::AUTO {
            let choice = match &origin {
                Some(origin) => Choice::for_start(origin.algorithm),
                None if self.asks_for_memory() => Choice::for_memory(),
                None if self.job.demos.is_some() => Choice::for_demonstrations(),
                None => Choice::new(spaces, self.run.steps),
            };
            let chosen = Self::checked(&Job { algorithm: choice.algorithm.into(), ..self.job.clone() });
            *self = chosen.map_err(|cause| Error::Setting(format!("{choice}, but: {cause}")))?;
            self.choice = Some(choice);
        }
        origin.map_or(Ok(()), |origin| self.follow(origin, spaces))
    }

    /// Takes on the settings that `origin` dictates.
    fn follow(&mut self, mut origin: Origin, spaces: &Spaces) -> Result<()> {
        origin.fit(&self.job.algorithm);
        if origin.is_tuned && self.job.preset.is_none() {
            *self = Self { choice: self.choice.take(), ..Self::new(&self.job.clone().preset("none"))? };
        }
        let known = AlgorithmEntry::named(&self.job.algorithm)?.defaults(spaces)?;
        self.overlay(std::mem::take(&mut origin.settings), &known)?;
        self.notices.append(&mut origin.notices);
        self.origin = Some(origin);
        Ok(())
    }

    /// Puts those of these `settings` that are `known` over the preset's, and under the job's.
    fn overlay(&mut self, mut settings: Table, known: &Table) -> Result<()> {
        settings.retain(|key, _| known.contains_key(key));
        self.overrides.extend(settings.into_iter().chain(split_net_arch(self.job.settings.clone())?));
        Ok(())
    }

    fn has_head_start(&self) -> bool {
        self.job.from.is_some() || self.job.demos.is_some()
    }

    /// Gives a new agent what it is to start from.
    fn give_head_start(&mut self, agent: &mut dyn Tunable) -> Result<()> {
        if let Some((origin, path)) = self.origin.take().zip(self.job.from.as_ref()) {
            agent.start_from(&origin.start).in_file(path)?;
        }
        if let Some(path) = &self.job.demos {
            let file = std::fs::File::open(path).in_file(path)?;
            let demonstrations = crate::read_demonstrations(file, agent.policy().spaces()).in_file(path)?;
            self.notices.push(agent.pretrain(&demonstrations).in_file(path)?.to_string());
        }
        Ok(())
    }

    fn asks_for_memory(&self) -> bool {
        self.overrides.get("recurrent").and_then(Value::as_str).is_some_and(|cell| !cell.eq_ignore_ascii_case("none"))
    }

    pub fn threads(&self) -> Result<usize> {
        self.launch.thread_count(self.job.cores)
    }

    /// Refuses a setting that is neither every run's nor one of `defaults`.
    pub fn check_keys(&self, defaults: &Table) -> Result<()> {
        let known = || defaults.keys().chain(self.resolved.keys()).map(String::as_str);
        let Some(key) = self.overrides.keys().find(|key| !known().any(|known| known == *key)) else { return Ok(()) };
        let synonym = SYNONYMS.iter().find(|(foreign, own)| foreign == key && known().any(|known| known == *own));
        let kind = format!("{} setting", self.job.algorithm);
        Err(match synonym {
            Some((_, own)) => Error::Setting(format!("unknown {kind} `{key}`; the nearest valid one is `{own}`")),
            None => check::unknown(&kind, key, known()),
        })
    }

    pub fn setup(&self, spaces: &Spaces, lanes: usize) -> Result<Setup> {
        let backend = self.launch.backend()?.with_pool(crate::Pool::new(self.threads()?));
        Ok(Setup::for_spaces(spaces, lanes, self.run.seed).with_backend(backend).with_modules(self.job.modules.clone()))
    }

    pub fn build(&mut self, mut setup: Setup, env: Option<&mut dyn VecEnv>) -> Result<Box<dyn Tunable>> {
        let entry = AlgorithmEntry::named(&self.job.algorithm)?;
        if self.is_general {
            let episode_limit = env.as_ref().and_then(|env| env.episode_limit());
            let is_recurrent = self.asks_for_memory();
            let problem = Problem {
                spaces: &setup.spaces,
                lanes: setup.lanes,
                steps: self.run.steps,
                episode_limit,
                is_recurrent,
            };
            self.underlay(problem.settings(entry.name))?;
        }
        let defaults = entry.defaults(&setup.spaces)?;
        if let Some(wrapper) = &setup.spaces.presentation.normalized_by {
            let normalize = self.overrides.entry("normalize").or_insert(true.into());
            let expected =
                format!("true or auto while the environment has {wrapper}, whose statistics no policy file would hold");
            check::require("normalize", &*normalize, normalize.as_bool() != Some(false), expected)?;
        }
        let capacity = defaults.get("buffer_size").map(|default| self.overrides.get("buffer_size").unwrap_or(default));
        let capacity = capacity.and_then(|size| size.clone().try_into::<f64>().ok()).unwrap_or(0.0);
        if let Some(env) = env.filter(|_| capacity * setup.spaces.obs.widths().pixels as f64 > LARGE_BUFFER_BYTES) {
            setup.measure_images(env)?;
        }
        if self.has_head_start() {
            let so_far = (entry.resolve)(&defaults, &self.overrides)?;
            let gentle = origin::gentle(&so_far, self.run.steps, self.origin.as_ref(), self.job.demos.is_some());
            self.overlay(gentle, &defaults)?;
        }
        let mut agent = (entry.build)(&defaults, &self.overrides, setup)?;
        self.give_head_start(&mut *agent)?;
        self.resolved.extend((entry.resolve)(&defaults, &self.overrides)?);
        Ok(agent)
    }

    /// The number of lanes that evaluation would like.
    pub fn eval_lanes(&self) -> usize {
        if self.run.eval_freq == 0 { 0 } else { self.run.eval_episodes.min(Job::EVALUATION_LANES) }
    }

    pub fn trainer<A: Agent>(
        &mut self,
        mut env: impl VecEnv + 'static,
        build: impl FnOnce(&mut Self, Setup, &mut dyn VecEnv) -> Result<A>,
    ) -> Result<Trainer> {
        let agent = build(self, self.setup(env.spaces(), env.lanes())?, &mut env)?;
        let trainer = Trainer::new(env, agent, self.run.clone())?;
        Ok(if self.threads()? > 1 { trainer } else { trainer.without_spare_threads() })
    }

    pub fn finish<W>(self, trainer: Trainer<W>) -> Result<Prepared<W>> {
        let trainer = if self.has_head_start() { trainer.evaluate_at_start() } else { trainer };
        let recorded = self.resolved.iter().filter(|(key, _)| !INCIDENTAL.contains(&key.as_str()));
        let text = |value: &Value| serde_json::to_value(value).unwrap_or_default();
        let mut recorded: BTreeMap<_, _> = recorded.map(|(key, value)| (key.clone(), text(value))).collect();
        let Job { algorithm, env, env_args, .. } = &self.job;
        recorded.insert("algorithm".into(), algorithm.as_str().into());
        let optional = self.job.optional_fields();
        recorded.extend(
            ["eval_env", "eval_env_args"].map(|key| (key.into(), optional.get(key).map(text).unwrap_or_default())),
        );
        let mut config =
            Table::from_iter([("algorithm".into(), algorithm.as_str().into()), ("env".into(), env.as_str().into())]);
        config.extend(self.resolved.into_iter().chain(optional));
        config.insert("env_args".into(), env_args.clone().into());
        let trainer = trainer.with_env_spec(self.job.env_spec()?).with_config(recorded).with_notices(self.notices);
        Ok(Prepared { trainer, config, choice: self.choice })
    }
}
