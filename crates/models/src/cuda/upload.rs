//! Copies large batches to the device while it is still busy with the one before.

use std::collections::VecDeque;
use std::sync::Arc;

use candle_core::cuda::cudarc::driver::{CudaEvent, CudaStream, PinnedHostSlice, result};
use candle_core::cuda::{CudaStorageSlice, WrapErr};
use candle_core::{CudaDevice, CudaStorage, Result, Shape, Tensor};
use tallow_kernels::Pool;

use super::memory;

/// The host runs at most this many parts ahead of the device.
const PARTS: usize = 4;
const PART_BYTES: usize = 16 << 20;

/// A stream for transfers, and page-locked memory, which the device can read by itself.
#[derive(Default)]
pub struct Uploads {
    stream: Option<Arc<CudaStream>>,
    /// Each part, with the event after which it is free.
    parts: VecDeque<(PinnedHostSlice<u8>, CudaEvent)>,
}

impl Uploads {
    /// The driver takes anything smaller at once.
    pub const MIN_BYTES: usize = 64 << 10;

    pub fn pixels(&mut self, pixels: &[u8], shape: Shape, device: &CudaDevice, pool: &Pool) -> Result<Tensor> {
        let main = device.cuda_stream();
        let stream = match &self.stream {
            Some(stream) => stream,
            None => self.stream.insert(main.fork().w()?),
        };
        // SAFETY: any bits are a byte. The main stream takes the memory over, and waits for each transfer below.
        let (address, slice) = unsafe {
            let address = stream.alloc::<u8>(pixels.len()).w()?.leak();
            (address, main.upgrade_device_ptr(address, pixels.len()))
        };
        for (start, pixels) in (address..).step_by(PART_BYTES).zip(pixels.chunks(PART_BYTES)) {
            let is_full = self.parts.len() == PARTS;
            let mut part = match self.parts.pop_front_if(|_| is_full) {
                Some((part, free)) => free.synchronize().w().map(|()| part)?,
                // SAFETY: any bits are a byte.
                None => unsafe { main.context().alloc_pinned(PART_BYTES) }.w()?,
            };
            let staged = &mut part.as_mut_slice().w()?[..pixels.len()];
            let pieces = pixels.chunks(Self::MIN_BYTES).zip(staged.chunks_mut(Self::MIN_BYTES));
            pool.share_copies(pieces, pixels.len(), |(source, target)| target.copy_from_slice(source));
            // SAFETY: the device's memory is as long as all parts, and this one is left alone until its event.
            unsafe { result::memcpy_htod_async(start, staged, stream.cu_stream()) }.w()?;
            main.join(stream).w()?;
            self.parts.push_back((part, main.record_event(None).w()?));
        }
        Ok(memory::tensor(CudaStorage { slice: CudaStorageSlice::U8(slice), device: device.clone() }, shape))
    }
}

impl Drop for Uploads {
    fn drop(&mut self) {
        // The device may still be reading the parts.
        let _ = self.stream.as_ref().map(|stream| stream.synchronize());
    }
}
