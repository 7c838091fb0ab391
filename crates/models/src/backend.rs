use std::sync::{Arc, Mutex, PoisonError};

use candle_core::{Device, Shape, Tensor, WithDType};
use tallow_core::Obs;
use tallow_kernels::Pool;
use tallow_policy::Encoder;

use crate::Result;
use crate::capture::{Captures, Normal};
use crate::distribution::Choices;

/// Where tensors live, whether Tallow's CPU kernels stand in for candle's operations, and the threads of those.
#[derive(Clone)]
pub struct Backend {
    device: Device,
    fused: bool,
    pool: Pool,
    /// The graphs of one agent's updates, if those are replayed.
    captures: Option<Arc<Mutex<Captures>>>,
    interrupt: Option<Interrupt>,
    #[cfg(feature = "cuda")]
    uploads: Arc<Mutex<crate::cuda::Uploads>>,
}

/// Tells whether a round of updates should be given up.
pub type Interrupt = Arc<dyn Fn() -> bool + Send + Sync>;

tallow_core::brief_debug!(Backend, |this| device: this.device, fused: this.fused, pool: this.pool);

impl Backend {
    /// The fastest way to use `device`. On the CPU that is with fused kernels, on every core.
    pub fn new(device: Device) -> Self {
        Self { fused: device.is_cpu(), pool: Pool::new(Pool::cores()), ..Self::unfused(device) }
    }

    /// The CPU, with fused kernels.
    pub fn cpu() -> Self {
        Self::new(Device::Cpu)
    }

    /// Plain candle operations on `device`. On the CPU this is the slow oracle for [`cpu`](Self::cpu).
    pub fn unfused(device: Device) -> Self {
        Self {
            device,
            fused: false,
            pool: Pool::default(),
            captures: None,
            interrupt: None,
            #[cfg(feature = "cuda")]
            uploads: Arc::default(),
        }
    }

    /// A CUDA device, on which updates are replayed as `graphs` or else launched one kernel at a time.
    pub fn cuda(ordinal: usize, graphs: bool) -> Result<Self> {
        let device = cfg_select! {
            feature = "cuda" => crate::cuda::open_device(ordinal)?,
            _ => Device::new_cuda(ordinal)?,
        };
        Ok(Self { captures: graphs.then(Arc::default), ..Self::new(device) })
    }

    /// Plain operations on the CPU, under the rules of a captured graph. It tests that an update obeys them.
    #[doc(hidden)]
    pub fn simulated_graphs() -> Self {
        Self { captures: Some(Arc::default()), ..Self::unfused(Device::Cpu) }
    }

    /// Runs the fused kernels on the threads of `pool`.
    #[must_use]
    pub fn with_pool(self, pool: Pool) -> Self {
        Self { pool, ..self }
    }

    /// Fails each update before it starts, with `Interrupted`, while `interrupt` says so.
    #[must_use]
    pub fn interrupted_by(self, interrupt: Interrupt) -> Self {
        Self { interrupt: Some(interrupt), ..self }
    }

    /// Gives `Interrupted` if long work is to end now.
    #[doc(hidden)]
    pub fn check_interrupt(&self) -> Result<()> {
        if self.interrupt.as_ref().is_some_and(|is_set| is_set()) {
            Err(tallow_core::Error::Interrupted.into())
        } else {
            Ok(())
        }
    }

    /// The same backend, for the updates of one more agent.
    #[doc(hidden)]
    pub fn for_agent(&self) -> Self {
        Self { captures: self.captures.as_ref().map(|_| Arc::default()), ..self.clone() }
    }

    /// The same backend, on which no update is replayed.
    #[must_use]
    pub fn without_graphs(self) -> Self {
        Self { captures: None, ..self }
    }

    /// Whether updates are replayed.
    pub(crate) fn replays(&self) -> bool {
        self.captures.is_some()
    }

