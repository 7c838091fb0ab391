//! The training loop. Its inner half learns, logs and saves; its outer half gets the steps from somewhere.

mod coach;
mod evaluating;
mod inner;
mod lifecycle;
mod stepping;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tallow_core::{Agent, EnvSpec, Error, Persist, Policy, Progress, Result, VecEnv};

pub use self::coach::{Coach, Hosted};
use self::inner::{Inner, Phase};
use self::sealed::World;
pub use self::stepping::{Parts, Stepped};
use crate::evaluation::check_fit;
use crate::evaluator::Evaluator;
use crate::{Observer, Run, RunFolder, Summary, write_atomically};

mod sealed {
    use super::{Arc, AtomicBool, Persist, Result, Run, VecEnv};

    /// Where a trainer's steps come from.
    pub trait World {
        fn lanes(&self) -> usize;

        /// The state that a checkpoint keeps, if there is any and it is sound.
        fn saved_state(&mut self) -> Option<&mut dyn Persist>;

        /// Has `restore` fill in such a state.
        fn restore(&mut self, restore: &mut dyn FnMut(&mut dyn Persist) -> Result<()>) -> Result<()>;

        /// Has `work` use the environment, and then starts new episodes.
        fn lend(&mut self, run: &mut Run, work: &mut dyn FnMut(&mut Run, &mut dyn VecEnv) -> Result<()>) -> Result<()>;

        fn interrupt_by(&mut self, flag: &Arc<AtomicBool>);

        /// Starts new episodes, unless those under way can go on.
        fn ready(&mut self, run: &mut Run) -> Result<()>;
    }
}

/// The training loop. Call [`train`](Self::train), or drive it yourself with [`step`](Self::step).
///
/// A trainer that is built as before, in the same folder, carries on from its checkpoint and ends
/// exactly as an unbroken run would.
///
/// After an error from the environment, an observer or the disk, it can be saved or go on. An error in learning
/// may leave the agent half updated, so it ends the run and nothing more is saved.
pub struct Trainer<W = Stepped> {
    inner: Inner,
    world: W,
}

tallow_core::brief_debug!(Trainer<W>, |this| run: this.inner.run);

impl<W> Trainer<W> {
    /// Evaluates on `env` every `eval_freq` steps, and keeps the best policy.
    pub fn evaluate_on(mut self, env: impl VecEnv + 'static) -> Result<Self> {
        check_fit(self.policy(), &env)?;
        self.inner.evaluator = Some(Evaluator::Own(Box::new(env)));
        Ok(self)
    }

    /// Also evaluates after the first step, so that a policy which starts out good can stay the best.
    pub fn evaluate_at_start(mut self) -> Self {
        self.inner.run.history.standings.due_since = Some(0);
        self
    }

    /// Writes logs, policies and checkpoints to `folder`, and resumes from a checkpoint that is there.
    pub fn in_folder(mut self, folder: RunFolder) -> Result<Self> {
        if self.inner.phase != Phase::New {
            return Err(Error::Input("a trainer needs its folder before it restores or steps".into()));
        }
        self.inner.run.folder = Some(folder);
        Ok(self)
    }

    /// Names the environment in policy files, so that `tallow eval` can make it.
    pub fn with_env_spec(mut self, env: EnvSpec) -> Self {
        self.inner.run.env = env;
        self
    }

    /// Tells it every setting, so that a resumed run can report and record those that have changed.
    pub fn with_config(mut self, config: BTreeMap<String, serde_json::Value>) -> Self {
        self.inner.run.config = config;
        self
    }

    /// Adds lines to those that the user [should be told](Run::take_notices).
    pub fn with_notices(mut self, notices: impl IntoIterator<Item = String>) -> Self {
        self.inner.run.notices.extend(notices);
        self
    }

    /// Adds an observer.
    pub fn observed_by(mut self, observer: impl Observer + 'static) -> Self {
        self.inner.observers.push(Box::new(observer));
        self
    }

    /// Checkpoints and stops after the current step once `flag` is set, as by a signal handler. Clear it to go on.
    pub fn interrupted_by(mut self, flag: Arc<AtomicBool>) -> Self {
        self.inner.interrupt = flag;
        self
    }

    /// How far the run has come.
    pub fn progress(&self) -> Progress {
        self.inner.run.progress
    }

    /// What has been achieved so far.
    pub fn summary(&self) -> Summary {
        self.inner.run.summary()
    }

    /// The policy learned so far.
    pub fn policy(&mut self) -> &mut dyn Policy {
        self.inner.run.policy()
    }

    /// Writes that policy as a file that stands alone.
    pub fn save_policy(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let Run { agent, env, .. } = &mut self.inner.run;
        let bytes = agent.policy().to_bytes(env)?;
        write_atomically(path.as_ref(), |file| Ok(file.write_all(&bytes)?))
    }

    /// The run as observers see it, with the agent and the best policy.
    #[must_use]
    pub fn state(&mut self) -> &mut Run {
        &mut self.inner.run
    }
}

impl<W: World> Trainer<W> {
    /// Restores the folder's checkpoint, if it has one, and writes nothing. The first step does this by itself.
    pub fn restore(&mut self) -> Result<()> {
        self.inner.restore(&mut self.world)
    }

    /// Writes the policy and a checkpoint now. Without a folder it does nothing.
    pub fn checkpoint(&mut self) -> Result<()> {
        self.inner.start(&mut self.world)?;
        self.inner.save(&mut self.world, true)
    }

    /// Plans `steps` more environment steps: beyond the plan or, if the run has ended, beyond where it did.
    ///
    /// Schedules stretch to the new length, which checkpoints remember.
    pub fn extend(&mut self, steps: u64) -> Result<()> {
        self.restore()?;
        self.inner.extend(steps);
        Ok(())
    }
}

fn boxed(agent: impl Agent) -> Box<dyn Agent> {
    let mut agent = Some(agent);
    let already_boxed = (&mut agent as &mut dyn std::any::Any).downcast_mut::<Option<Box<dyn Agent>>>();
    already_boxed.and_then(Option::take).or_else(|| Some(Box::new(agent?))).expect("the agent is taken once")
}
