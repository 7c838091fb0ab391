//! The bridge to Gymnasium and Atari environments, which run in Python worker processes.

mod worker;

use std::ops::Range;

use serde::Deserialize;
use tallow_core::serde_json::{self, json};
use tallow_core::{
    Archive, EnvSpec, Error, Lanes, Obs, ObsMut, Outcome, Persist, Picture, Played, Result, Seed, Space, Spaces, Steps,
    VecEnv, bytemuck, check,
};

pub use self::worker::interpreter;
use self::worker::{Verb, Worker};
use crate::lanes::{MAX_LANES, check_actions, unequal_lanes};

/// The flags of a step. A lost life is `TERMINATED` without being `OVER`.
const TERMINATED: u8 = 1;
const TRUNCATED: u8 = 2;
const OVER: u8 = 4;

#[derive(PartialEq, Deserialize)]
struct Description {
    spaces: Spaces,
    /// Whether a message holds one frame, which is stacked here, or else a whole observation.
    #[serde(default)]
    sends_newest_frame: bool,
    #[serde(default)]
    saves_state: bool,
}

/// Lanes of `gym:ID`, `gym:module:NAME` or `atari:GAME`, spread over Python processes that end with this value.
///
/// Nothing links against Python, and no socket is opened.
pub struct PythonEnv {
    spec: EnvSpec,
    description: Description,
    workers: Vec<(Worker, Range<usize>)>,
    /// The index of each lane's worker.
    homes: Vec<usize>,
    lanes: Lanes,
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

    /// Makes `lanes` environments in up to `workers` processes, already reset with seed 0.
    pub fn new(spec: &EnvSpec, lanes: usize, workers: usize) -> Result<Self> {
        check::require("env", &spec.name, Self::handles(&spec.name), "gym:ID, gym:module:NAME or atari:GAME")?;
        check::count("n_envs", lanes, MAX_LANES)?;
        let count = workers.clamp(1, lanes);
        let shares: Vec<_> = (0..count).map(|index| index * lanes / count..(index + 1) * lanes / count).collect();
        let homes = shares.iter().enumerate().flat_map(|(index, share)| share.clone().map(move |_| index)).collect();
        let mut workers =
            shares.into_iter().map(|share| Ok((start(spec, &share)?, share))).collect::<Result<Vec<_>>>()?;
        let mut descriptions = workers.iter_mut().map(|(worker, _)| describe(worker)).collect::<Result<Vec<_>>>()?;
        descriptions.dedup();
        let Ok([description]) = <[_; 1]>::try_from(descriptions) else { return Err(unequal_lanes()) };
        description.spaces.validate()?;

        let lanes = Lanes::new(&description.spaces.obs, 0..lanes);
        let mut env = Self { spec: spec.clone(), description, workers, homes, lanes, failed: false };
        env.reset(Seed(0))?;
        Ok(env)
    }

    /// The bytes in the part of an observation that a worker sends.
    fn sent_bytes(&self) -> usize {
        match self.description.spaces.obs {
            Space::Pixels(pixels) if self.description.sends_newest_frame => pixels.frame_len(),
            _ => self.lanes.obs().as_bytes().len() / self.lanes(),
        }
    }

    /// Sends each worker a request about its lanes, and has `read` take all that they answer.
    fn exchange<P: AsRef<[u8]>>(
        &mut self,
        verb: Verb,
        request: impl Fn(&Range<usize>) -> P,
        read: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.failed = true;
        self.workers.iter_mut().for_each(|(worker, share)| worker.send(verb, request(share).as_ref()));
        // Every answer is awaited, so that none is taken for that of a later request.
        self.workers.iter_mut().fold(Ok(()), |outcome, (worker, _)| outcome.and(worker.receive().map(drop)))?;
        read(self)?;
        self.workers
            .iter_mut()
            .try_for_each(|(worker, _)| check::length("the rest of the observations", worker.unread(), 0))?;
        self.failed = false;
        Ok(())
    }

