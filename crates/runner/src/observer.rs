use std::any::Any;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tallow_core::{Agent, Archive, EnvSpec, Episode, Metrics, Persist, Policy, Progress, Result, mean_and_variance};

use crate::{Ending, RunFolder, RunSettings, Summary};

const RECENT_EPISODES: usize = 100;

/// Watches a run, and may add to its logs or stop it.
///
/// A closure `FnMut(&mut Run) -> Result<()>` is an observer.
#[doc(alias = "callback")]
pub trait Observer: Send {
    /// Runs once before the first step, after any checkpoint has been restored.
    fn start(&mut self, _run: &mut Run) -> Result<()> {
        Ok(())
    }

    /// Runs after each vector step and the learning that followed it.
    fn after_step(&mut self, run: &mut Run) -> Result<()>;

    /// Runs after each row of the logs is complete, with the agent's and the evaluation's scalars in [`Run::row`].
    fn after_row(&mut self, _run: &Run) -> Result<()> {
        Ok(())
    }

    /// Runs once when the run has ended or been interrupted.
    fn finish(&mut self, _run: &mut Run) -> Result<()> {
        Ok(())
    }

    /// Saves or restores whatever must carry over when the run is resumed.
    fn persist(&mut self, _archive: &mut Archive<'_>) -> Result<()> {
        Ok(())
    }
}

impl<F: FnMut(&mut Run) -> Result<()> + Send> Observer for F {
    fn after_step(&mut self, run: &mut Run) -> Result<()> {
        self(run)
    }
}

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
    /// When `history.train_seconds` was last brought up to date.
    pub(crate) clock: Instant,
}

tallow_core::brief_debug!(Run, |this| settings: this.settings, progress: this.progress);

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct History {
    pub recent: VecDeque<Episode>,
    pub episodes: u64,
    pub train_seconds: f64,
    pub last_return: Option<f64>,
    /// The best evaluation's mean return and step.
    pub best: Option<(f64, u64)>,
}

impl Run {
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
        let mut agent: &mut dyn Any = &mut *self.agent;
        if agent.is::<Box<dyn Agent>>() {
            agent = &mut **agent.downcast_mut::<Box<dyn Agent>>()?;
        }
        agent.downcast_mut()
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
            train_seconds: self.train_seconds(),
            recent_return: (!recent.is_empty()).then(|| self.recent_return()),
            mean_return: *last_return,
            best_return: best.map(|(score, _)| score),
            best_env_steps: best.map(|(_, step)| step),
        }
    }

    fn recent_return(&self) -> f64 {
        mean_and_variance(self.recent_episodes().map(|episode| episode.total_reward)).0
    }

    fn train_seconds(&self) -> f64 {
        self.history.train_seconds + self.clock.elapsed().as_secs_f64()
    }

    /// Leaves `time` out of the training time.
    pub(crate) fn discount_time(&mut self, time: Duration) {
        self.history.train_seconds -= time.as_secs_f64();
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
        (self.history.train_seconds, self.clock) = (self.train_seconds(), Instant::now());
        archive.value("history", &mut self.history)?;
        archive.vec("best policy", &mut self.best_policy)?;
        self.agent.persist(archive)
    }
}
