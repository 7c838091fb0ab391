//! The bridge to Gymnasium and Atari environments, which run in Python worker processes.

mod worker;

use std::ops::Range;

use serde::Deserialize;
use tallow_core::serde_json::{self, json};
use tallow_core::{
    Archive, EnvSpec, Episode, Error, Obs, ObsBuffer, Persist, Picture, Result, Seed, Space, Spaces, Status, Steps,
    VecEnv, bytemuck, check,
};

pub use self::worker::interpreter;
use self::worker::{Verb, Worker};
use crate::MAX_LANES;
use crate::serial::check_actions;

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
    description: Description,
    workers: Vec<(Worker, Range<usize>)>,
    current: ObsBuffer,
    obs: ObsBuffer,
    next_obs: ObsBuffer,
    reward: Vec<f32>,
    status: Vec<Status>,
    open_episodes: Vec<Episode>,
    finished_episodes: Vec<Episode>,
    /// After a failure, other workers' replies are unread and the lanes are out of step.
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
        let start = |index: usize| {
            let (mut worker, share) = (Worker::spawn()?, index * lanes / count..(index + 1) * lanes / count);
            worker.send(
                Verb::Make,
                json!({"name": spec.name, "args": spec.args, "lanes": share.len()}).to_string().as_bytes(),
            );
            Ok((worker, share))
        };
        let mut workers = (0..count).map(start).collect::<Result<Vec<_>>>()?;
        let describe = |(worker, _): &mut (Worker, _)| serde_json::from_slice(worker.receive()?).map_err(Error::other);
        let mut descriptions = workers.iter_mut().map(describe).collect::<Result<Vec<Description>>>()?;
        descriptions.dedup();
        let Ok([description]) = <[_; 1]>::try_from(descriptions) else { return Err(crate::serial::unequal_lanes()) };
        description.spaces.validate()?;

        let mut obs = ObsBuffer::default();
        obs.resize(&description.spaces.obs, lanes);
        let mut env = Self {
            description,
            workers,
            current: obs.clone(),
            next_obs: obs.clone(),
            obs,
            reward: vec![0.0; lanes],
            status: vec![Status::Running; lanes],
            open_episodes: Vec::new(),
            finished_episodes: Vec::new(),
            failed: false,
        };
        env.reset(Seed(0))?;
        Ok(env)
    }

    /// The bytes in one observation, and in the part of it that a worker sends.
    fn sizes(&self) -> (usize, usize) {
        let row = self.current.view().as_bytes().len() / self.lanes();
        match self.description.spaces.obs {
            Space::Pixels(pixels) if self.description.sends_newest_frame => (row, pixels.frame_len()),
            _ => (row, row),
        }
    }

    fn exchange(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if std::mem::replace(&mut self.failed, true) {
            return Err(Error::other("the Python environment has failed before"));
        }
        work(self)?;
        self.failed = false;
        Ok(())
    }

    fn advance(&mut self, actions: &[f32]) -> Result<()> {
        let (width, (row, sent)) = (self.spaces().action.width(), self.sizes());
        for (worker, share) in &mut self.workers {
            worker.send(Verb::Step, bytemuck::cast_slice(&actions[share.start * width..share.end * width]));
        }
        std::mem::swap(&mut self.obs, &mut self.current);
        self.finished_episodes.clear();
        for (worker, share) in &mut self.workers {
            let mut reply = worker.receive()?;
            for lane in share.clone() {
                self.reward[lane] = bytemuck::pod_read_unaligned(take(&mut reply, 4)?);
                let (score, flags): (f64, u8) =
                    (bytemuck::pod_read_unaligned(take(&mut reply, 8)?), take(&mut reply, 1)?[0]);
                self.status[lane] = Status::from_flags(flags & TERMINATED != 0, flags & TRUNCATED != 0);
                let episode = &mut self.open_episodes[lane];
                (episode.total_reward, episode.length) =
                    (episode.total_reward + score, episode.length.saturating_add(1));

                let (next_obs, current) = (
                    &mut self.next_obs.as_bytes_mut()[lane * row..][..row],
                    &mut self.current.as_bytes_mut()[lane * row..][..row],
                );
                next_obs[..row - sent].copy_from_slice(&self.obs.view().as_bytes()[lane * row..][sent..row]);
                next_obs[row - sent..].copy_from_slice(take(&mut reply, sent)?);
                if flags & OVER == 0 {
                    current.copy_from_slice(next_obs);
                } else {
                    fill_stack(current, take(&mut reply, sent)?);
                    self.finished_episodes.push(std::mem::replace(episode, Episode::new(lane, 0.0, 0)));
                }
            }
            check::length("the rest of the observations", reply.len(), 0)?;
        }
        Ok(())
    }
}

