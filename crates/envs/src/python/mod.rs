//! The bridge to Gymnasium and Atari environments, which run in Python worker processes.

mod patience;
mod pipes;
mod process;
mod source;
mod state;
mod trial;
mod worker;

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tallow_core::serde_json::{self, json};
use tallow_core::{
    EnvSpec, Episode, Error, GoalPairs, Judgements, Lanes, Meanwhile, Obs, ObsMut, Outcome, Persist, Picture, Played,
    Result, Seed, Space, Spaces, Steps, VecEnv, bytemuck, check,
};

pub use self::pipes::{ON_SIGNAL, Raised, SOURCES};
pub use self::process::{HOST, interpreter};
pub(crate) use self::source::Source;
use self::source::{Description, describe};
use self::state::Journal;
pub(crate) use self::trial::find as find_copies;
pub use self::worker::{Guest, Verb};
use self::worker::{Line, Worker};
use crate::Copies;
use crate::lanes::{MAX_LANES, check_actions, unequal_lanes};

/// The flags of a step. A lost life is `TERMINATED` without being `OVER`.
const TERMINATED: u8 = 1;
const TRUNCATED: u8 = 2;
const OVER: u8 = 4;
const VOID: u8 = 8;

/// Lanes of `gym:ID`, `gym:module:NAME` or `atari:GAME`, spread over Python processes that end with this value.
///
/// Nothing links against Python, and no socket is opened.
pub struct PythonEnv {
    source: Source,
    description: Description,
    workers: Vec<(Worker, Range<usize>)>,
    /// The index of each lane's worker.
    homes: Vec<usize>,
    lanes: Lanes,
    journal: Journal,
    is_resting: Vec<bool>,
    interrupt: Arc<AtomicBool>,
    /// After a failure the lanes are out of step, until they are reset.
    failed: bool,
}

tallow_core::brief_debug!(PythonEnv, |this| spaces: this.spaces(), lanes: this.lanes());

impl PythonEnv {
    /// Whether `name` is one that runs in Python.
    #[doc(hidden)]
    pub fn handles(name: &str) -> bool {
        name.starts_with("gym:") || name.starts_with("atari:")
    }

    /// Whether making `name` would import a module that the name chooses.
    #[doc(hidden)]
    pub fn imports_module(name: &str) -> bool {
        name.strip_prefix("gym:").is_some_and(|rest| rest.contains(':'))
    }

    /// Makes `lanes` environments, already reset with seed 0, in up to `workers` processes if they can share those.
    pub fn new(spec: &EnvSpec, lanes: usize, workers: usize) -> Result<Self> {
        check::require("env", &spec.name, Self::handles(&spec.name), "gym:ID, gym:module:NAME or atari:GAME")?;
        check::count("n_envs", lanes, MAX_LANES)?;
        let mut source = Source::new(spec);
        let shares =
            workers >= lanes || spec.name.starts_with("atari:") || find_copies(&mut source)?.0 == Copies::Shared;
        Self::from_source(&mut source, lanes, if shares { workers } else { lanes })
    }

    pub(crate) fn from_source(source: &mut Source, lanes: usize, workers: usize) -> Result<Self> {
        let count = workers.clamp(1, lanes);
        let shares: Vec<_> = (0..count).map(|index| index * lanes / count..(index + 1) * lanes / count).collect();
        source.start_workers(count)?;
        let workers =
            shares.into_iter().map(|share| Ok((start(source, &share)?, share))).collect::<Result<Vec<_>>>()?;
        let mut env = Self::of_workers(source.without_workers(), workers)?;
        env.reset(Seed(0)).map(|()| env)
    }

    /// The `lanes` that a worker in this process has. They must be reset before their first step.
    #[doc(hidden)]
    pub fn of_guest(guest: Box<dyn Guest>, lanes: usize) -> Result<Self> {
        check::count("n_envs", lanes, MAX_LANES)?;
        let worker = Worker::new(Line::Guest(guest, Verb::Make));
        Self::of_workers(Source::new(&EnvSpec::default()), vec![(worker, 0..lanes)])
    }

    /// Has each worker run a pickled function, and returns what they answer.
    #[doc(hidden)]
    pub fn call(&mut self, function: &[u8]) -> Result<Vec<Vec<u8>>> {
        let ask = |(worker, share): &mut (Worker, Range<usize>)| {
            worker.ask(Verb::Call, &[&(share.start as u32).to_le_bytes(), function].concat()).map(<[u8]>::to_vec)
        };
        self.workers.iter_mut().map(ask).collect()
    }

