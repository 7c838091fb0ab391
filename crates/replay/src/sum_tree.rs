use tallow_core::{Archive, Error, Persist, Result, check};

use crate::slab::Slab;

/// The children of one node fill a cache line.
const FANOUT: usize = 8;
/// Walks that go down the tree together, so that their cache misses overlap.
const GROUP: usize = 32;

/// Non-negative weights, from which an index is drawn in proportion to its weight in O(log n).
///
/// A sum is always recomputed from its children, so rounding errors never accumulate.
///
/// ```
/// let mut tree = tallow_replay::SumTree::new(3)?;
/// tree.set(&[0, 1, 2], &[10.0, 5.0, 2.0])?;
/// assert_eq!((tree.total(), tree.find(9.9), tree.find(10.0)), (17.0, Some(0), Some(1)));
/// # Ok::<(), tallow_replay::Error>(())
/// ```
pub struct SumTree {
    len: usize,
    /// The leaves first, and last the root's children.
    levels: Vec<Slab<[f64; FANOUT]>>,
}

tallow_core::brief_debug!(SumTree, |this| total: this.total());

fn sum(node: &[f64; FANOUT]) -> f64 {
    ((node[0] + node[4]) + (node[2] + node[6])) + ((node[1] + node[5]) + (node[3] + node[7]))
}

/// The child that holds `mass`, and the mass that remains within it.
#[inline]
fn descend(node: &[f64; FANOUT], mass: f64) -> (usize, f64) {
    let (mut starts, mut child) = ([0.0; FANOUT], 0);
    for index in 1..FANOUT {
        starts[index] = starts[index - 1] + node[index - 1];
        child += usize::from(starts[index] <= mass);
    }
    // Rounding can carry the mass past the last child that has any weight.
    while child > 0 && node[child] == 0.0 {
        child -= 1;
    }
    (child, mass - starts[child])
}

impl SumTree {
    /// The largest weight. No sum of such weights overflows.
    pub const MAX_WEIGHT: f64 = 1e280;

    /// A tree of `len` weights, all zero.
    pub fn new(len: usize) -> Result<Self> {
        check::nonzero("len", len)?;
        let nodes =
            std::iter::successors(Some(len.div_ceil(FANOUT)), |&nodes| (nodes > 1).then(|| nodes.div_ceil(FANOUT)));
        Ok(Self { len, levels: nodes.map(Slab::new).collect::<Result<_>>()? })
    }

    /// Every weight.
    pub fn weights(&self) -> &[f64] {
        &self.levels[0].as_flattened()[..self.len]
    }

    /// The sum of all weights.
    pub fn total(&self) -> f64 {
        sum(&self.levels[self.levels.len() - 1][0])
    }

    /// Sets the weights at `indices`. After an error the tree is as it was.
    pub fn set(&mut self, indices: &[usize], weights: &[f64]) -> Result<()> {
        check::length("weights", weights.len(), indices.len())?;
        if let Some(index) = indices.iter().find(|&&index| index >= self.len) {
            return Err(Error::Input(format!("index {index} is outside a sum-tree of {} weights", self.len)));
        }
        if let Some(weight) = weights.iter().find(|weight| !Self::is_weight(weight)) {
            return Err(Error::Input(format!("a weight must be between 0 and 1e280, not {weight:e}")));
        }
        self.set_checked(indices, weights.iter().copied());
        Ok(())
    }

    /// The index whose share of the running sum holds `mass`, or `None` if all weights are zero.
    ///
    /// An index with no weight is never returned, even for a mass below zero or above the total.
    pub fn find(&self, mass: f64) -> Option<usize> {
        let mut index = [0];
        (self.total() > 0.0).then(|| {
            self.find_each(&mut index, || mass.max(0.0));
            index[0]
        })
    }

    fn is_weight(weight: &f64) -> bool {
        (0.0..=Self::MAX_WEIGHT).contains(weight)
    }

    pub(crate) fn set_checked(&mut self, indices: &[usize], weights: impl Iterator<Item = f64>) {
        let leaves = self.levels[0].as_flattened_mut();
        indices.iter().zip(weights).for_each(|(&index, weight)| leaves[index] = weight);
        self.refresh(|depth| indices.iter().map(move |index| index >> (depth * FANOUT.ilog2())));
    }

    /// Recomputes the sums of the nodes that `stale` lists for each depth above the leaves.
    fn refresh<I: Iterator<Item = usize>>(&mut self, stale: impl Fn(u32) -> I) {
        for depth in 1..self.levels.len() {
            let (below, above) = self.levels.split_at_mut(depth);
            let (children, parents) = (&*below[depth - 1], above[0].as_flattened_mut());
            stale(depth as u32).for_each(|node| parents[node] = sum(&children[node]));
        }
    }

    pub(crate) fn find_each(&self, indices: &mut [usize], mut next_mass: impl FnMut() -> f64) {
        for indices in indices.chunks_mut(GROUP) {
            let mut masses = [0.0; GROUP];
            masses[..indices.len()].fill_with(&mut next_mass);
            indices.fill(0);
            for level in self.levels.iter().rev() {
                let level = &**level;
                std::hint::black_box(indices.iter().fold(0, |bits, &index| bits ^ level[index][0].to_bits()));
                for (index, mass) in indices.iter_mut().zip(&mut masses) {
                    let (child, rest) = descend(&level[*index], *mass);
                    (*index, *mass) = (*index * FANOUT + child, rest);
                }
            }
        }
    }

    /// Saves or restores the first `used` weights; the others are zero.
    pub(crate) fn persist_first(&mut self, used: usize, archive: &mut Archive<'_>) -> Result<()> {
        if archive.is_restoring() {
            *self = Self::new(self.len)?;
        }
        archive.slice("weights", &mut self.levels[0].as_flattened_mut()[..used])?;
        if archive.is_restoring() {
            archive.ensure("weights", self.weights()[..used].iter().all(Self::is_weight))?;
            self.refresh(|depth| 0..used.div_ceil(FANOUT.pow(depth)));
        }
        Ok(())
    }
}

impl Persist for SumTree {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        self.persist_first(self.len, archive)
    }
}
