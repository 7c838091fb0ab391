//! Observations as 32-bit words: each part's floats, or the ids of its frames.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use tallow_core::{Archive, Obs, ObsMut, Result, Role, Spaces, Widths};

use crate::frames::Frames;

/// A stacked part whose frames are no longer than this takes less room in place than by ids.
const MAX_BYTES_IN_PLACE: usize = 8;

/// Packs observations into words, and keeps the frames of their images and stacks.
pub struct Observations {
    /// The words in one observation.
    pub words: usize,
    widths: Widths,
    /// The floats that are stored in place, and their first word.
    in_place: Vec<(Range<usize>, usize)>,
    tracks: Vec<Track>,
}

/// A part that is stored as frames.
struct Track {
    is_image: bool,
    /// Where it lies among the bytes of its block, and where its ids lie among the words.
    bytes: Range<usize>,
    ids: Range<usize>,
    frames: Frames,
}

impl Observations {
    pub fn new(spaces: &Spaces) -> Self {
        let mut store = Self { words: 0, widths: spaces.obs.widths(), in_place: Vec::new(), tracks: Vec::new() };
        for part in spaces.obs.parts() {
            let (Range { start, end }, image) = (part.range.clone(), part.pixels());
            let bytes = if image.is_some() { start..end } else { 4 * start..4 * end };
            let stacked = spaces
                .frame_stack
                .filter(|&frames| part.role != Role::Mask && bytes.len() > frames * MAX_BYTES_IN_PLACE);
            let first = store.words;
            if let Some(count) = stacked.or(image.map(|image| image.frames)) {
                store.words += count;
                let frames = Frames::new(bytes.len() / count);
                store.tracks.push(Track { is_image: image.is_some(), bytes, ids: first..store.words, frames });
            } else {
                store.words += end - start;
                store.in_place.push((start..end, first));
            }
        }
        store
    }

    /// The bytes that one more frame of each part takes.
    pub fn frame_bytes(&self) -> usize {
        self.tracks.iter().map(|track| track.bytes.len() / track.ids.len() + 8).sum()
    }

    /// How many times that the frames which it holds take.
    pub fn frames(&self) -> f64 {
        let bytes = |track: &Track| (track.frames.count() * (track.bytes.len() / track.ids.len() + 8)) as f64;
        self.tracks.iter().map(bytes).sum::<f64>() / self.frame_bytes().max(1) as f64
    }

    /// Makes sure that the next `count` observations can be stored without failing.
    pub fn reserve(&mut self, count: usize) -> Result<()> {
        self.tracks.iter_mut().try_for_each(|track| track.frames.reserve(count * track.ids.len()))
    }

    /// Writes the words of one row of `obs`. Its frames are most likely those of `earlier`, moved on by `steps`.
    #[inline]
    pub fn store(&mut self, obs: Obs<'_>, row: usize, earlier: &[u32], steps: usize, words: &mut [u32]) {
        let (floats, pixels) = obs.blocks();
        let floats: &[u32] = cast_slice(&floats[row * self.widths.floats..][..self.widths.floats]);
        if self.tracks.is_empty() {
            return words.copy_from_slice(floats);
        }
        for (range, first) in &self.in_place {
            words[*first..][..range.len()].copy_from_slice(&floats[range.clone()]);
        }
        for Track { is_image, bytes, ids, frames } in &mut self.tracks {
            let block = if *is_image { &pixels[row * self.widths.pixels..] } else { cast_slice(floats) };
            let likely = earlier.get(ids.start + steps..ids.end).unwrap_or_default();
            frames.store(&block[bytes.clone()], likely, &mut words[ids.clone()]);
        }
    }

    /// Writes the observation with these `words` at the front of `place`, and moves that on.
    #[inline]
    pub fn load(&self, words: &[u32], place: &mut ObsMut<'_>) {
        let ObsMut { floats, pixels } = place.split_off(self.widths);
        if self.tracks.is_empty() {
            return floats.copy_from_slice(cast_slice(words));
        }
        for (range, first) in &self.in_place {
            floats[range.clone()].copy_from_slice(cast_slice(&words[*first..][..range.len()]));
        }
        for Track { is_image, bytes, ids, frames } in &self.tracks {
            let block = if *is_image { &mut *pixels } else { cast_slice_mut(floats) };
            frames.load(&words[ids.clone()], &mut block[bytes.clone()]);
        }
    }

    /// Takes another reference to an observation's frames.
    #[inline]
    pub fn retain(&mut self, words: &[u32]) {
        self.tracks.iter_mut().for_each(|track| track.frames.retain(&words[track.ids.clone()]));
    }

    /// Gives up the references of some observations in a row.
    #[inline]
    pub fn release(&mut self, words: &[u32]) {
        for Track { ids, frames, .. } in &mut self.tracks {
            words.chunks_exact(self.words).for_each(|words| frames.release(&words[ids.clone()]));
        }
    }

    /// Saves or restores the frames. `held` is the words of every observation in use.
    pub fn persist<'a>(
        &mut self,
        archive: &mut Archive<'_>,
        held: impl Iterator<Item = &'a [u32]> + Clone,
    ) -> Result<()> {
        let persist = |Track { ids, frames, .. }: &mut Track| {
            frames.persist(archive, held.clone().flat_map(|words| &words[ids.clone()]))
        };
        self.tracks.iter_mut().try_for_each(persist)
    }
}
