//! Some lanes of an environment, and the trainer that steps them for a learner.

use std::io::Cursor;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::Instant;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use tallow::envs::{Maker, PythonEnv};
use tallow::runner::checkpoint;
use tallow::{Auto, EnvSpec, Error, Job, RunSettings, Trainer, VecEnv};

use crate::agent::Shared;
use crate::error::Result;
use crate::guest::Verbs;
use crate::learner::Learner;

/// What a step came to, as flags.
const ENDS_EPISODE: u8 = 1;
const ENDS_ROLLOUT: u8 = 2;
const ENDS_RUN: u8 = 4;

/// Where lanes come from, if not from the environment's name.
#[derive(FromPyObject)]
enum Source {
    /// A worker in this process, and the number of its lanes.
    Guest(Py<PyDict>, usize),
    /// A pickled function that workers call.
    Factory(String),
}

fn maker(source: Option<Source>, job: &Job, spec: &EnvSpec, threads: usize) -> tallow::Result<Maker> {
    Ok(match source {
        Some(Source::Guest(methods, lanes)) => {
            let frees_updates = job.settings.get("device").is_none_or(|device| device.as_str() == Some("cpu"));
            let env = PythonEnv::of_guest(Box::new(Verbs { methods, frees_updates }), lanes)?;
            let notices = env.notices().to_vec();
            Maker::of(Box::new(env), notices)
        }
        Some(Source::Factory(factory)) => Maker::new(spec, threads).with_factory(factory),
        None => Maker::new(spec, threads),
    })
}

enum Holder {
    Bare(Box<dyn VecEnv>),
    Trainer(Box<Trainer>, Shared),
    Closed,
}

impl Holder {
    fn env(&mut self) -> tallow::Result<&mut dyn VecEnv> {
        match self {
            Self::Bare(env) => Ok(env),
            _ => Ok(self.trainer()?.env().0),
        }
    }

    fn trainer(&mut self) -> tallow::Result<&mut Trainer> {
        let Self::Trainer(trainer, _) = self else { return Err(Error::Input("the environment is closed".into())) };
        Ok(trainer)
    }

    fn break_episodes(&mut self) {
        self.trainer().into_iter().for_each(|trainer| *trainer.env().1 = false);
    }
}

#[pyclass(frozen, module = "tallow._native")]
pub struct Envs {
    holder: Mutex<Holder>,
    /// Whether stepping runs Python in this process, so that there is no point in releasing the interpreter.
    is_guest: bool,
    #[pyo3(get)]
    lanes: usize,
    #[pyo3(get)]
    spaces: String,
    #[pyo3(get)]
    notices: Vec<String>,
}

impl Envs {
    fn of(mut holder: Holder, is_guest: bool, notices: Vec<String>) -> Result<Self> {
        let env = holder.env()?;
        let (lanes, spaces) = (env.lanes(), serde_json::to_string(env.spaces())?);
        Ok(Self { holder: Mutex::new(holder), is_guest, lanes, spaces, notices })
    }

    fn holder(&self) -> tallow::Result<MutexGuard<'_, Holder>> {
        self.holder.try_lock().or_else(|cause| match cause {
            TryLockError::Poisoned(holder) => Ok(holder.into_inner()),
            TryLockError::WouldBlock => Err(Error::Input("the environment is in the middle of a step".into())),
        })
    }

    fn with<R: Send>(&self, py: Python<'_>, work: impl FnOnce(&mut Holder) -> tallow::Result<R> + Send) -> Result<R> {
        let holder = &mut *self.holder()?;
        Ok(if self.is_guest { work(holder)? } else { py.detach(|| work(holder))? })
    }

    /// Has `work` use the lanes, after which training starts new episodes.
    pub fn lend<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut dyn VecEnv) -> tallow::Result<R> + Send,
    ) -> Result<R> {
        self.with(py, |holder| {
            holder.break_episodes();
            work(holder.env()?)
        })
    }
}

#[pymethods]
impl Envs {
    /// The lanes that a config trains on or, given a number of `episodes`, those that play them.
    #[new]
    fn new(py: Python<'_>, config: &str, source: Option<Source>, episodes: Option<usize>) -> Result<Self> {
        let (job, is_guest) = (crate::job(config)?, matches!(source, Some(Source::Guest(..))));
        let (env, notices) =
            py.detach(|| job.make_env(|spec, threads| maker(source, &job, spec, threads), episodes))?;
        Self::of(Holder::Bare(env), is_guest, notices)
    }

    /// A whole run, as the program has it, and what `auto` has to say of its choice.
    #[staticmethod]
    fn for_run(
        py: Python<'_>,
        config: &str,
        source: Option<Source>,
        folder: PathBuf,
        resumes: bool,
    ) -> Result<(Self, Learner, Option<String>)> {
        let (job, is_guest) = (crate::job(config)?, matches!(source, Some(Source::Guest(..))));
        let job = if resumes { job.continuing(&folder)? } else { job };
        let mut kept = None;
        let (mut trainer, config, choice) = py.detach(|| {
            let share = |agent| kept.insert(Shared::new(agent, false)).clone();
            let prepared = job.prepare_with(|spec, threads| maker(source, &job, spec, threads), share)?;
            let (config, choice) = (prepared.config.clone(), prepared.choice.as_ref().map(ToString::to_string));
            let mut trainer = if resumes { prepared.resume_in(folder)? } else { prepared.start_in(folder)? };
            trainer.restore().map(|()| (trainer, config, choice))
        })?;
        let (shared, notices) = (kept.expect("a prepared job has an agent"), trainer.state().take_notices());
        shared.state().progress = trainer.progress();
        let learner = Learner { shared: shared.clone(), settings: serde_json::to_string(&config)? };
        Ok((Self::of(Holder::Trainer(trainer.into(), shared), is_guest, notices)?, learner, choice))
    }

