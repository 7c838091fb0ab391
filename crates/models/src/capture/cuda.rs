//! CUDA's stream capture, through the `cudarc` that candle exposes.
#![allow(unsafe_code)]

use candle_core::cuda::WrapErr;
use candle_core::cuda::cudarc::driver::CudaGraph;
use candle_core::cuda::cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use candle_core::{CudaDevice, Device};

use crate::Result;

pub struct Graph(CudaGraph);

// SAFETY: CUDA lets any thread use a graph, provided that two do not at once, and this type is not `Sync`.
unsafe impl Send for Graph {}

/// A device whose stream can be captured.
pub fn open_device(ordinal: usize) -> Result<Device> {
    let device = Device::new_cuda_with_stream(ordinal)?;
    // SAFETY: events only order work between streams. Every tensor of this device uses its one
    // stream, and none exists yet.
    unsafe { device.as_cuda_device()?.disable_event_tracking() };
    Ok(device)
}

/// While the result lives, candle keeps the small constants that it uploads, so that a capture finds them.
pub fn cache_constants(device: &Device) -> Option<impl Sized + use<>> {
    device.as_cuda_device().ok().map(CudaDevice::enable_cuda_graph_htod_cache)
}

/// Launches `graph`, first recording it from `launch` if there is none. `launch` must drop every tensor that it makes.
pub fn replay(device: &CudaDevice, graph: &mut Option<Graph>, launch: impl FnOnce() -> Result<()>) -> Result<()> {
    if graph.is_none() {
        let (stream, _cache) = (device.cuda_stream(), device.enable_cuda_graph_htod_cache());
        stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL).w()?;
        let launched = launch();
        // The capture must end even if the update failed.
        let captured = stream.end_capture(CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH);
        launched?;
        *graph = captured.w()?.map(Graph);
    }
    let Graph(graph) = graph.as_ref().ok_or_else(|| tallow_core::Error::other("CUDA captured no graph"))?;
    Ok(graph.launch().w()?)
}
