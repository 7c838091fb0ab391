//! An evaluation that runs on a thread of its own while training goes on.
//!
//! The rows of the logs wait for its scores, so every file ends up as it would have without the thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use serde::{Deserialize, Serialize};
use tallow_core::{Policy, Result, VecEnv};

use crate::Scores;
use crate::evaluator::Entry;
use crate::run::SavedRow;

/// An evaluation that has not been counted yet. A checkpoint keeps it, and it is then played again.
#[derive(Serialize, Deserialize)]
pub struct Pending {
    pub entry: Entry,
    /// The rows since it began, the first of which is its own.
    pub rows: Vec<SavedRow>,
    #[serde(skip)]
    pub policy: Vec<u8>,
}

type Played = (Box<dyn VecEnv>, Result<Scores>);

/// The thread.
pub struct Away {
    thread: Option<JoinHandle<Played>>,
    is_called_back: Arc<AtomicBool>,
}

impl Away {
    pub fn start(mut env: Box<dyn VecEnv>, mut policy: Box<dyn Policy>, entry: Entry, seed: u64) -> Result<Self> {
        let is_called_back = Arc::<AtomicBool>::default();
        let flag = is_called_back.clone();
        let thread = thread::Builder::new().name("tallow-evaluation".into()).spawn(move || {
            let scores = entry.contest(seed, &flag).run(&mut *policy, &mut env);
            (env, scores)
        })?;
        Ok(Self { thread: Some(thread), is_called_back })
    }

    pub fn is_back(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Waits for it, but calls it back once `interrupt` is set.
    pub fn wait(mut self, interrupt: &AtomicBool) -> Played {
        while !self.is_back() && !interrupt.load(Ordering::Relaxed) {
            thread::sleep(std::time::Duration::from_micros(200));
        }
        self.call_back().expect("it comes back once")
    }

    fn call_back(&mut self) -> Option<Played> {
        self.is_called_back.store(true, Ordering::Relaxed);
        Some(self.thread.take()?.join().unwrap_or_else(|payload| std::panic::resume_unwind(payload)))
    }
}

impl Drop for Away {
    fn drop(&mut self) {
        self.is_called_back.store(true, Ordering::Relaxed);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
