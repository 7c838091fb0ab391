use std::any::Any;
use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use tallow_core::{
    Agent, Archive, EnvSpec, Episode, Error, Metrics, Persist, Policy, Progress, Result, mean_and_variance,
};

use crate::background::Pending;
use crate::clock::Clock;
use crate::evaluator::Standings;
use crate::reports::{Keys, MAX_KEYS, Reported};
use crate::stopping::Stops;
use crate::{Change, Ending, RunFolder, RunSettings, Summary};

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
    /// Whether the latest step finished an episode.
    pub(crate) episode_ended: bool,
    /// Every setting, if the trainer was told them, so that changes can be recorded.
    pub(crate) config: BTreeMap<String, serde_json::Value>,
    /// The settings that differ from the checkpoint's.
    pub(crate) changes: Vec<Change>,
    pub(crate) notices: Vec<String>,
    /// The time in the loop, less evaluation.
    pub(crate) clock: Clock,
}

tallow_core::brief_debug!(Run, |this| settings: this.settings, progress: this.progress);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct History {
    pub recent: VecDeque<Episode>,
    pub episodes: u64,
    /// The highest return of a training episode.
    pub highest_return: Option<f64>,
    /// The reports on the recent episodes, each with its episode's number.
    pub reports: VecDeque<(u64, Metrics)>,
    pub keys: Keys,
    pub train_seconds: f64,
    pub last_return: Option<f64>,
    /// The best evaluation's mean return and step.
    pub best: Option<(f64, u64)>,
    /// The length that `Trainer::extend` gave the run, which outranks a shorter one in the settings.
    pub extended_to: u64,
    /// The `stop_return` that the run has reached, which does not stop it again.
    pub reached: Option<f64>,
    pub stops: Stops,
    pub standings: Standings,
    pub restarts: Vec<u64>,
    pub changes: Vec<Change>,
    pub unsettled: Option<Unsettled>,
    pub pending: Option<Pending>,
}

/// What was left to do of the latest step when its evaluation was interrupted.
#[derive(Serialize, Deserialize)]
pub(crate) struct Unsettled {
    pub previous_steps: u64,
    pub was_stopped: bool,
    /// The row so far.
    pub row: SavedRow,
}

/// A row with each value's bits, as JSON has no NaN.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedRow(Vec<(String, u64)>);

impl SavedRow {
    pub fn of(row: &Metrics) -> Self {
        Self(row.iter().map(|(tag, value)| (tag.into(), value.to_bits())).collect())
    }

    pub fn open(self) -> Metrics {
        self.0.into_iter().map(|(tag, bits)| (tag, f64::from_bits(bits))).collect()
    }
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
            episode_ended: false,
            config: BTreeMap::new(),
            changes: Vec::new(),
            notices: Vec::new(),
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

    /// How it has ended, if it has.
    pub fn ending(&self) -> Option<Ending> {
        self.ending
    }

    /// The last 100 training episodes, oldest first.
    pub fn recent_episodes(&self) -> impl ExactSizeIterator<Item = &Episode> + Clone {
        self.history.recent.iter()
    }

    /// What the environment has said of those episodes.
    pub fn recent_reports(&self) -> Reported {
        let History { recent, reports, keys, .. } = &self.history;
        let mut means = Reported::of(reports.iter().map(|(_, report)| report), recent.len());
        means.success_rate = means.success_rate.or(keys.knows_success().then_some(0.0));
        means
    }

    /// The contents of the best evaluated policy's file, if there has been an evaluation.
    pub fn best_policy(&self) -> Option<&[u8]> {
        Some(&self.best_policy[..]).filter(|file| !file.is_empty())
    }

    /// Whether the episodes under way were ever lost, as when the environment's state could not be restored.
    pub fn restarted_episodes(&self) -> bool {
        !self.history.restarts.is_empty()
    }

