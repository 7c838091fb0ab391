//! Waiting for an environment that may hang.
//!
//! A timeout on each read would cost a tenth of a fast environment's speed, so a thread looks on instead.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// How often a wait is looked at.
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// After an interruption a wait may go on for this long, or for three times the longest so far.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Patience {
    /// The environment's name.
    subject: String,
    /// Counts the starts and the ends of watched waits, so it is odd during one.
    edges: AtomicU64,
    has_given_up: AtomicBool,
    state: Mutex<State>,
}

#[derive(Clone, Default)]
struct State {
    interrupt: Arc<AtomicBool>,
    action: &'static str,
    longest: Duration,
}

impl Patience {
    /// Calls `give_up`, on another thread, if a [`watched`](Self::watched) wait must end.
    pub fn start(subject: &str, give_up: impl FnOnce() + Send + 'static) -> io::Result<Arc<Self>> {
        let patience = Arc::new(Self { subject: subject.escape_debug().to_string(), ..Self::default() });
        let watcher = Arc::downgrade(&patience);
        std::thread::Builder::new().name("tallow-patience".into()).spawn(move || {
            while let Some(patience) = watcher.upgrade() {
                let (seen, action) = (patience.edges.load(Ordering::Relaxed), patience.state().action);
                let is_over = || {
                    std::thread::sleep(LOOK_EVERY);
                    seen % 2 == 0 || patience.edges.load(Ordering::Relaxed) != seen
                };
                if !patience.wait(action, Duration::from_secs(30), Duration::MAX, is_over) {
                    patience.has_given_up.store(true, Ordering::SeqCst);
                    return give_up();
                }
            }
        })?;
        Ok(patience)
    }

    /// Runs `block`, which may hang. `None` if it was given up.
    pub fn watched<T>(&self, action: &'static str, block: impl FnOnce() -> T) -> Option<T> {
        self.state().action = action;
        self.edges.fetch_add(1, Ordering::Relaxed);
        let outcome = block();
        self.edges.fetch_add(1, Ordering::Relaxed);
        (!self.has_given_up.load(Ordering::SeqCst)).then_some(outcome)
    }

    /// Calls `is_ready`, which takes a moment, until it is; false if `limit` or an interruption came first.
    ///
    /// It says what it waits for once that is unusual, at the earliest after `quiet`, or on an interruption.
    pub fn wait(&self, action: &str, quiet: Duration, limit: Duration, mut is_ready: impl FnMut() -> bool) -> bool {
        let (start, mut interrupted, mut has_spoken) = (Instant::now(), None, false);
        while !is_ready() {
            let State { interrupt, longest, .. } = self.state().clone();
            let grace = GRACE.max(3 * longest);
            if interrupted.is_none() && interrupt.load(Ordering::Relaxed) {
                interrupted = Some(Instant::now());
                self.say("waiting", action, &format!(", for up to {} s", grace.as_secs()));
            } else if !has_spoken && start.elapsed() > quiet.max(3 * longest) {
                has_spoken = true;
                self.say("still waiting", action, "");
            }
            if start.elapsed() > limit || interrupted.is_some_and(|since| since.elapsed() > grace) {
                self.say("gave up waiting", action, "");
                return false;
            }
        }
        // Construction says nothing of how long a step may take.
        if action != "start" {
            let mut state = self.state();
            state.longest = state.longest.max(start.elapsed());
        }
        true
    }

    pub fn interrupt_by(&self, flag: &Arc<AtomicBool>) {
        self.state().interrupt = flag.clone();
    }

    pub fn interrupt(&self) {
        self.state().interrupt.store(true, Ordering::Relaxed);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn say(&self, waiting: &str, action: &str, ending: &str) {
        // A closed pipe is no reason to stop.
        let _ = writeln!(io::stderr(), "{waiting} for {} to {action}{ending}", self.subject);
    }
}
