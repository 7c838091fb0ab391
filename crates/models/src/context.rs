use candle_core::{Shape, Tensor};
use tallow_core::{Metrics, Progress};

use crate::capture::{Normal, feed};
use crate::{Backend, Result, mean_value};

/// What an update needs besides its data.
pub struct Context<'a> {
    /// How far the run has come.
    pub progress: Progress,
    /// The learning rate at this point of its schedule.
    pub learning_rate: f64,
    /// Where tensors live.
    pub backend: &'a Backend,
    metrics: Option<&'a mut Metrics>,
    normal: Normal<'a>,
}

impl<'a> Context<'a> {
    /// The context of an update whose noise comes from `normal`, and which is logged if it has `metrics`.
    #[doc(hidden)]
    pub fn new(
        progress: Progress,
        learning_rate: f64,
        backend: &'a Backend,
        metrics: Option<&'a mut Metrics>,
        normal: &'a mut dyn FnMut() -> f32,
    ) -> Self {
        Self { progress, learning_rate, backend, metrics, normal }
    }

    /// Whether this update's scalars will reach the logs.
    pub fn is_logged(&self) -> bool {
        self.metrics.is_some()
    }

    /// The same context for a part of the update, which is logged only if it is `chosen`.
    pub fn logged_if(&mut self, chosen: bool) -> Context<'_> {
        let metrics = self.metrics.as_deref_mut().filter(|_| chosen);
        Context::new(self.progress, self.learning_rate, self.backend, metrics, self.normal)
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
        let shape = shape.into();
        let len = shape.elem_count();
        feed(shape, self.backend.device(), 0.0, self.normal, move |_, normal| (0..len).map(|_| normal()).collect())
    }

    /// Has the effect of `update(inputs, self)`, in whichever way the backend repeats work most quickly.
    ///
    /// Within a `phase`, the update must do the same operations on the same shapes, read nothing back unless it
    /// is logged, and change no state but its variables and optimizers. Its next call overwrites the result.
    #[doc(hidden)]
    pub fn repeat<I: Inputs>(
        &mut self,
        phase: Option<u64>,
        inputs: &I,
        mut update: impl FnMut(&I, &mut Context<'_>) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let Self { progress, backend, .. } = *self;
        backend.check_interrupt()?;
        let Some(phase) = phase.filter(|_| backend.replays() && !self.is_logged()) else {
            return backend.pool().paced(|| update(inputs, self));
        };
        let (mut inputs, mut tensors) = (inputs.clone(), Vec::new());
        inputs.for_each(&mut |tensor| tensors.push(tensor.clone()));
        backend.repeat(phase, &tensors, self.learning_rate, self.normal, |places, learning_rate, normal| {
            let mut places = places.iter();
            inputs.for_each(&mut |tensor| places.next().into_iter().for_each(|place| tensor.clone_from(place)));
            update(&inputs, &mut Context::new(progress, learning_rate, backend, None, normal))
        })
    }
}

/// The tensors that an update is given.
#[doc(hidden)]
pub trait Inputs: Clone {
    /// Visits each, always in the same order.
    fn for_each(&mut self, visit: &mut dyn FnMut(&mut Tensor));
}

impl Inputs for Tensor {
    fn for_each(&mut self, visit: &mut dyn FnMut(&mut Tensor)) {
        visit(self);
    }
}

impl<I: Inputs> Inputs for Option<I> {
    fn for_each(&mut self, visit: &mut dyn FnMut(&mut Tensor)) {
        self.iter_mut().for_each(|inputs| inputs.for_each(visit));
    }
}

impl<I: Inputs, const N: usize> Inputs for [I; N] {
    fn for_each(&mut self, visit: &mut dyn FnMut(&mut Tensor)) {
        self.iter_mut().for_each(|inputs| inputs.for_each(visit));
    }
}

/// Implements [`Inputs`] for a struct with these fields, which must be all that it has.
#[doc(hidden)]
#[macro_export]
macro_rules! inputs {
    ($name:ident { $($field:ident),* }) => {
        impl $crate::Inputs for $name {
            fn for_each(&mut self, visit: &mut dyn FnMut(&mut $crate::Tensor)) {
                let Self { $($field),* } = self;
                $($crate::Inputs::for_each($field, visit);)*
            }
        }
    };
}
