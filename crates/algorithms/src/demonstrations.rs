//! Steps that someone else has taken.

use tallow_core::{Error, Obs, ObsBuffer, Result, Spaces, Status, Steps, check};
use tallow_models::tallow_policy::FrameStack;

/// Observations with the actions that were taken in them, in order, and perhaps with what followed.
#[derive(Clone, Debug)]
pub struct Demonstrations {
    spaces: Spaces,
    obs: ObsBuffer,
    /// Indices, or values within ±1.
    actions: Vec<f32>,
    /// Empty unless episodes are known.
    status: Vec<Status>,
    outcomes: Option<(Vec<f32>, ObsBuffer)>,
}

fn refuse_row<T>(row: usize, reason: impl std::fmt::Display) -> Result<T> {
    Err(Error::Input(format!("row {row} of the demonstrations has {reason}")))
}

fn check_finite(what: &str, values: &[f32], rows: usize) -> Result<()> {
    let refuse = |at| refuse_row(at / (values.len() / rows), format_args!("{} in its {what}", values[at]));
    check::first_not_finite(values).map_or(Ok(()), refuse)
}

impl Demonstrations {
    /// How far past its bounds rounding may have taken an action, on the scale of ±1.
    const SLACK: f32 = 1e-3;

    /// Rows of `obs`, and of `actions` in the environment's units. An illegal one is refused by its number, from 0.
    pub fn new(spaces: &Spaces, obs: ObsBuffer, mut actions: Vec<f32>) -> Result<Self> {
        spaces.validate()?;
        let (space, width, mask) = (&spaces.action, spaces.action.width(), spaces.obs.mask());
        let rows = actions.len() / width;
        check::require("the number of demonstrated steps", rows, rows >= 2, "at least 2, so that one is held out")?;
        check::length("actions", actions.len(), rows * width)?;
        spaces.check_obs("observations", obs.view(), rows)?;
        check_finite("observation", obs.view().blocks().0, rows)?;
        check_finite("action", &actions, rows)?;
        let (obs_width, mut given) = (spaces.obs.width(), vec![0.0; width]);
        for (row, action) in actions.chunks_exact_mut(width).enumerate() {
            given.copy_from_slice(action);
            if !space.scale_to_unit(action, Self::SLACK) {
                return refuse_row(row, format_args!("the action {given:?}, which is outside {space:#}"));
            }
            if !space.is_legal(&obs.view().row(row, obs_width).blocks().0[mask.clone()], action) {
                return refuse_row(row, format_args!("the action {given:?}, which its mask rules out"));
            }
        }
        Ok(Self { spaces: spaces.clone(), obs, actions, status: Vec::new(), outcomes: None })
    }

    /// Says which rows end an episode, as a policy with memory needs to know. The last one does in any case.
    pub fn with_episodes(self, mut status: Vec<Status>) -> Result<Self> {
        check::length("status", status.len(), self.rows())?;
        status.last_mut().into_iter().filter(|last| !last.ends_episode()).for_each(|last| *last = Status::Truncated);
        Ok(Self { status, ..self })
    }

    /// Makes the rows whole transitions, which can fill a replay buffer.
    pub fn with_transitions(self, rewards: Vec<f32>, next_obs: ObsBuffer, status: Vec<Status>) -> Result<Self> {
        check::length("rewards", rewards.len(), self.rows())?;
        self.spaces.check_obs("next_observations", next_obs.view(), self.rows())?;
        check_finite("reward", &rewards, self.rows())?;
        check_finite("next observation", next_obs.view().blocks().0, self.rows())?;
        Self { outcomes: Some((rewards, next_obs)), ..self }.with_episodes(status)
    }

    /// The number of steps.
    pub fn rows(&self) -> usize {
        self.actions.len() / self.spaces.action.width()
    }

    pub(crate) fn check_fit(&self, spaces: &Spaces, has_memory: bool) -> Result<()> {
        if has_memory && self.status.is_empty() {
            let reason = "a policy with memory needs the demonstrations' `terminations` and `truncations`";
            return Err(Error::Input(reason.into()));
        }
        spaces.admit(&self.spaces)
    }

    pub(crate) fn action(&self, row: usize) -> &[f32] {
        let width = self.spaces.action.width();
        &self.actions[row * width..][..width]
    }

    /// Whether the row before this one is of the same episode.
    pub(crate) fn follows(&self, row: usize) -> bool {
        row.checked_sub(1).and_then(|before| self.status.get(before)) == Some(&Status::Running)
    }

    /// One row's observation as a network sees it, through a `stack` of so many frames if it has one.
    pub(crate) fn seen<'a>(&'a self, row: usize, stack: Option<&'a mut (FrameStack, usize)>) -> Obs<'a> {
        let obs = |row| self.obs.view().row(row, self.spaces.obs.width());
        let Some((stack, frames)) = stack else { return obs(row) };
        stack.begin_episodes([0]);
        for earlier in row - (0..*frames - 1).take_while(|back| self.follows(row - back)).count()..row {
            stack.with(obs(earlier));
            stack.advance();
        }
        stack.with(obs(row))
    }

    pub(crate) fn stack(&self, frames: usize) -> Option<(FrameStack, usize)> {
        (frames > 1).then(|| (FrameStack::new(&self.spaces.obs, frames), frames))
    }

    /// Visits each whole transition as the step of one lane, with observations in stacks of `frames`.
    pub(crate) fn for_each_step(&self, frames: usize, mut visit: impl FnMut(&Steps<'_>) -> Result<()>) -> Result<()> {
        let (Some((rewards, next_obs)), mut stack) = (&self.outcomes, self.stack(frames)) else { return Ok(()) };
        for row in 0..self.rows() {
            let next = next_obs.view().row(row, self.spaces.obs.width());
            self.seen(row, stack.as_mut());
            let [obs, next] = stack.as_mut().map_or([self.seen(row, None), next], |(stack, _)| stack.followed_by(next));
            visit(&Steps::new(obs, self.action(row), &rewards[row..=row], next, &self.status[row..=row]))?;
        }
        Ok(())
    }
}
