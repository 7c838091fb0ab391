//! Room for kernels' results, and where tensors lie.

use candle_core::cuda::cudarc::driver::{CudaSlice, DevicePtr, DeviceRepr, result};
use candle_core::cuda::{CudaStorageSlice, WrapErr};
use candle_core::op::BackpropOp;
use candle_core::{CudaDevice, CudaStorage, DType, Device, Result, Shape, Storage, Tensor, bail};

use super::graph;

/// Where a contiguous tensor lies.
#[derive(Clone, Copy)]
pub struct Place {
    /// The start of its storage, which it may share.
    pub block: u64,
    pub address: u64,
}

impl Place {
    pub fn of(tensor: &Tensor) -> Result<Self> {
        let (storage, layout) = tensor.storage_and_layout();
        let (Storage::Cuda(storage), true) = (&*storage, layout.is_contiguous()) else {
            bail!("a kernel needs contiguous tensors on its own device");
        };
        let stream = storage.device.cuda_stream();
        let block = match &storage.slice {
            CudaStorageSlice::F32(slice) => slice.device_ptr(&stream).0,
            CudaStorageSlice::U32(slice) => slice.device_ptr(&stream).0,
            CudaStorageSlice::U8(slice) => slice.device_ptr(&stream).0,
            _ => bail!("a kernel takes f32, u32 or u8, not {:?}", tensor.dtype()),
        };
        Ok(Self { block, address: block + (layout.start_offset() * tensor.dtype().size_in_bytes()) as u64 })
    }
}

/// Room whose values a kernel must write. The tensor that takes it must be given to [`graph::keep`].
pub fn room(len: usize, dtype: DType, device: &CudaDevice) -> Result<CudaStorage> {
    fn slice<T: DeviceRepr>(len: usize, device: &CudaDevice) -> Result<CudaSlice<T>> {
        // SAFETY: any bits are a number, and the memory that is wrapped is new and large enough.
        unsafe {
            if !graph::is_capturing() {
                return device.alloc(len);
            }
            // Memory from the stream would be taken and given back at each replay, one node after another.
            let address = result::malloc_sync(len.max(1) * size_of::<T>()).w()?;
            Ok(device.cuda_stream().upgrade_device_ptr(address, len))
        }
    }
    let slice = match dtype {
        DType::U32 => CudaStorageSlice::U32(slice(len, device)?),
        _ => CudaStorageSlice::F32(slice(len, device)?),
    };
    Ok(CudaStorage { slice, device: device.clone() })
}

pub fn tensor(storage: CudaStorage, shape: Shape) -> Tensor {
    Tensor::from_storage(Storage::Cuda(storage), shape, BackpropOp::none(), false)
}

/// A tensor of floats that a kernel must write.
pub fn blank(shape: impl Into<Shape>, device: &Device) -> Result<Tensor> {
    let shape = shape.into();
    Ok(graph::keep(tensor(room(shape.elem_count(), DType::F32, device.as_cuda_device()?)?, shape)))
}
