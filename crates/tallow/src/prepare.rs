//! From a job to a trainer.

use std::collections::BTreeMap;
use std::path::Path;

use tallow_algorithms::{Setup, Tunable};
use tallow_core::{Agent, EnvSpec, Error, Result, Space, Spaces, VecEnv, check};
use tallow_envs::{Copies, Maker};
use tallow_runner::{Coach, Hosted, RunFolder, RunSettings, Stepped, Trainer};
use toml::{Table, Value};

use crate::settings::{apply, to_table};
use crate::{AlgorithmEntry, Job, LaunchSettings, presets};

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

/// A job that has passed every check.
#[non_exhaustive]
pub struct Prepared<W = Stepped> {
    /// The trainer, not yet in any folder.
    pub trainer: Trainer<W>,
    /// Every resolved setting, as `config.toml` holds them.
    pub config: Table,
}

tallow_core::brief_debug!(Prepared<W>, |this| trainer: this.trainer, config: this.config);

impl<W> Prepared<W> {
    /// The trainer, for a new run in `folder`, whose `config.toml` is written.
    pub fn start_in(self, folder: impl AsRef<Path>) -> Result<Trainer<W>> {
        self.settle_in(RunFolder::create(folder)?)
    }

    /// As [`start_in`](Self::start_in), but a run that is in `folder` already is carried on.
    pub fn resume_in(self, folder: impl AsRef<Path>) -> Result<Trainer<W>> {
        self.settle_in(RunFolder::open_or_create(folder)?)
    }

    fn settle_in(self, folder: RunFolder) -> Result<Trainer<W>> {
        if !folder.path().join(RunFolder::CONFIG).exists() {
            folder.write(RunFolder::CONFIG, self.config.to_string().as_bytes())?;
        }
        self.trainer.in_folder(folder)
    }
}

/// Takes Stable-Baselines3's `net_arch = {pi = [..], vf = [..]}` apart.
fn split_net_arch(mut settings: Table) -> Result<Table> {
    let Some(Value::Table(parts)) = settings.get("net_arch").cloned() else { return Ok(settings) };
    settings.remove("net_arch");
    for (part, widths) in parts {
        let key = match part.as_str() {
            "pi" | "actor" => "net_arch",
            "vf" | "qf" | "critic" => "critic_net_arch",
            _ => return Err(check::unknown("part of `net_arch`", &part, ["pi", "vf", "qf"])),
        };
        check::require(key, "twice", settings.insert(key.into(), widths).is_none(), "given once")?;
    }
    Ok(settings)
}

/// A job's settings, as far as they can be resolved without its environment.
struct Plan<'a> {
    job: &'a Job,
    overrides: Table,
    run: RunSettings,
    launch: LaunchSettings,
    /// The settings that have been resolved so far.
    resolved: Table,
}

impl<'a> Plan<'a> {
    fn new(job: &'a Job) -> Result<Self> {
        let mut overrides = presets::find(job.preset.as_deref(), &job.algorithm, &job.env)?;
        overrides.extend(split_net_arch(job.settings.clone())?);
        let run: RunSettings = apply(&to_table(&RunSettings::default())?, &overrides)?;
        let launch: LaunchSettings = apply(&to_table(&LaunchSettings::default())?, &overrides)?;
        run.validate()?;
        let resolved = to_table(&run)?.into_iter().chain(to_table(&launch)?).collect();
        Ok(Self { job, overrides, run, launch, resolved })
    }

    fn threads(&self) -> Result<usize> {
        self.launch.thread_count(self.job.cores)
    }

    /// Refuses a setting that is neither every run's nor one of `defaults`.
    fn check_keys(&self, defaults: &Table) -> Result<()> {
        let known = || defaults.keys().chain(self.resolved.keys()).map(String::as_str);
        let Some(key) = self.overrides.keys().find(|key| !known().any(|known| known == *key)) else { return Ok(()) };
        let synonym = SYNONYMS.iter().find(|(foreign, own)| foreign == key && known().any(|known| known == *own));
        let kind = format!("{} setting", self.job.algorithm);
        Err(match synonym {
            Some((_, own)) => Error::Setting(format!("unknown {kind} `{key}`; the nearest valid one is `{own}`")),
            None => check::unknown(&kind, key, known()),
        })
    }

    fn setup(&self, spaces: &Spaces, lanes: usize) -> Result<Setup> {
        let backend = self.launch.backend()?.with_pool(crate::Pool::new(self.threads()?));
        Ok(Setup::for_spaces(spaces, lanes, self.run.seed).with_backend(backend).with_modules(self.job.modules.clone()))
    }