fn take<'a>(reply: &mut &'a [u8], len: usize) -> Result<&'a [u8]> {
    reply
        .split_off(..len)
        .ok_or_else(|| Error::other("the Python environment returned an observation that does not fit its space"))
}

/// An episode's first stack repeats its first frame.
fn fill_stack(stack: &mut [u8], frame: &[u8]) {
    stack.chunks_exact_mut(frame.len()).for_each(|place| place.copy_from_slice(frame));
}

impl VecEnv for PythonEnv {
    fn spaces(&self) -> &Spaces {
        &self.description.spaces
    }

    fn lanes(&self) -> usize {
        self.reward.len()
    }

    fn reset(&mut self, seed: Seed) -> Result<()> {
        self.open_episodes = (0..self.lanes()).map(|lane| Episode::new(lane, 0.0, 0)).collect();
        let (row, sent) = self.sizes();
        self.exchange(|env| {
            for (worker, share) in &mut env.workers {
                // Many environments pass their seed to code that takes only 31 bits.
                let seeds: Vec<_> = share.clone().map(|lane| seed.index(lane as u64).0 >> 33).collect();
                worker.send(Verb::Reset, json!(seeds).to_string().as_bytes());
            }
            let mut stacks = env.current.as_bytes_mut().chunks_exact_mut(row);
            for (worker, share) in &mut env.workers {
                let mut reply = worker.receive()?;
                for stack in stacks.by_ref().take(share.len()) {
                    fill_stack(stack, take(&mut reply, sent)?);
                }
                check::length("the rest of the observations", reply.len(), 0)?;
            }
            Ok(())
        })
    }

    fn obs(&self) -> Obs<'_> {
        self.current.view()
    }

    fn step<'a>(&'a mut self, actions: &'a [f32]) -> Result<Steps<'a>> {
        check_actions(self.spaces(), self.lanes(), actions)?;
        self.exchange(|env| env.advance(actions))?;
        Ok(Steps::new(self.obs.view(), actions, &self.reward, self.next_obs.view(), &self.status)
            .with_episodes(&self.finished_episodes))
    }

    fn draw(&mut self) -> Result<Option<Picture>> {
        let mut picture = None;
        self.exchange(|env| {
            let image = env.workers[0].0.ask(Verb::Draw, &[])?.split_first_chunk();
            picture = image
                .map(|(width, rgb)| Picture::Image { width: u32::from_le_bytes(*width) as usize, rgb: rgb.to_vec() });
            Ok(())
        })?;
        Ok(picture)
    }

    fn saved_state(&mut self) -> Option<&mut dyn Persist> {
        self.description.saves_state.then_some(self)
    }
}

impl Persist for PythonEnv {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        archive.slice("observations", self.current.as_bytes_mut())?;
        self.exchange(|env| {
            for (worker, share) in &mut env.workers {
                for (index, episode) in env.open_episodes[share.clone()].iter_mut().enumerate() {
                    archive.value("episode return", &mut episode.total_reward)?;
                    archive.value("episode length", &mut episode.length)?;
                    let mut state = worker.ask(Verb::Save, index.to_string().as_bytes())?.to_vec();
                    archive.vec("emulator", &mut state)?;
                    if archive.is_restoring() {
                        worker.ask(Verb::Restore, &[format!("{index} ").as_bytes(), &state].concat())?;
                    }
                }
            }
            Ok(())
        })
    }
}
