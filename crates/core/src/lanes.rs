use std::ops::Range;

use crate::{Episode, Metrics, Obs, ObsBuffer, ObsMut, Outcome, Space, Status, Steps, Widths};

/// What one lane's step came to.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Played {
    /// What the learner sees.
    pub outcome: Outcome,
    /// The reward as it is scored.
    pub score: f64,
    /// Whether the scored episode is over, and the lane must be reset. A lost life ends only the learner's.
    pub is_over: bool,
    /// Whether the lane ignored its action, and only began its next episode.
    pub is_void: bool,
}

impl Played {
    /// A step that is scored otherwise than the learner sees it.
    pub fn new(outcome: Outcome, score: f64, is_over: bool) -> Self {
        Self { outcome, score, is_over, is_void: false }
    }

    /// The step that a vector environment spends on a reset, if it resets one step late.
    pub fn void() -> Self {
        Self { is_void: true, ..Self::new(Outcome::new(0.0, false).truncated_if(true), 0.0, false) }
    }
}

impl From<Outcome> for Played {
    #[inline]
    fn from(outcome: Outcome) -> Self {
        Self::new(outcome, outcome.reward.into(), outcome.status.ends_episode())
    }
}

/// The bookkeeping of a [`VecEnv`](crate::VecEnv): what each lane shows, its latest step, and its episode so far.
#[derive(Clone, Debug)]
pub struct Lanes {
    widths: Widths,
    current: ObsBuffer,
    obs: ObsBuffer,
    next_obs: ObsBuffer,
    reward: Vec<f32>,
    status: Vec<Status>,
    is_over: Vec<bool>,
    open: Vec<Episode>,
    finished: Vec<Episode>,
    reports: Vec<(usize, Metrics)>,
    void: Vec<usize>,
}

impl Lanes {
    /// Lanes that show members of `space`, and whose episodes carry these numbers. Methods count them from 0.
    pub fn new(space: &Space, numbers: Range<usize>) -> Self {
        let mut blank = ObsBuffer::default();
        blank.resize(space, numbers.len());
        Self {
            widths: space.widths(),
            current: blank.clone(),
            obs: blank.clone(),
            next_obs: blank,
            reward: vec![0.0; numbers.len()],
            status: vec![Status::Running; numbers.len()],
            is_over: vec![false; numbers.len()],
            open: numbers.map(|lane| Episode::new(lane, 0.0, 0)).collect(),
            finished: Vec::new(),
            reports: Vec::new(),
            void: Vec::new(),
        }
    }

    /// The number of lanes.
    pub fn count(&self) -> usize {
        self.open.len()
    }

    /// What each lane shows now.
    #[inline]
    pub fn obs(&self) -> Obs<'_> {
        self.current.view()
    }

    /// The same, to be overwritten.
    pub fn obs_mut(&mut self) -> ObsMut<'_> {
        self.current.view_mut()
    }

    /// A lane's episode so far.
    pub fn episode(&self, lane: usize) -> Option<Episode> {
        self.open.get(lane).copied()
    }

    /// A lane's episode so far, and what it shows now.
    #[inline]
    pub fn lane_mut(&mut self, lane: usize) -> (&mut Episode, ObsMut<'_>) {
        (&mut self.open[lane], self.current.view_mut().into_row(lane, self.widths))
    }

    /// Forgets a lane's episode, and lends the place for the next one's first observation.
    #[inline]
    pub fn restart(&mut self, lane: usize) -> ObsMut<'_> {
        let (episode, obs) = self.lane_mut(lane);
        *episode = Episode::new(episode.lane, 0.0, 0);
        obs
    }

    /// Takes a step: `play` gets each lane's index, what all lanes showed, and the place for that lane's successor.
    ///
    /// Follow it with [`restart_finished`](Self::restart_finished). After an error, every lane needs a restart.
    #[inline]
    pub fn step<E>(&mut self, mut play: impl FnMut(usize, Obs<'_>, ObsMut<'_>) -> Result<Played, E>) -> Result<(), E> {
        std::mem::swap(&mut self.obs, &mut self.current);
        self.finished.clear();
        self.reports.clear();
        self.void.clear();
        let (obs, mut successors) = (self.obs.view(), self.next_obs.view_mut());
        let results = self.reward.iter_mut().zip(&mut self.status).zip(&mut self.is_over);
        for (lane, (episode, ((reward, status), is_over))) in self.open.iter_mut().zip(results).enumerate() {
            let played = play(lane, obs, successors.split_off(self.widths))?;
            (*reward, *status, *is_over) = (played.outcome.reward, played.outcome.status, played.is_over);
            if played.is_void {
                self.void.push(lane);
                continue;
            }
            episode.total_reward += played.score;
            episode.length = episode.length.saturating_add(1);
        }
        // In the loop above, this branch would wait for each simulation, and keep lanes from overlapping.
        self.finished
            .extend(self.open.iter().zip(&self.is_over).filter_map(|(episode, &over)| over.then_some(*episode)));
        self.current.view_mut().copy_from(self.next_obs.view());
        Ok(())
    }

    /// Has `reset` report on each episode that the latest step finished, and write its lane's next first observation.
    #[inline]
    pub fn restart_finished<E>(
        &mut self,
        mut reset: impl FnMut(usize, &mut Metrics, ObsMut<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        for index in 0..self.finished.len() {
            let (number, mut report) = (self.finished[index].lane, Metrics::default());
            let lane = number - self.open[0].lane;
            reset(lane, &mut report, self.restart(lane))?;
            if !report.is_empty() {
                self.reports.push((number, report));
            }
        }
        Ok(())
    }

    /// The latest step, in which these were the actions.
    #[inline]
    pub fn steps<'a>(&'a self, actions: &'a [f32]) -> Steps<'a> {
        let mut steps = Steps::new(self.obs.view(), actions, &self.reward, self.next_obs.view(), &self.status);
        steps.void = &self.void;
        steps.with_episodes(&self.finished).with_reports(&self.reports)
    }

    /// Takes on the latest step of `shards`, which together hold these lanes in order.
    pub fn gather<'a>(&mut self, shards: impl Iterator<Item = &'a Self>) {
        std::mem::swap(&mut self.obs, &mut self.current);
        self.finished.clear();
        self.reports.clear();
        let (mut current, mut next_obs, mut start) = (self.current.view_mut(), self.next_obs.view_mut(), 0);
        for shard in shards {
            let (range, widths) = (start..start + shard.count(), self.widths * shard.count());
            current.split_off(widths).copy_from(shard.current.view());
            next_obs.split_off(widths).copy_from(shard.next_obs.view());
            self.reward[range.clone()].copy_from_slice(&shard.reward);
            self.status[range.clone()].copy_from_slice(&shard.status);
            self.finished.extend_from_slice(&shard.finished);
            self.reports.extend_from_slice(&shard.reports);
            start = range.end;
        }
    }
}
