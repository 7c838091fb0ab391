//! Opens devices whose streams can be captured.

use std::sync::{Arc, Mutex, PoisonError, RwLock};

use candle_core::cuda::WrapErr;
use candle_core::cuda::cudarc::driver::result;
use candle_core::cuda::cudarc::driver::sys::CUmemPool_attribute;
use candle_core::{CudaDevice, Device, Result};

/// Opening or closing a device waits for the whole GPU, which spoils a capture in any thread.
/// So none is opened while one is under way, and none is closed: an idle one is used again.
pub static CAPTURES: RwLock<()> = RwLock::new(());
static OPENED: Mutex<Vec<(usize, CudaDevice)>> = Mutex::new(Vec::new());

/// A device with a stream of its own.
pub fn open_device(ordinal: usize) -> Result<Device> {
    let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
    // Each handle to a device, and so each tensor, holds its cuBLAS.
    let is_idle = |device: &CudaDevice| Arc::strong_count(&device.cublas_handle()) == 2;
    if let Some((_, device)) = opened.iter().find(|(own, device)| *own == ordinal && is_idle(device)) {
        return Ok(Device::Cuda(device.clone()));
    }
    let _alone = CAPTURES.write().unwrap_or_else(PoisonError::into_inner);
    let device = CudaDevice::new_with_stream(ordinal)?;
    // SAFETY: events only order work between streams. Every tensor of this device uses its one stream, and none exists.
    unsafe { device.disable_event_tracking() };
    // By default, freed memory goes back to the system whenever the host waits, which it does at every action.
    let (threshold, mut kept) = (CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, u64::MAX);
    if device.cuda_stream().context().has_async_alloc() {
        // SAFETY: the device is open, and the attribute is a `u64`.
        unsafe {
            let pool = result::device::get_mem_pool(device.cuda_stream().context().cu_device()).w()?;
            result::mem_pool::set_attribute(pool, threshold, (&raw mut kept).cast()).w()?;
        }
    }
    opened.push((ordinal, device.clone()));
    Ok(Device::Cuda(device))
}
