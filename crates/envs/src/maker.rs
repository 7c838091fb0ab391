use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tallow_core::{EnvSpec, Error, Result, VecEnv, check};

use crate::python::{Source, find_copies};
use crate::{MAX_LANES, PythonEnv, registry};

/// The most lanes of an environment that needs a process for each.
const MAX_PROCESSES: usize = 256;
/// The most that it gets unasked.
const AFFORDABLE_PROCESSES: usize = 4;

/// How copies of a Python environment can exist together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Copies {
    /// A short trial finds out.
    #[default]
    Auto,
    /// They are independent, so several may share a process.
    Shared,
    /// Each needs a process of its own.
    Separate,
    /// Only one can exist at all.
    Single,
}

/// Makes `lanes` copies of a native, `gym:` or `atari:` environment, on up to `threads` threads or processes.
///
/// A native one has its time limit, which the argument `max_episode_steps` changes. `Pendulum-v1` also takes `g`.
/// Python copies that are not independent have a process each, whatever `threads` says.
pub fn make(spec: &EnvSpec, lanes: usize, threads: usize) -> Result<Box<dyn VecEnv>> {
    Maker::new(spec, threads).for_training(lanes, 0)
}

/// Makes an environment for training and for evaluation, in the way that its copies can exist together.
pub struct Maker {
    source: Source,
    threads: usize,
    copies: Copies,
    /// Why there can be only one copy.
    obstacle: String,
    notices: Vec<String>,
    /// An environment that was made elsewhere, until it is taken.
    given: Option<Box<dyn VecEnv>>,
}

impl Maker {
    /// A maker that uses up to `threads` threads or processes.
    pub fn new(spec: &EnvSpec, threads: usize) -> Self {
        let copies = if spec.name.starts_with("gym:") { Copies::Auto } else { Copies::Shared };
        let obstacle = "`env_copies` says so".into();
        Self { source: Source::new(spec), threads: threads.max(1), copies, obstacle, notices: Vec::new(), given: None }
    }

    /// A maker that has only this environment to give, and these `notices` of it.
    pub fn of(env: Box<dyn VecEnv>, notices: Vec<String>) -> Self {
        Self { given: Some(env), notices, copies: Copies::Single, ..Self::new(&EnvSpec::default(), 1) }
    }

    /// Has workers make each lane with a pickled function, given in hexadecimal.
    #[doc(hidden)]
    #[must_use]
    pub fn with_factory(mut self, factory: String) -> Self {
        self.source.factory = Some(factory);
        self
    }

    /// Takes the user's word for how copies can exist, in place of a trial.
    #[must_use]
    pub fn with_copies(self, copies: Copies) -> Self {
        if copies == Copies::Auto { self } else { Self { copies, ..self } }
    }

    /// Adds the arguments that a policy file has `stored`, if it names the same environment.
    ///
    /// They are not trusted: one that would have Python import a module is refused.
    #[must_use]
    pub fn inheriting(mut self, stored: &EnvSpec) -> Self {
        let spec = &mut self.source.spec;
        (spec.seed, spec.adapt, spec.masks_in_info) = (stored.seed, stored.adapt, stored.masks_in_info);
        if spec.name.starts_with("gym:") {
            self.source.stored = Some(stored.clone());
        } else if spec.name == stored.name.strip_prefix("gym:").unwrap_or(&stored.name) {
            spec.args = stored.args.clone().into_iter().chain(std::mem::take(&mut spec.args)).collect();
        } else if !stored.args.is_empty() {
            self.notices.push("the policy was trained on another environment, whose arguments are not passed".into());
        }
        self
    }

    /// How many of the `wanted` lanes are fit to train on: one if no copy can exist, and few if each needs a process.
    pub fn affordable(&mut self, wanted: usize, eval_lanes: usize) -> Result<usize> {
        self.settle(&[wanted, eval_lanes])?;
        Ok(match self.copies {
            Copies::Single => 1,
            Copies::Separate => wanted.min(AFFORDABLE_PROCESSES),
            Copies::Auto | Copies::Shared => wanted,
        })
    }

    /// Makes `lanes` copies. `eval_lanes` says how many [`for_evaluation`](Self::for_evaluation) will be asked for.
    pub fn for_training(&mut self, lanes: usize, eval_lanes: usize) -> Result<Box<dyn VecEnv>> {
        check::count("n_envs", lanes, MAX_LANES)?;
        if let Some(env) = self.given.take() {
            return Ok(env);
        }
        self.settle(&[lanes, eval_lanes])?;
        let name = self.source.spec.name.escape_debug();
        if self.copies == Copies::Single && lanes > 1 {
            let obstacle = &self.obstacle;
            return Err(Error::Setting(format!(
                "`n_envs` must be 1, as only one {name} can exist at a time: {obstacle}"
            )));
        }
        let expected = format!("at most {MAX_PROCESSES}, as each copy of {name} needs a process of its own");
        check::require("n_envs", lanes, self.copies != Copies::Separate || lanes <= MAX_PROCESSES, expected)?;
        self.make(lanes)
    }

    /// Makes up to `lanes` copies: that many if they can share processes, and otherwise one.
    pub fn for_evaluation(&mut self, lanes: usize) -> Result<Box<dyn VecEnv>> {
        if let Some(env) = self.given.take() {
            return Ok(env);
        }
        self.settle(&[lanes])?;
        self.make(if self.copies == Copies::Shared { lanes } else { 1 })
    }

    /// How copies can exist, as far as is known.
    pub fn copies(&self) -> Copies {
        self.copies
    }

    /// Takes what the user should be told, a line each.
    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }

    /// Finds out how copies can exist, if these `groups` of lanes need more than one.
    fn settle(&mut self, groups: &[usize]) -> Result<()> {
        if self.copies != Copies::Auto || groups.iter().sum::<usize>() < 2 {
            return Ok(());
        }
        self.source.start_workers(groups.iter().map(|&lanes| lanes.min(self.threads)).sum())?;
        (self.copies, self.obstacle) = find_copies(&mut self.source)?;
        let name = self.source.spec.name.escape_debug();
        self.notices.extend(match self.copies {
            Copies::Separate => {
                Some(format!("copies of {name} are not independent or not repeatable, so each has its own process"))
            }
            Copies::Single => Some(format!("only one {name} can exist at a time ({})", self.obstacle)),
            _ => None,
        });
        Ok(())
    }

    fn make(&mut self, lanes: usize) -> Result<Box<dyn VecEnv>> {
        let EnvSpec { name, wrappers, .. } = &self.source.spec;
        let is_wrappable = wrappers.is_empty() || name.starts_with("gym:");
        check::require("env", name.escape_debug(), is_wrappable, "a `gym:` one if it is to have wrappers")?;
        if !PythonEnv::handles(&self.source.spec.name) {
            return registry::make(&self.source.spec, lanes, self.threads);
        }
        let workers = if self.copies == Copies::Shared { self.threads } else { lanes };
        let env = PythonEnv::from_source(&mut self.source, lanes, workers)?;
        let new: Vec<_> = env.notices().iter().filter(|notice| !self.notices.contains(notice)).cloned().collect();
        self.notices.extend(new);
        Ok(Box::new(env))
    }
}