    fn read_steps(&mut self) -> Result<()> {
        let sent = self.sent_bytes();
        self.lanes.step(|lane, obs, next_obs| {
            let worker = &mut self.workers[self.homes[lane]].0;
            let (reward, score) =
                (bytemuck::pod_read_unaligned(worker.take(4)?), bytemuck::pod_read_unaligned(worker.take(8)?));
            let flags = worker.take(1)?[0];
            let stack = bytes(next_obs);
            let (older, newest) = stack.split_at_mut(stack.len() - sent);
            older.copy_from_slice(&obs.as_bytes()[lane * (older.len() + sent) + sent..][..older.len()]);
            newest.copy_from_slice(worker.take(sent)?);
            let outcome = Outcome::new(reward, flags & TERMINATED != 0).truncated_if(flags & TRUNCATED != 0);
            Ok::<_, Error>(Played::new(outcome, score, flags & OVER != 0))
        })?;
        self.lanes.restart_finished(|lane, obs| read_first(&mut self.workers[self.homes[lane]].0, sent, obs))
    }
}

fn start(spec: &EnvSpec, share: &Range<usize>) -> Result<Worker> {
    let mut worker = Worker::spawn()?;
    worker.send(Verb::Make, json!({"name": spec.name, "args": spec.args, "lanes": share.len()}).to_string().as_bytes());
    Ok(worker)
}

fn describe(worker: &mut Worker) -> Result<Description> {
    serde_json::from_slice(worker.receive()?).map_err(Error::other)
}

fn bytes(obs: ObsMut<'_>) -> &mut [u8] {
    if obs.pixels.is_empty() { bytemuck::cast_slice_mut(obs.floats) } else { obs.pixels }
}

/// Reads an episode's first observation, whose stack repeats its first frame.
fn read_first(worker: &mut Worker, sent: usize, obs: ObsMut<'_>) -> Result<()> {
    let frame = worker.take(sent)?;
    bytes(obs).chunks_exact_mut(sent).for_each(|place| place.copy_from_slice(frame));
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
        for (worker, share) in self.workers.iter_mut().filter(|(worker, _)| worker.has_died()) {
            let mut heir = start(&self.spec, share)?;
            if describe(&mut heir)? != self.description {
                return Err(unequal_lanes());
            }
            *worker = heir;
        }
        // Many environments pass their seed to code that takes only 31 bits.
        let seeds =
            |share: &Range<usize>| share.clone().map(|lane| seed.index(lane as u64).0 >> 33).collect::<Vec<_>>();
        self.exchange(
            Verb::Reset,
            |share| json!(seeds(share)).to_string(),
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
        check_actions(self.spaces(), self.lanes(), actions)?;
        if self.failed {
            return Err(Error::other("the Python environment has failed, and must be reset"));
        }
        let width = self.spaces().action.width();
        let request =
            |share: &Range<usize>| bytemuck::cast_slice::<_, u8>(&actions[share.start * width..share.end * width]);
        self.exchange(Verb::Step, request, Self::read_steps)?;
        Ok(self.lanes.steps(actions))
    }

    fn draw(&mut self) -> Result<Option<Picture>> {
        let image = self.workers[0].0.ask(Verb::Draw, &[])?.split_first_chunk();
        Ok(image.map(|(width, rgb)| Picture::Image { width: u32::from_le_bytes(*width) as usize, rgb: rgb.to_vec() }))
    }

    fn saved_state(&mut self) -> Option<&mut dyn Persist> {
        self.description.saves_state.then_some(self)
    }
}

impl Persist for PythonEnv {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        archive.slice("observations", bytes(self.lanes.obs_mut()))?;
        for (worker, share) in &mut self.workers {
            for (index, lane) in share.clone().enumerate() {
                self.lanes.lane_mut(lane).0.persist(archive)?;
                let mut state = worker.ask(Verb::Save, index.to_string().as_bytes())?.to_vec();
                archive.vec("emulator", &mut state)?;
                if archive.is_restoring() {
                    worker.ask(Verb::Restore, &[format!("{index} ").as_bytes(), &state].concat())?;
                }
            }
        }
        Ok(())
    }
}
