//! Noticing Ctrl-C while Rust works.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use pyo3::{Python, ffi};
use tallow::{Error, Obs, Policy, Result, Rng, Spaces};

/// Whether Ctrl-C has been pressed. Its handler is left to run later, as it may well use the model that is now locked.
#[allow(unsafe_code)]
pub fn is_pending() -> bool {
    // SAFETY: the first call needs an attached thread, and the second needs nothing.
    Python::try_attach(|_| unsafe { ffi::PyOS_InterruptOccurred() != 0 && (ffi::PyErr_SetInterrupt(), true).1 })
        .unwrap_or(false)
}

/// Looks for Ctrl-C now and then, since each look has to wait for the interpreter.
pub struct Lookout(Mutex<Instant>);

impl Lookout {
    /// Work that takes less than this is never cut short.
    const PERIOD: Duration = Duration::from_millis(300);

    pub fn new() -> Self {
        Self(Mutex::new(Instant::now()))
    }

    pub fn restart(&self) {
        self.0.lock().into_iter().for_each(|mut since| *since = Instant::now());
    }

    pub fn check(&self) -> Result<()> {
        let is_due = self.0.lock().is_ok_and(|since| since.elapsed() >= Self::PERIOD);
        if is_due && (self.restart(), is_pending()).1 { Err(Error::Interrupted) } else { Ok(()) }
    }
}

/// A policy whose evaluation Ctrl-C ends.
pub struct Watched(Box<dyn Policy>, Lookout);

impl Watched {
    pub fn new(policy: Box<dyn Policy>) -> Self {
        Self(policy, Lookout::new())
    }
}

impl Policy for Watched {
    fn spaces(&self) -> &Spaces {
        self.0.spaces()
    }

    fn act(&mut self, obs: Obs<'_>, actions: &mut [f32]) -> Result<()> {
        self.1.check().and_then(|()| self.0.act(obs, actions))
    }

    fn sample(&mut self, obs: Obs<'_>, rng: &mut Rng, actions: &mut [f32]) -> Result<()> {
        self.1.check().and_then(|()| self.0.sample(obs, rng, actions))
    }

    fn begin_episodes(&mut self, lanes: &[usize]) {
        self.0.begin_episodes(lanes);
    }
}
