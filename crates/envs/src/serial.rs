use std::convert::Infallible;
use std::ops::Range;

use tallow_core::{
    Action, Archive, Element, Env, Episode, Error, GoalPairs, Judgements, Lanes, Obs, ObsMut, Persist, Picture, Result,
    Rng, Seed, Spaces, Steps, VecEnv, check,
};

use crate::lanes::{MAX_LANES, check_actions, unequal_lanes};

/// Copies of an [`Env`], stepped one after another on the caller's thread.
#[doc(alias = "DummyVecEnv")]
pub struct Serial<E: Env> {
    spaces: Spaces,
    copies: Vec<Instance<E>>,
    pub(crate) lanes: Lanes,
}

tallow_core::brief_debug!(Serial<E: Env>, |this| spaces: this.spaces(), lanes: this.lanes());

struct Instance<E> {
    env: E,
    rng: Rng,
}

impl<E: Env> Instance<E> {
    fn reset(&mut self, obs: ObsMut<'_>) {
        self.env.reset(&mut self.rng);
        show(&self.env, obs);
    }
}

/// Writes what `env` shows.
#[inline]
pub(crate) fn show<E: Env>(env: &E, ObsMut { floats, pixels }: ObsMut<'_>) {
    if !floats.is_empty() && !pixels.is_empty() {
        env.observe_images(pixels);
    }
    env.observe(E::Obs::block(ObsMut { floats, pixels }));
}

/// Refuses an `Env::Obs` that does not fit the space.
pub(crate) fn check_type<E: Env>(spaces: &Spaces) -> Result<()> {
    let own = if spaces.obs.widths().floats == 0 { Obs::Pixels(&[]) } else { Obs::Floats(&[]) };
    if E::Obs::wrap(&[]) == own {
        return Ok(());
    }
    let rule = "it is `u8` if there are only images, and otherwise `f32`, with any images left to `observe_images`";
    Err(Error::Input(format!("`Env::Obs` has the wrong type for {}: {rule}", spaces.obs)))
}

impl<E: Env> Serial<E> {
    /// Makes `lanes` environments, already reset with seed 0.
    pub fn new(lanes: usize, make: impl FnMut() -> E) -> Result<Self> {
        check::count("n_envs", lanes, MAX_LANES)?;
        Self::numbered(0..lanes, make)
    }

    /// The lanes with these numbers, out of a larger set.
    pub(crate) fn numbered(numbers: Range<usize>, mut make: impl FnMut() -> E) -> Result<Self> {
        let copies: Vec<_> = numbers.clone().map(|_| Instance { env: make(), rng: Seed(0).rng() }).collect();
        let spaces = copies[0].env.spaces();
        spaces.validate()?;
        if copies.iter().any(|copy| copy.env.spaces() != spaces) {
            return Err(unequal_lanes());
        }
        check_type::<E>(&spaces)?;
        let mut serial = Self { lanes: Lanes::new(&spaces.obs, numbers), spaces, copies };
        serial.reset(Seed(0))?;
        Ok(serial)
    }

    /// Steps every lane with actions that have been checked.
    pub(crate) fn advance(&mut self, actions: &[f32]) {
        let mut inputs = self.copies.iter_mut().zip(actions.chunks_exact(self.spaces.action.width()));
        let Ok(()) = self.lanes.step(|_, _, next_obs| {
            let (Instance { env, rng }, action) = inputs.next().expect("each lane has its action");
            let outcome = env.step(Action::new(action), rng);
            show(env, next_obs);
            Ok::<_, Infallible>(outcome.into())
        });
        let Ok(()) = self.lanes.restart_finished(|lane, report, obs| {
            self.copies[lane].env.report(report);
            self.copies[lane].reset(obs);
            Ok::<_, Infallible>(())
        });
    }
}

impl<E: Env> VecEnv for Serial<E> {
    fn spaces(&self) -> &Spaces {
        &self.spaces
    }

    fn lanes(&self) -> usize {
        self.copies.len()
    }

    fn reset(&mut self, seed: Seed) -> Result<()> {
        for (lane, copy) in self.copies.iter_mut().enumerate() {
            copy.rng = seed.index(self.lanes.lane_mut(lane).0.lane as u64).rng();
            copy.reset(self.lanes.restart(lane));
        }
        Ok(())
    }

    fn obs(&self) -> Obs<'_> {
        self.lanes.obs()
    }

    fn step<'a>(&'a mut self, actions: &'a [f32]) -> Result<Steps<'a>> {
        check_actions(&self.spaces, self.copies.len(), actions)?;
        self.advance(actions);
        Ok(self.lanes.steps(actions))
    }

    fn episode_limit(&self) -> Option<u64> {
        self.copies[0].env.episode_limit()
    }

    fn open_episode(&self, lane: usize) -> Option<Episode> {
        self.lanes.episode(lane)
    }

    fn judge(&mut self, goals: GoalPairs<'_>) -> Result<Option<Judgements>> {
        Ok(goals.judged_by(|achieved, desired| self.copies[0].env.judge(achieved, desired)))
    }

    fn draw(&mut self) -> Result<Option<Picture>> {
        Ok(self.copies[0].env.draw())
    }

    fn saved_state(&mut self) -> Option<&mut dyn Persist> {
        self.copies.iter_mut().all(|copy| copy.env.saved_state().is_some()).then_some(self)
    }
}

impl<E: Env> Persist for Serial<E> {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        for (lane, Instance { env, rng }) in self.copies.iter_mut().enumerate() {
            let (episode, obs) = self.lanes.lane_mut(lane);
            archive.parts([rng, episode])?;
            obs.persist("observation", archive)?;
            let state =
                env.saved_state().ok_or_else(|| Error::Input("the environment cannot save its state".into()))?;
            state.persist(archive)?;
        }
        Ok(())
    }
}
