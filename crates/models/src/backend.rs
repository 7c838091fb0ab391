use candle_core::{Device, Shape, Tensor, WithDType};

use crate::Result;
use crate::capture::{HostInputs, Source, feed};

/// Where tensors live, and whether Tallow's CPU kernels stand in for candle's operations.
#[derive(Clone, Debug)]
pub struct Backend {
    device: Device,
    fused: bool,
    captures: bool,
}

impl Backend {
    /// The fastest way to use `device`.
    pub fn new(device: Device) -> Self {
        Self { fused: device.is_cpu(), device, captures: false }
    }

    /// The CPU, with fused kernels.
    pub fn cpu() -> Self {
        Self::new(Device::Cpu)
    }

    /// Plain candle operations on `device`. On the CPU this is the slow oracle for [`cpu`](Self::cpu).
    pub fn unfused(device: Device) -> Self {
        Self { device, fused: false, captures: false }
    }

    /// A CUDA device on which updates are replayed as graphs.
    #[cfg(feature = "cuda")]
    pub fn cuda_graphs(ordinal: usize) -> Result<Self> {
        Ok(Self { captures: true, ..Self::unfused(crate::capture::open_device(ordinal)?) })
    }

    /// Plain operations on the CPU, under the rules of a captured graph. It tests that an update obeys them.
    #[doc(hidden)]
    pub fn simulated_graphs() -> Self {
        Self { captures: true, ..Self::unfused(Device::Cpu) }
    }

    /// Whether updates should go through [`Captures`](crate::Captures).
    #[doc(hidden)]
    pub fn captures(&self) -> bool {
        self.captures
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

    /// Independent draws from the standard normal distribution.
    #[doc(hidden)]
    pub fn noise(&self, shape: impl Into<Shape>, host: &mut HostInputs<'_>) -> Result<Tensor> {
        feed(Source::Noise, shape.into(), host, self)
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
