//! An agent that a trainer and Python both hold, so that a callback can use it between steps.

use std::sync::{Arc, Mutex, MutexGuard};

use pyo3::Python;
use tallow::algorithms::Tunable;
use tallow::{Agent, Archive, EnvSpec, Error, Metrics, Obs, Persist, Policy, Progress, Result, Rng, Spaces, Steps};
use tallow_core::Episode;

use crate::lock;
use crate::signals::Lookout;

/// Unless a row of the logs is due, an update is logged once in this many steps, for any callback that looks.
const LOG_EVERY: u64 = 256;

pub struct State {
    pub agent: Box<dyn Tunable>,
    /// Python's own count, which `learn` may set back.
    pub progress: Progress,
    /// Whether the update after a rollout waits for Python, whose callbacks come first.
    pub defers: bool,
    pub owes_update: bool,
    /// The latest step's actions, and the episodes that it finished.
    pub actions: Vec<f32>,
    pub finished: Vec<(Episode, Metrics)>,
    logged_at: Option<u64>,
    lookout: Arc<Lookout>,
}

impl State {
    pub fn swap(&mut self, other: &mut Self) {
        std::mem::swap(&mut self.agent, &mut other.agent);
        std::mem::swap(&mut self.lookout, &mut other.lookout);
    }

    /// Does the update that is owed, while other Python threads run.
    pub fn settle(&mut self, py: Python<'_>) -> Result<()> {
        if !std::mem::take(&mut self.owes_update) {
            return Ok(());
        }
        self.train(self.progress, |agent, progress| py.detach(|| agent.update(progress)))
    }

    /// Runs an `update`, which Ctrl-C cuts short if it is a long one.
    fn train(
        &mut self,
        mut progress: Progress,
        update: impl FnOnce(&mut dyn Tunable, Progress) -> Result<()>,
    ) -> Result<()> {
        if self.defers && self.logged_at.is_none_or(|step| step.abs_diff(progress.env_steps) >= LOG_EVERY) {
            progress.report_at = progress.env_steps;
        }
        let updates = self.agent.updates();
        self.lookout.restart();
        let outcome = update(&mut *self.agent, progress);
        if progress.report_at == progress.env_steps && self.agent.updates() > updates {
            self.logged_at = Some(progress.env_steps);
        }
        match outcome {
            // Python runs the signal's handler next.
            Err(Error::Interrupted) => Ok(()),
            outcome => outcome,
        }
    }
}

#[derive(Clone)]
pub struct Shared {
    pub spaces: Spaces,
    state: Arc<Mutex<State>>,
    lookout: Arc<Lookout>,
}

impl Shared {
    pub fn new(mut agent: Box<dyn Tunable>, defers: bool) -> Self {
        let (spaces, lookout) = (agent.policy().spaces().clone(), Arc::new(Lookout::new()));
        let watching = lookout.clone();
        agent.interrupt_by(Arc::new(move || watching.check().is_err()));
        let state = State {
            agent,
            progress: Progress::start(0),
            defers,
            owes_update: false,
            actions: Vec::new(),
            finished: Vec::new(),
            logged_at: None,
            lookout,
        };
        Self { spaces, state: Arc::new(Mutex::new(state)), lookout: Arc::new(Lookout::new()) }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.try_lock().unwrap_or_else(|_| Python::attach(|py| lock(py, &self.state)))
    }
}

impl Agent for Shared {
    fn policy(&mut self) -> &mut dyn Policy {
        self
    }

    fn explore(&mut self, obs: Obs<'_>, progress: Progress, actions: &mut [f32]) -> Result<()> {
        let state = &mut *self.state();
        state.agent.explore(obs, if state.defers { state.progress } else { progress }, actions)
    }

    fn can_update_ahead(&self) -> bool {
        self.state().agent.can_update_ahead()
    }

    /// The interpreter has been released for this.
    fn update_ahead(&mut self, mut progress: Progress) -> Result<()> {
        let state = &mut *self.state();
        if state.defers {
            let lanes = progress.env_steps - progress.previous_steps;
            progress = state.progress;
            progress.advance(lanes as usize);
        }
        state.train(progress, |agent, progress| agent.update_ahead(progress))
    }

    fn learn(&mut self, steps: &Steps<'_>, progress: Progress) -> Result<()> {
        let state = &mut *self.state();
        state.agent.record(steps)?;
        steps.action.clone_into(&mut state.actions);
        let mut reports = steps.reports.iter().peekable();
        let mut report = |lane| reports.next_if(|(own, _)| *own == lane).map(|(_, report)| report.clone());
        state.finished.clear();
        state.finished.extend(steps.episodes()?.iter().map(|end| (*end, report(end.lane).unwrap_or_default())));

        if state.defers {
            state.progress.advance(steps.reward.len())
        } else {
            state.progress = progress
        }
        state.owes_update = state.agent.ends_rollout();
        match (state.owes_update, state.defers) {
            (false, _) => state.agent.update(state.progress),
            (true, false) => Python::attach(|py| state.settle(py)),
            (true, true) => Ok(()),
        }
    }

    fn finish(&mut self, progress: Progress) -> Result<()> {
        self.state().agent.finish(progress)
    }

    fn review(&mut self, judge: tallow_core::Judge<'_>) -> Result<()> {
        self.state().agent.review(judge)
    }

    fn truncate_episodes(&mut self) -> Result<()> {
        self.state().agent.truncate_episodes()
    }

    fn updates(&self) -> u64 {
        self.state().agent.updates()
    }

    fn report(&mut self, row: &mut Metrics) {
        self.state().agent.report(row);
    }
}

impl Persist for Shared {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        self.state().agent.persist(archive)
    }
}

impl Policy for Shared {
    fn spaces(&self) -> &Spaces {
        &self.spaces
    }

    /// Only an evaluation acts through this, and Ctrl-C ends that.
    fn act(&mut self, obs: Obs<'_>, actions: &mut [f32]) -> Result<()> {
        self.lookout.check()?;
        self.state().agent.policy().act(obs, actions)
    }

    fn sample(&mut self, obs: Obs<'_>, rng: &mut Rng, actions: &mut [f32]) -> Result<()> {
        self.lookout.check()?;
        self.state().agent.policy().sample(obs, rng, actions)
    }

    fn begin_episodes(&mut self, lanes: &[usize]) {
        self.state().agent.policy().begin_episodes(lanes);
    }

    fn to_bytes(&self, env: &EnvSpec) -> Result<Vec<u8>> {
        self.state().agent.policy().to_bytes(env)
    }

    fn can_reopen(&self) -> bool {
        true
    }

    fn reopen(&self, bytes: &[u8]) -> Result<Box<dyn Policy>> {
        Ok(Box::new(crate::signals::Watched::new(self.state().agent.policy().reopen(bytes)?)))
    }
}
