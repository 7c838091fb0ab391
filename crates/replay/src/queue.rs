use bytemuck::{cast_slice, cast_slice_mut};
use tallow_core::{Archive, Error, Persist, Result, Space, Spaces, Status, Steps, check};

use crate::batch::{Batch, Rows};
use crate::observations::Observations;

/// Room reserved up front, in words. Only an enormous horizon or lane count needs more.
const MAX_RESERVED_WORDS: usize = 1 << 22;

/// Widths in 32-bit words.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub obs: usize,
    pub action: usize,
}

impl Layout {
    pub fn new(spaces: &Spaces) -> Self {
        Self { obs: Observations::new(spaces).words, action: spaces.action.width() }
    }

    /// A step that waits for its return: observation, action, reward.
    fn entry(self) -> usize {
        self.obs + self.action + 1
    }

    /// A transition: observation, next observation, action, reward, discount.
    pub fn row(self) -> usize {
        2 * self.obs + self.action + 2
    }
}

/// Turns steps into n-step transitions, which are then taken out oldest first.
///
/// Each step starts exactly one transition. Those in an episode's tail span fewer than n steps.
pub struct NStepQueue {
    spaces: Spaces,
    pub(crate) layout: Layout,
    horizon: usize,
    gamma: f64,
    lanes: Vec<Lane>,
    /// Finished rows.
    pub(crate) ready: Vec<u32>,
    pub(crate) observations: Observations,
    taken: u64,
}

tallow_core::brief_debug!(NStepQueue, |this| horizon: this.horizon, len: this.len());

#[derive(Default)]
struct Lane {
    /// Entries whose return is not complete.
    waiting: Vec<u32>,
    /// The last `next_obs`; empty before the first step.
    latest: Vec<u32>,
}

impl NStepQueue {
    /// The `horizon` at which every return runs to the end of its episode.
    pub const WHOLE_EPISODE: usize = usize::MAX;

    /// A queue for `lanes` environments, whose returns sum up to `horizon` rewards.
    pub fn new(spaces: &Spaces, lanes: usize, horizon: usize, gamma: f64) -> Result<Self> {
        spaces.validate()?;
        check::count("lanes", lanes, Space::MAX_SIZE)?;
        check::nonzero("horizon", horizon)?;
        check::fraction("gamma", gamma)?;
        let layout = Layout::new(spaces);
        let foreseen = if horizon == Self::WHOLE_EPISODE { 0 } else { horizon };
        let reserved = |width: usize| foreseen.saturating_mul(width).min(MAX_RESERVED_WORDS / lanes);
        let lane = |_| Lane { waiting: Vec::with_capacity(reserved(layout.entry())), latest: Vec::new() };
        Ok(Self {
            spaces: spaces.clone(),
            layout,
            horizon,
            gamma,
            lanes: (0..lanes).map(lane).collect(),
            ready: Vec::with_capacity(lanes * reserved(layout.row())),
            observations: Observations::new(spaces),
            taken: 0,
        })
    }

    /// The number of finished transitions.
    pub fn len(&self) -> usize {
        self.ready.len() / self.layout.row()
    }

    /// Whether no transition is finished.
    pub fn is_empty(&self) -> bool {
        self.ready.is_empty()
    }

    /// The number of distinct frames that it holds of each image; of several, a mean that is weighted by their sizes.
    pub fn frames(&self) -> f64 {
        self.observations.frames()
    }

    /// Adds one step of every lane. After an error the queue is as it was.
    pub fn push(&mut self, steps: &Steps<'_>) -> Result<()> {
        steps.validate(&self.spaces, self.lanes.len())?;
        let layout = self.layout;
        self.observations.reserve(2 * self.lanes.len())?;
        for (index, action) in steps.action.chunks_exact(layout.action).enumerate() {
            if steps.void.binary_search(&index).is_ok() {
                continue;
            }
            let Lane { waiting, latest } = &mut self.lanes[index];
            let start = waiting.len();
            waiting.resize(start + layout.obs, 0);
            self.observations.store(steps.obs, index, latest, 0, &mut waiting[start..]);
            self.observations.release(latest);
            latest.resize(layout.obs, 0);
            self.observations.store(steps.next_obs, index, &waiting[start..], 1, latest);
            waiting.extend_from_slice(cast_slice(action));
            waiting.push(steps.reward[index].to_bits());
            self.finish(index, steps.status[index]);
        }
        Ok(())
    }

    /// Adds transitions that are finished already.
    pub(crate) fn insert(&mut self, batch: &Batch) -> Result<()> {
        let (layout, sides) = (self.layout, [batch.obs.view(), batch.next_obs.view()]);
        sides.into_iter().try_for_each(|obs| self.spaces.check_obs("a batch's observations", obs, batch.len()))?;
        check::length("action", batch.action.len(), batch.len() * layout.action)?;
        check::length("discount", batch.discount.len(), batch.len())?;
        self.observations.reserve(2 * batch.len())?;
        let [mut row, mut before] = [vec![0; layout.row()], Vec::new()];
        for (index, action) in batch.action.chunks_exact(layout.action).enumerate() {
            for (side, obs) in sides.into_iter().enumerate() {
                // Neighbours often show the same images.
                let words = side * layout.obs..(side + 1) * layout.obs;
                self.observations.store(obs, index, before.get(words.clone()).unwrap_or_default(), 0, &mut row[words]);
            }
            row[2 * layout.obs..][..layout.action].copy_from_slice(cast_slice(action));
            row[layout.row() - 2..].copy_from_slice(cast_slice(&[batch.reward[index], batch.discount[index]]));
            self.ready.extend_from_slice(&row);
            before.clone_from(&row);
        }
        Ok(())
    }