    fn build(
        &mut self,
        entry: &AlgorithmEntry,
        mut setup: Setup,
        env: Option<&mut dyn VecEnv>,
    ) -> Result<Box<dyn Tunable>> {
        let defaults = entry.defaults(&setup.spaces)?;
        if let Some(wrapper) = &setup.spaces.presentation.normalized_by {
            let normalize = self.overrides.entry("normalize").or_insert(true.into());
            let expected =
                format!("true while the environment has {wrapper}, whose statistics no policy file would hold");
            check::require("normalize", &*normalize, normalize.as_bool() != Some(false), expected)?;
        }
        let capacity = defaults.get("buffer_size").map(|default| self.overrides.get("buffer_size").unwrap_or(default));
        let capacity = capacity.and_then(|size| size.clone().try_into::<f64>().ok()).unwrap_or(0.0);
        if let Some(env) = env.filter(|_| capacity * setup.spaces.obs.widths().pixels as f64 > LARGE_BUFFER_BYTES) {
            setup.measure_images(env)?;
        }
        let agent = (entry.build)(&defaults, &self.overrides, setup)?;
        self.resolved.extend((entry.resolve)(&defaults, &self.overrides)?);
        Ok(agent)
    }

    /// The number of lanes that evaluation would like.
    fn eval_lanes(&self) -> usize {
        if self.run.eval_freq == 0 { 0 } else { self.run.eval_episodes.min(Job::EVALUATION_LANES) }
    }

    fn trainer<A: Agent>(
        &mut self,
        mut env: impl VecEnv + 'static,
        build: impl FnOnce(&mut Self, Setup, &mut dyn VecEnv) -> Result<A>,
    ) -> Result<Trainer> {
        let agent = build(self, self.setup(env.spaces(), env.lanes())?, &mut env)?;
        let trainer = Trainer::new(env, agent, self.run.clone())?;
        Ok(if self.threads()? > 1 { trainer } else { trainer.without_spare_threads() })
    }

    fn train_on<V: VecEnv + 'static, A: Agent>(
        mut self,
        mut make: impl FnMut(usize) -> Result<V>,
        build: impl FnOnce(&mut Self, Setup, &mut dyn VecEnv) -> Result<A>,
    ) -> Result<Prepared> {
        let mut trainer = self.trainer(make(self.launch.n_envs)?, build)?;
        if self.eval_lanes() > 0 {
            trainer = trainer.evaluate_on(make(self.eval_lanes())?)?;
        }
        self.finish(trainer)
    }

    fn finish<W>(self, trainer: Trainer<W>) -> Result<Prepared<W>> {
        let recorded = self.resolved.iter().filter(|(key, _)| !INCIDENTAL.contains(&key.as_str()));
        let text = |value: &Value| serde_json::to_value(value).unwrap_or_default();
        let mut recorded: BTreeMap<_, _> = recorded.map(|(key, value)| (key.clone(), text(value))).collect();
        let Job { algorithm, env, env_args, .. } = self.job;
        recorded.insert("algorithm".into(), algorithm.as_str().into());
        let optional = self.job.optional_fields();
        recorded.extend(
            ["eval_env", "eval_env_args"].map(|key| (key.into(), optional.get(key).map(text).unwrap_or_default())),
        );
        let mut config =
            Table::from_iter([("algorithm".into(), algorithm.as_str().into()), ("env".into(), env.as_str().into())]);
        config.extend(self.resolved.into_iter().chain(optional));
        config.insert("env_args".into(), env_args.clone().into());
        Ok(Prepared { trainer: trainer.with_env_spec(self.job.env_spec()?).with_config(recorded), config })
    }
}

fn as_agent(agent: Box<dyn Tunable>) -> Box<dyn Agent> {
    agent
}

impl Job {
    /// Checks the names of the algorithm, the preset and each setting, and the settings' types. It builds nothing.
    pub fn check(&self) -> Result<()> {
        self.plan().map(drop)
    }

    /// What it would run on, once it has passed that [`check`](Self::check).
    pub fn launch(&self) -> Result<LaunchSettings> {
        self.plan().map(|(_, plan)| plan.launch)
    }

    fn plan(&self) -> Result<(&'static AlgorithmEntry, Plan<'_>)> {
        let (entry, plan) = (AlgorithmEntry::named(&self.algorithm)?, Plan::new(self)?);
        // Spaces change some defaults, but no key or type.
        let defaults = entry.defaults(&Spaces::new(Space::Discrete(1), Space::Discrete(1)))?;
        plan.check_keys(&defaults)?;
        (entry.resolve)(&defaults, &plan.overrides)?;
        let evaluates = plan.eval_lanes() > 0 || self.eval_env_spec()? == self.env_spec()?;
        check::require("eval_freq", 0, evaluates, "above 0 if evaluation has an environment of its own")?;
        self.eval_env_spec().and(self.env_spec()).map(|_| (entry, plan))
    }

    /// Resolves and checks every setting, and builds the environments and the agent.
    pub fn prepare(&self) -> Result<Prepared> {
        self.prepare_with(|spec, threads| Ok(Maker::new(spec, threads)), as_agent)
    }

