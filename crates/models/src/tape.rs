//! A backward pass through Tallow's own nodes alone: on plain vectors, or on a GPU with no launch but theirs.
//!
//! candle's pass makes three tensors for each edge, which costs more than a small network does. So each
//! [`node`](crate::node::node) is also noted here, and a graph that holds nothing else never goes through candle.

use std::cell::RefCell;
use std::sync::{Arc, Weak};
use std::thread::LocalKey;

use candle_core::{Result, Tensor, TensorId};

/// The most nodes that are remembered. A longer graph is left to candle.
const MAX_NOTES: usize = 128;

/// The gradient of each of a node's inputs, or `None` for one that needs none.
pub type Gradients<G> = [Option<G>; 3];

/// Some gradients, each with its tensor.
pub type ByTensor<G> = Vec<(TensorId, G)>;

/// Each node's result and record, in the order in which they were made.
pub type Notes<G> = RefCell<Vec<(TensorId, Weak<dyn Record<G>>)>>;

type Path<G> = Vec<(TensorId, Arc<dyn Record<G>>)>;

/// How one kind of node holds a gradient.
pub trait Gradient: Sized + 'static {
    fn notes() -> &'static LocalKey<Notes<Self>>;

    fn ones_like(loss: &Tensor) -> Result<Self>;

    fn add_in(&mut self, more: Self) -> Result<()>;
}

impl Gradient for Vec<f32> {
    fn notes() -> &'static LocalKey<Notes<Self>> {
        thread_local! {
            static NOTES: Notes<Vec<f32>> = RefCell::default();
        }
        &NOTES
    }

    fn ones_like(loss: &Tensor) -> Result<Self> {
        Ok(vec![1.0; loss.elem_count()])
    }

    fn add_in(&mut self, more: Self) -> Result<()> {
        self.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
        Ok(())
    }
}

/// What the backward pass needs of a node.
pub trait Record<G>: Send + Sync {
    fn inputs(&self) -> &[Tensor];

    /// It may leave out the gradients that are not `wanted`.
    fn backward(&self, gradient: &G, wanted: [bool; 3]) -> Result<Gradients<G>>;
}

pub fn note<G: Gradient>(result: &Tensor, record: Weak<dyn Record<G>>) {
    G::notes().with_borrow_mut(|notes| {
        // Graphs are mostly dropped soon after they are made.
        while notes.pop_if(|(_, record)| record.strong_count() == 0).is_some() {}
        if notes.len() == MAX_NOTES {
            notes.drain(..MAX_NOTES / 2);
        }
        notes.push((result.id(), record));
    });
}

/// The nodes that `loss` depends on, latest first, if those are all of its graph.
fn path<G: Gradient>(loss: &Tensor) -> Option<Path<G>> {
    let (mut missing, mut path) = (Vec::with_capacity(8), Vec::with_capacity(16));
    missing.push(loss.id());
    G::notes().with_borrow(|notes| {
        for (id, record) in notes.iter().rev() {
            if missing.contains(id) {
                let record = record.upgrade()?;
                missing.retain(|other| other != id);
                let computed = record.inputs().iter().filter(|input| input.track_op() && !input.is_variable());
                missing.extend(computed.map(Tensor::id));
                path.push((*id, record));
            }
            if missing.is_empty() {
                return Some(path);
            }
        }
        None
    })
}

/// The gradient of `loss` for each variable that is trained and gets one from a node, or `None` if candle must find them.
pub fn backward<G: Gradient>(loss: &Tensor, is_trained: impl Fn(&Tensor) -> bool) -> Result<Option<ByTensor<G>>> {
    let Some(path) = path::<G>(loss) else { return Ok(None) };
    let is_wanted = |input: &Tensor| if input.is_variable() { is_trained(input) } else { input.track_op() };
    let mut pending = Vec::with_capacity(8);
    pending.push((loss.id(), G::ones_like(loss)?));
    for (id, record) in path {
        let Some(place) = pending.iter().position(|(own, _)| *own == id) else { continue };
        let wanted = [0, 1, 2].map(|at| record.inputs().get(at).is_some_and(is_wanted));
        let gradients = record.backward(&pending.swap_remove(place).1, wanted)?;
        for (input, gradient) in record.inputs().iter().zip(gradients).filter(|(input, _)| is_wanted(input)) {
            match (pending.iter_mut().find(|(own, _)| *own == input.id()), gradient) {
                (Some((_, sum)), Some(more)) => sum.add_in(more)?,
                (None, Some(first)) => pending.push((input.id(), first)),
                (_, None) => {}
            }
        }
    }
    Ok(Some(pending))
}
