//! Lets fused networks write their gradients straight into an optimizer's buffers.
//!
//! candle's backward pass allocates, zeroes and then adds to the gradient of every variable in the
//! graph, frozen or not. Outside [`collect`], networks hand their gradients to candle as usual.

use std::cell::RefCell;

use candle_core::{Result, Tensor, TensorId};
use tallow_kernels::Buffer;

use crate::host::view;
use crate::tape;

/// The gradient of one variable.
#[derive(Debug)]
pub struct Slot {
    pub variable: TensorId,
    pub values: Buffer,
    pub filled: bool,
}

thread_local! {
    static SLOTS: RefCell<Option<Vec<Slot>>> = const { RefCell::new(None) };
}

impl Slot {
    fn add(&mut self, gradient: &[f32]) {
        if std::mem::replace(&mut self.filled, true) {
            self.values.iter_mut().zip(gradient).for_each(|(sum, more)| *sum += more);
        } else {
            self.values.copy_from_slice(gradient);
        }
    }
}

/// Runs the backward pass, which fills the slot of each variable that has a gradient.
pub fn collect(loss: &Tensor, slots: &mut Vec<Slot>) -> Result<()> {
    /// Takes the slots back even if a user's operation panics.
    struct Lease<'a>(&'a mut Vec<Slot>);

    impl Drop for Lease<'_> {
        fn drop(&mut self) {
            *self.0 = SLOTS.take().unwrap_or_default();
        }
    }

    slots.iter_mut().for_each(|slot| slot.filled = false);
    SLOTS.set(Some(std::mem::take(slots)));
    let lease = Lease(slots);
    let taped = tape::backward::<Vec<f32>>(loss, |_| true)?;
    let store = taped.is_none().then(|| loss.backward()).transpose()?;
    drop(lease);
    for slot in slots {
        if let Some((_, gradient)) = taped.iter().flatten().find(|(id, _)| *id == slot.variable) {
            slot.add(gradient);
        } else if let Some(gradient) = store.as_ref().and_then(|store| store.get_id(slot.variable)) {
            slot.add(&view(gradient)?);
        }
    }
    Ok(())
}

/// Calls `write` with the place for `variable`'s gradient, or with `None` if nobody wants it.
///
/// Returns the gradient if it must go through candle.
pub fn deliver(variable: &Tensor, write: impl FnOnce(Option<&mut [f32]>)) -> Option<Vec<f32>> {
    SLOTS.with_borrow_mut(|slots| {
        match slots.as_mut().map(|slots| slots.iter_mut().find(|slot| slot.variable == variable.id())) {
            _ if !variable.track_op() => write(None),
            Some(None) => write(None),
            Some(Some(slot)) if !slot.filled => {
                slot.filled = true;
                write(Some(&mut slot.values));
            }
            _ => {
                let mut values = vec![0.0; variable.elem_count()];
                write(Some(&mut values));
                return Some(values);
            }
        }
        None
    })
}

/// The gradient of `loss` for each of `variables` that has one, as a tensor.
pub fn tensors(loss: &Tensor, variables: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
    #[cfg(feature = "cuda")]
    if let Some(found) = tape::backward::<Tensor>(loss, |input| variables.iter().any(|own| own.id() == input.id()))? {
        let find = |variable: &Tensor| found.iter().find(|(id, _)| *id == variable.id()).map(|(_, own)| own.clone());
        return Ok(variables.iter().map(find).collect());
    }
    let store = loss.backward()?;
    Ok(variables.iter().map(|variable| store.get(variable).cloned()).collect())
}