    /// As [`prepare`](Self::prepare), with environments from `make_maker(spec, threads)`, and the agent inside `wrap`.
    #[doc(hidden)]
    pub fn prepare_with<A: Agent>(
        &self,
        make_maker: impl FnOnce(&EnvSpec, usize) -> Result<Maker>,
        wrap: impl FnOnce(Box<dyn Tunable>) -> A,
    ) -> Result<Prepared> {
        let (entry, mut plan) = self.plan()?;
        let (spec, eval_spec, threads, copies) =
            (self.env_spec()?, self.eval_env_spec()?, plan.threads()?, plan.launch.env_copies);
        let mut maker = make_maker(&spec, threads)?.with_copies(copies);
        let env = maker.for_training(plan.launch.n_envs, if spec == eval_spec { plan.eval_lanes() } else { 0 })?;
        let mut trainer = plan.trainer(env, |plan, setup, env| plan.build(entry, setup, Some(env)).map(wrap))?;
        trainer = match plan.eval_lanes() {
            0 => trainer,
            lanes if spec != eval_spec => {
                let mut maker = Maker::new(&eval_spec, threads).with_copies(copies);
                let in_context = |cause| Error::Setting(format!("the evaluation environment cannot be used: {cause}"));
                let env = maker.for_evaluation(lanes).map_err(in_context)?;
                let expected = "the training one, as only one copy can exist at a time";
                check::require("eval_env", "another", maker.copies() != Copies::Single, expected)?;
                trainer.evaluate_on(env).map_err(in_context)?
            }
            _ if maker.copies() == Copies::Single => trainer
                .evaluate_between_episodes()
                .with_notices(["evaluation borrows the training environment between episodes".into()]),
            lanes => trainer.evaluate_on(maker.for_evaluation(lanes)?)?,
        };
        plan.finish(trainer.with_notices(maker.take_notices()))
    }

    /// As [`prepare`](Self::prepare), on your own environment, which `make` builds with the given number of lanes.
    ///
    /// The job's `env` then only names it in files and reports, and picks the preset.
    pub fn prepare_on<V: VecEnv + 'static>(&self, make: impl FnMut(usize) -> Result<V>) -> Result<Prepared> {
        let (entry, plan) = self.plan()?;
        plan.train_on(make, |plan, setup, env| plan.build(entry, setup, Some(env)).map(as_agent))
    }

    /// As [`prepare_on`](Self::prepare_on), with the agent that `build` makes.
    ///
    /// The job's `algorithm` then only names it, and its settings are those that every run has.
    pub fn prepare_agent<V: VecEnv + 'static, A: Agent, E: Into<Error>>(
        &self,
        make: impl FnMut(usize) -> Result<V>,
        build: impl FnOnce(Setup) -> Result<A, E>,
    ) -> Result<Prepared> {
        let plan = Plan::new(self)?;
        plan.check_keys(&Table::new())?;
        plan.train_on(make, |_, setup, _| build(setup).map_err(Into::into))
    }

    /// The environment alone, with its notices: the lanes for training or, if `episodes` are given, for playing those.
    #[doc(hidden)]
    pub fn make_env(
        &self,
        make_maker: impl FnOnce(&EnvSpec, usize) -> Result<Maker>,
        episodes: Option<usize>,
    ) -> Result<(Box<dyn VecEnv>, Vec<String>)> {
        let plan = Plan::new(self)?;
        let mut maker = make_maker(&self.env_spec()?, plan.threads()?)?.with_copies(plan.launch.env_copies);
        let env = match episodes {
            Some(episodes) => maker.for_evaluation(episodes.clamp(1, Self::EVALUATION_LANES))?,
            None => maker.for_training(plan.launch.n_envs, 0)?,
        };
        Ok((env, maker.take_notices()))
    }

    /// The agent alone, for `n_envs` lanes with these spaces, and every resolved setting. Its buffer must fit `steps`.
    pub fn build_agent(&self, spaces: &Spaces) -> Result<(Box<dyn Tunable>, Table)> {
        let (entry, mut plan) = self.plan()?;
        let mut setup = plan.setup(spaces, plan.launch.n_envs)?;
        setup.buffered_steps = usize::try_from(plan.run.steps).unwrap_or(usize::MAX);
        Ok((plan.build(entry, setup, None)?, plan.resolved))
    }

    /// A [`Coach`] for `n_envs` copies of a game with these spaces. It evaluates only if it is given an environment.
    pub fn prepare_coach(&self, spaces: &Spaces) -> Result<Prepared<Hosted>> {
        let (entry, mut plan) = self.plan()?;
        check::count("n_envs", plan.launch.n_envs, tallow_envs::MAX_LANES)?;
        let agent = plan.build(entry, plan.setup(spaces, plan.launch.n_envs)?, None)?;
        let coach = Coach::hosted(as_agent(agent), plan.launch.n_envs, plan.run.clone())?;
        plan.finish(coach)
    }
}
