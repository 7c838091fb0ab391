use std::any::Any;

use crate::{EnvSpec, Error, Judge, Metrics, Obs, Persist, Result, Rng, Spaces, Steps};

/// Chooses actions. This is all that evaluation and deployment need.
pub trait Policy: Send {
    /// The spaces that the policy was made for.
    fn spaces(&self) -> &Spaces;

    /// Writes the best action for each row of `obs`, in the environment's units.
    fn act(&mut self, obs: Obs<'_>, actions: &mut [f32]) -> Result<()>;

    /// As [`act`](Self::act), drawing each action from the policy's distribution. One that has none plays its best.
    fn sample(&mut self, obs: Obs<'_>, _rng: &mut Rng, actions: &mut [f32]) -> Result<()> {
        self.act(obs, actions)
    }

    /// Says that these rows' next observations begin new episodes. A policy with memory forgets what they showed.
    ///
    /// A change in the number of rows does the same for all.
    fn begin_episodes(&mut self, _lanes: &[usize]) {}

    /// What it remembers of each row's episode, row after row. Zeros stand for an episode's start.
    fn memory(&self) -> Vec<f32> {
        Vec::new()
    }

    /// Takes on such a memory, for any number of rows. An empty one forgets everything.
    fn set_memory(&mut self, memory: &[f32]) -> Result<()> {
        crate::check::length("memory", memory.len(), 0)
    }

    /// The contents of a policy file that stands alone and names `env` as its environment.
    fn to_bytes(&self, _env: &EnvSpec) -> Result<Vec<u8>> {
        Err(Error::Unsupported("this policy cannot be saved, as it does not implement `Policy::to_bytes`".into()))
    }

    /// Whether it implements [`reopen`](Self::reopen).
    fn can_reopen(&self) -> bool {
        false
    }

    /// The policy of this kind whose file is `bytes`. It lets a run score its best policy once, at the end.
    fn reopen(&self, _bytes: &[u8]) -> Result<Box<dyn Policy>> {
        Err(Error::Unsupported("this policy does not implement `Policy::reopen`".into()))
    }

    /// As [`act`](Self::act), into a new vector.
    fn predict(&mut self, obs: Obs<'_>) -> Result<Vec<f32>> {
        let Spaces { obs: shown, action, .. } = self.spaces();
        let mut actions = vec![0.0; obs.len() / shown.width().max(1) * action.width()];
        self.act(obs, &mut actions).map(|()| actions)
    }
}

/// Explores and learns. This is all that the training loop knows of an algorithm.
///
/// Implement [`record`](Self::record) and [`update`](Self::update), or else [`learn`](Self::learn).
pub trait Agent: Any + Persist + Send {
    /// The policy learned so far. Using it does not affect training.
    fn policy(&mut self) -> &mut dyn Policy;

    /// Writes an exploring action for each lane, in the environment's units.
    fn explore(&mut self, obs: Obs<'_>, progress: Progress, actions: &mut [f32]) -> Result<()>;

    /// Whether the training that is due for the step under way can do without that step's result.
    fn can_update_ahead(&self) -> bool {
        false
    }

    /// If so, does it while the environment steps, which `progress` already counts. Nobody need call this.
    fn update_ahead(&mut self, _progress: Progress) -> Result<()> {
        Ok(())
    }

    /// Takes in the result of the last [`explore`](Self::explore). The steps' actions must be the ones that it wrote.
    fn record(&mut self, _steps: &Steps<'_>) -> Result<()> {
        Err(Error::Input("an agent must implement `learn`, or `record` and `update`".into()))
    }

    /// Does the training that is due after a vector step, which `progress` already counts.
    fn update(&mut self, _progress: Progress) -> Result<()> {
        Ok(())
    }

    /// Records a step, and then updates.
    fn learn(&mut self, steps: &Steps<'_>, progress: Progress) -> Result<()> {
        self.record(steps)?;
        self.update(progress)
    }

    /// Runs after the last planned step, so that the agent can learn from what it has not yet used.
    fn finish(&mut self, _progress: Progress) -> Result<()> {
        Ok(())
    }

    /// Looks back on the episodes that have ended, and may have the environment `judge` them by other goals.
    fn review(&mut self, _judge: Judge<'_>) -> Result<()> {
        Ok(())
    }

    /// Treats each lane's last step as truncated, because the environment is being reset.
    fn truncate_episodes(&mut self) -> Result<()>;

    /// The number of minibatches trained on.
    fn updates(&self) -> u64;

    /// Moves the scalars gathered since the last report into `row`.
    fn report(&mut self, row: &mut Metrics);
}

/// For an algorithm that is chosen at run time.
impl Agent for Box<dyn Agent> {
    fn policy(&mut self) -> &mut dyn Policy {
        (**self).policy()
    }

    fn explore(&mut self, obs: Obs<'_>, progress: Progress, actions: &mut [f32]) -> Result<()> {
        (**self).explore(obs, progress, actions)
    }

    fn can_update_ahead(&self) -> bool {
        (**self).can_update_ahead()
    }

    fn update_ahead(&mut self, progress: Progress) -> Result<()> {
        (**self).update_ahead(progress)
    }

    fn record(&mut self, steps: &Steps<'_>) -> Result<()> {
        (**self).record(steps)
    }

    fn update(&mut self, progress: Progress) -> Result<()> {
        (**self).update(progress)
    }

    fn learn(&mut self, steps: &Steps<'_>, progress: Progress) -> Result<()> {
        (**self).learn(steps, progress)
    }

    fn finish(&mut self, progress: Progress) -> Result<()> {
        (**self).finish(progress)
    }

    fn review(&mut self, judge: Judge<'_>) -> Result<()> {
        (**self).review(judge)
    }

    fn truncate_episodes(&mut self) -> Result<()> {
        (**self).truncate_episodes()
    }

    fn updates(&self) -> u64 {
        (**self).updates()
    }

    fn report(&mut self, row: &mut Metrics) {
        (**self).report(row);
    }
}

/// How far a run has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Environment steps so far, over all lanes.
    pub env_steps: u64,
    /// The count before the latest vector step.
    pub previous_steps: u64,
    /// The count at which the run ends.
    pub total_steps: u64,
    /// The count at which the agent's next report is due.
    pub report_at: u64,
}

impl Progress {
    /// The start of a run that asks for no reports.
    pub fn start(total_steps: u64) -> Self {
        Self { env_steps: 0, previous_steps: 0, total_steps, report_at: u64::MAX }
    }

    /// Counts one step of `lanes` lanes.
    pub fn advance(&mut self, lanes: usize) {
        self.previous_steps = self.env_steps;
        self.env_steps = self.env_steps.saturating_add(lanes as u64);
    }

    /// The share of the run that is over, from 0 to 1.
    pub fn fraction(self) -> f64 {
        (self.env_steps as f64 / self.total_steps.max(1) as f64).min(1.0)
    }

    /// Whether the latest step reached or passed a multiple of `interval`. Never, if that is 0.
    pub fn crossed(self, interval: u64) -> bool {
        interval != 0 && self.env_steps / interval > self.previous_steps / interval
    }

    /// Whether a report is due before another `env_steps` are complete.
    ///
    /// Work that only feeds a log is worth doing on the last update before a report.
    pub fn reports_within(self, env_steps: u64) -> bool {
        self.report_at <= self.env_steps.saturating_add(env_steps).saturating_sub(self.env_steps - self.previous_steps)
    }
}
