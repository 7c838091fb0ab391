//! Replays an update as a CUDA graph, which costs one launch in place of hundreds.
//!
//! A graph freezes every number that the host passed to a kernel. So whatever changes between
//! updates, which is noise and each optimizer's step size, reaches the device as a *feed*: a tensor
//! that is refilled before each replay.

#[cfg(feature = "cuda")]
mod cuda;

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::thread::{self, ThreadId};

use candle_core::{Shape, Tensor};
use tallow_core::Error;

#[cfg(feature = "cuda")]
pub(crate) use self::cuda::open_device;
use crate::host::assign;
use crate::optimizer::Clock;
use crate::{Backend, Result};

/// What an update takes from the host.
pub struct HostInputs<'a> {
    /// The learning rate of every optimizer.
    pub learning_rate: f64,
    /// Draws from the standard normal distribution.
    pub normal: &'a mut dyn FnMut() -> f32,
}

pub(crate) enum Source {
    Noise,
    /// Counts an optimizer's step, and gives its step size and ε.
    Step(Arc<Clock>),
}

impl Source {
    fn values(&self, len: usize, host: &mut HostInputs<'_>) -> Vec<f32> {
        match self {
            Self::Noise => (0..len).map(|_| (host.normal)()).collect(),
            Self::Step(clock) => {
                let step = clock.tick(host.learning_rate);
                vec![step.step_size as f32, step.outer_epsilon as f32]
            }
        }
    }
}

enum Session {
    /// The update runs as usual, and its feeds are noted.
    Rehearsing(Vec<(Source, Tensor)>),
    /// Nothing may be uploaded. The feeds are filled already, and are handed out in order.
    Capturing(std::vec::IntoIter<Tensor>),
}

thread_local! {
    static SESSION: RefCell<Option<Session>> = const { RefCell::new(None) };
}

fn in_session<R>(session: Session, work: impl FnOnce() -> R) -> (R, Option<Session>) {
    SESSION.set(Some(session));
    (work(), SESSION.take())
}

/// The next values of `source`, as a tensor.
pub(crate) fn feed(source: Source, shape: Shape, host: &mut HostInputs<'_>, backend: &Backend) -> Result<Tensor> {
    SESSION.with_borrow_mut(|session| {
        if let Some(Session::Capturing(feeds)) = session {
            return feeds.next().filter(|tensor| *tensor.shape() == shape).ok_or_else(changed);
        }
        let tensor = Tensor::from_vec(source.values(shape.elem_count(), host), shape, backend.device())?;
        if let Some(Session::Rehearsing(feeds)) = session {
            feeds.push((source, tensor.clone()));
        }
        Ok(tensor)
    })
}

fn changed() -> crate::Error {
    Error::Input("an update that is replayed must do the same work each time".into()).into()
}

/// An update's graphs, one for each phase of the cycle in which its work repeats.
///
/// On a device without graphs, the update is run again under a graph's rules instead. That is how they are tested.
#[derive(Default)]
pub struct Captures {
    stages: HashMap<u64, Stage>,
    /// A graph reads constants from a cache that candle keeps for each thread.
    thread: Option<ThreadId>,
}

struct Stage {
    inputs: Vec<Tensor>,
    feeds: Vec<(Source, Tensor)>,
    output: Tensor,
    #[cfg(feature = "cuda")]
    graph: Option<cuda::Graph>,
}

impl Captures {
    /// Has the effect of `update(inputs, host)`. The result is overwritten by the next call in this `phase`.
    ///
    /// Within a phase, the update must launch the same operations on the same shapes, read nothing
    /// back, change no host state but its optimizers, and use `host` only for their steps and for noise.
    pub fn run<const N: usize>(
        &mut self,
        phase: u64,
        inputs: [&Tensor; N],
        host: &mut HostInputs<'_>,
        mut update: impl FnMut([Tensor; N], &mut HostInputs<'_>) -> Result<Tensor>,
    ) -> Result<Tensor> {
        if self.thread.replace(thread::current().id()) != Some(thread::current().id()) {
            self.stages.clear();
        }
        let Some(stage) = self.stages.get_mut(&phase) else {
            let inputs =
                inputs.iter().map(|input| input.force_contiguous()).collect::<candle_core::Result<Vec<_>>>()?;
            #[cfg(feature = "cuda")]
            let _cache = cuda::cache_constants(inputs[0].device());
            let rehearse = || update(std::array::from_fn(|index| inputs[index].clone()), host);
            let (output, Some(Session::Rehearsing(feeds))) = in_session(Session::Rehearsing(Vec::new()), rehearse)
            else {
                return Err(changed());
            };
            let output = output?.detach().force_contiguous()?;
            let stage = Stage {
                inputs,
                feeds,
                output: output.clone(),
                #[cfg(feature = "cuda")]
                graph: None,
            };
            self.stages.insert(phase, stage);
            return Ok(output);
        };

        for (place, input) in stage.inputs.iter().zip(inputs) {
            crate::loss::same_shape(&[place, input])?;
            assign(place, input)?;
        }
        for (source, place) in &stage.feeds {
            assign(place, &Tensor::new(source.values(place.elem_count(), host), place.device())?)?;
        }
        let mut launch = || {
            // Any use of the host that bypasses the feeds would be frozen, so it is made to show.
            let frozen = &mut HostInputs { learning_rate: f64::NAN, normal: &mut || f32::NAN };
            let feeds: Vec<_> = stage.feeds.iter().map(|(_, tensor)| tensor.clone()).collect();
            match in_session(Session::Capturing(feeds.into_iter()), || {
                update(std::array::from_fn(|index| stage.inputs[index].clone()), frozen)
            }) {
                (Ok(_), Some(Session::Capturing(unused))) if unused.len() > 0 => Err(changed()),
                (output, _) => Ok(assign(&stage.output, &output?)?),
            }
        };
        #[cfg(feature = "cuda")]
        if let candle_core::Device::Cuda(device) = stage.output.device() {
            return cuda::replay(device, &mut stage.graph, &mut launch).map(|()| stage.output.clone());
        }
        launch()?;
        Ok(stage.output.clone())
    }
}
