//! From a job to a trainer.

use std::path::Path;

use tallow_algorithms::Setup;
use tallow_core::{Agent, Error, Result, Spaces, VecEnv, check};
use tallow_runner::{Coach, Hosted, RunFolder, RunSettings, Stepped, Trainer};
use toml::Table;

use crate::settings::{apply, to_table};
use crate::{AlgorithmEntry, Job, LaunchSettings, presets};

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

/// A job that has passed every check.
#[derive(Debug)]
#[non_exhaustive]
pub struct Prepared<W = Stepped> {
    /// The trainer, not yet in any folder.
    pub trainer: Trainer<W>,
    /// Every resolved setting, as `config.toml` holds them.
    pub config: Table,
}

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
        overrides.extend(job.settings.clone());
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
        let candidates = known().filter(|known| synonym.is_none_or(|(_, own)| own == known));
        Err(check::unknown(&format!("{} setting", self.job.algorithm), key, candidates))
    }

    fn setup(&self, spaces: &Spaces, lanes: usize) -> Result<Setup> {
        let backend = self.launch.backend()?.with_pool(crate::Pool::new(self.threads()?));
        Ok(Setup::for_spaces(spaces, lanes, self.run.seed).with_backend(backend).with_modules(self.job.modules.clone()))
    }

    fn build(&mut self, entry: &AlgorithmEntry, setup: Setup) -> Result<Box<dyn Agent>> {
        let defaults = entry.defaults(&setup.spaces)?;
        self.check_keys(&defaults)?;
        let (agent, settings) = (entry.build)(&defaults, &self.overrides, setup)?;
        self.resolved.extend(settings);
        Ok(agent)
    }

    fn train_on<V: VecEnv + 'static, A: Agent>(
        mut self,
        mut make: impl FnMut(usize) -> Result<V>,
        build: impl FnOnce(&mut Self, Setup) -> Result<A>,
    ) -> Result<Prepared> {
        let env = make(self.launch.n_envs)?;
        let setup = self.setup(env.spaces(), env.lanes())?;
        let mut trainer = Trainer::new(env, build(&mut self, setup)?, self.run.clone())?;
        if self.run.eval_freq != 0 {
            trainer = trainer.evaluate_on(make(self.run.eval_episodes.min(Job::EVALUATION_LANES))?)?;
        }
        self.finish(trainer)
    }

    fn finish<W>(self, trainer: Trainer<W>) -> Result<Prepared<W>> {
        let Job { algorithm, env, env_args, .. } = self.job;
        let mut config =
            Table::from_iter([("algorithm".into(), algorithm.as_str().into()), ("env".into(), env.as_str().into())]);
        config.extend(self.resolved);
        config.insert("env_args".into(), env_args.clone().into());
        Ok(Prepared { trainer: trainer.with_env_spec(self.job.env_spec()?), config })
    }
}

impl Job {
    /// Resolves and checks every setting, and builds the environments and the agent.
    pub fn prepare(&self) -> Result<Prepared> {
        AlgorithmEntry::named(&self.algorithm)?;
        let (spec, threads) = (self.env_spec()?, Plan::new(self)?.threads()?);
        self.prepare_on(|lanes| tallow_envs::make(&spec, lanes, threads))
    }

    /// As [`prepare`](Self::prepare), on your own environment, which `make` builds with the given number of lanes.
    ///
    /// The job's `env` then only names it in files and reports, and picks the preset.
    pub fn prepare_on<V: VecEnv + 'static>(&self, make: impl FnMut(usize) -> Result<V>) -> Result<Prepared> {
        let entry = AlgorithmEntry::named(&self.algorithm)?;
        Plan::new(self)?.train_on(make, |plan, setup| plan.build(entry, setup))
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
        plan.train_on(make, |_, setup| build(setup).map_err(Into::into))
    }

    /// A [`Coach`] for `n_envs` copies of a game with these spaces. It evaluates only if it is given an environment.
    pub fn prepare_coach(&self, spaces: &Spaces) -> Result<Prepared<Hosted>> {
        let (entry, mut plan) = (AlgorithmEntry::named(&self.algorithm)?, Plan::new(self)?);
        check::count("n_envs", plan.launch.n_envs, tallow_envs::MAX_LANES)?;
        let agent = plan.build(entry, plan.setup(spaces, plan.launch.n_envs)?)?;
        let coach = Coach::hosted(agent, plan.launch.n_envs, plan.run.clone())?;
        plan.finish(coach)
    }
}
