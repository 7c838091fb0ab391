use tallow_core::{Metrics, Progress, Spaces};
use tallow_models::candle_core::{DType, Shape};
use tallow_models::{Backend, HostInputs, Result, Tensor, mean_value};

/// What an update needs besides its data.
pub struct Context<'a> {
    /// How far the run has come.
    pub progress: Progress,
    /// The learning rate at this point of its schedule.
    pub learning_rate: f64,
    /// Where tensors live.
    pub backend: &'a Backend,
    pub(crate) metrics: Option<&'a mut Metrics>,
    pub(crate) normal: &'a mut dyn FnMut() -> f32,
}

impl Context<'_> {
    /// Whether this update's scalars will reach the logs.
    pub fn is_logged(&self) -> bool {
        self.metrics.is_some()
    }

    /// Logs the mean of `tensor`, if this update is logged.
    pub fn log(&mut self, tag: &str, tensor: &Tensor) -> Result<()> {
        self.log_with(tag, || mean_value(tensor))
    }

    /// Logs a value, which is computed only if this update is logged.
    pub fn log_with(&mut self, tag: &str, value: impl FnOnce() -> Result<f64>) -> Result<()> {
        if let Some(metrics) = &mut self.metrics {
            metrics.record(tag, value()?);
        }
        Ok(())
    }

    /// Independent draws from the standard normal distribution.
    pub fn noise(&mut self, shape: impl Into<Shape>) -> Result<Tensor> {
        self.backend.noise(shape, &mut self.host())
    }

    pub(crate) fn host(&mut self) -> HostInputs<'_> {
        HostInputs { learning_rate: self.learning_rate, normal: self.normal }
    }
}

/// Actions as losses take them: `u32` indices `[rows, 1]`, or values `[rows, width]`.
pub(crate) fn for_losses(actions: Tensor, spaces: &Spaces) -> Result<Tensor> {
    Ok(if spaces.action.choices().is_some() { actions.to_dtype(DType::U32)? } else { actions })
}

/// [`for_losses`], from rows on the host.
pub(crate) fn action_tensor(actions: &[f32], spaces: &Spaces, backend: &Backend) -> Result<Tensor> {
    for_losses(backend.tensor(actions, (actions.len() / spaces.action.width(), spaces.action.width()))?, spaces)
}