    /// Finishes every waiting transition, as if each lane's last step had been truncated.
    pub fn truncate_episodes(&mut self) {
        (0..self.lanes.len()).for_each(|lane| self.finish(lane, Status::Truncated));
    }

    /// Moves the `count` oldest transitions into `batch`.
    pub fn take(&mut self, count: usize, batch: &mut Batch) -> Result<()> {
        if count > self.len() {
            return Err(Error::Input(format!("cannot take {count} transitions from a queue of {}", self.len())));
        }
        batch.resize(&self.spaces, count);
        let rows = self.ready.chunks_exact(self.layout.row()).take(count);
        self.unpack(rows.clone(), batch.rows());
        rows.for_each(|row| self.observations.release(&row[..2 * self.layout.obs]));
        self.ready.drain(..count * self.layout.row());
        for id in &mut batch.ids {
            *id = self.taken;
            self.taken = self.taken.wrapping_add(1);
        }
        Ok(())
    }

    /// Emits the lane's oldest entry if it spans the horizon, or all of them at an episode's end.
    fn finish(&mut self, lane: usize, status: Status) {
        let (layout, Lane { waiting, latest }) = (self.layout, &mut self.lanes[lane]);
        let entries = waiting.len() / layout.entry();
        let finished = match status {
            Status::Running if entries < self.horizon => return,
            Status::Running => 1,
            Status::Terminated | Status::Truncated => entries,
        };
        let start = self.ready.len();
        self.ready.resize(start + finished * layout.row(), 0);
        let (mut total, mut discount) = (0.0, f64::from(status != Status::Terminated));
        for (index, entry) in waiting.chunks_exact(layout.entry()).enumerate().rev() {
            total = f64::from(f32::from_bits(entry[layout.entry() - 1])) + self.gamma * total;
            discount *= self.gamma;
            if index < finished {
                let row = &mut self.ready[start + index * layout.row()..][..layout.row()];
                row[..layout.obs].copy_from_slice(&entry[..layout.obs]);
                row[layout.obs..2 * layout.obs].copy_from_slice(latest);
                row[2 * layout.obs..][..layout.action].copy_from_slice(&entry[layout.obs..][..layout.action]);
                row[layout.row() - 2..].copy_from_slice(cast_slice(&[total as f32, discount as f32]));
                self.observations.retain(latest);
            }
        }
        waiting.drain(..finished * layout.entry());
    }

    pub(crate) fn spaces(&self) -> &Spaces {
        &self.spaces
    }

    /// Copies stored rows into a batch that has room for them.
    pub(crate) fn unpack<'a>(&self, rows: impl Iterator<Item = &'a [u32]>, mut place: Rows<'_>) {
        let layout = self.layout;
        let actions = cast_slice_mut::<_, u32>(place.action).chunks_exact_mut(layout.action);
        let scalars = place.reward.iter_mut().zip(place.discount);
        for ((row, action), (reward, discount)) in rows.zip(actions).zip(scalars) {
            self.observations.load(&row[..layout.obs], &mut place.obs);
            self.observations.load(&row[layout.obs..2 * layout.obs], &mut place.next_obs);
            action.copy_from_slice(&row[2 * layout.obs..][..layout.action]);
            (*reward, *discount) = (f32::from_bits(row[layout.row() - 2]), f32::from_bits(row[layout.row() - 1]));
        }
    }

    /// Saves or restores the queue, and the frames that it shares with the rows in `stored`.
    pub(crate) fn persist_with(&mut self, archive: &mut Archive<'_>, stored: &[u32]) -> Result<()> {
        let layout = self.layout;
        self.spaces.expect_in(archive)?;
        archive.expect("lanes", &self.lanes.len())?;
        archive.expect("return horizon", &self.horizon)?;
        archive.expect_description("gamma", &self.gamma)?;
        archive.value("transitions taken", &mut self.taken)?;
        archive.vec("finished transitions", &mut self.ready)?;
        archive.ensure("finished transitions", self.ready.len().is_multiple_of(layout.row()))?;
        for Lane { waiting, latest } in &mut self.lanes {
            archive.vec("waiting steps", waiting)?;
            archive.vec("latest observation", latest)?;
            let unused = waiting.is_empty() && latest.is_empty();
            archive.ensure(
                "waiting steps",
                waiting.len().is_multiple_of(layout.entry()) && (unused || latest.len() == layout.obs),
            )?;
        }
        let in_rows = [stored, &self.ready].into_iter().flat_map(|rows| rows.chunks_exact(layout.row()));
        let in_lanes = self
            .lanes
            .iter()
            .flat_map(|lane| lane.waiting.chunks_exact(layout.entry()).chain(lane.latest.chunks_exact(layout.obs)));
        self.observations.persist(archive, in_rows.flat_map(|row| [row, &row[layout.obs..]]).chain(in_lanes))
    }
}

impl Persist for NStepQueue {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        self.persist_with(archive, &[])
    }
}
