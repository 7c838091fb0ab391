//! What a recurrent policy remembers of each lane's episode.

use tallow_core::{Archive, Persist, Result};

use crate::Architecture;

/// The first branch's state in each lane. It is empty for a network that has none.
#[derive(Clone, Debug, Default)]
pub struct States {
    pub(crate) values: Vec<f32>,
    /// Values in one state, and in one row of the network's side input.
    pub(crate) width: usize,
    side_inputs: usize,
    side: Vec<f32>,
}

impl States {
    /// The states of `lanes` lanes that all begin episodes.
    pub fn new(architecture: &Architecture, lanes: usize) -> Self {
        let (width, side_inputs) = architecture.memory().map_or((0, 0), |layer| (layer.state(), layer.side()));
        Self { values: vec![0.0; lanes * width], width, side_inputs, side: Vec::new() }
    }

    /// Forgets what these lanes have shown.
    pub fn begin_episodes(&mut self, lanes: impl IntoIterator<Item = usize>) {
        for lane in lanes {
            self.values.chunks_exact_mut(self.width.max(1)).nth(lane).into_iter().for_each(|state| state.fill(0.0));
        }
    }

    /// The side input for one step of `lanes` lanes. If that is another number than before, all begin episodes.
    #[inline]
    pub(crate) fn as_side(&mut self, lanes: usize) -> &[f32] {
        if self.width == 0 {
            return &[];
        }
        if self.values.len() != lanes * self.width {
            self.values.clear();
            self.values.resize(lanes * self.width, 0.0);
        }
        self.side.resize(lanes * self.side_inputs, 0.0);
        for (side, state) in self.side.chunks_exact_mut(self.side_inputs).zip(self.values.chunks_exact(self.width)) {
            side[1..=self.width].copy_from_slice(state);
        }
        &self.side
    }
}

impl Persist for States {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        if self.width == 0 { Ok(()) } else { archive.slice("recurrent states", &mut self.values) }
    }
}
