//! Compiles and launches a kernel from its text.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::{LazyLock, Mutex, PoisonError};

use candle_core::cuda::WrapErr;
use candle_core::cuda::cudarc::driver::{CudaContext, CudaFunction, LaunchConfig, PushKernelArg};
use candle_core::cuda::cudarc::nvrtc;
use candle_core::{CudaDevice, DType, Result, Tensor, bail};

use super::graph;
use super::memory::Place;

/// Threads in a block.
pub const BLOCK: usize = 256;

/// By device and source.
static COMPILED: LazyLock<Mutex<HashMap<(usize, String), CudaFunction>>> = LazyLock::new(Mutex::default);

/// The tensors of one launch. Those that are read may be written too, by the thread that reads each value.
pub struct Kernel {
    name: &'static str,
    /// Each, with whether it is written.
    tensors: Vec<(Tensor, bool)>,
}

impl Kernel {
    pub fn new(name: &'static str) -> Self {
        Self { name, tensors: Vec::new() }
    }

    /// Its name in the text, as an array.
    pub fn read(&mut self, tensor: &Tensor) -> Result<String> {
        Ok(self.take(tensor.detach().contiguous()?, false))
    }

    pub fn write(&mut self, tensor: &Tensor) -> String {
        self.take(tensor.clone(), true)
    }

    fn take(&mut self, tensor: Tensor, is_written: bool) -> String {
        self.tensors.push((tensor, is_written));
        format!("a{}", self.tensors.len() - 1)
    }

    /// The text for value `i` of the vector that `tensors` make together, or for their only value.
    pub fn joined(&mut self, tensors: &[Tensor], is_written: bool) -> Result<String> {
        let (mut text, mut start) = (String::new(), 0);
        for (index, tensor) in tensors.iter().enumerate() {
            let name = if is_written { self.write(tensor) } else { self.read(tensor)? };
            let end = start + tensor.elem_count();
            text += &match index + 1 == tensors.len() {
                true if end == 1 && start == 0 => name,
                true => format!("{name} + (i - {start})"),
                false => format!("i < {end} ? {name} + (i - {start}) : "),
            };
            start = end;
        }
        Ok(format!("(*({text}))"))
    }

    /// Runs `body` for each `i` below `threads`.
    pub fn for_each(self, threads: usize, body: &str) -> Result<()> {
        let body =
            format!("const Index i = (Index)blockIdx.x * {BLOCK} + threadIdx.x;\nif (i >= count) return;\n{body}");
        self.launch([threads.div_ceil(BLOCK), 1], threads, &body)
    }

    /// Runs `body` in these `blocks`. It is given `count` as an argument, so that one text serves every batch size.
    pub fn launch(self, blocks: [usize; 2], count: usize, body: &str) -> Result<()> {
        if blocks.contains(&0) {
            return Ok(());
        }
        let device = self.tensors[0].0.device();
        if !self.tensors.iter().all(|(tensor, _)| tensor.device().same_device(device)) {
            bail!("the tensors of `{}` are on different devices", self.name);
        }
        let device: &CudaDevice = device.as_cuda_device()?;
        let (stream, count) = (device.cuda_stream(), count as u64);
        let function = compiled(self.name, self.source(count, body), stream.context())?;
        let uses = self.tensors.iter().map(|(tensor, is_written)| Ok((Place::of(tensor)?, *is_written)));
        let uses = uses.collect::<Result<Vec<_>>>()?;
        let mut launch = stream.launch_builder(&function);
        for (place, _) in &uses {
            launch.arg(&place.address);
        }
        let grid_dim = (blocks[0] as u32, blocks[1] as u32, 1);
        let config = LaunchConfig { grid_dim, block_dim: (BLOCK as u32, 1, 1), shared_mem_bytes: 0 };
        // SAFETY: the arguments are those that `source` declares, and each text stays within its tensors' shapes.
        graph::in_order(&stream, &uses, || unsafe { launch.arg(&count).launch(config) }.w().map(drop))
    }

    fn source(&self, count: u64, body: &str) -> String {
        // Dividing is several times faster in 32 bits.
        let largest = self.tensors.iter().map(|(tensor, _)| tensor.elem_count() as u64).fold(count, u64::max);
        let index = if largest < 1 << 31 { "unsigned" } else { "unsigned long long" };
        let mut text = format!("typedef {index} Index;\nextern \"C\" __global__ void {}(", self.name);
        for (at, (tensor, _)) in self.tensors.iter().enumerate() {
            let kind = match tensor.dtype() {
                DType::U8 => "unsigned char",
                DType::U32 => "unsigned",
                _ => "float",
            };
            let _ = write!(text, "{kind}* a{at}, ");
        }
        text + "unsigned long long given) {\nconst Index count = given;\n" + body + "\n}"
    }
}

fn compiled(name: &str, source: String, context: &std::sync::Arc<CudaContext>) -> Result<CudaFunction> {
    let (key, known) = ((context.ordinal(), source), || COMPILED.lock().unwrap_or_else(PoisonError::into_inner));
    if let Some(function) = known().get(&key) {
        return Ok(function.clone());
    }
    let module = context.load_module(nvrtc::compile_ptx(&key.1).w()?).w()?;
    let function = module.load_function(name).w()?;
    Ok(known().entry(key).or_insert(function).clone())
}

/// A number in a kernel's text, exactly.
pub fn literal(value: f32) -> String {
    format!("__uint_as_float({:#x}u)", value.to_bits())
}
