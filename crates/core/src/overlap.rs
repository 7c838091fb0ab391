//! Doing some work while an environment steps.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{panic, thread};

/// A thread takes tens of microseconds to start, so both sides must take at least this long.
const WORTH_A_THREAD: Duration = Duration::from_micros(150);
/// While they do not, only one step in so many is timed.
const STEPS_PER_LOOK: u32 = 16;

/// Keeps track of whether a step and the work beside it are slow enough for a thread each. No result depends on that.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overlap {
    has_spare_thread: bool,
    /// How many timed steps in a row have been slow.
    slow_steps: u32,
    steps_until_look: u32,
}

/// Work that needs nothing of a step, and that a [`VecEnv`](crate::VecEnv) must do once, in one of three ways.
pub struct Meanwhile<'a> {
    overlap: &'a mut Overlap,
    work: &'a mut (dyn FnMut() + Send),
}

impl Overlap {
    /// One that starts threads only if it `has_spare_thread`.
    pub fn new(has_spare_thread: bool) -> Self {
        Self { has_spare_thread, ..Self::default() }
    }

    /// Whether it may start threads.
    pub fn has_spare_thread(&self) -> bool {
        self.has_spare_thread
    }

    /// The `work` for one step.
    pub fn of<'a>(&'a mut self, work: &'a mut (dyn FnMut() + Send)) -> Meanwhile<'a> {
        Meanwhile { overlap: self, work }
    }

    /// Runs both, the second perhaps on another thread.
    fn join<A, B: Send>(&mut self, here: impl FnOnce() -> A, elsewhere: impl FnOnce() -> B + Send) -> (A, B) {
        self.steps_until_look = self.steps_until_look.checked_sub(1).unwrap_or(STEPS_PER_LOOK);
        if !self.has_spare_thread || (self.slow_steps == 0 && self.steps_until_look > 0) {
            return (here(), elsewhere());
        }
        let (mut waiting, mut first) = (Some(elsewhere), None);
        let mut second = || waiting.take().map(timed);
        let mut here = Some(here);
        let has_started = AtomicBool::new(false);
        let moved = (self.slow_steps >= 2).then(|| {
            thread::scope(|scope| {
                let builder = thread::Builder::new().name("tallow-overlap".into());
                let thread = builder.spawn_scoped(scope, || (has_started.store(true, Relaxed), second()).1).ok()?;
                // Once every core is at work, a new thread would wait long for its first turn.
                while !has_started.load(Relaxed) {
                    thread::yield_now();
                }
                first = here.take().map(timed);
                thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
            })
        });
        // If no thread can be had, this one does both.
        let ((first, here_took), (second, elsewhere_took)) =
            first.or_else(|| here.map(timed)).zip(moved.flatten().or_else(second)).expect("each has run once");
        let is_slow = here_took.min(elsewhere_took) >= WORTH_A_THREAD;
        self.slow_steps = if is_slow { self.slow_steps.saturating_add(1) } else { 0 };
        (first, second)
    }
}

fn timed<R>(work: impl FnOnce() -> R) -> (R, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}

impl Meanwhile<'_> {
    /// Does the work now, for a simulator that is already stepping in another process.
    pub fn run(self) {
        (self.work)();
    }

    /// Does the work, and `step` on another thread if that pays.
    pub fn moving_step<R: Send>(self, step: impl FnOnce() -> R + Send) -> R {
        self.overlap.join(self.work, step).1
    }

    /// Does `step`, which must stay on this thread, and the work on another if that pays. Work on a GPU cannot move.
    pub fn moving_work<R>(self, step: impl FnOnce() -> R) -> R {
        self.overlap.join(step, self.work).0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_step_moves_to_another_thread_if_one_is_spare() {
        for has_spare_thread in [false, true] {
            let (mut overlap, mut rounds, pause) =
                (Overlap::new(has_spare_thread), 0, || thread::sleep(WORTH_A_THREAD));
            let mut work = || rounds += (pause(), 1).1;
            let steppers: Vec<_> =
                (0..24).map(|_| overlap.of(&mut work).moving_step(|| (pause(), thread::current().id()).1)).collect();
            assert_eq!((rounds, steppers[23] != thread::current().id()), (24, has_spare_thread));
        }
    }
}
