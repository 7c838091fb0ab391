//! Replays an update as a CUDA graph, which costs one launch in place of hundreds.
//!
//! A graph freezes every number that the host passed to a kernel. So whatever changes between
//! updates, which is noise and each optimizer's step size, reaches the device as a *feed*: a tensor
//! that is refilled before each replay.

use std::cell::RefCell;
use std::collections::HashMap;
use std::thread::{self, ThreadId};

use candle_core::{Device, Shape, Tensor, TensorId};
use tallow_core::Error;

#[cfg(feature = "cuda")]
use crate::cuda::graph::{self, Graph};
use crate::host::{same_shape, split};
use crate::{Result, formula};

/// Each graph keeps its own memory, and a batch may have any number of sizes. Further ones run as usual.
const MAX_STAGES: usize = 8;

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
    graph: Option<Graph>,
}

impl Stage {
    fn rehearse(inputs: &[Tensor], update: impl FnOnce(&[Tensor]) -> Result<Tensor>) -> Result<Self> {
        let inputs = inputs.iter().map(Tensor::force_contiguous).collect::<candle_core::Result<Vec<_>>>()?;
        #[cfg(feature = "cuda")]
        let _cache = graph::cache_constants(inputs[0].device());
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

    /// Puts the next `inputs` and feeds in their places.
    fn fill(&self, inputs: &[Tensor], learning_rate: f64, normal: Normal<'_>) -> Result<()> {
        self.inputs.iter().zip(inputs).try_for_each(|(place, input)| same_shape(&[place, input]))?;
        let values: Vec<f32> = self.trace.feeds.iter().flat_map(|(refill, _)| refill(learning_rate, normal)).collect();
        let places: Vec<_> = self.trace.feeds.iter().map(|(_, place)| place.clone()).collect();
        let feeds = split(&Tensor::new(values, self.output.device())?, &places)?;
        let (places, sources) = (self.inputs.iter().cloned().chain(places), inputs.iter().cloned().chain(feeds));
        Ok(formula::copy(places.zip(sources))?)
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
        if self.stages.len() == MAX_STAGES && !self.stages.contains_key(&phase) {
            return update(inputs, learning_rate, normal);
        }
        let Some(stage) = self.stages.get_mut(&phase).filter(fits) else {
            let stage = Stage::rehearse(inputs, |inputs| update(inputs, learning_rate, normal))?;
            return Ok(self.stages.entry(phase).insert_entry(stage).get().output.clone());
        };

        stage.fill(inputs, learning_rate, normal)?;
        let mut launch = || {
            let feeds: Vec<_> = stage.trace.feeds.iter().map(|(_, tensor)| tensor.clone()).collect();
            let mode = Mode::Capturing { feeds: feeds.into_iter(), writes: Vec::new() };
            // Any use of the host that bypasses the feeds would be frozen, so it is made to show.
            match in_mode(mode, || update(&stage.inputs, f64::NAN, &mut || f32::NAN)) {
                (Ok(_), Some(Mode::Capturing { feeds, writes })) if feeds.len() > 0 || writes != stage.trace.writes => {
                    Err(changed())
                }
                (output, _) => Ok(formula::copy([(stage.output.clone(), output?)].into_iter())?),
            }
        };
        #[cfg(feature = "cuda")]
        if let Device::Cuda(device) = stage.output.device() {
            let graph = match &stage.graph {
                Some(graph) => graph,
                None => stage.graph.insert(Graph::capture(device, launch)?),
            };
            graph.launch()?;
            return Ok(stage.output.clone());
        }
        launch()?;
        Ok(stage.output.clone())
    }
}
