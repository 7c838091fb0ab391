use tallow_core::{Archive, Obs, Persist, Status, Steps, check};
use tallow_models::Result;
use tallow_replay::{Batch, NStepQueue, ReplaySettings, Rollout};

use crate::Setup;

/// How steps are gathered for an update.
pub(crate) enum Collector {
    /// A fixed number of rows, with generalised advantage estimates.
    Rollout { rollout: Box<Rollout>, rows: usize, gamma: f64, lambda: f64 },
    /// Transitions with full n-step or whole-episode returns, once `rows` of them are complete.
    Returns { queue: Box<NStepQueue>, batch: Box<Batch>, rows: usize, horizon: usize },
}

impl Collector {
    pub fn rollout(n_steps: usize, gamma: f64, lambda: f64, setup: &mut Setup) -> Result<Self> {
        let rows = n_steps.saturating_mul(setup.lanes);
        setup.memory.reserve_batch("`n_steps` or `n_envs`", rows)?;
        Ok(Self::Rollout { rollout: Rollout::new(&setup.spaces, setup.lanes)?.into(), rows, gamma, lambda })
    }

    /// Without `return_steps`, returns run to the end of the episode.
    pub fn returns(return_steps: Option<usize>, rows: usize, gamma: f64, setup: &mut Setup) -> Result<Self> {
        return_steps.map_or(Ok(()), |steps| check::count("return_steps", steps, ReplaySettings::MAX_N_STEPS))?;
        check::nonzero("batch_size", rows)?;
        setup.memory.reserve_batch("`batch_size`", rows)?;
        let horizon = return_steps.unwrap_or(NStepQueue::WHOLE_EPISODE);
        Ok(Self::Returns {
            queue: NStepQueue::new(&setup.spaces, setup.lanes, horizon, gamma)?.into(),
            batch: Box::default(),
            rows,
            horizon,
        })
    }

    pub fn push(&mut self, steps: &Steps<'_>) -> tallow_core::Result<()> {
        match self {
            Self::Rollout { rollout, .. } => rollout.push(steps),
            Self::Returns { queue, .. } => queue.push(steps),
        }
    }

    pub fn truncate_episodes(&mut self) {
        match self {
            Self::Rollout { rollout, .. } => rollout.truncate_episodes(),
            Self::Returns { queue, .. } => queue.truncate_episodes(),
        }
    }

    pub fn is_full(&self) -> bool {
        match self {
            Self::Rollout { rollout, rows, .. } => rollout.len() >= *rows,
            Self::Returns { queue, rows, .. } => queue.len() >= *rows,
        }
    }

    /// Whether there is enough for an update. If so, [`data`](Self::data) has it until [`release`](Self::release).
    pub fn gather(&mut self) -> Result<bool> {
        let is_full = self.is_full();
        if let (Self::Returns { queue, batch, rows, horizon }, true) = (self, is_full) {
            queue.take(if *horizon == NStepQueue::WHOLE_EPISODE { queue.len() } else { *rows }, batch)?;
        }
        Ok(is_full)
    }

    /// As [`gather`](Self::gather), for the rows that are left at the end of a run.
    pub fn gather_rest(&mut self, however_few: bool) -> Result<bool> {
        match self {
            Self::Rollout { rollout, rows, .. } => Ok(rollout.len() >= if however_few { 1 } else { rows.div_ceil(2) }),
            Self::Returns { queue, batch, .. } if however_few => {
                queue.truncate_episodes();
                queue.take(queue.len(), batch)?;
                Ok(!batch.is_empty())
            }
            Self::Returns { .. } => Ok(false),
        }
    }

    /// The number of environment steps in the data.
    pub fn span(&self) -> u64 {
        self.data().2.len() as u64
    }

    pub fn release(&mut self) {
        if let Self::Rollout { rollout, .. } = self {
            rollout.clear();
        }
    }

    /// The observations, actions and rewards, and the observations that targets bootstrap from.
    pub fn data(&self) -> (Obs<'_>, &[f32], &[f32], Obs<'_>) {
        match self {
            Self::Rollout { rollout, .. } => (rollout.obs(), rollout.action(), rollout.reward(), rollout.final_obs()),
            Self::Returns { batch, .. } => (batch.obs.view(), &batch.action, &batch.reward, batch.next_obs.view()),
        }
    }

    /// How each row of a rollout ended.
    pub fn status(&self) -> &[Status] {
        if let Self::Rollout { rollout, .. } = self { rollout.status() } else { &[] }
    }

    /// The rows that are no transitions.
    pub fn void(&self) -> &[usize] {
        if let Self::Rollout { rollout, .. } = self { rollout.void() } else { &[] }
    }

    /// The most steps whose rewards one row sums.
    pub fn horizon(&self) -> usize {
        if let Self::Returns { horizon, .. } = self { *horizon } else { 1 }
    }

    /// The environment steps until the next update, if those are known.
    pub fn cadence(&self) -> Option<u64> {
        if let Self::Rollout { rows, .. } = self { Some(*rows as u64) } else { None }
    }
}

impl Persist for Collector {
    fn persist(&mut self, archive: &mut Archive<'_>) -> tallow_core::Result<()> {
        match self {
            Self::Rollout { rollout, .. } => rollout.persist(archive),
            Self::Returns { queue, .. } => queue.persist(archive),
        }
    }
}
