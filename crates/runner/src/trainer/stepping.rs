//! A trainer that steps its own environment.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tallow_core::{Agent, Error, Overlap, Persist, Result, Seed, VecEnv};

use super::lifecycle::lost_ability;
use super::{Inner, Phase, Trainer, World, boxed};
use crate::evaluation::check_fit;
use crate::evaluator::Evaluator;
use crate::{Ending, Observer, Run, RunFolder, RunSettings, Summary};

/// The environment that a [`Trainer`] steps.
pub struct Stepped {
    env: Box<dyn VecEnv>,
    /// Whether the episodes under way are the ones that the agent has been following.
    is_sound: bool,
    overlap: Overlap,
}

impl World for Stepped {
    fn lanes(&self) -> usize {
        self.env.lanes()
    }

    fn saved_state(&mut self) -> Option<&mut dyn Persist> {
        self.env.saved_state().filter(|_| self.is_sound)
    }

    fn restore(&mut self, restore: &mut dyn FnMut(&mut dyn Persist) -> Result<()>) -> Result<()> {
        restore(self.env.saved_state().ok_or_else(lost_ability)?)?;
        self.is_sound = self.env.saved_state().is_some();
        Ok(())
    }

    fn lend(&mut self, run: &mut Run, work: &mut dyn FnMut(&mut Run, &mut dyn VecEnv) -> Result<()>) -> Result<()> {
        self.is_sound = false;
        work(run, &mut self.env)?;
        self.reset(run)?;
        run.agent.truncate_episodes()
    }

    fn interrupt_by(&mut self, flag: &Arc<AtomicBool>) {
        self.env.interrupt_by(flag);
    }

    #[inline]
    fn ready(&mut self, run: &mut Run) -> Result<()> {
        if self.is_sound { Ok(()) } else { self.reset(run).and_then(|()| run.restart_episodes()) }
    }
}

impl Stepped {
    fn reset(&mut self, run: &Run) -> Result<()> {
        self.env.reset(Seed(run.settings.seed).stream("environment").index(run.progress.env_steps))?;
        self.is_sound = true;
        Ok(())
    }
}

/// What a [`Trainer`] was made of.
#[non_exhaustive]
pub struct Parts {
    /// The environment that it trained on.
    pub env: Box<dyn VecEnv>,
    /// Whether the episodes under way there are the ones that the agent has been following.
    pub episodes_go_on: bool,
    /// The agent, with all that it has learned. It can be cast to `Box<dyn Any>`, and from there to its own type.
    pub agent: Box<dyn Agent>,
    /// The environment that it evaluated on.
    pub eval_env: Option<Box<dyn VecEnv>>,
    /// The observers.
    pub observers: Vec<Box<dyn Observer>>,
    /// The run's folder, which is still locked.
    pub folder: Option<RunFolder>,
}

impl Trainer {
    /// A run that writes no files and does not evaluate.
    pub fn new(env: impl VecEnv + 'static, mut agent: impl Agent, settings: RunSettings) -> Result<Self> {
        check_fit(agent.policy(), &env)?;
        let inner = Inner::new(boxed(agent), env.lanes(), settings)?;
        Ok(Self { inner, world: Stepped { env: Box::new(env), is_sound: false, overlap: Overlap::new(true) } })
    }

    /// Evaluates on the training environment itself, between its episodes, for a simulator that can exist only once.
    pub fn evaluate_between_episodes(mut self) -> Self {
        self.inner.evaluator = Some(Evaluator::Borrowing);
        self
    }

    /// Keeps to the caller's thread, and those of the agent and the environment. By default it starts more if that pays.
    pub fn without_spare_threads(mut self) -> Self {
        self.world.overlap = Overlap::new(false);
        self
    }

    /// Starts the count at `env_steps`, for an agent that has taken those. The environment is reset unless its `episodes_go_on`.
    pub fn starting_at(mut self, env_steps: u64, episodes_go_on: bool) -> Self {
        (self.inner.run.progress.env_steps, self.world.is_sound) = (env_steps, episodes_go_on);
        self
    }

    /// The environment, and whether the episodes under way in it can go on. Clear that if you step or reset it.
    pub fn env(&mut self) -> (&mut dyn VecEnv, &mut bool) {
        (&mut self.world.env, &mut self.world.is_sound)
    }

    /// Steps until the run is over.
    #[doc(alias = "learn")]
    pub fn train(&mut self) -> Result<Summary> {
        self.train_until(u64::MAX)
    }

    /// Steps until the run has taken `env_steps` or is over. Pausing changes no result, and its time is not counted.
    pub fn train_until(&mut self, env_steps: u64) -> Result<Summary> {
        let mut steps = || {
            self.restore()?;
            while self.progress().env_steps < env_steps && self.step_in_haste()? {}
            Ok(())
        };
        let mut outcome = steps();
        if self.inner.phase == Phase::Running {
            // An evaluation that is interrupted stays pending, and the next step sees the flag.
            let collected = self.inner.collect_evaluation(true);
            outcome = outcome
                .and(collected.or_else(|cause| if let Error::Interrupted = cause { Ok(()) } else { Err(cause) }));
        }
        self.inner.run.clock.stop();
        outcome.map(|()| self.summary())
    }

    /// As [`step`](Self::step), but an evaluation may go on in the background, and then counts from a later step.
    #[doc(hidden)]
    pub fn step_in_haste(&mut self) -> Result<bool> {
        self.inner.has_spare_thread = self.world.overlap.has_spare_thread();
        let goes_on = self.step();
        self.inner.has_spare_thread = false;
        goes_on
    }

    /// Steps every lane once and lets the agent learn. Returns whether the run goes on.
    ///
    /// If the environment fails, the step is not counted, and the next one starts new episodes.
    pub fn step(&mut self) -> Result<bool> {
        let Self { inner, world } = self;
        if inner.start(world)? {
            let lanes = world.lanes();
            inner.at_step(lanes, |inner| {
                world.ready(&mut inner.run)?;
                world.is_sound = false;
                inner.explore(world.env.obs(), lanes)?;
                let Inner { run: Run { agent, progress, .. }, actions, phase, .. } = inner;
                let steps = if agent.can_update_ahead() {
                    let (mut progress, mut outcome) = (*progress, Ok(()));
                    progress.advance(lanes);
                    let mut update = || outcome = agent.update_ahead(progress);
                    let steps = world.env.step_while(actions, world.overlap.of(&mut update));
                    outcome.inspect_err(|_| *phase = Phase::Failed).and(steps)
                } else {
                    world.env.step(actions)
                };
                match steps {
                    Err(Error::Interrupted) => return inner.end(world, Ending::Interrupted),
                    steps => Inner::learn(&mut inner.run, &mut inner.phase, &steps?)?,
                }
                world.is_sound = true;
                inner.run.agent.review(&mut |goals| world.env.judge(goals))?;
                inner.settle(world)
            })?;
        }
        Ok(inner.run.ending.is_none())
    }

    /// Gives back the environments, the agent, the observers and the folder. It saves nothing.
    pub fn into_parts(mut self) -> Parts {
        self.inner.call_evaluation_back();
        let Inner { run, observers, evaluator, .. } = self.inner;
        let eval_env = if let Some(Evaluator::Own(env)) = evaluator { Some(env) } else { None };
        Parts {
            env: self.world.env,
            episodes_go_on: self.world.is_sound,
            agent: run.agent,
            eval_env,
            observers,
            folder: run.folder,
        }
    }
}