    /// Has the effect of `update(inputs, learning_rate, normal)`, by a graph for each `phase` if there are graphs.
    pub(crate) fn repeat(
        &self,
        phase: u64,
        inputs: &[Tensor],
        learning_rate: f64,
        normal: Normal<'_>,
        mut update: impl FnMut(&[Tensor], f64, Normal<'_>) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let Some(captures) = &self.captures else { return update(inputs, learning_rate, normal) };
        captures.lock().unwrap_or_else(PoisonError::into_inner).run(phase, inputs, learning_rate, normal, update)
    }

    /// The threads of the fused kernels.
    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    /// The device.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Whether the fused CPU kernels are in use.
    pub(crate) fn is_fused(&self) -> bool {
        self.fused
    }

    /// Copies `values` to the device.
    pub fn tensor(&self, values: &[f32], shape: impl Into<Shape>) -> Result<Tensor> {
        let shape = shape.into();
        // candle takes the shape on trust.
        tallow_core::check::length("values", values.len(), shape.elem_count())?;
        Ok(Tensor::from_slice(values, shape, &self.device)?)
    }

    /// Copies several matrices of `rows` rows to the device, in one transfer.
    #[doc(hidden)]
    pub fn matrices<T: WithDType, const N: usize>(&self, rows: usize, parts: [&[T]; N]) -> Result<[Tensor; N]> {
        let (mut start, whole) = (0, (!self.fused).then(|| Tensor::new(parts.concat(), &self.device)).transpose()?);
        let matrix = |part: &&[T]| {
            let shape = (rows, part.len() / rows.max(1));
            tallow_core::check::length("a matrix", part.len(), shape.0 * shape.1)?;
            start += part.len();
            Ok(match &whole {
                Some(whole) => whole.narrow(0, start - part.len(), part.len())?.reshape(shape)?,
                None => Tensor::from_slice(part, shape, &self.device)?,
            })
        };
        let matrices = parts.iter().map(matrix).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|index| matrices[index].clone()))
    }

    /// Copies images to the device.
    pub(crate) fn pixels(&self, pixels: &[u8], shape: (usize, usize)) -> Result<Tensor> {
        #[cfg(feature = "cuda")]
        if let Device::Cuda(device) = &self.device
            && pixels.len() > crate::cuda::Uploads::MIN_BYTES
        {
            let mut uploads = self.uploads.lock().unwrap_or_else(PoisonError::into_inner);
            return Ok(uploads.pixels(pixels, shape.into(), device, &self.pool)?);
        }
        Ok(Tensor::from_slice(pixels, shape, &self.device)?)
    }

    /// A network's input `[rows, inputs]` for these observations. An image that is all of it may stay `u8`.
    pub fn encode(&self, encoder: &Encoder, obs: Obs<'_>) -> Result<Tensor> {
        let (space, mut features) = (encoder.space(), Vec::new());
        let shape = (obs.len() / space.width().max(1), space.units());
        tallow_core::check::length("obs", obs.len(), shape.0 * space.width())?;
        if let Obs::Pixels(pixels) = encoder.encode(obs, &mut features)? {
            return self.pixels(pixels, shape);
        }
        if features.is_empty() {
            self.tensor(obs.blocks().0, shape)
        } else {
            Ok(Tensor::from_vec(features, shape, &self.device)?)
        }
    }

    /// The masks of these observations as [`Choices`] takes them, if they have any.
    pub fn mask(&self, encoder: &Encoder, obs: Obs<'_>) -> Result<Option<Tensor>> {
        if !encoder.is_masked() {
            return Ok(None);
        }
        let mut penalties = Vec::new();
        for mask in encoder.masks(obs) {
            penalties.extend(mask.iter().map(|&flag| if flag == 0.0 { Choices::ILLEGAL } else { 0.0 }));
        }
        Ok(Some(Tensor::from_vec(penalties, (obs.len() / encoder.space().width(), ()), &self.device)?))
    }

    /// Copies `values` to the device as a column, `[rows, 1]`.
    pub fn column(&self, values: &[f32]) -> Result<Tensor> {
        self.tensor(values, (values.len(), 1))
    }
}

impl Default for Backend {
    fn default() -> Self {
        Self::cpu()
    }
}