    /// Takes what the user should be told, a line each. A [`ProgressBar`](crate::ProgressBar) prints them.
    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }

    /// The run's folder.
    pub fn folder(&self) -> Option<&RunFolder> {
        self.folder.as_ref()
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
        let History { recent, episodes, last_return, best, standings, restarts, changes, .. } = &self.history;
        let (last, best_score) = (standings.last.filter(|_| self.ending.is_some()), standings.best);
        Summary {
            ending: self.ending,
            stopped_by: self.history.stops.by.filter(|_| self.ending == Some(Ending::Stopped)),
            env_steps: self.progress.env_steps,
            updates: self.agent.updates(),
            episodes: *episodes,
            train_seconds: self.clock.seconds(),
            recent_return: (!recent.is_empty()).then(|| self.recent_return()),
            mean_return: last.map(|score| score.mean).or(*last_return),
            mean_return_error: last.and_then(|score| score.error),
            best_return: best_score.map(|score| score.mean).or(best.map(|(score, _)| score)),
            best_return_error: best_score.and_then(|score| score.error),
            best_env_steps: best.map(|(_, step)| step),
            success_rate: last.and_then(|score| score.success_rate),
            best_success_rate: best_score.and_then(|score| score.success_rate),
            scored_episodes: last.map_or(0, |score| score.episodes),
            cut_episodes: last.map_or(0, |score| score.cut_episodes),
            best_cut_episodes: best_score.map_or(0, |score| score.cut_episodes),
            findings: last.map_or(Vec::new(), |_| standings.findings.clone()),
            restarts: restarts.clone(),
            changes: changes.clone(),
        }
    }

    pub(crate) fn recent_return(&self) -> f64 {
        mean_and_variance(self.recent_episodes().map(|episode| episode.total_reward)).0
    }

    pub(crate) fn plan(&mut self, steps: u64) {
        (self.settings.steps, self.progress.total_steps) = (steps, steps);
        self.config.entry("steps".into()).and_modify(|planned| *planned = steps.into());
    }

    /// `None` for a policy that has no file.
    pub(crate) fn policy_file(&mut self) -> Result<Option<Vec<u8>>> {
        match self.agent.policy().to_bytes(&self.env) {
            Err(Error::Unsupported(_)) => Ok(None),
            file => file.map(Some),
        }
    }

    /// The policy in a `file` that this run has made, if it can be opened.
    pub(crate) fn reopen(&mut self, file: &[u8]) -> Result<Option<Box<dyn Policy>>> {
        let policy = self.agent.policy();
        (policy.can_reopen() && !file.is_empty()).then(|| policy.reopen(file)).transpose()
    }

    pub(crate) fn reopen_best(&mut self) -> Result<Option<Box<dyn Policy>>> {
        self.reopen(&self.best_policy.clone())
    }

    pub(crate) fn note(&mut self, change: Change) {
        self.notices.push(change.to_string());
        self.history.changes.push(change);
    }

    /// Has the agent treat the episodes under way as cut off.
    pub(crate) fn restart_episodes(&mut self) -> Result<()> {
        let env_steps = self.progress.env_steps;
        if env_steps > 0 && self.history.restarts.last() != Some(&env_steps) {
            self.history.restarts.push(env_steps);
            self.notices.push(format!(
                "the episodes under way at step {env_steps} cannot go on, so new ones start and those count as truncated"
            ));
        }
        self.agent.truncate_episodes()
    }

    /// Replaces a file in the run's folder, if it has one.
    pub(crate) fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.folder.as_ref().map_or(Ok(()), |folder| folder.write(name, bytes))
    }

    pub(crate) fn record(&mut self, episodes: &[Episode], new_reports: &[(usize, Metrics)]) {
        let History { recent, episodes: count, highest_return, reports, keys, .. } = &mut self.history;
        let (had_overflowed, mut numbered) = (keys.has_overflowed, episodes.iter().zip(*count..));
        for (lane, report) in new_reports {
            let number = numbered.find(|(episode, _)| episode.lane == *lane).map_or(*count, |(_, number)| number);
            reports.push_back((number, keys.admit(report)));
        }
        if keys.has_overflowed && !had_overflowed {
            self.notices.push(format!("the environment reports over {MAX_KEYS} numbers; only the first are logged"));
        }
        *count = count.saturating_add(episodes.len() as u64);
        reports.drain(..reports.partition_point(|(number, _)| count.saturating_sub(*number) > RECENT_EPISODES as u64));
        *highest_return = episodes.iter().map(|episode| episode.total_reward).chain(*highest_return).reduce(f64::max);
        recent.extend(episodes);
        recent.drain(..recent.len().saturating_sub(RECENT_EPISODES));
        if recent.len() == RECENT_EPISODES {
            self.stop_on_return();
        }
    }
}

impl Persist for Run {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        let mut saved = self.config.clone();
        archive.description("settings", &mut saved)?;
        let changed = saved.into_iter().filter_map(|(key, from)| {
            let to = self.config.get(&key).filter(|to| **to != from)?.clone();
            Some(Change { env_steps: 0, key, from, to })
        });
        self.changes = changed.collect();
        archive.expect("environment", &self.env.name)?;
        archive.expect("environment arguments", &serde_json::json!(self.env.args).to_string())?;
        archive.expect_description("wrappers", &self.env.wrappers)?;
        archive.expect("seed", &self.settings.seed)?;
        archive.value("environment steps", &mut self.progress.env_steps)?;
        archive.value("ending", &mut self.ending)?;
        self.history.train_seconds = self.clock.seconds();
        archive.description("history", &mut self.history)?;
        if archive.is_restoring() {
            self.clock = Clock::at(self.history.train_seconds);
        }
        archive.vec("best policy", &mut self.best_policy)?;
        self.history.pending.iter_mut().try_for_each(|pending| archive.vec("pending policy", &mut pending.policy))?;
        self.agent.persist(archive)
    }
}
