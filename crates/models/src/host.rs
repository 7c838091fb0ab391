//! Tensors seen as slices.

use std::cell::Cell;
use std::ops::{Deref, Range};

use candle_core::{CpuStorage, DType, InplaceOp1, Layout, Storage, StorageRef, Tensor, WithDType, bail};
use tallow_core::{Archive, Error};

use crate::Result;

/// The values of a CPU tensor, borrowed if they are contiguous.
pub(crate) enum View<'a, T> {
    Borrowed(StorageRef<'a>, Range<usize>),
    Copied(Vec<T>),
}

pub(crate) fn view<T: WithDType>(tensor: &Tensor) -> candle_core::Result<View<'_, T>> {
    match tensor.layout().contiguous_offsets() {
        Some((start, end)) if tensor.device().is_cpu() && tensor.dtype() == T::DTYPE => {
            Ok(View::Borrowed(tensor.storage_and_layout().0, start..end))
        }
        _ => Ok(View::Copied(tensor.flatten_all()?.to_vec1()?)),
    }
}

impl<T: WithDType> Deref for View<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::Copied(values) => values,
            Self::Borrowed(storage, range) => match &**storage {
                Storage::Cpu(storage) if let Ok(values) = storage.as_slice() => &values[range.clone()],
                _ => unreachable!("`view` checked the device and the type"),
            },
        }
    }
}

/// Calls `change` on the values of a contiguous `f32` tensor on the CPU.
pub(crate) fn modify<R>(tensor: &Tensor, change: impl FnOnce(&mut [f32]) -> R) -> candle_core::Result<R> {
    struct Op<F, R>(Cell<Option<F>>, Cell<Option<R>>);

    impl<F: FnOnce(&mut [f32]) -> R, R> InplaceOp1 for Op<F, R> {
        fn name(&self) -> &'static str {
            "tallow-modify"
        }

        fn cpu_fwd(&self, storage: &mut CpuStorage, layout: &Layout) -> candle_core::Result<()> {
            if let (CpuStorage::F32(values), Some((start, end))) = (storage, layout.contiguous_offsets()) {
                self.1.set(self.0.take().map(|change| change(&mut values[start..end])));
            }
            Ok(())
        }
    }

    let op = Op(Cell::new(Some(change)), Cell::new(None));
    tensor.inplace_op1(&op)?;
    let Some(result) = op.1.take() else { bail!("a variable must be a contiguous tensor of f32") };
    Ok(result)
}

pub(crate) fn same_shape(tensors: &[&Tensor]) -> Result<()> {
    match tensors.iter().find(|tensor| tensor.shape() != tensors[0].shape()) {
        Some(other) => {
            Err(Error::Input(format!("the shapes {:?} and {:?} differ", tensors[0].dims(), other.dims())).into())
        }
        None => Ok(()),
    }
}

/// Overwrites a contiguous tensor in place, on any device.
pub(crate) fn assign(tensor: &Tensor, source: &Tensor) -> candle_core::Result<()> {
    tensor.detach().flatten_all()?.slice_set(&source.detach().flatten_all()?.contiguous()?, 0, 0)
}

/// All the tensors' values as one vector, without a gradient.
pub(crate) fn flatten(tensors: &[Tensor]) -> candle_core::Result<Tensor> {
    Tensor::cat(
        &tensors.iter().map(|tensor| tensor.detach().flatten_all()).collect::<candle_core::Result<Vec<_>>>()?,
        0,
    )
}

/// Cuts a vector into views with the shapes of `tensors`.
pub(crate) fn split(whole: &Tensor, tensors: &[Tensor]) -> candle_core::Result<Vec<Tensor>> {
    let mut end = 0;
    let part = |tensor: &Tensor| {
        end += tensor.elem_count();
        whole.narrow(0, end - tensor.elem_count(), tensor.elem_count())?.reshape(tensor.shape())
    };
    tensors.iter().map(part).collect()
}

/// Reads a tensor's values back from its device, in row-major order.
pub fn values(tensor: &Tensor) -> Result<Vec<f32>> {
    Ok(view(&tensor.detach().to_dtype(DType::F32)?)?.to_vec())
}

/// Reads back the mean of a tensor's values, for a log.
pub fn mean_value(tensor: &Tensor) -> Result<f64> {
    Ok(tallow_core::mean_and_variance(values(tensor)?.iter().copied()).0)
}

/// Saves a contiguous tensor's values, or restores them in place.
pub fn persist_tensor(name: &str, tensor: &Tensor, archive: &mut Archive<'_>) -> Result<()> {
    let mut values = values(tensor)?;
    archive.slice(name, &mut values)?;
    if archive.is_restoring() {
        assign(tensor, &Tensor::from_vec(values, tensor.shape(), tensor.device())?)?;
    }
    Ok(())
}
