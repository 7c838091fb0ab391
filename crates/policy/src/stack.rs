//! Each lane's last few observations.

use tallow_core::{Archive, Obs, ObsBuffer, Part, Persist, Result, Space, Widths};

/// Turns observations into members of a [stacked](Space::stacked) space. An episode's first one fills its stack.
#[derive(Clone, Debug)]
pub struct FrameStack {
    stacked: Space,
    /// Each part as it is shown, and as it is stacked.
    parts: Vec<(Part, Part)>,
    shown: Widths,
    /// Each lane's stack before its latest observation, with it, and with that one's successor.
    stacks: [ObsBuffer; 3],
    is_fresh: Vec<bool>,
}

impl FrameStack {
    /// Stacks of `frames` members of `space`.
    pub fn new(space: &Space, frames: usize) -> Self {
        let stacked = space.stacked(frames);
        let parts = space.parts().into_iter().zip(stacked.parts()).collect();
        Self { stacked, parts, shown: space.widths(), stacks: Default::default(), is_fresh: Vec::new() }
    }

    /// Makes room for `lanes` lanes. If that is another number, all begin new episodes.
    pub fn fit(&mut self, lanes: usize) {
        if lanes != self.is_fresh.len() {
            self.is_fresh.clear();
            self.is_fresh.resize(lanes, true);
        }
        self.stacks.iter_mut().for_each(|stacks| stacks.resize(&self.stacked, lanes));
    }

    /// The stacks that end in `obs`, which must be whole rows. They are not remembered until [`advance`](Self::advance).
    pub fn with(&mut self, obs: Obs<'_>) -> Obs<'_> {
        self.fit(obs.len() / (self.shown.floats + self.shown.pixels));
        self.shift(0, obs);
        self.stacks[1].view()
    }

    /// The latest stacks, and those that follow them with `next_obs`.
    pub fn followed_by(&mut self, next_obs: Obs<'_>) -> [Obs<'_>; 2] {
        self.shift(1, next_obs);
        [self.stacks[1].view(), self.stacks[2].view()]
    }

    /// Remembers the latest stacks.
    pub fn advance(&mut self) {
        self.stacks.swap(0, 1);
        self.is_fresh.fill(false);
    }

    /// Forgets what these lanes have shown.
    pub fn begin_episodes(&mut self, lanes: impl IntoIterator<Item = usize>) {
        lanes.into_iter().for_each(|lane| self.is_fresh.get_mut(lane).into_iter().for_each(|fresh| *fresh = true));
    }

    pub(crate) fn memory_width(&self) -> usize {
        1 + self.stacked.width()
    }

    /// For each lane, whether it has a past, and then its latest stack.
    pub(crate) fn memory(&self) -> Vec<f32> {
        let mut memory = Vec::new();
        for (lane, &is_fresh) in self.is_fresh.iter().enumerate() {
            let (floats, pixels) = self.stacks[0].view().row(lane, self.stacked.width()).blocks();
            memory.push(f32::from(!is_fresh));
            memory.extend(floats.iter().copied().chain(pixels.iter().map(|&byte| byte.into())));
        }
        memory
    }

    /// `memory` must be whole lanes.
    pub(crate) fn set_memory(&mut self, memory: Vec<f32>) {
        let (widths, width) = (self.stacked.widths(), self.memory_width());
        self.fit(memory.len() / width);
        let mut stacks = self.stacks[0].view_mut();
        for (row, is_fresh) in memory.chunks_exact(width).zip(&mut self.is_fresh) {
            let (stack, (floats, pixels)) = (stacks.split_off(widths), row[1..].split_at(widths.floats));
            *is_fresh = row[0] == 0.0;
            stack.floats.copy_from_slice(floats);
            stack.pixels.iter_mut().zip(pixels).for_each(|(byte, &value)| *byte = value as u8);
        }
    }

    /// Writes the stacks that follow those at `from`.
    fn shift(&mut self, from: usize, obs: Obs<'_>) {
        fn shift<T: Copy>(older: Option<&[T]>, newest: &[T], stack: &mut [T]) {
            let kept = stack.len() - newest.len();
            let start = older.map_or(0, |older| {
                stack[..kept].copy_from_slice(&older[newest.len()..]);
                kept
            });
            stack[start..].chunks_exact_mut(newest.len()).for_each(|frame| frame.copy_from_slice(newest));
        }
        let [older, stacks, ..] = &mut self.stacks[from..] else { return };
        let (widths, mut stacks) = (self.stacked.widths(), stacks.view_mut());
        for (lane, &is_fresh) in self.is_fresh.iter().enumerate() {
            let older = (from > 0 || !is_fresh).then(|| older.view().row(lane, widths.floats + widths.pixels).blocks());
            let (newest, stack) =
                (obs.row(lane, self.shown.floats + self.shown.pixels).blocks(), stacks.split_off(widths));
            for (shown, stacked) in &self.parts {
                let (from, to) = (shown.range.clone(), || stacked.range.clone());
                match shown.pixels() {
                    Some(_) => shift(older.map(|older| &older.1[to()]), &newest.1[from], &mut stack.pixels[to()]),
                    None => shift(older.map(|older| &older.0[to()]), &newest.0[from], &mut stack.floats[to()]),
                }
            }
        }
    }
}

impl Persist for FrameStack {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        let lanes = self.is_fresh.len();
        archive.value("fresh stacks", &mut self.is_fresh)?;
        archive.ensure("fresh stacks", self.is_fresh.len() == lanes)?;
        self.stacks[0].view_mut().persist("stacks", archive)
    }
}