    /// From now on, steps are for `learner`, which has taken `lifetime` in all. This ends any run, and frees its folder.
    fn attach(&self, py: Python<'_>, learner: &Learner, seed: u64, lifetime: u64) -> Result<()> {
        self.with(py, |holder| {
            tallow::runner::check_fit(&learner.shared, holder.env()?)?;
            let env = match std::mem::replace(holder, Holder::Closed) {
                Holder::Bare(env) => env,
                Holder::Trainer(trainer, _) => trainer.into_parts().env,
                Holder::Closed => return Ok(()),
            };
            let mut settings = RunSettings::new(u64::MAX, seed);
            (settings.eval_freq, settings.log_freq, settings.checkpoint_freq) = (0, 0, Auto::Fixed(0));
            let trainer = Trainer::new(env, learner.shared.clone(), settings)?.starting_at(lifetime, false);
            learner.shared.state().defers = true;
            *holder = Holder::Trainer(trainer.into(), learner.shared.clone());
            Ok(())
        })
    }

    /// Takes a step, and more until one ends something or these `seconds` have passed.
    fn step(&self, py: Python<'_>, seconds: f64) -> Result<u8> {
        let began = (seconds > 0.0).then(Instant::now);
        self.with(py, |holder| {
            loop {
                let goes_on = holder.trainer()?.step_in_haste()?;
                let Holder::Trainer(trainer, shared) = holder else { return Ok(ENDS_RUN) };
                if trainer.state().ending() == Some(tallow::Ending::Interrupted) {
                    return Err(Error::Interrupted);
                }
                let state = shared.state();
                let ends = (u8::from(!state.finished.is_empty()) * ENDS_EPISODE)
                    | (u8::from(state.owes_update) * ENDS_ROLLOUT)
                    | (u8::from(!goes_on) * ENDS_RUN);
                if ends != 0 || began.is_none_or(|began| began.elapsed().as_secs_f64() > seconds) {
                    return Ok(ends);
                }
            }
        })
    }

    #[getter]
    fn lifetime(&self) -> Result<u64> {
        Ok(self.holder()?.trainer()?.progress().env_steps)
    }

    #[getter]
    fn episodes_go_on(&self) -> Result<bool> {
        Ok(*self.holder()?.trainer()?.env().1)
    }

    /// Has the next step start new episodes, as something else has used the lanes.
    fn break_episodes(&self) -> Result<()> {
        Ok(self.holder().map(|mut holder| holder.break_episodes())?)
    }

    /// What each worker's lanes answer to a pickled function.
    fn call(&self, py: Python<'_>, function: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.with(py, |holder| {
            let workers = holder.env()?.as_any().and_then(|env| env.downcast_mut::<PythonEnv>());
            workers.ok_or_else(|| Error::Unsupported("this environment is no Python object".into()))?.call(function)
        })
    }

    /// The state of the episodes under way, if they can go on from it.
    fn save(&self, py: Python<'_>) -> Result<Option<Vec<u8>>> {
        self.with(py, |holder| {
            let (env, episodes_go_on) = holder.trainer()?.env();
            let (Some(state), mut file) = (env.saved_state().filter(|_| *episodes_go_on), Vec::new()) else {
                return Ok(None);
            };
            checkpoint::write_to(&mut file, |archive| state.persist(archive)).map(|()| Some(file))
        })
    }

    /// Takes up those episodes if they play here as they did there, and says whether they do.
    fn restore(&self, py: Python<'_>, file: &[u8]) -> Result<bool> {
        self.with(py, |holder| {
            let (env, episodes_go_on) = holder.trainer()?.env();
            let restore = |state: &mut dyn tallow::Persist| {
                checkpoint::read_from(Cursor::new(file), |archive| state.persist(archive))
            };
            *episodes_go_on = env.saved_state().is_some_and(|state| restore(state).is_ok());
            *episodes_go_on &= env.saved_state().is_some();
            Ok(*episodes_go_on)
        })
    }

    /// Ends a run after its next step.
    fn stop(&self) -> Result<()> {
        Ok(self.holder()?.trainer().map(|trainer| trainer.state().stop())?)
    }

    fn checkpoint(&self, py: Python<'_>) -> Result<()> {
        self.with(py, |holder| holder.trainer()?.checkpoint())
    }

    /// A run's summary, its best policy's file, and what is amiss with that policy.
    fn outcome(&self) -> Result<(String, Option<Vec<u8>>, Vec<String>)> {
        let mut holder = self.holder()?;
        let run = holder.trainer()?.state();
        let (summary, best) = (run.summary(), run.best_policy().map(Into::into));
        Ok((serde_json::to_string(&summary)?, best, summary.findings.iter().map(ToString::to_string).collect()))
    }

    /// The mean of each number that the environment has reported of the recent episodes.
    fn reported(&self) -> Result<std::collections::BTreeMap<String, f64>> {
        Ok(self.holder()?.trainer()?.state().recent_reports().info)
    }

    fn close(&self, py: Python<'_>) -> Result<()> {
        self.with(py, |holder| {
            *holder = Holder::Closed;
            Ok(())
        })
    }
}