    /// Each worker must have been asked to make its share of the lanes.
    fn of_workers(source: Source, mut workers: Vec<(Worker, Range<usize>)>) -> Result<Self> {
        let homes: Vec<_> =
            (0..).zip(&workers).flat_map(|(index, (_, share))| share.clone().map(move |_| index)).collect();
        let (lanes, description) = (homes.len(), describe(&mut workers[0].0)?);
        workers[1..].iter_mut().try_for_each(|(worker, _)| expect(worker, &description))?;

        Ok(Self {
            source,
            lanes: Lanes::new(&description.spaces.obs, 0..lanes),
            journal: Journal::new(if description.saves_state { 0 } else { lanes }),
            is_resting: vec![false; lanes],
            interrupt: Arc::default(),
            description,
            workers,
            homes,
            failed: false,
        })
    }

    /// What the user should be told of it, a line each.
    pub fn notices(&self) -> &[String] {
        &self.description.notices
    }

    /// The bytes in the part of an observation's pixels that a worker sends.
    fn sent_bytes(&self) -> usize {
        match &self.description.spaces.obs {
            Space::Pixels(pixels) if self.description.sends_newest_frame => pixels.frame_len(),
            space => space.widths().pixels,
        }
    }

    /// Sends each worker a request about its lanes, and has `read` take all that they answer.
    fn exchange<P: AsRef<[u8]>>(
        &mut self,
        verb: Verb,
        request: impl Fn(&Range<usize>) -> P,
        mut meanwhile: Option<Meanwhile<'_>>,
        read: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.failed = true;
        self.workers.iter_mut().for_each(|(worker, share)| worker.send(verb, request(share).as_ref()));
        // Every answer is awaited, so that none is taken for that of a later request.
        let answers = self.workers.iter_mut().map(|(worker, _)| worker.receive_after(meanwhile.take()).map(drop));
        answers.reduce(Result::and).transpose()?;
        read(self)?;
        self.workers
            .iter_mut()
            .try_for_each(|(worker, _)| check::length("the rest of the observations", worker.unread(), 0))?;
        self.failed = false;
        Ok(())
    }

    fn play<'a>(&'a mut self, actions: &'a [f32], meanwhile: Option<Meanwhile<'_>>) -> Result<Steps<'a>> {
        check_actions(self.spaces(), self.lanes(), actions)?;
        if self.failed {
            return Err(Error::other("the Python environment has failed, and must be reset"));
        }
        let width = self.spaces().action.width();
        let request =
            |share: &Range<usize>| bytemuck::cast_slice::<_, u8>(&actions[share.start * width..share.end * width]);
        self.exchange(Verb::Step, request, meanwhile, Self::read_steps)?;
        let steps = self.lanes.steps(actions);
        self.journal.record(actions, steps.episodes()?);
        Ok(steps)
    }

    fn read_steps(&mut self) -> Result<()> {
        let (sent, width) = (self.sent_bytes(), self.spaces().obs.width());
        self.lanes.step(|lane, obs, mut next_obs| {
            if self.is_resting[lane] {
                next_obs.copy_from(obs.row(lane, width));
                return Ok(Outcome::new(0.0, false).into());
            }
            let worker = &mut self.workers[self.homes[lane]].0;
            let (reward, score) =
                (bytemuck::pod_read_unaligned(worker.take(4)?), bytemuck::pod_read_unaligned(worker.take(8)?));
            let flags = worker.take(1)?[0];
            let [floats, stack] = next_obs.into_bytes();
            floats.copy_from_slice(worker.take(floats.len())?);
            let (older, newest) = stack.split_at_mut(stack.len() - sent);
            older.copy_from_slice(&obs.blocks().1[lane * (older.len() + sent) + sent..][..older.len()]);
            newest.copy_from_slice(worker.take(sent)?);
            let outcome = Outcome::new(reward, flags & TERMINATED != 0).truncated_if(flags & TRUNCATED != 0);
            Ok::<_, Error>(if flags & VOID != 0 {
                Played::void()
            } else {
                Played::new(outcome, score, flags & OVER != 0)
            })
        })?;
        self.lanes.restart_finished(|lane, report, obs| {
            let worker = &mut self.workers[self.homes[lane]].0;
            if let len @ 1.. = bytemuck::pod_read_unaligned::<u32>(worker.take(4)?) {
                *report = serde_json::from_slice(worker.take(len as usize)?).map_err(Error::other)?;
            }
            read_first(worker, sent, obs)
        })
    }
}

fn start(source: &mut Source, share: &Range<usize>) -> Result<Worker> {
    let mut worker = source.worker()?;
    source.request(&mut worker, share.len());
    Ok(worker)
}

