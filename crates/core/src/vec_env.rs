use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::{Deserialize, Serialize};

use crate::{
    Archive, Error, GoalPairs, Judgements, Meanwhile, Metrics, Obs, Persist, Picture, Result, Seed, Spaces, Status,
    check,
};

/// Copies of an environment, called lanes, that step together and reset themselves.
///
/// A simulator that can fail, or that is vectorised already, implements this directly.
pub trait VecEnv: Send {
    /// The spaces of one lane.
    fn spaces(&self) -> &Spaces;

    /// The number of lanes.
    #[doc(alias = "n_envs")]
    fn lanes(&self) -> usize;

    /// Starts a new episode in every lane. Lane `i` draws its randomness from `seed.index(i)`.
    fn reset(&mut self, seed: Seed) -> Result<()>;

    /// The observation that each lane's next action answers.
    fn obs(&self) -> Obs<'_>;

    /// Applies one action to each lane, in the environment's units.
    ///
    /// The result must report finished episodes, through [`Steps::with_episodes`].
    fn step<'a>(&'a mut self, actions: &'a [f32]) -> Result<Steps<'a>>;

    /// As [`step`](Self::step), with some work done `meanwhile`. By default a slow step moves to another thread.
    fn step_while<'a>(&'a mut self, actions: &'a [f32], meanwhile: Meanwhile<'_>) -> Result<Steps<'a>> {
        meanwhile.moving_step(|| self.step(actions))
    }

    /// The most steps in an episode, if there is such a limit.
    fn episode_limit(&self) -> Option<u64> {
        None
    }

    /// A lane's episode so far, as it is scored.
    fn open_episode(&self, _lane: usize) -> Option<Episode> {
        None
    }

    /// Says that nobody looks at this lane until the next [`reset`](Self::reset), so a slow simulator may skip it.
    fn rest(&mut self, _lane: usize) -> Result<()> {
        Ok(())
    }

    /// Once `flag` is set, a call that hangs may give up with [`Error::Interrupted`].
    fn interrupt_by(&mut self, _flag: &Arc<AtomicBool>) {}

    /// Itself, for a caller that knows its type.
    #[doc(hidden)]
    fn as_any(&mut self) -> Option<&mut dyn Any> {
        None
    }

    /// As [`Env::judge`](crate::Env::judge), for many steps at once.
    fn judge(&mut self, _goals: GoalPairs<'_>) -> Result<Option<Judgements>> {
        Ok(None)
    }

    /// What the first lane looks like now, for films.
    fn draw(&mut self) -> Result<Option<Picture>> {
        Ok(None)
    }

    /// The state that a checkpoint keeps. If there is none, before saving or after restoring, new episodes start.
    fn saved_state(&mut self) -> Option<&mut dyn Persist> {
        None
    }
}

impl<V: VecEnv + ?Sized> VecEnv for Box<V> {
    fn spaces(&self) -> &Spaces {
        (**self).spaces()
    }

    fn lanes(&self) -> usize {
        (**self).lanes()
    }

    fn reset(&mut self, seed: Seed) -> Result<()> {
        (**self).reset(seed)
    }

    fn obs(&self) -> Obs<'_> {
        (**self).obs()
    }

    fn step<'a>(&'a mut self, actions: &'a [f32]) -> Result<Steps<'a>> {
        (**self).step(actions)
    }

    fn step_while<'a>(&'a mut self, actions: &'a [f32], meanwhile: Meanwhile<'_>) -> Result<Steps<'a>> {
        (**self).step_while(actions, meanwhile)
    }

    fn episode_limit(&self) -> Option<u64> {
        (**self).episode_limit()
    }

    fn open_episode(&self, lane: usize) -> Option<Episode> {
        (**self).open_episode(lane)
    }

    fn rest(&mut self, lane: usize) -> Result<()> {
        (**self).rest(lane)
    }

    fn interrupt_by(&mut self, flag: &Arc<AtomicBool>) {
        (**self).interrupt_by(flag);
    }

    fn as_any(&mut self) -> Option<&mut dyn Any> {
        (**self).as_any()
    }

    fn judge(&mut self, goals: GoalPairs<'_>) -> Result<Option<Judgements>> {
        (**self).judge(goals)
    }

    fn draw(&mut self) -> Result<Option<Picture>> {
        (**self).draw()
    }

    fn saved_state(&mut self) -> Option<&mut dyn Persist> {
        (**self).saved_state()
    }
}

