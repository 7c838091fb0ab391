use tallow_core::{Archive, Result};

use crate::slab::Slab;

const SLAB_BYTES: usize = 64 << 20;
const MAX_SLAB_FRAMES: usize = 1 << 16;

/// Frames, each stored once and kept for as long as something refers to it.
///
/// Frames are shared only where their bytes are equal. So a stack always reads back as it was
/// pushed, whatever an environment does at resets, lost lives or time limits.
pub struct Frames {
    frame_len: usize,
    frames_per_slab: usize,
    slabs: Vec<Slab<u8>>,
    /// How many references each frame has.
    references: Vec<u32>,
    free: Vec<u32>,
}

impl Frames {
    pub fn new(frame_len: usize) -> Self {
        let frames_per_slab = (SLAB_BYTES / frame_len).clamp(1, MAX_SLAB_FRAMES);
        Self { frame_len, frames_per_slab, slabs: Vec::new(), references: Vec::new(), free: Vec::new() }
    }

    pub fn count(&self) -> usize {
        self.references.len() - self.free.len()
    }

    /// Makes sure that the next `count` frames can be stored without failing.
    pub fn reserve(&mut self, count: usize) -> Result<()> {
        while self.free.len() + self.slabs.len() * self.frames_per_slab - self.references.len() < count {
            self.grow()?;
        }
        Ok(())
    }

    fn grow(&mut self) -> Result<()> {
        self.slabs.push(Slab::new(self.frames_per_slab * self.frame_len)?);
        let capacity = self.slabs.len() * self.frames_per_slab;
        self.references.reserve(capacity - self.references.len());
        self.free.reserve(capacity - self.free.len());
        Ok(())
    }

    fn get(&self, id: u32) -> &[u8] {
        let (slab, index) = (id as usize / self.frames_per_slab, id as usize % self.frames_per_slab);
        &self.slabs[slab][index * self.frame_len..][..self.frame_len]
    }

    fn insert(&mut self, frame: &[u8]) -> u32 {
        let id = self.free.pop().unwrap_or_else(|| {
            self.references.push(0);
            self.references.len() as u32 - 1
        });
        let (slab, index) = (id as usize / self.frames_per_slab, id as usize % self.frames_per_slab);
        self.slabs[slab][index * self.frame_len..][..self.frame_len].copy_from_slice(frame);
        id
    }

    /// Writes the ids of `stack`'s frames, and takes a reference to each.
    ///
    /// Frame `i` is looked for at `likely[i]`, then in the frame before it, as padding repeats.
    pub fn store(&mut self, stack: &[u8], likely: &[u32], ids: &mut [u32]) {
        let mut previous = None;
        for (index, (frame, id)) in stack.chunks_exact(self.frame_len).zip(ids).enumerate() {
            let known = likely.get(index).copied().into_iter().chain(previous).find(|&known| self.get(known) == frame);
            *id = known.unwrap_or_else(|| self.insert(frame));
            self.references[*id as usize] += 1;
            previous = Some(*id);
        }
    }

    pub fn load(&self, ids: &[u32], stack: &mut [u8]) {
        for (&id, frame) in ids.iter().zip(stack.chunks_exact_mut(self.frame_len)) {
            frame.copy_from_slice(self.get(id));
        }
    }

    pub fn retain(&mut self, ids: &[u32]) {
        ids.iter().for_each(|&id| self.references[id as usize] += 1);
    }

    pub fn release(&mut self, ids: &[u32]) {
        for &id in ids {
            self.references[id as usize] -= 1;
            if self.references[id as usize] == 0 {
                self.free.push(id);
            }
        }
    }

    /// Saves or restores the images. References are counted afresh from `held`, every id in use.
    pub fn persist<'a>(&mut self, archive: &mut Archive<'_>, held: impl Iterator<Item = &'a u32>) -> Result<()> {
        let mut count = self.references.len();
        archive.value("frame count", &mut count)?;
        for (slab, first) in (0..count).step_by(self.frames_per_slab).enumerate() {
            if slab == self.slabs.len() {
                self.grow()?;
            }
            let len = (count - first).min(self.frames_per_slab) * self.frame_len;
            archive.slice("frames", &mut self.slabs[slab][..len])?;
        }
        if archive.is_restoring() {
            self.references.clear();
            self.references.resize(count, 0);
            for &id in held {
                archive.ensure("frames", (id as usize) < count)?;
                self.retain(&[id]);
            }
            self.free.clear();
            self.free.extend((0..count as u32).filter(|&id| self.references[id as usize] == 0));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tallow_core::{Persist, Pixels, Space, Spaces, Status, Steps};

    use crate::{Replay, ReplaySettings};

    #[test]
    fn each_image_is_stored_once_however_often_the_ring_wraps() {
        let pixels = Pixels { frames: 4, height: 1, width: 1_000, channels: 1 };
        let settings = ReplaySettings::new(100).with_returns(3, 0.99);
        let mut replay = Replay::new(&Spaces::new(Space::Pixels(pixels), Space::Discrete(2)), settings).unwrap();
        let stack =
            |newest: usize| (0..4).flat_map(|age| [(newest + age).saturating_sub(3) as u8; 1_000]).collect::<Vec<_>>();
        for time in (0..50).cycle().take(1_000) {
            let status = [Status::from_flags(time == 49, false)];
            replay.push(&Steps::new(&stack(time)[..], &[0.0], &[0.0], &stack(time + 1)[..], &status)).unwrap();
        }
        // 100 transitions span up to three episodes; a few more frames are in flight.
        let bytes = replay.save().unwrap().len();
        assert!((102_000..120_000).contains(&bytes), "{bytes}");
    }
}
