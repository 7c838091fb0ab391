use std::thread::{self, JoinHandle};

use crossbeam::channel::{Receiver, Sender, bounded};
use tallow_core::{
    Archive, Env, Error, GoalPairs, Judgements, Lanes, Obs, Persist, Picture, Result, Seed, Spaces, Steps, VecEnv,
    check,
};

use crate::Serial;
use crate::lanes::{MAX_LANES, check_actions, unequal_lanes};

/// Copies of an [`Env`], spread over threads. Results and saved state equal [`Serial`]'s.
///
/// Handing work to a thread takes microseconds, so this pays for slow simulators or thousands of lanes.
#[doc(alias = "SubprocVecEnv")]
pub struct Threaded<E: Env> {
    spaces: Spaces,
    lanes: Lanes,
    /// The caller steps the first shard. The others visit a worker for the length of a step.
    shards: Vec<Shard<E>>,
    workers: Vec<Worker<E>>,
}

tallow_core::brief_debug!(Threaded<E: Env>, |this| spaces: this.spaces(), lanes: this.lanes());

struct Shard<E: Env> {
    env: Serial<E>,
    actions: Vec<f32>,
}

struct Worker<E: Env> {
    outbound: Sender<Shard<E>>,
    inbound: Receiver<Shard<E>>,
    thread: JoinHandle<()>,
}

impl<E: Env> Worker<E> {
    fn spawn() -> Result<Self> {
        let ((outbound, jobs), (results, inbound)) = (bounded::<Shard<E>>(1), bounded(1));
        let thread = thread::Builder::new().name("tallow-env".into()).spawn(move || {
            for mut shard in jobs {
                shard.env.advance(&shard.actions);
                if results.send(shard).is_err() {
                    break;
                }
            }
        })?;
        Ok(Self { outbound, inbound, thread })
    }
}

impl<E: Env> Threaded<E> {
    /// Makes `lanes` environments on up to `threads` threads, the caller's included.
    pub fn new(lanes: usize, threads: usize, mut make: impl FnMut() -> E) -> Result<Self> {
        check::count("n_envs", lanes, MAX_LANES)?;
        check::nonzero("threads", threads)?;
        let threads = threads.min(lanes);
        let shards = (0..threads)
            .map(|shard| Serial::numbered(shard * lanes / threads..(shard + 1) * lanes / threads, &mut make))
            .map(|env| Ok(Shard { env: env?, actions: Vec::new() }))
            .collect::<Result<Vec<_>>>()?;
        let spaces = shards[0].env.spaces().clone();
        if shards.iter().any(|shard| *shard.env.spaces() != spaces) {
            return Err(unequal_lanes());
        }
        let workers = (1..threads).map(|_| Worker::spawn()).collect::<Result<_>>()?;
        let mut threaded = Self { lanes: Lanes::new(&spaces.obs, 0..lanes), spaces, shards, workers };
        threaded.gather();
        Ok(threaded)
    }

    fn gather(&mut self) {
        self.lanes.gather(self.shards.iter().map(|shard| &shard.env.lanes));
    }

    /// A worker that panics takes its shard with it.
    fn check_whole(&self) -> Result<()> {
        if self.shards.len() > self.workers.len() {
            Ok(())
        } else {
            Err(Error::other("an environment panicked on its worker thread"))
        }
    }
}

impl<E: Env> VecEnv for Threaded<E> {
    fn spaces(&self) -> &Spaces {
        &self.spaces
    }

    fn lanes(&self) -> usize {
        self.lanes.count()
    }

    fn reset(&mut self, seed: Seed) -> Result<()> {
        self.check_whole()?;
        self.shards.iter_mut().try_for_each(|shard| shard.env.reset(seed))?;
        self.gather();
        Ok(())
    }

    fn obs(&self) -> Obs<'_> {
        self.lanes.obs()
    }

    fn step<'a>(&'a mut self, actions: &'a [f32]) -> Result<Steps<'a>> {
        self.check_whole()?;
        check_actions(&self.spaces, self.lanes(), actions)?;
        let width = self.spaces.action.width();
        let (own_actions, mut rest) = actions.split_at(self.shards[0].env.lanes() * width);
        for (mut shard, worker) in self.shards.drain(1..).zip(&self.workers) {
            let (part, later) = rest.split_at(shard.env.lanes() * width);
            part.clone_into(&mut shard.actions);
            rest = later;
            // A worker that is gone is noticed below.
            let _ = worker.outbound.send(shard);
        }
        self.shards[0].env.advance(own_actions);
        self.shards.extend(self.workers.iter().filter_map(|worker| worker.inbound.recv().ok()));
        self.check_whole()?;
        self.gather();
        Ok(self.lanes.steps(actions))
    }

    fn episode_limit(&self) -> Option<u64> {
        self.shards[0].env.episode_limit()
    }

    fn judge(&mut self, goals: GoalPairs<'_>) -> Result<Option<Judgements>> {
        self.shards[0].env.judge(goals)
    }

    fn draw(&mut self) -> Result<Option<Picture>> {
        self.shards[0].env.draw()
    }

    fn saved_state(&mut self) -> Option<&mut dyn Persist> {
        self.shards.iter_mut().all(|shard| shard.env.saved_state().is_some()).then_some(self)
    }
}

impl<E: Env> Persist for Threaded<E> {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        self.check_whole()?;
        self.shards.iter_mut().try_for_each(|shard| shard.env.persist(archive))?;
        self.gather();
        Ok(())
    }
}

impl<E: Env> Drop for Threaded<E> {
    fn drop(&mut self) {
        for Worker { outbound, thread, .. } in self.workers.drain(..) {
            drop(outbound);
            // A panic in the worker has been reported by `step`.
            let _ = thread.join();
        }
    }
}