/// One step of every lane.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Steps<'a> {
    /// What each lane showed.
    pub obs: Obs<'a>,
    /// What was done.
    pub action: &'a [f32],
    /// The reward that the learner sees.
    pub reward: &'a [f32],
    /// The true successor, even at an episode's end. A reset shows only in the next step's `obs`.
    pub next_obs: Obs<'a>,
    /// Whether each episode goes on.
    pub status: &'a [Status],
    episodes: Option<&'a [Episode]>,
    /// What the environment says of the finished episodes, each with its lane. Most say nothing.
    pub reports: &'a [(usize, Metrics)],
    /// The lanes, in order, whose step was [no transition](crate::Played::void). Nothing is learned from those.
    pub void: &'a [usize],
}

impl<'a> Steps<'a> {
    /// Steps for a buffer or an agent. A [`VecEnv`] adds [`with_episodes`](Self::with_episodes).
    pub fn new(
        obs: impl Into<Obs<'a>>,
        action: &'a [f32],
        reward: &'a [f32],
        next_obs: impl Into<Obs<'a>>,
        status: &'a [Status],
    ) -> Self {
        Self {
            obs: obs.into(),
            action,
            reward,
            next_obs: next_obs.into(),
            status,
            episodes: None,
            reports: &[],
            void: &[],
        }
    }

    /// Reports the episodes that these steps finished.
    #[must_use]
    pub fn with_episodes(self, episodes: &'a [Episode]) -> Self {
        Self { episodes: Some(episodes), ..self }
    }

    /// Adds what the environment says of those episodes.
    #[must_use]
    pub fn with_reports(self, reports: &'a [(usize, Metrics)]) -> Self {
        Self { reports, ..self }
    }

    /// The episodes that these steps finished. It is an error if a lane ended and the environment reported nothing.
    pub fn episodes(&self) -> Result<&'a [Episode]> {
        if self.episodes.is_none() && self.status.iter().any(|status| status.ends_episode()) {
            return Err(Error::Input(
                "an episode ended, but `VecEnv::step` did not call `Steps::with_episodes`".into(),
            ));
        }
        Ok(self.episodes.unwrap_or_default())
    }

    /// The lanes whose next step belongs to a new episode.
    pub fn ended_lanes(&self) -> impl Iterator<Item = usize> + use<'a> {
        (0..).zip(self.status).filter(|(_, status)| status.ends_episode()).map(|(lane, _)| lane)
    }

    /// Checks that every field holds one row for each of `lanes`.
    pub fn validate(&self, spaces: &Spaces, lanes: usize) -> Result<()> {
        spaces.check_obs("obs", self.obs, lanes)?;
        spaces.check_obs("next_obs", self.next_obs, lanes)?;
        check::length("action", self.action.len(), lanes * spaces.action.width())?;
        check::length("reward", self.reward.len(), lanes)?;
        check::length("status", self.status.len(), lanes)
    }
}

/// A finished episode, as it is scored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Episode {
    /// The lane that played it.
    pub lane: usize,
    /// The sum of its raw rewards, whatever clipping or scaling the learner saw.
    pub total_reward: f64,
    /// The number of its steps.
    pub length: u64,
}

impl Episode {
    /// An episode of `length` steps in `lane`.
    pub fn new(lane: usize, total_reward: f64, length: u64) -> Self {
        Self { lane, total_reward, length }
    }
}

/// Saves or restores an episode that is under way in its lane.
impl Persist for Episode {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        archive.value("episode return", &mut self.total_reward)?;
        archive.value("episode length", &mut self.length)
    }
}
