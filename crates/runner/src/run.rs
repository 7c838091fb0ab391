use std::any::Any;
use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use tallow_core::{Agent, Archive, EnvSpec, Episode, Metrics, Persist, Policy, Progress, Result, mean_and_variance};

use crate::clock::Clock;
use crate::{Ending, RunFolder, RunSettings, Summary};

const RECENT_EPISODES: usize = 100;

/// A run in progress, as observers see it.
pub struct Run {
    /// Scalars for this step. If any are recorded, they become a row of the logs.
    pub row: Metrics,
    pub(crate) agent: Box<dyn Agent>,
    pub(crate) settings: RunSettings,
    pub(crate) env: EnvSpec,
    pub(crate) folder: Option<RunFolder>,
    pub(crate) progress: Progress,
    pub(crate) ending: Option<Ending>,
    pub(crate) history: History,
    pub(crate) best_policy: Vec<u8>,
    pub(crate) restarted_episodes: bool,
    /// The time in the loop, less evaluation.
    pub(crate) clock: Clock,
}

tallow_core::brief_debug!(Run, |this| settings: this.settings, progress: this.progress);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct History {
    pub recent: VecDeque<Episode>,
    pub episodes: u64,
    pub train_seconds: f64,
    pub last_return: Option<f64>,
    /// The best evaluation's mean return and step.
    pub best: Option<(f64, u64)>,
    /// The length that `Trainer::extend` gave the run, which outranks a shorter one in the settings.
    pub extended_to: u64,
}

impl Run {
    pub(crate) fn new(agent: Box<dyn Agent>, settings: RunSettings) -> Self {
        Self {
            agent,
            row: Metrics::default(),
            progress: Progress::start(settings.steps),
            settings,
            env: EnvSpec::default(),
            folder: None,
            ending: None,
            history: History::default(),
            best_policy: Vec::new(),
            restarted_episodes: false,
            clock: Clock::default(),
        }
    }

    /// The settings.
    pub fn settings(&self) -> &RunSettings {
        &self.settings
    }

    /// The policy learned so far.
    pub fn policy(&mut self) -> &mut dyn Policy {
        self.agent.policy()
    }

    /// The agent, if it is an `A`.
    pub fn agent<A: Agent>(&mut self) -> Option<&mut A> {
        (&mut *self.agent as &mut dyn Any).downcast_mut()
    }

    /// How far the run has come.
    pub fn progress(&self) -> Progress {
        self.progress
    }

    /// The last 100 training episodes, oldest first.
    pub fn recent_episodes(&self) -> impl ExactSizeIterator<Item = &Episode> + Clone {
        self.history.recent.iter()
    }

    /// The contents of the best evaluated policy's file, if there has been an evaluation.
    pub fn best_policy(&self) -> Option<&[u8]> {
        self.history.best.map(|_| &self.best_policy[..])
    }

    /// Whether resuming had to start new episodes, because the environment cannot save its state.
    pub fn restarted_episodes(&self) -> bool {
        self.restarted_episodes
    }

    /// Whether periodic work is due: on crossing a multiple of `interval`, and at the end. Never, if it is 0.
    pub fn is_due(&self, interval: u64) -> bool {
        self.progress.crossed(interval) || (interval != 0 && self.ending.is_some())
    }

    /// Ends the run after this step.
    pub fn stop(&mut self) {
        self.ending.get_or_insert(Ending::Stopped);
    }

    /// What has been achieved so far.
    pub fn summary(&self) -> Summary {
        let History { recent, episodes, last_return, best, .. } = &self.history;
        Summary {
            ending: self.ending,
            env_steps: self.progress.env_steps,
            updates: self.agent.updates(),
            episodes: *episodes,
            train_seconds: self.clock.seconds(),
            recent_return: (!recent.is_empty()).then(|| self.recent_return()),
            mean_return: *last_return,
            best_return: best.map(|(score, _)| score),
            best_env_steps: best.map(|(_, step)| step),
        }
    }

    fn recent_return(&self) -> f64 {
        mean_and_variance(self.recent_episodes().map(|episode| episode.total_reward)).0
    }

    pub(crate) fn plan(&mut self, steps: u64) {
        (self.settings.steps, self.progress.total_steps) = (steps, steps);
    }

    pub(crate) fn policy_file(&mut self) -> Result<Vec<u8>> {
        self.agent.policy().to_bytes(&self.env)
    }

    /// Replaces a file in the run's folder, if it has one.
    pub(crate) fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.folder.as_ref().map_or(Ok(()), |folder| folder.write(name, bytes))
    }

    pub(crate) fn record(&mut self, episodes: &[Episode]) {
        let History { recent, episodes: count, .. } = &mut self.history;
        *count = count.saturating_add(episodes.len() as u64);
        recent.extend(episodes);
        recent.drain(..recent.len().saturating_sub(RECENT_EPISODES));
        if recent.len() == RECENT_EPISODES && self.settings.stop_return.is_some_and(|goal| self.recent_return() >= goal)
        {
            self.stop();
        }
    }
}

impl Persist for Run {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        archive.expect("environment", &self.env.name)?;
        archive.expect("environment arguments", &serde_json::json!(self.env.args).to_string())?;
        archive.expect("seed", &self.settings.seed)?;
        archive.value("environment steps", &mut self.progress.env_steps)?;
        archive.value("ending", &mut self.ending)?;
        self.history.train_seconds = self.clock.seconds();
        archive.description("history", &mut self.history)?;
        if archive.is_restoring() {
            self.clock = Clock::at(self.history.train_seconds);
        }
        archive.vec("best policy", &mut self.best_policy)?;
        self.agent.persist(archive)
    }
}
