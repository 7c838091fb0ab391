//! Replays an update as a CUDA graph, which costs one launch in place of hundreds.
//!
//! A graph freezes every number that the host passed to a kernel. So whatever changes between
//! updates, which is noise and each optimizer's step size, reaches the device as a *feed*: a tensor
//! that is refilled before each replay.

#[cfg(feature = "cuda")]
mod cuda;

use std::cell::RefCell;
use std::collections::HashMap;
use std::thread::{self, ThreadId};

use candle_core::{Device, Shape, Tensor, TensorId};
use tallow_core::Error;

#[cfg(feature = "cuda")]
pub use self::cuda::open_device;
use crate::Result;
use crate::host::{assign, same_shape};

/// Draws from the standard normal distribution.
pub type Normal<'a> = &'a mut dyn FnMut() -> f32;
/// A feed's next values, from an update's learning rate and noise.
type Refill = Box<dyn Fn(f64, Normal<'_>) -> Vec<f32> + Send>;

/// What an update took from the host, and which variables it changed, in order.
#[derive(Default)]
struct Trace {
    feeds: Vec<(Refill, Tensor)>,
    writes: Vec<TensorId>,
}

enum Mode {
    /// The update runs as usual, and is traced.
    Rehearsing(Trace),
    /// Nothing may be uploaded. The feeds are filled already, and are handed out in order.
    Capturing { feeds: std::vec::IntoIter<Tensor>, writes: Vec<TensorId> },
}

thread_local! {
    static MODE: RefCell<Option<Mode>> = const { RefCell::new(None) };
}

fn in_mode<R>(mode: Mode, work: impl FnOnce() -> R) -> (R, Option<Mode>) {
    /// Leaves the mode even if `work` panics.
    struct Exit;

    impl Drop for Exit {
        fn drop(&mut self) {
            MODE.set(None);
        }
    }

    let _exit = Exit;
    MODE.set(Some(mode));
    (work(), MODE.take())
}

/// The next values of `refill`, as a tensor.
pub fn feed(
    shape: Shape,
    device: &Device,
    learning_rate: f64,
    normal: Normal<'_>,
    refill: impl Fn(f64, Normal<'_>) -> Vec<f32> + Send + 'static,
) -> Result<Tensor> {
    MODE.with_borrow_mut(|mode| {
        if let Some(Mode::Capturing { feeds, .. }) = mode {
            return feeds.next().filter(|tensor| *tensor.shape() == shape).ok_or_else(changed);
        }
        let tensor = Tensor::from_vec(refill(learning_rate, normal), shape, device)?;
        if let Some(Mode::Rehearsing(trace)) = mode {
            trace.feeds.push((Box::new(refill), tensor.clone()));
        }
        Ok(tensor)
    })
}

/// Notes that the update changes this variable, as each of its replays then does.
pub fn note_write(variable: &Tensor) {
    MODE.with_borrow_mut(|mode| {
        if let Some(Mode::Rehearsing(Trace { writes, .. }) | Mode::Capturing { writes, .. }) = mode {
            writes.push(variable.id());
        }
    });
}

fn changed() -> crate::Error {
    Error::Input("an update that is repeated must do the same work each time".into()).into()
}

/// An update's graphs, one for each phase in which its work is the same.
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
    trace: Trace,
    output: Tensor,
    #[cfg(feature = "cuda")]
    graph: Option<cuda::Graph>,
}

impl Stage {
    fn rehearse(inputs: &[Tensor], update: impl FnOnce(&[Tensor]) -> Result<Tensor>) -> Result<Self> {
        let inputs = inputs.iter().map(Tensor::force_contiguous).collect::<candle_core::Result<Vec<_>>>()?;
        #[cfg(feature = "cuda")]
        let _cache = cuda::cache_constants(inputs[0].device());
        let (output, Some(Mode::Rehearsing(trace))) = in_mode(Mode::Rehearsing(Trace::default()), || update(&inputs))
        else {
            return Err(changed());
        };
        Ok(Self {
            inputs,
            trace,
            output: output?.detach().force_contiguous()?,
            #[cfg(feature = "cuda")]
            graph: None,
        })
    }
}

impl Captures {
    /// Has the effect of `update(inputs, learning_rate, normal)`.
    pub fn run(
        &mut self,
        phase: u64,
        inputs: &[Tensor],
        learning_rate: f64,
        normal: Normal<'_>,
        mut update: impl FnMut(&[Tensor], f64, Normal<'_>) -> Result<Tensor>,
    ) -> Result<Tensor> {
        if self.thread.replace(thread::current().id()) != Some(thread::current().id()) {
            self.stages.clear();
        }
        // Images stop being floats once they have shown that they hold more than small codes.
        let fits = |stage: &&mut Stage| stage.inputs.iter().map(Tensor::dtype).eq(inputs.iter().map(Tensor::dtype));
        let Some(stage) = self.stages.get_mut(&phase).filter(fits) else {
            let stage = Stage::rehearse(inputs, |inputs| update(inputs, learning_rate, normal))?;
            return Ok(self.stages.entry(phase).insert_entry(stage).get().output.clone());
        };

        for (place, input) in stage.inputs.iter().zip(inputs) {
            same_shape(&[place, input])?;
            assign(place, input)?;
        }
        for (refill, place) in &stage.trace.feeds {
            assign(place, &Tensor::new(refill(learning_rate, normal), place.device())?)?;
        }
        let mut launch = || {
            let feeds: Vec<_> = stage.trace.feeds.iter().map(|(_, tensor)| tensor.clone()).collect();
            let mode = Mode::Capturing { feeds: feeds.into_iter(), writes: Vec::new() };
            // Any use of the host that bypasses the feeds would be frozen, so it is made to show.
            match in_mode(mode, || update(&stage.inputs, f64::NAN, &mut || f32::NAN)) {
                (Ok(_), Some(Mode::Capturing { feeds, writes })) if feeds.len() > 0 || writes != stage.trace.writes => {
                    Err(changed())
                }
                (output, _) => Ok(assign(&stage.output, &output?)?),
            }
        };
        #[cfg(feature = "cuda")]
        if let Device::Cuda(device) = stage.output.device() {
            return cuda::replay(device, &mut stage.graph, &mut launch).map(|()| stage.output.clone());
        }
        launch()?;
        Ok(stage.output.clone())
    }
}
