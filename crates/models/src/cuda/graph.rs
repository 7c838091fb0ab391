//! Captures an update as a graph in which each kernel waits only for those whose memory it shares.
//!
//! A batch of a few hundred rows fills a fraction of a GPU, so twin critics, a target network and the gradients of
//! each layer's weights can all run side by side. One of candle's operations waits for all before it, and all after
//! it wait for that.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::PoisonError;
use std::{ptr, slice};

use candle_core::cuda::WrapErr;
use candle_core::cuda::cudarc::driver::sys::{self, CUgraphInstantiate_flags, CUgraphNode, CUstreamCaptureMode};
use candle_core::cuda::cudarc::driver::{CudaGraph, CudaStream};
use candle_core::{CudaDevice, Device, Result, Tensor};

use super::device::CAPTURES;
use super::memory::Place;

pub struct Graph {
    graph: CudaGraph,
    _memory: Vec<Tensor>,
}

// SAFETY: CUDA lets any thread use a graph, provided that two do not at once, and this type is not `Sync`.
unsafe impl Send for Graph {}

type Nodes = BTreeSet<CUgraphNode>;

/// A capture under way.
#[derive(Default)]
struct Capture {
    memory: Vec<Tensor>,
    /// The latest of candle's operations.
    barrier: Nodes,
    /// The nodes that nothing waits for yet.
    ends: Nodes,
    /// For each block of memory, the nodes that have last written it and those that have read it since.
    users: HashMap<u64, [Nodes; 2]>,
}

thread_local! {
    static CAPTURE: RefCell<Option<Capture>> = const { RefCell::new(None) };
}

impl Graph {
    /// Records what `launch` does. It must drop every tensor that it makes.
    pub fn capture(device: &CudaDevice, launch: impl FnOnce() -> crate::Result<()>) -> crate::Result<Self> {
        let _shared = CAPTURES.read().unwrap_or_else(PoisonError::into_inner);
        let (stream, _cache) = (device.cuda_stream(), device.enable_cuda_graph_htod_cache());
        stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED).w()?;
        CAPTURE.set(Some(Capture::default()));
        // The capture must end even if the update fails.
        let launched = std::panic::catch_unwind(std::panic::AssertUnwindSafe(launch));
        let graph = stream.end_capture(CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH);
        let memory = CAPTURE.take().unwrap_or_default().memory;
        launched.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        let graph = graph.w()?.ok_or_else(|| tallow_core::Error::other("CUDA captured no graph"))?;
        Ok(Self { graph, _memory: memory })
    }

    pub fn launch(&self) -> Result<()> {
        self.graph.launch().w()
    }
}

/// While the result lives, candle keeps the small constants that it uploads, so that a capture finds them.
pub fn cache_constants(device: &Device) -> Option<impl Sized + use<>> {
    device.as_cuda_device().ok().map(CudaDevice::enable_cuda_graph_htod_cache)
}

pub fn is_capturing() -> bool {
    CAPTURE.with_borrow(Option::is_some)
}

/// Keeps a tensor's memory for the graph that is being captured, if there is one.
pub fn keep(tensor: Tensor) -> Tensor {
    CAPTURE.with_borrow_mut(|capture| capture.iter_mut().for_each(|capture| capture.memory.push(tensor.detach())));
    tensor
}

/// Calls `launch`, whose work `uses` no memory but these places, and writes those that are marked.
pub fn in_order(stream: &CudaStream, uses: &[(Place, bool)], launch: impl FnOnce() -> Result<()>) -> Result<()> {
    CAPTURE.with_borrow_mut(|capture| {
        let Some(Capture { barrier, ends, users, .. }) = capture else { return launch() };
        let latest = awaited(stream)?;
        if latest != *ends {
            (*barrier, *ends) = (latest.clone(), latest);
            users.clear();
        }
        let mut before = Nodes::new();
        for (place, is_written) in uses {
            let [writers, readers] = users.entry(place.block).or_default();
            before.extend(writers.iter().chain(readers.iter().filter(|_| *is_written)));
        }
        // Any node since the barrier has waited for it.
        let before = if before.is_empty() { barrier.clone() } else { before };
        wait_for(stream, &before)?;
        let launched = launch();
        let own = awaited(stream)?;
        for (place, is_written) in uses {
            let users = users.entry(place.block).or_default();
            if *is_written { *users = [own.clone(), Nodes::new()] } else { users[1].extend(&own) }
        }
        *ends = &(&*ends - &before) | &own;
        wait_for(stream, ends).and(launched)
    })
}

/// The nodes that the stream's next work would wait for.
fn awaited(stream: &CudaStream) -> Result<Nodes> {
    let mut status = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
    let (mut nodes, mut edges, mut len, stream) = (ptr::null(), ptr::null(), 0, stream.cu_stream());
    // SAFETY: the outputs that are null are optional, and the list stays valid until the stream is next used.
    unsafe {
        let (id, graph) = (ptr::null_mut(), ptr::null_mut());
        sys::cuStreamGetCaptureInfo_v3(stream, &mut status, id, graph, &mut nodes, &mut edges, &mut len)
            .result()
            .w()?;
        Ok(if len == 0 { Nodes::new() } else { slice::from_raw_parts(nodes, len).iter().copied().collect() })
    }
}

fn wait_for(stream: &CudaStream, nodes: &Nodes) -> Result<()> {
    let mut nodes: Vec<_> = nodes.iter().copied().collect();
    let set = sys::CUstreamUpdateCaptureDependencies_flags::CU_STREAM_SET_CAPTURE_DEPENDENCIES as u32;
    let list = if nodes.is_empty() { ptr::null_mut() } else { nodes.as_mut_ptr() };
    // SAFETY: the nodes are of the graph that this stream is capturing.
    unsafe { sys::cuStreamUpdateCaptureDependencies_v2(stream.cu_stream(), list, ptr::null(), nodes.len(), set) }
        .result()
        .w()
}
