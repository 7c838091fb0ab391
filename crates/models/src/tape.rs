//! A backward pass through Tallow's own nodes alone, on plain vectors.
//!
//! candle's pass makes three tensors for each edge, which costs more than a small network does. So each
//! [`node`](crate::node::node) is also noted here, and a graph that holds nothing else never goes through candle.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use candle_core::{Result, Tensor, TensorId};

/// The most nodes that are remembered. A longer graph is left to candle.
const MAX_NOTES: usize = 128;

/// The gradient of each of a node's inputs, or `None` for one that needs none.
pub type Gradients = [Option<Vec<f32>>; 3];

/// Some gradients, each with its tensor.
type ByTensor = Vec<(TensorId, Vec<f32>)>;

/// What the backward pass needs of a node.
pub trait Record: Send + Sync {
    fn inputs(&self) -> &[Tensor];

    fn backward(&self, gradient: &[f32]) -> Result<Gradients>;
}

thread_local! {
    /// Each node's result and record, in the order in which they were made.
    static NOTES: RefCell<Vec<(TensorId, Weak<dyn Record>)>> = RefCell::default();
}

pub fn note(result: &Tensor, record: Weak<dyn Record>) {
    NOTES.with_borrow_mut(|notes| {
        // Graphs are mostly dropped soon after they are made.
        while notes.pop_if(|(_, record)| record.strong_count() == 0).is_some() {}
        if notes.len() == MAX_NOTES {
            notes.drain(..MAX_NOTES / 2);
        }
        notes.push((result.id(), record));
    });
}

/// The nodes that `loss` depends on, latest first, if those are all of its graph.
fn path(loss: &Tensor) -> Option<Vec<(TensorId, Arc<dyn Record>)>> {
    let (mut missing, mut path) = (Vec::with_capacity(8), Vec::with_capacity(16));
    missing.push(loss.id());
    NOTES.with_borrow(|notes| {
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

/// The gradient of `loss` for each variable that a node gives one, or `None` if candle must find them.
pub fn backward(loss: &Tensor) -> Result<Option<ByTensor>> {
    let Some(path) = path(loss) else { return Ok(None) };
    let mut pending = Vec::with_capacity(8);
    pending.push((loss.id(), vec![1.0; loss.elem_count()]));
    for (id, record) in path {
        let Some(place) = pending.iter().position(|(own, _)| *own == id) else { continue };
        let gradients = record.backward(&pending.swap_remove(place).1)?;
        for (input, gradient) in record.inputs().iter().zip(gradients).filter(|(input, _)| input.track_op()) {
            match (pending.iter_mut().find(|(own, _)| *own == input.id()), gradient) {
                (Some((_, sum)), Some(more)) => sum.iter_mut().zip(more).for_each(|(sum, more)| *sum += more),
                (None, Some(first)) => pending.push((input.id(), first)),
                (_, None) => {}
            }
        }
    }
    Ok(Some(pending))
}
