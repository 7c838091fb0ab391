use tallow_core::{Archive, Result};

use crate::slab::Slab;

/// A sort is due once this fraction of the entries has changed: one in `STALE_SHARE`.
const STALE_SHARE: usize = 8;

/// Slots in order of priority: a binary max-heap that is sorted outright from time to time.
///
/// A sorted array is a valid heap, and a heap is a roughly sorted array (Schaul et al. 2016, B.2.1).
pub struct Ranking {
    /// A priority's bits above its slot. Non-negative floats order as their bits do.
    heap: Slab<u64>,
    positions: Slab<u32>,
    len: usize,
    changes: usize,
}

fn slot_of(key: u64) -> usize {
    key as u32 as usize
}

impl Ranking {
    pub fn new(capacity: usize) -> Result<Self> {
        Ok(Self { heap: Slab::new(capacity)?, positions: Slab::new(capacity)?, len: 0, changes: 0 })
    }

    /// The slot at `rank`, counted from zero.
    pub fn slot(&self, rank: usize) -> usize {
        slot_of(self.heap[rank])
    }

    /// Sets the priority of a known slot, or of the first unused one.
    pub fn set(&mut self, slot: usize, priority: f32) {
        let mut hole = if slot == self.len { self.len } else { self.positions[slot] as usize };
        self.len = self.len.max(slot + 1);
        self.changes = self.changes.saturating_add(1);
        let key = u64::from(priority.abs().to_bits()) << 32 | slot as u64;
        let (heap, positions) = (&mut self.heap[..self.len], &mut *self.positions);
        loop {
            let left = 2 * hole + 1;
            let child = if left + 1 < heap.len() { left + usize::from(heap[left + 1] > heap[left]) } else { left };
            let next = match hole.checked_sub(1).map(|previous| previous / 2) {
                Some(parent) if heap[parent] < key => parent,
                _ if child < heap.len() && heap[child] > key => child,
                _ => break,
            };
            heap[hole] = heap[next];
            positions[slot_of(heap[hole])] = hole as u32;
            heap[next] = key;
            hole = next;
        }
        (heap[hole], positions[slot]) = (key, hole as u32);
    }

    pub fn sort_if_stale(&mut self) {
        if self.changes > 0 && self.changes >= self.len / STALE_SHARE {
            self.heap[..self.len].sort_unstable_by(|a, b| b.cmp(a));
            self.locate();
            self.changes = 0;
        }
    }

    fn locate(&mut self) {
        let positions = &mut *self.positions;
        self.heap[..self.len].iter().enumerate().for_each(|(position, &key)| positions[slot_of(key)] = position as u32);
    }

    pub fn persist(&mut self, len: usize, archive: &mut Archive<'_>) -> Result<()> {
        self.len = len;
        archive.value("changes since sorting", &mut self.changes)?;
        archive.slice("ranking", &mut self.heap[..len])?;
        if archive.is_restoring() {
            archive.ensure("ranking", self.heap[..len].iter().all(|&key| slot_of(key) < len))?;
            self.locate();
            archive.ensure("ranking", (0..len).all(|rank| self.positions[self.slot(rank)] as usize == rank))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tallow_core::Seed;

    use super::*;

    #[test]
    fn the_top_is_always_exact_and_the_rest_after_an_eighth_has_changed() {
        let (mut ranking, mut rng, mut priorities) = (Ranking::new(80).unwrap(), Seed(0).rng(), Vec::new());
        for change in 1..=2_000 {
            let (slot, priority) =
                (if change <= 80 { change - 1 } else { rng.below(80) }, rng.uniform(0.0, 9.0) as f32);
            priorities.resize(priorities.len().max(slot + 1), 0.0);
            priorities[slot] = priority;
            ranking.set(slot, priority);
            let mut exact: Vec<_> = (0..priorities.len()).collect();
            exact.sort_by(|&a, &b| priorities[b].total_cmp(&priorities[a]));
            assert_eq!(ranking.slot(0), exact[0]);
            if change % 10 == 0 {
                ranking.sort_if_stale();
                assert!(exact.iter().enumerate().all(|(rank, &slot)| ranking.slot(rank) == slot));
            }
        }
    }
}
