use tallow_core::{Archive, Error, Persist, Result, Rng, Spaces, Steps, check};

use crate::batch::Rows;
use crate::priorities::Priorities;
use crate::slab::Slab;
use crate::{Batch, NStepQueue, ReplaySettings};

const WORDS_PER_CACHE_LINE: usize = 16;
const ROWS_PER_PART: usize = 2;

/// A ring of the newest transitions, sampled with replacement.
///
/// Once warm, pushing, sampling and updating priorities allocate nothing. A call that returns an
/// error leaves the buffer as it was.
pub struct Replay {
    settings: ReplaySettings,
    queue: NStepQueue,
    /// Transition `id` lives in slot `id % capacity`, all its fields side by side.
    rows: Slab<u32>,
    next_id: u64,
    priorities: Option<Priorities>,
    importance_exponent: f32,
    slots: Vec<usize>,
    fresh_priorities: Vec<f32>,
}

tallow_core::brief_debug!(Replay, |this| settings: this.settings, len: this.len());

impl Replay {
    /// The most rows in one sample.
    pub const MAX_BATCH_SIZE: usize = 1 << 24;

    /// An empty buffer. It takes up memory only as it fills.
    pub fn new(spaces: &Spaces, settings: ReplaySettings) -> Result<Self> {
        settings.validate()?;
        let queue = NStepQueue::new(spaces, settings.lanes, settings.n_steps, settings.gamma)?;
        Ok(Self {
            rows: Slab::new(settings.capacity.saturating_mul(queue.layout.row()))?,
            priorities: Priorities::new(&settings)?,
            settings,
            queue,
            next_id: 0,
            importance_exponent: 1.0,
            slots: Vec::new(),
            fresh_priorities: Vec::new(),
        })
    }

    /// The number of transitions stored. Steps that wait for their n-step return do not count.
    pub fn len(&self) -> usize {
        self.next_id.min(self.settings.capacity as u64) as usize
    }

    /// About how many bytes they take.
    pub fn bytes(&self) -> f64 {
        (4 * self.len() * self.queue.layout.row()) as f64
            + self.queue.frames() * self.queue.observations.frame_bytes() as f64
    }

    /// Whether there is nothing to sample.
    pub fn is_empty(&self) -> bool {
        self.next_id == 0
    }

    /// The settings that the buffer was made with.
    pub fn settings(&self) -> &ReplaySettings {
        &self.settings
    }

    /// Adds one step of every lane. A new transition takes the highest priority so far, at least 1.
    pub fn push(&mut self, steps: &Steps<'_>) -> Result<()> {
        self.queue.push(steps)?;
        self.store_finished();
        Ok(())
    }

    /// Adds transitions that are complete, whatever their weights and ids.
    pub fn insert(&mut self, batch: &Batch) -> Result<()> {
        self.queue.insert(batch)?;
        self.store_finished();
        Ok(())
    }

    /// Stores the steps that wait for their n-step return. Call this if you reset in mid-episode.
    pub fn truncate_episodes(&mut self) {
        self.queue.truncate_episodes();
        self.store_finished();
    }

    /// Sets β, from 0 (no correction for prioritized sampling) to 1 (full correction, the default).
    pub fn set_importance_exponent(&mut self, exponent: f64) -> Result<()> {
        check::fraction("importance_exponent", exponent)?;
        self.importance_exponent = exponent as f32;
        Ok(())
    }

    /// Fills `batch` with `size` transitions.
    pub fn sample(&mut self, size: usize, rng: &mut Rng, batch: &mut Batch) -> Result<()> {
        self.draw(size, rng, batch)?;
        self.gather(&self.slots, batch.rows());
        Ok(())
    }

