//! Puts a kernel's result into candle's graph.

use std::cell::RefCell;
use std::sync::Arc;
use std::thread::LocalKey;

use candle_core::{CpuStorage, CudaStorage, CustomOp3, DType, Layout, Result, Shape, Tensor, bail};

use super::{graph, memory};
use crate::tape::{self, Gradient, Gradients, Notes, Record};

struct Node<F> {
    inputs: Vec<Tensor>,
    shape: Shape,
    backward: F,
}

/// Given a node's gradient, it finds those of the inputs that want one.
pub trait Backward: Fn(&Tensor, [bool; 3]) -> Result<Gradients<Tensor>> + Send + Sync + 'static {}

impl<F: Fn(&Tensor, [bool; 3]) -> Result<Gradients<Tensor>> + Send + Sync + 'static> Backward for F {}

/// A tensor that a kernel must write, and that depends on up to three `inputs`.
pub fn node(
    inputs: &[&Tensor],
    shape: impl Into<Shape>,
    backward: impl Fn(&Tensor, [bool; 3]) -> Result<Gradients<Tensor>> + Send + Sync + 'static,
) -> Result<Tensor> {
    if inputs.len() > 3 {
        bail!("candle's custom operations take one to three inputs");
    }
    let node = Arc::new(Node { inputs: inputs.iter().copied().cloned().collect(), shape: shape.into(), backward });
    let [first, second, third] = [0, 1, 2].map(|at| inputs.get(at).unwrap_or(&inputs[0]));
    let result = first.apply_op3(second, third, Op(node.clone()))?;
    if result.track_op() {
        tape::note::<Tensor>(&result, Arc::<Node<_>>::downgrade(&node));
    }
    Ok(graph::keep(result))
}

impl<F: Backward> Record<Tensor> for Node<F> {
    fn inputs(&self) -> &[Tensor] {
        &self.inputs
    }

    fn backward(&self, gradient: &Tensor, wanted: [bool; 3]) -> Result<Gradients<Tensor>> {
        (self.backward)(gradient, wanted)
    }
}

impl Gradient for Tensor {
    fn notes() -> &'static LocalKey<Notes<Self>> {
        thread_local! {
            static NOTES: Notes<Tensor> = RefCell::default();
        }
        &NOTES
    }

    fn ones_like(loss: &Tensor) -> Result<Self> {
        let (ones, mut kernel) = (memory::blank(loss.shape(), loss.device())?, super::kernel::Kernel::new("ones"));
        let body = format!("{}[i] = 1.0f;", kernel.write(&ones));
        kernel.for_each(ones.elem_count(), &body).map(|()| ones)
    }

    fn add_in(&mut self, more: Self) -> Result<()> {
        crate::formula::each([self, &more], |[sum, more]| sum + more).map(|sum| *self = sum)
    }
}

/// A node as one of candle's operations.
struct Op<F>(Arc<Node<F>>);

impl<F: Backward> CustomOp3 for Op<F> {
    fn name(&self) -> &'static str {
        "tallow-kernel"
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
        bail!("a CUDA kernel was given tensors on the CPU")
    }

    fn cuda_fwd(
        &self,
        first: &CudaStorage,
        _: &Layout,
        _: &CudaStorage,
        _: &Layout,
        _: &CudaStorage,
        _: &Layout,
    ) -> Result<(CudaStorage, Shape)> {
        Ok((memory::room(self.0.shape.elem_count(), DType::F32, &first.device)?, self.0.shape.clone()))
    }

    fn bwd(
        &self,
        _: &Tensor,
        _: &Tensor,
        _: &Tensor,
        _: &Tensor,
        gradient: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        let wanted = [0, 1, 2].map(|at| self.0.inputs.get(at).is_some_and(Tensor::track_op));
        self.0.backward(&gradient.contiguous()?, wanted).map(Into::into)
    }
}
