//! Saving Python environments.
//!
//! An emulator saves its whole state. A Gymnasium environment cannot, so it saves its generators as they were when its
//! episode began, and is restored by playing that episode's actions again.

use tallow_core::{Archive, Episode, Error, Persist, Result, bytemuck};

use super::PythonEnv;
use super::worker::Verb;

/// An episode whose actions hold more values than this is not played again.
const MAX_VALUES: usize = 1 << 22;

/// The actions of each lane's episode so far, unless there have been too many.
pub struct Journal(Vec<Option<Vec<f32>>>);

impl Journal {
    pub fn new(lanes: usize) -> Self {
        Self(vec![Some(Vec::new()); lanes])
    }

    pub fn clear(&mut self) {
        self.0.iter_mut().for_each(|actions| actions.get_or_insert_default().clear());
    }

    pub fn record(&mut self, actions: &[f32], finished: &[Episode]) {
        let Some(width) = actions.len().checked_div(self.0.len()) else { return };
        for (played, action) in self.0.iter_mut().zip(actions.chunks_exact(width)) {
            played.take_if(|played| played.len() >= MAX_VALUES);
            played.iter_mut().for_each(|played| played.extend_from_slice(action));
        }
        finished.iter().for_each(|episode| self.0[episode.lane].get_or_insert_default().clear());
    }

    pub fn is_whole(&self) -> bool {
        self.0.iter().all(Option::is_some)
    }
}

impl Persist for PythonEnv {
    /// If an episode does not play as it did, the environment is left without a state, until it is reset.
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        let (width, mut states) = (self.description.spaces.action.width(), Vec::new());
        self.lanes.obs_mut().persist("observations", archive)?;
        for (lane, &home) in self.homes.iter().enumerate() {
            let (worker, share) = &mut self.workers[home];
            self.lanes.lane_mut(lane).0.persist(archive)?;
            let mut state = worker.ask(Verb::Save, (lane - share.start).to_string().as_bytes())?.to_vec();
            archive.vec("emulator", &mut state)?;
            if let Some(played) = self.journal.0.get_mut(lane) {
                archive.vec("actions", played.get_or_insert_default())?;
            }
            states.push(state);
        }
        if !archive.is_restoring() {
            return Ok(());
        }
        for (lane, state) in states.iter().enumerate() {
            let (worker, share) = &mut self.workers[self.homes[lane]];
            let played = self.journal.0.get(lane).and_then(Option::as_deref).unwrap_or_default();
            let header = format!("[{}, {width}]\n", lane - share.start);
            let answer =
                worker.ask(Verb::Restore, &[header.as_bytes(), state, b"\n", bytemuck::cast_slice(played)].concat());
            if self.description.saves_state || matches!(answer, Err(Error::Interrupted)) {
                answer?;
                continue;
            }
            let (episode, obs) = self.lanes.lane_mut(lane);
            let [floats, pixels] = obs.into_bytes();
            if !answer.is_ok_and(|answer| answer == [&episode.total_reward.to_le_bytes()[..], floats, pixels].concat())
            {
                self.failed = true;
                break;
            }
        }
        Ok(())
    }
}