    /// As [`sample`](Self::sample), but leaves the copying to the parts that it returns, which threads can share.
    ///
    /// That pays where observations are images.
    pub fn sample_in_parts<'a>(
        &'a mut self,
        size: usize,
        rng: &mut Rng,
        batch: &'a mut Batch,
    ) -> Result<impl Iterator<Item = impl FnOnce() + Send + use<'a>> + use<'a>> {
        self.draw(size, rng, batch)?;
        let (this, mut rest) = (&*self, batch.rows());
        Ok(this.slots.chunks(ROWS_PER_PART).map(move |slots| {
            let place = rest.split_off(slots.len());
            move || this.gather(slots, place)
        }))
    }

    /// Chooses the `slots` of a batch, and gives it their weights and ids.
    fn draw(&mut self, size: usize, rng: &mut Rng, batch: &mut Batch) -> Result<()> {
        check::count("batch_size", size, Self::MAX_BATCH_SIZE)?;
        if self.is_empty() {
            return Err(Error::Input("cannot sample from an empty replay buffer".into()));
        }
        let len = self.len();
        batch.resize(self.queue.spaces(), size);
        self.slots.resize(size, 0);
        match &mut self.priorities {
            Some(priorities) => {
                priorities.sample(len, self.importance_exponent, rng, &mut self.slots, &mut batch.weight)?
            }
            None => self.slots.fill_with(|| rng.below(len)),
        }
        let (oldest_id, oldest_slot) = self.oldest();
        for (id, &slot) in batch.ids.iter_mut().zip(&self.slots) {
            *id = oldest_id + (slot + if slot < oldest_slot { len } else { 0 } - oldest_slot) as u64;
        }
        Ok(())
    }

    /// Copies the transitions in `slots` to their `place`.
    fn gather(&self, slots: &[usize], place: Rows<'_>) {
        let (stored, width) = (&*self.rows, self.queue.layout.row());
        let rows = slots.iter().map(|slot| &stored[slot * width..][..width]);
        // Touching the rows in a tight loop lets their cache misses overlap.
        let touch = |row: &[u32]| {
            row.iter().step_by(WORDS_PER_CACHE_LINE).take(4).fold(row[width - 1], |bits, word| bits ^ word)
        };
        std::hint::black_box(rows.clone().fold(0, |bits, row| bits ^ touch(row)));
        self.queue.unpack(rows, place);
    }

    /// Gives sampled transitions new priorities, usually the absolute values of their TD errors.
    ///
    /// One that has been overwritten since is skipped, so its successor keeps its own priority.
    /// Under uniform sampling the arguments are checked and nothing changes.
    pub fn update_priorities(&mut self, ids: &[u64], priorities: &[f32]) -> Result<()> {
        check::length("priorities", priorities.len(), ids.len())?;
        if let Some(priority) = priorities.iter().find(|priority| !(0.0..=f32::MAX).contains(*priority)) {
            return Err(Error::Input(format!("a priority must be finite and not negative, but one is {priority}")));
        }
        if let Some(id) = ids.iter().find(|&&id| id >= self.next_id) {
            return Err(Error::Input(format!("no transition has the id {id}")));
        }
        let (len, (oldest_id, oldest_slot)) = (self.len(), self.oldest());
        let Some(order) = &mut self.priorities else { return Ok(()) };
        self.slots.clear();
        self.fresh_priorities.clear();
        for (&id, &priority) in ids.iter().zip(priorities).filter(|(id, _)| **id >= oldest_id) {
            let unwrapped = oldest_slot + (id - oldest_id) as usize;
            self.slots.push(unwrapped - if unwrapped >= len { len } else { 0 });
            self.fresh_priorities.push(priority);
        }
        order.set(&self.slots, &self.fresh_priorities);
        Ok(())
    }

    /// The id and the slot of the oldest transition.
    fn oldest(&self) -> (u64, usize) {
        let id = self.next_id - self.len() as u64;
        (id, (id % self.settings.capacity as u64) as usize)
    }

    fn store_finished(&mut self) {
        let (NStepQueue { ready, observations, layout, .. }, capacity) =
            (&mut self.queue, self.settings.capacity as u64);
        for row in ready.chunks_exact(layout.row()) {
            let slot = (self.next_id % capacity) as usize;
            let place = &mut self.rows[slot * row.len()..][..row.len()];
            if self.next_id >= capacity {
                observations.release(&place[..2 * layout.obs]);
            }
            place.copy_from_slice(row);
            if let Some(priorities) = &mut self.priorities {
                priorities.admit(slot);
            }
            self.next_id += 1;
        }
        ready.clear();
    }
}

impl Persist for Replay {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        archive.expect("buffer size", &self.settings.capacity)?;
        archive.expect("sampling", &self.settings.sampling)?;
        archive.value("importance exponent", &mut self.importance_exponent)?;
        archive.value("transitions stored", &mut self.next_id)?;
        archive.ensure("transitions stored", self.next_id < 1 << 63)?;
        let len = self.len();
        let stored = &mut self.rows[..len * self.queue.layout.row()];
        archive.slice("transitions", stored)?;
        self.queue.persist_with(archive, stored)?;
        self.priorities.as_mut().map_or(Ok(()), |priorities| priorities.persist(len, archive))
    }
}
