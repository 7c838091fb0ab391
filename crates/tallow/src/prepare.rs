//! From a job to a trainer.

use std::path::Path;

use tallow_algorithms::{Setup, Tunable};
use tallow_core::{Agent, EnvSpec, Error, Result, Spaces, VecEnv, check};
use tallow_envs::{Copies, Maker};
use tallow_runner::{Coach, Hosted, RunFolder, Stepped, Trainer};
use toml::Table;

use crate::plan::{Plan, Source};
use crate::{AlgorithmEntry, Choice, Job, LaunchSettings, origin};

/// A job that has passed every check.
#[non_exhaustive]
pub struct Prepared<W = Stepped> {
    /// The trainer, not yet in any folder.
    pub trainer: Trainer<W>,
    /// Every resolved setting, as `config.toml` holds them.
    pub config: Table,
    /// The algorithm that `auto` has come to, and why; `None` if the job named one.
    pub choice: Option<Choice>,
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

/// A maker that will then be asked for `eval_lanes` more.
struct Training<'a> {
    maker: &'a mut Maker,
    eval_lanes: usize,
}

impl Source for Training<'_> {
    type Env = Box<dyn VecEnv>;

    fn make(&mut self, lanes: usize) -> Result<Self::Env> {
        self.maker.for_training(lanes, self.eval_lanes)
    }

    fn afford(&mut self, wanted: usize) -> Result<usize> {
        self.maker.affordable(wanted, self.eval_lanes)
    }
}

/// Prepares `plan` on `env`, and has `make` build the environment for evaluation.
fn train_on<V: VecEnv + 'static, A: Agent>(
    mut plan: Plan,
    env: V,
    mut make: impl FnMut(usize) -> Result<V>,
    build: impl FnOnce(&mut Plan, Setup, &mut dyn VecEnv) -> Result<A>,
) -> Result<Prepared> {
    let mut trainer = plan.trainer(env, build)?;
    if plan.eval_lanes() > 0 {
        trainer = trainer.evaluate_on(make(plan.eval_lanes())?)?;
    }
    plan.finish(trainer)
}

fn as_agent(agent: Box<dyn Tunable>) -> Box<dyn Agent> {
    agent
}

impl Job {
    /// Checks the names of the algorithm, the preset and each setting, and the settings' types. It builds nothing.
    pub fn check(&self) -> Result<()> {
        Plan::checked(self).map(drop)
    }

    /// What it would run on, once it has passed that [`check`](Self::check).
    pub fn launch(&self) -> Result<LaunchSettings> {
        Plan::checked(self).map(|plan| plan.launch)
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
        let job = self.adapted_as_its_origin();
        let mut plan = Plan::checked(&job)?;
        let (spec, eval_spec, threads, copies) =
            (job.env_spec()?, job.eval_env_spec()?, plan.threads()?, plan.launch.env_copies);
        let mut maker = make_maker(&spec, threads)?.with_copies(copies);
        let eval_lanes = if spec == eval_spec { plan.eval_lanes() } else { 0 };
        let env = plan.open(&mut Training { maker: &mut maker, eval_lanes })?;
        let mut trainer = plan.trainer(env, |plan, setup, env| plan.build(setup, Some(env)).map(wrap))?;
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
    pub fn prepare_on<V: VecEnv + 'static>(&self, mut make: impl FnMut(usize) -> Result<V>) -> Result<Prepared> {
        let mut plan = Plan::checked(self)?;
        let env = plan.open(&mut make)?;
        train_on(plan, env, make, |plan, setup, env| plan.build(setup, Some(env)).map(as_agent))
    }

    /// As [`prepare_on`](Self::prepare_on), with the agent that `build` makes.
    ///
    /// The job's `algorithm` then only names it, and its settings are those that every run has.
    pub fn prepare_agent<V: VecEnv + 'static, A: Agent, E: Into<Error>>(
        &self,
        mut make: impl FnMut(usize) -> Result<V>,
        build: impl FnOnce(Setup) -> Result<A, E>,
    ) -> Result<Prepared> {
        let plan = Plan::new(self)?;
        plan.check_keys(&Table::new())?;
        if self.from.is_some() || self.demos.is_some() {
            return Err(Error::Setting("`from` and `demos` need one of the built-in algorithms".into()));
        }
        let env = make(plan.launch.n_envs)?;
        train_on(plan, env, make, |_, setup, _| build(setup).map_err(Into::into))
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
        let mut plan = Plan::checked(self)?;
        plan.choose(spaces)?;
        let mut setup = plan.setup(spaces, plan.launch.n_envs)?;
        setup.buffered_steps = usize::try_from(plan.run.steps).unwrap_or(usize::MAX);
        Ok((plan.build(setup, None)?, plan.resolved))
    }

    /// The settings that suit its agent once that has cloned demonstrations, as a job with `demos` gets them.
    #[doc(hidden)]
    pub fn settings_after_cloning(&self, spaces: &Spaces) -> Result<Table> {
        let (entry, steps) = (AlgorithmEntry::named(&self.algorithm)?, Plan::new(self)?.run.steps);
        Ok(origin::gentle(&(entry.resolve)(&entry.defaults(spaces)?, &self.settings)?, steps, None, true))
    }

    /// A [`Coach`] for `n_envs` copies of a game with these spaces. It evaluates only if it is given an environment.
    pub fn prepare_coach(&self, spaces: &Spaces) -> Result<Prepared<Hosted>> {
        let mut plan = Plan::checked(self)?;
        plan.choose(spaces)?;
        check::count("n_envs", plan.launch.n_envs, tallow_envs::MAX_LANES)?;
        let agent = plan.build(plan.setup(spaces, plan.launch.n_envs)?, None)?;
        let coach = Coach::hosted(as_agent(agent), plan.launch.n_envs, plan.run.clone())?;
        plan.finish(coach)
    }
}
