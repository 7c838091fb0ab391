//! The CPU form: one node in candle's graph, over one flat parameter vector.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use candle_core::{DType, Device, Tensor, Var};
use tallow_kernels::{Gradients, Input, Layout, Mode, Net, Pass, Pool, Tape};
use tallow_policy::{Architecture, Inferred};

use crate::host::{modify, view};
use crate::node::branching;
use crate::{Result, gradient};

pub struct Fused {
    net: Net,
    pub parameters: Var,
    /// Fresh memory costs page faults, so tapes are reused.
    spare_tapes: Mutex<Vec<Tape>>,
    pool: Pool,
}

/// A tape that goes back to its network when the graph that holds it is dropped.
struct Lease {
    owner: Arc<Fused>,
    tape: Mutex<Tape>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        lock(&self.owner.spare_tapes).push(std::mem::take(&mut lock(&self.tape)));
    }
}

/// Tapes are overwritten before they are read, so one that saw a panic is still usable.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn with_input<R>(tensor: &Tensor, work: impl FnOnce(Input<'_>) -> R) -> candle_core::Result<R> {
    Ok(if tensor.dtype() == DType::U8 {
        work(Input::Bytes(&view(tensor)?))
    } else {
        work(Input::Floats(&view(tensor)?))
    })
}

impl Fused {
    pub fn new(architecture: &Architecture, pool: &Pool) -> Result<Self> {
        let net = architecture.net(Layout::Training);
        let parameters = Var::zeros(net.parameters(), DType::F32, &Device::Cpu)?;
        Ok(Self { net, parameters, pool: pool.clone(), spare_tapes: Mutex::default() })
    }

    /// Runs the first branch.
    pub fn infer<'a>(&self, input: Input<'_>, side: &[f32], tape: &'a mut Tape) -> Result<Inferred<'a>> {
        self.net.forward(&view(&self.parameters)?, input, side, Pass::new(1, &self.pool), tape);
        Ok(Inferred { outputs: tape.output(0), states: self.net.states(tape, 0) })
    }

    /// The states that the rows leave in each of the first `branches` branches.
    pub fn states(&self, input: &Tensor, side: &Tensor, branches: usize) -> Result<Vec<Vec<f32>>> {
        let (mut tape, parameters, side) =
            (lock(&self.spare_tapes).pop().unwrap_or_default(), view(&self.parameters)?, view(side)?);
        with_input(input, |input| {
            self.net.forward(&parameters, input, &side, Pass::new(branches, &self.pool), &mut tape)
        })?;
        let states = (0..branches).map(|branch| self.net.states(&tape, branch).to_vec()).collect();
        lock(&self.spare_tapes).push(tape);
        Ok(states)
    }

    /// The outputs of as many branches as there are `widths`.
    pub fn forward(
        self: &Arc<Self>,
        input: &Tensor,
        side: Option<&Tensor>,
        widths: impl Iterator<Item = usize> + Clone,
        mode: Mode,
        tracked: bool,
    ) -> Result<Vec<Tensor>> {
        let (rows, branches) = (input.dim(0)?, widths.clone().count());
        let mut tape = lock(&self.spare_tapes).pop().unwrap_or_default();
        {
            let (parameters, side) = (view(&self.parameters)?, side.map(view).transpose()?);
            with_input(input, |input| {
                self.net.forward(
                    &parameters,
                    input,
                    side.as_deref().unwrap_or_default(),
                    Pass::new(branches, &self.pool).in_mode(mode),
                    &mut tape,
                )
            })?;
        }
        if mode == Mode::Training {
            with_input(input, |input| {
                modify(&self.parameters, |parameters| self.net.track(parameters, input, &tape))
            })??;
        }
        if !tracked {
            let copy = |(branch, width)| Ok(Tensor::from_slice(tape.output(branch), (rows, width), &Device::Cpu)?);
            let outputs = widths.enumerate().map(copy).collect();
            lock(&self.spare_tapes).push(tape);
            return outputs;
        }
        let outputs = widths.enumerate().map(|(branch, width)| (tape.output(branch).to_vec(), (rows, width))).collect();
        let lease = Lease { owner: self.clone(), tape: Mutex::new(tape) };

        let backward = move |[parameters, input, side]: [&Tensor; 3], output_gradient: &[f32]| {
            let room =
                |tensor: &Tensor, present: bool| (present && tensor.track_op()).then(|| vec![0.0; tensor.elem_count()]);
            let (mut for_input, mut for_side) =
                (room(input, input.dtype() == DType::F32), room(side, side.id() != parameters.id()));
            let weights = view(parameters)?;
            let for_parameters = with_input(input, |input| {
                gradient::deliver(parameters, |parameters| {
                    let wanted =
                        Gradients { parameters, input: for_input.as_deref_mut(), side: for_side.as_deref_mut() };
                    let Self { net, pool, .. } = &*lease.owner;
                    net.backward(&weights, input, &mut lock(&lease.tape), output_gradient, wanted, pool);
                })
            })?;
            Ok([for_parameters, for_input, for_side])
        };
        // Without a side input, the parameters fill its place.
        let inputs = [self.parameters.as_tensor(), input, side.unwrap_or(&self.parameters)];
        Ok(branching(inputs, outputs, backward)?)
    }
}