fn expect(worker: &mut Worker, description: &Description) -> Result<()> {
    if describe(worker)? == *description { Ok(()) } else { Err(unequal_lanes()) }
}

/// Reads an episode's first observation, whose stack repeats its first frame.
fn read_first(worker: &mut Worker, sent: usize, obs: ObsMut<'_>) -> Result<()> {
    let [floats, stack] = obs.into_bytes();
    floats.copy_from_slice(worker.take(floats.len())?);
    let frame = worker.take(sent)?;
    stack.chunks_exact_mut(sent.max(1)).for_each(|place| place.copy_from_slice(frame));
    Ok(())
}

impl VecEnv for PythonEnv {
    fn spaces(&self) -> &Spaces {
        &self.description.spaces
    }

    fn lanes(&self) -> usize {
        self.lanes.count()
    }

    /// This also replaces any worker that has died.
    fn reset(&mut self, seed: Seed) -> Result<()> {
        for (worker, share) in &mut self.workers {
            if worker.process().is_some_and(|process| process.has_died()) {
                let mut heir = start(&mut self.source, share)?;
                heir.process().into_iter().for_each(|process| process.patience.interrupt_by(&self.interrupt));
                expect(&mut heir, &self.description)?;
                *worker = heir;
            }
        }
        self.journal.clear();
        self.is_resting.fill(false);
        // Many environments pass their seed to code that takes only 31 bits.
        let seeds =
            |share: &Range<usize>| share.clone().map(|lane| seed.index(lane as u64).0 >> 33).collect::<Vec<_>>();
        self.exchange(
            Verb::Reset,
            |share| json!(seeds(share)).to_string(),
            None,
            |env| {
                let sent = env.sent_bytes();
                (0..env.lanes())
                    .try_for_each(|lane| read_first(&mut env.workers[env.homes[lane]].0, sent, env.lanes.restart(lane)))
            },
        )
    }

    fn obs(&self) -> Obs<'_> {
        self.lanes.obs()
    }

    fn step<'a>(&'a mut self, actions: &'a [f32]) -> Result<Steps<'a>> {
        self.play(actions, None)
    }

    fn step_while<'a>(&'a mut self, actions: &'a [f32], meanwhile: Meanwhile<'_>) -> Result<Steps<'a>> {
        self.play(actions, Some(meanwhile))
    }

    fn judge(&mut self, goals: GoalPairs<'_>) -> Result<Option<Judgements>> {
        let request = [goals.achieved, goals.desired].concat();
        let answer = self.workers[0].0.ask(Verb::Judge, bytemuck::cast_slice(&request))?;
        let Some((rewards, ends)) = answer.split_at_checked(4 * goals.achieved.len() / goals.width) else {
            return Ok(None);
        };
        let ends = ends.iter().map(|&flag| flag != 0).collect();
        Ok(Some(Judgements { rewards: bytemuck::pod_collect_to_vec(rewards), ends }))
    }

    fn draw(&mut self) -> Result<Option<Picture>> {
        let image = self.workers[0].0.ask(Verb::Draw, &[])?.split_first_chunk();
        Ok(image.map(|(width, rgb)| Picture::Image { width: u32::from_le_bytes(*width) as usize, rgb: rgb.to_vec() }))
    }

    fn episode_limit(&self) -> Option<u64> {
        self.description.episode_limit
    }

    fn open_episode(&self, lane: usize) -> Option<Episode> {
        self.lanes.episode(lane)
    }

    fn rest(&mut self, lane: usize) -> Result<()> {
        let Some((worker, share)) = self.homes.get(lane).map(|&home| &mut self.workers[home]) else { return Ok(()) };
        self.is_resting[lane] = worker.ask(Verb::Rest, (lane - share.start).to_string().as_bytes())? == b"yes";
        Ok(())
    }

    fn interrupt_by(&mut self, flag: &Arc<AtomicBool>) {
        self.interrupt = flag.clone();
        self.workers
            .iter_mut()
            .filter_map(|(worker, _)| worker.process())
            .for_each(|process| process.patience.interrupt_by(flag));
    }

    fn as_any(&mut self) -> Option<&mut dyn Any> {
        Some(self)
    }

    fn saved_state(&mut self) -> Option<&mut dyn Persist> {
        (!self.failed && self.journal.is_whole()).then_some(self)
    }
}

impl Drop for PythonEnv {
    /// The workers close their environments side by side.
    fn drop(&mut self) {
        self.workers.iter_mut().for_each(|(worker, _)| worker.hang_up());
    }
}
