//! The CPU form: one node in candle's graph, over one flat parameter vector.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use candle_core::{DType, Device, Tensor, Var};
use tallow_core::Obs;
use tallow_kernels::{Gradients, Input, Layer, Net, Tape};

use super::{Named, tensor_names};
use crate::host::{assign, view};
use crate::init::weight_shape;
use crate::node::node;
use crate::{Architecture, Result, gradient};

pub struct Fused {
    net: Net,
    pub parameters: Var,
    /// Fresh memory costs page faults, so tapes are reused.
    spare_tapes: Mutex<Vec<Tape>>,
    acting_tape: Mutex<Tape>,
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
    pub fn new(architecture: &Architecture) -> Result<Self> {
        let branches: Vec<_> = architecture.branches.iter().map(|branch| branch.layers.clone()).collect();
        let net = Net::new(&architecture.trunk, architecture.side_inputs, &branches);
        Ok(Self {
            parameters: Var::zeros(net.parameters(), DType::F32, &Device::Cpu)?,
            net,
            spare_tapes: Mutex::default(),
            acting_tape: Mutex::default(),
        })
    }

    pub fn infer(&self, input: Obs<'_>, output: &mut Vec<f32>) -> Result<()> {
        let (mut tape, input) =
            (lock(&self.acting_tape), input.floats().map_or(Input::Bytes(input.as_bytes()), Input::Floats));
        self.net.forward(&view(&self.parameters)?, input, &[], 1, &mut tape);
        tape.output(0).clone_into(output);
        Ok(())
    }

    /// The outputs of as many branches as there are `widths`.
    pub fn forward(
        self: &Arc<Self>,
        input: &Tensor,
        side: Option<&Tensor>,
        widths: impl Iterator<Item = usize> + Clone,
        tracked: bool,
    ) -> Result<Vec<Tensor>> {
        let (rows, branches) = (input.dim(0)?, widths.clone().count());
        let mut tape = lock(&self.spare_tapes).pop().unwrap_or_default();
        {
            let (parameters, side) = (view(&self.parameters)?, side.map(view).transpose()?);
            with_input(input, |input| {
                self.net.forward(&parameters, input, side.as_deref().unwrap_or_default(), branches, &mut tape)
            })?;
        }
        if !tracked {
            let copy = |(branch, width)| Ok(Tensor::from_slice(tape.output(branch), (rows, width), &Device::Cpu)?);
            let outputs = widths.enumerate().map(copy).collect();
            lock(&self.spare_tapes).push(tape);
            return outputs;
        }
        let output = (0..branches).map(|branch| tape.output(branch)).collect::<Vec<_>>().concat();
        let (len, lease) = (output.len(), Lease { owner: self.clone(), tape: Mutex::new(tape) });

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
                    lease.owner.net.backward(&weights, input, &mut lock(&lease.tape), output_gradient, wanted);
                })
            })?;
            Ok([for_parameters, for_input, for_side])
        };
        // Without a side input, the parameters fill its place.
        let inputs = [self.parameters.as_tensor(), input, side.unwrap_or(&self.parameters)];
        if branches == 1 {
            return Ok(vec![node(inputs, output, (rows, widths.sum::<usize>()), backward)?]);
        }
        let (whole, mut end) = (node(inputs, output, len, backward)?, 0);
        let part = |width| {
            let range = end..end + rows * width;
            end = range.end;
            let values = view(&whole)?[range.clone()].to_vec();
            Ok(node([&whole], values, (rows, width), move |_, gradient| {
                let mut padded = vec![0.0; len];
                padded[range.clone()].copy_from_slice(gradient);
                Ok([Some(padded)])
            })?)
        };
        widths.map(part).collect()
    }

    pub fn store(&self, architecture: &Architecture, tensors: &HashMap<String, Tensor>) -> Result<()> {
        Ok(assign(&self.parameters, &pack(architecture, tensors)?)?)
    }
}

/// A layer's weights with one axis for each of PyTorch's, and the order in which the kernels store those axes.
fn axes(layer: &Layer) -> (Vec<usize>, Vec<usize>) {
    match layer {
        Layer::Conv(conv) => {
            (vec![conv.filters, conv.planes, conv.channels, conv.kernel, conv.kernel], vec![1, 3, 4, 2, 0])
        }
        Layer::Dense(dense) => {
            (vec![dense.outputs, dense.inputs], if layer.is_output_major() { vec![0, 1] } else { vec![1, 0] })
        }
    }
}

fn named_layers(architecture: &Architecture) -> impl Iterator<Item = ([String; 2], &Layer)> {
    architecture.chains().flat_map(|(name, layers)| {
        layers.iter().enumerate().map(move |(index, layer)| (tensor_names(name, index), layer))
    })
}

/// The flat vector that holds these tensors, which must include every layer's.
pub fn pack(architecture: &Architecture, tensors: &HashMap<String, Tensor>) -> Result<Tensor> {
    let mut parts = Vec::new();
    for ([weight, bias], layer) in named_layers(architecture) {
        let (sizes, order) = axes(layer);
        parts.push(tensors[&weight].to_device(&Device::Cpu)?.reshape(sizes)?.permute(order)?.flatten_all()?);
        parts.push(tensors[&bias].to_device(&Device::Cpu)?);
    }
    Ok(Tensor::cat(&parts, 0)?)
}

/// Each layer's weights and biases. They may share memory with `flat`.
pub fn unpack(architecture: &Architecture, flat: &Tensor) -> Result<Named> {
    let (mut named, mut start) = (Vec::new(), 0);
    for ([weight, bias], layer) in named_layers(architecture) {
        let (sizes, order) = axes(layer);
        let stored = flat
            .narrow(0, start, layer.weights())?
            .reshape(order.iter().map(|&axis| sizes[axis]).collect::<Vec<_>>())?;
        let mut inverse: Vec<_> = (0..order.len()).collect();
        inverse.sort_by_key(|&position| order[position]);
        named.push((weight, stored.permute(inverse)?.contiguous()?.reshape(weight_shape(layer))?));
        named.push((bias, flat.narrow(0, start + layer.weights(), layer.units())?));
        start += layer.parameters();
    }
    Ok(named)
}
