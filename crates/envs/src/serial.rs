use std::ops::Range;

use tallow_core::{
    Action, Archive, Element, Env, Episode, Error, Obs, Persist, Picture, Result, Rng, Seed, Spaces, Status, Steps,
    VecEnv, check,
};

/// The most lanes that a vector environment may have.
pub const MAX_LANES: usize = 1 << 16;

/// Copies of an [`Env`], stepped one after another on the caller's thread.
#[doc(alias = "DummyVecEnv")]
pub struct Serial<E: Env> {
    spaces: Spaces,
    lanes: Vec<Lane<E>>,
    pub(crate) record: Record<E::Obs>,
}

tallow_core::brief_debug!(Serial<E: Env>, |this| spaces: this.spaces(), lanes: this.lanes());

struct Lane<E> {
    env: E,
    rng: Rng,
    episode: Episode,
}

/// The latest step of some lanes, and what they show now.
#[derive(Default)]
pub(crate) struct Record<T> {
    pub current: Vec<T>,
    pub obs: Vec<T>,
    pub next_obs: Vec<T>,
    pub reward: Vec<f32>,
    pub status: Vec<Status>,
    pub episodes: Vec<Episode>,
}

impl<T: Element> Record<T> {
    pub fn steps<'a>(&'a self, actions: &'a [f32]) -> Steps<'a> {
        Steps::new(&self.obs[..], actions, &self.reward, &self.next_obs[..], &self.status).with_episodes(&self.episodes)
    }
}

pub(crate) fn unequal_lanes() -> Error {
    Error::Setting("the lanes of a vector environment must have the same spaces".into())
}

pub(crate) fn check_actions(spaces: &Spaces, lanes: usize, actions: &[f32]) -> Result<()> {
    check::length("actions", actions.len(), lanes * spaces.action.width())?;
    if spaces.action.contains(actions) {
        return Ok(());
    }
    let stray = actions.chunks(spaces.action.width()).find(|action| !spaces.action.contains(action));
    Err(Error::Input(format!(
        "the action {:?} is outside the action space {:?}",
        stray.unwrap_or(actions),
        spaces.action
    )))
}

impl<E: Env> Serial<E> {
    /// Makes `lanes` environments, already reset with seed 0.
    pub fn new(lanes: usize, make: impl FnMut() -> E) -> Result<Self> {
        check::count("n_envs", lanes, MAX_LANES)?;
        Self::numbered(0..lanes, make)
    }

    /// Each lane's environment.
    pub fn envs_mut(&mut self) -> impl Iterator<Item = &mut E> {
        self.lanes.iter_mut().map(|lane| &mut lane.env)
    }

    /// The lanes with these numbers, out of a larger set.
    pub(crate) fn numbered(numbers: Range<usize>, mut make: impl FnMut() -> E) -> Result<Self> {
        let lanes: Vec<_> =
            numbers.map(|lane| Lane { env: make(), rng: Seed(0).rng(), episode: Episode::new(lane, 0.0, 0) }).collect();
        let spaces = lanes[0].env.spaces();
        spaces.validate()?;
        if lanes.iter().any(|lane| lane.env.spaces() != spaces) {
            return Err(unequal_lanes());
        }
        let obs = vec![E::Obs::default(); lanes.len() * spaces.obs.width()];
        spaces.check_obs("Env::Obs", obs[..].into(), lanes.len())?;
        let record = Record {
            current: obs.clone(),
            next_obs: obs.clone(),
            obs,
            reward: vec![0.0; lanes.len()],
            status: vec![Status::Running; lanes.len()],
            episodes: Vec::new(),
        };
        let mut serial = Self { spaces, lanes, record };
        serial.reset(Seed(0))?;
        Ok(serial)
    }

    /// Steps every lane with actions that have been checked.
    pub(crate) fn advance(&mut self, actions: &[f32]) {
        let (width, action_width) = (self.spaces.obs.width(), self.spaces.action.width());
        let Record { current, obs, next_obs, reward, status, episodes } = &mut self.record;
        std::mem::swap(obs, current);
        episodes.clear();
        let inputs = self.lanes.iter_mut().zip(actions.chunks_exact(action_width));
        let outputs = next_obs.chunks_exact_mut(width).zip(reward).zip(status.iter_mut());
        for ((lane, action), ((next_obs, reward), status)) in inputs.zip(outputs) {
            let outcome = lane.env.step(Action::new(action), &mut lane.rng);
            lane.env.observe(next_obs);
            (*reward, *status) = (outcome.reward, outcome.status);
            lane.episode.total_reward += f64::from(outcome.reward);
            lane.episode.length = lane.episode.length.saturating_add(1);
        }
        current.copy_from_slice(next_obs);
        for (index, _) in status.iter().enumerate().filter(|(_, status)| status.ends_episode()) {
            episodes.push(self.lanes[index].episode);
            self.lanes[index].restart(&mut current[index * width..][..width]);
        }
    }
}

impl<E: Env> Lane<E> {
    fn restart(&mut self, obs: &mut [E::Obs]) {
        (self.episode.total_reward, self.episode.length) = (0.0, 0);
        self.env.reset(&mut self.rng);
        self.env.observe(obs);
    }
}

impl<E: Env> VecEnv for Serial<E> {
    fn spaces(&self) -> &Spaces {
        &self.spaces
    }

    fn lanes(&self) -> usize {
        self.lanes.len()
    }

    fn reset(&mut self, seed: Seed) -> Result<()> {
        for (lane, obs) in self.lanes.iter_mut().zip(self.record.current.chunks_exact_mut(self.spaces.obs.width())) {
            lane.rng = seed.index(lane.episode.lane as u64).rng();
            lane.restart(obs);
        }
        Ok(())
    }

    fn obs(&self) -> Obs<'_> {
        self.record.current[..].into()
    }

    fn step<'a>(&'a mut self, actions: &'a [f32]) -> Result<Steps<'a>> {
        check_actions(&self.spaces, self.lanes.len(), actions)?;
        self.advance(actions);
        Ok(self.record.steps(actions))
    }

    fn draw(&mut self) -> Result<Option<Picture>> {
        Ok(self.lanes[0].env.draw())
    }

    fn saved_state(&mut self) -> Option<&mut dyn Persist> {
        self.lanes.iter_mut().all(|lane| lane.env.saved_state().is_some()).then_some(self)
    }
}

impl<E: Env> Persist for Serial<E> {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        for (lane, obs) in self.lanes.iter_mut().zip(self.record.current.chunks_exact_mut(self.spaces.obs.width())) {
            lane.rng.persist(archive)?;
            archive.value("episode return", &mut lane.episode.total_reward)?;
            archive.value("episode length", &mut lane.episode.length)?;
            archive.slice("observation", obs)?;
            lane.env
                .saved_state()
                .ok_or_else(|| Error::Input("the environment cannot save its state".into()))?
                .persist(archive)?;
        }
        Ok(())
    }
}
