use candle_core::{Device, Shape, Tensor};

use crate::Result;

/// Where tensors live, and whether Tallow's CPU kernels stand in for candle's operations.
#[derive(Clone, Debug)]
pub struct Backend {
    device: Device,
    fused: bool,
}

impl Backend {
    /// The CPU, with fused kernels.
    pub fn cpu() -> Self {
        Self { device: Device::Cpu, fused: true }
    }

    /// Plain candle operations on `device`. On the CPU this is the slow oracle for [`cpu`](Self::cpu).
    pub fn plain(device: Device) -> Self {
        Self { device, fused: false }
    }

    /// The device.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Whether the fused CPU kernels are in use.
    pub fn is_fused(&self) -> bool {
        self.fused
    }

    /// Copies `values` to the device.
    pub fn tensor(&self, values: &[f32], shape: impl Into<Shape>) -> Result<Tensor> {
        let shape = shape.into();
        // candle takes the shape on trust.
        tallow_core::check::length("values", values.len(), shape.elem_count())?;
        Ok(Tensor::from_slice(values, shape, &self.device)?)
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
