//! Puts a result that was computed on slices into candle's graph.

use std::sync::{Arc, Mutex, PoisonError};

use candle_core::{CpuStorage, CustomOp1, CustomOp2, CustomOp3, Device, Layout, Result, Shape, Tensor, bail};

use crate::host::view;
use crate::tape::{self, Gradients, Record};

/// The gradient of each input, or `None` for one that needs none.
pub type InputGradients<const N: usize> = [Option<Vec<f32>>; N];

struct Node<F, const N: usize> {
    output: Mutex<Vec<f32>>,
    shape: Shape,
    inputs: [Tensor; N],
    backward: F,
}

/// A node as one of candle's operations.
struct Op<F, const N: usize>(Arc<Node<F, N>>);

/// Given a node's inputs and its own gradient, it finds theirs.
trait Backward<const N: usize>: Fn([&Tensor; N], &[f32]) -> Result<InputGradients<N>> + Send + Sync + 'static {}

impl<const N: usize, F: Fn([&Tensor; N], &[f32]) -> Result<InputGradients<N>> + Send + Sync + 'static> Backward<N>
    for F
{
}

/// A tensor that holds `output`. Given the inputs and its own gradient, `backward` finds theirs.
pub fn node<const N: usize, F>(
    inputs: [&Tensor; N],
    output: Vec<f32>,
    shape: impl Into<Shape>,
    backward: F,
) -> Result<Tensor>
where
    F: Fn([&Tensor; N], &[f32]) -> Result<InputGradients<N>> + Send + Sync + 'static,
{
    if !inputs.iter().any(|input| input.track_op()) {
        return Tensor::from_vec(output, shape.into(), &Device::Cpu);
    }
    let node = Node { output: Mutex::new(output), shape: shape.into(), inputs: inputs.map(Tensor::clone), backward };
    let op = Op(Arc::new(node));
    let record = Arc::downgrade(&op.0);
    let result = match inputs[..] {
        [a] => a.apply_op1(op),
        [a, b] => a.apply_op2(b, op),
        [a, b, c] => a.apply_op3(b, c, op),
        _ => bail!("candle's custom operations take one to three inputs"),
    };
    result.inspect(|result| tape::note::<Vec<f32>>(result, record))
}

/// A [`node`] with several matrices as its `outputs`. `backward` gets their gradients one after another.
pub fn branching<const N: usize, F>(
    inputs: [&Tensor; N],
    mut outputs: Vec<(Vec<f32>, (usize, usize))>,
    backward: F,
) -> Result<Vec<Tensor>>
where
    F: Fn([&Tensor; N], &[f32]) -> Result<InputGradients<N>> + Send + Sync + 'static,
{
    if let [(output, shape)] = &mut outputs[..] {
        return Ok(vec![node(inputs, std::mem::take(output), *shape, backward)?]);
    }
    // The outputs hang from a scalar, and hand it their gradients outside the graph, where candle would pad and add them.
    let (len, gradients) = (outputs.iter().map(|(output, _)| output.len()).sum(), Arc::new(Mutex::new(Vec::new())));
    let gathered = gradients.clone();
    let root = node(inputs, vec![0.0], (), move |inputs, _| {
        backward(inputs, &std::mem::take(&mut *gathered.lock().unwrap_or_else(PoisonError::into_inner)))
    })?;
    let mut end = 0;
    let branch = |(output, shape): (Vec<f32>, _)| {
        let (place, gradients) = (end..end + output.len(), gradients.clone());
        end = place.end;
        node([&root], output, shape, move |_, gradient| {
            let mut gradients = gradients.lock().unwrap_or_else(PoisonError::into_inner);
            gradients.resize(len, 0.0);
            gradients[place.clone()].copy_from_slice(gradient);
            Ok([Some(vec![0.0])])
        })
    };
    outputs.into_iter().map(branch).collect()
}

impl<F: Backward<N>, const N: usize> Record<Vec<f32>> for Node<F, N> {
    fn inputs(&self) -> &[Tensor] {
        &self.inputs
    }

    fn backward(&self, gradient: &Vec<f32>, _: [bool; 3]) -> Result<Gradients<Vec<f32>>> {
        let mut found = (self.backward)(self.inputs.each_ref(), gradient)?.into_iter();
        Ok(std::array::from_fn(|_| found.next().flatten()))
    }
}

impl<F: Backward<N>, const N: usize> Op<F, N> {
    fn take_output(&self) -> Result<(CpuStorage, Shape)> {
        let output = self.0.output.lock().map(|mut output| std::mem::take(&mut *output)).unwrap_or_default();
        Ok((CpuStorage::F32(output), self.0.shape.clone()))
    }

    fn gradients(&self, gradient: &Tensor) -> Result<[Option<Tensor>; 3]> {
        let mut tensors = [None, None, None];
        let found = (self.0.backward)(self.0.inputs.each_ref(), &view(gradient)?)?;
        for ((tensor, values), input) in tensors.iter_mut().zip(found).zip(&self.0.inputs) {
            let values = values.filter(|_| input.track_op());
            *tensor = values.map(|values| Tensor::from_vec(values, input.shape(), &Device::Cpu)).transpose()?;
        }
        Ok(tensors)
    }
}

impl<F: Backward<N>, const N: usize> CustomOp1 for Op<F, N> {
    fn name(&self) -> &'static str {
        "tallow-fused"
    }

    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout) -> Result<(CpuStorage, Shape)> {
        self.take_output()
    }

    fn bwd(&self, _: &Tensor, _: &Tensor, gradient: &Tensor) -> Result<Option<Tensor>> {
        self.gradients(gradient).map(|[a, ..]| a)
    }
}

impl<F: Backward<N>, const N: usize> CustomOp2 for Op<F, N> {
    fn name(&self) -> &'static str {
        "tallow-fused"
    }

    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout, _: &CpuStorage, _: &Layout) -> Result<(CpuStorage, Shape)> {
        self.take_output()
    }

    fn bwd(&self, _: &Tensor, _: &Tensor, _: &Tensor, gradient: &Tensor) -> Result<(Option<Tensor>, Option<Tensor>)> {
        self.gradients(gradient).map(|[a, b, _]| (a, b))
    }
}

impl<F: Backward<N>, const N: usize> CustomOp3 for Op<F, N> {
    fn name(&self) -> &'static str {
        "tallow-fused"
    }

    fn cpu_fwd(
        &self,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        self.take_output()
    }

    fn bwd(
        &self,
        _: &Tensor,
        _: &Tensor,
        _: &Tensor,
        _: &Tensor,
        gradient: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        self.gradients(gradient).map(Into::into)
    }
}

/// A [`node`] in which each output depends on its own equal, consecutive share of each input.
///
/// `slopes` holds, for each input value, the derivative of the output that it belongs to.
pub fn linearized<const N: usize>(
    inputs: [&Tensor; N],
    output: Vec<f32>,
    shape: impl Into<Shape>,
    slopes: [Vec<f32>; N],
) -> Result<Tensor> {
    node(inputs, output, shape, move |_, gradient| {
        Ok(slopes.each_ref().map(|slopes| {
            let mut scaled = slopes.clone();
            match slopes.len() / gradient.len().max(1) {
                0 | 1 => scaled.iter_mut().zip(gradient).for_each(|(slope, gradient)| *slope *= gradient),
                share => scaled
                    .chunks_exact_mut(share)
                    .zip(gradient)
                    .for_each(|(slopes, gradient)| slopes.iter_mut().for_each(|slope| *slope *= gradient)),
            }
            Some(scaled)
        }))
    })
}
