//! A trainer inside a program that owns the loop.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tallow_core::{Agent, Error, Lanes, Metrics, Obs, Outcome, Persist, Result, Space, Spaces, VecEnv, check};

use super::lifecycle::lost_ability;
use super::{Inner, Trainer, World, boxed};
use crate::{Run, RunSettings};

type Judge = dyn FnMut(&[f32], &[f32]) -> Option<Outcome> + Send;

/// A [`Trainer`] for a game or a robot that owns its loop, and calls [`act`](Trainer::act) and
/// [`record`](Trainer::record) in turn.
///
/// It logs, evaluates and saves as any other. A resumed run starts new episodes.
pub type Coach = Trainer<Hosted>;

/// The environment of a [`Coach`], of which that knows only what it is told.
pub struct Hosted {
    spaces: Spaces,
    lanes: Lanes,
    awaits_record: bool,
    judge: Box<Judge>,
    /// What is to be said of each lane's episode once it ends.
    reports: Vec<Metrics>,
    /// Whether the episodes under way are the ones that the agent has been following.
    is_sound: bool,
}

impl World for Hosted {
    fn lanes(&self) -> usize {
        self.lanes.count()
    }

    fn saved_state(&mut self) -> Option<&mut dyn Persist> {
        None
    }

    fn restore(&mut self, _: &mut dyn FnMut(&mut dyn Persist) -> Result<()>) -> Result<()> {
        Err(lost_ability())
    }

    fn lend(&mut self, _: &mut Run, _: &mut dyn FnMut(&mut Run, &mut dyn VecEnv) -> Result<()>) -> Result<()> {
        Err(Error::Unsupported("a coach has no environment to evaluate on".into()))
    }

    fn interrupt_by(&mut self, _: &Arc<AtomicBool>) {}

    fn ready(&mut self, run: &mut Run) -> Result<()> {
        if std::mem::replace(&mut self.is_sound, true) {
            return Ok(());
        }
        self.forget_episodes();
        run.restart_episodes()
    }
}

impl Hosted {
    fn forget_episodes(&mut self) {
        (0..self.lanes()).for_each(|lane| _ = self.lanes.restart(lane));
        self.reports.iter_mut().for_each(Metrics::clear);
        self.awaits_record = false;
    }
}

impl Coach {
    /// A run of `agent`, which was built for `lanes` lanes, that writes no files and does not evaluate.
    pub fn hosted(mut agent: impl Agent, lanes: usize, settings: RunSettings) -> Result<Self> {
        check::count("n_envs", lanes, Space::MAX_SIZE)?;
        let spaces = agent.policy().spaces().clone();
        let world = Hosted {
            lanes: Lanes::new(&spaces.obs, 0..lanes),
            spaces,
            reports: vec![Metrics::default(); lanes],
            awaits_record: false,
            judge: Box::new(|_, _| None),
            is_sound: false,
        };
        Ok(Self { inner: Inner::new(boxed(agent), lanes, settings)?, world })
    }

    /// Lets replay learn in hindsight, with a function that does as [`Env::judge`](tallow_core::Env::judge).
    pub fn judged_by(mut self, mut judge: impl FnMut(&[f32], &[f32]) -> Outcome + Send + 'static) -> Self {
        self.world.judge = Box::new(move |achieved, desired| Some(judge(achieved, desired)));
        self
    }

    /// An action for what each lane shows, in the environment's units. Once the run is over, it is the best one.
    pub fn act<'a>(&mut self, obs: impl Into<Obs<'a>>) -> Result<&[f32]> {
        let (Self { inner, world }, obs) = (self, obs.into());
        world.spaces.check_obs("obs", obs, world.lanes())?;
        world.awaits_record = false;
        if inner.start(world)? {
            world.ready(&mut inner.run)?;
            inner.at_step(world.lanes(), |inner| inner.explore(obs, world.lanes()))?;
            world.lanes.obs_mut().copy_from(obs);
            world.awaits_record = true;
        } else {
            inner.run.agent.policy().act(obs, &mut inner.actions)?;
        }
        Ok(&inner.actions)
    }

    /// Learns from what came of the latest actions, and returns whether the run goes on.
    ///
    /// `next_obs` is what each lane showed then, before any reset.
    pub fn record<'a>(&mut self, next_obs: impl Into<Obs<'a>>, outcomes: &[Outcome]) -> Result<bool> {
        let (Self { inner, world }, next_obs) = (self, next_obs.into());
        world.spaces.check_obs("next_obs", next_obs, world.lanes())?;
        check::length("outcomes", outcomes.len(), world.lanes())?;
        if !std::mem::take(&mut world.awaits_record) {
            let has_ended = inner.run.ending.is_some();
            let ended = (0..).zip(outcomes).filter(|(_, outcome)| outcome.status.ends_episode());
            inner.run.policy().begin_episodes(&ended.map(|(lane, _)| lane).collect::<Vec<_>>());
            return if has_ended { Ok(false) } else { Err(Error::Input("each `record` must follow an `act`".into())) };
        }
        inner.at_step(world.lanes(), |inner| {
            let width = world.spaces.obs.width();
            let Ok(()) = world.lanes.step(|lane, _, mut place| {
                place.copy_from(next_obs.row(lane, width));
                Ok::<_, Infallible>(outcomes[lane].into())
            });
            let Ok(()) = world.lanes.restart_finished(|lane, report, _| {
                std::mem::swap(report, &mut world.reports[lane]);
                Ok::<_, Infallible>(())
            });
            let steps = world.lanes.steps(&inner.actions);
            Inner::learn(&mut inner.run, &mut inner.phase, &steps).inspect_err(|_| world.is_sound = false)?;
            inner.run.agent.review(&mut |goals| Ok(goals.judged_by(&mut world.judge)))?;
            inner.settle(world)
        })?;
        if inner.run.ending.is_some() {
            // What the policy remembers is from evaluation.
            inner.run.policy().begin_episodes(&(0..world.lanes()).collect::<Vec<_>>());
        }
        Ok(inner.run.ending.is_none())
    }

    /// The numbers that are logged when a lane's episode ends, as [`Env::report`](tallow_core::Env::report)'s are.
    ///
    /// # Panics
    /// If there is no such lane.
    pub fn report(&mut self, lane: usize) -> &mut Metrics {
        &mut self.world.reports[lane]
    }

    /// Says that every lane starts anew without having finished, as when a player quits a level.
    pub fn abandon_episodes(&mut self) -> Result<()> {
        self.world.forget_episodes();
        self.inner.run.policy().begin_episodes(&(0..self.world.lanes()).collect::<Vec<_>>());
        self.inner.run.agent.truncate_episodes()
    }

    /// Gives back the agent. It saves nothing.
    pub fn into_agent(self) -> Box<dyn Agent> {
        self.inner.run.agent
    }
}
