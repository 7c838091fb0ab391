use tallow_core::{Metrics, Progress, Spaces};
use tallow_models::candle_core::Shape;
use tallow_models::{Backend, Result, Tensor, scalar};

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
        self.log_with(tag, || scalar(tensor))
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
        let shape = shape.into();
        let values: Vec<_> = (0..shape.elem_count()).map(|_| (self.normal)()).collect();
        Ok(Tensor::from_vec(values, shape, self.backend.device())?)
    }
}

/// Actions as losses take them: `u32` indices `[rows, 1]`, or values `[rows, width]`.
pub(crate) fn action_tensor(actions: &[f32], spaces: &Spaces, backend: &Backend) -> Result<Tensor> {
    let shape = (actions.len() / spaces.action.width(), spaces.action.width());
    if spaces.action.choices().is_none() {
        return backend.tensor(actions, shape);
    }
    Ok(Tensor::from_vec(actions.iter().map(|&index| index as u32).collect(), shape, backend.device())?)
}
