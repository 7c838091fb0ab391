//! Workers that share tasks of a few microseconds with the calling thread.
//!
//! The caller works too and never waits for a worker to start, only for a task that one has begun.
//! So a sleeping or descheduled worker costs little, and an oversubscribed machine degrades gently.
#![allow(unsafe_code)]

use std::any::Any;
use std::num::NonZero;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::pace::Pace;

/// The least work that is worth handing to another thread, in multiply-adds.
pub const TASK_COST: usize = 100_000;
/// The work that a thread claims at once, if there is enough for all.
const CLAIM_COST: usize = 1_000_000;
/// What copying a byte counts for.
const BYTE_COST: usize = 1;
/// How long an idle worker stays awake for more.
const LINGER: Duration = Duration::from_micros(300);
const SPINS_PER_YIELD: u32 = 256;

/// Threads for the kernels: the caller's, and workers that start when first needed and end with the last clone.
///
/// Results do not depend on their number. The default is the caller's thread alone. Clones share the workers, which
/// serve one caller at a time.
#[derive(Clone, Default)]
pub struct Pool(Option<Arc<Crew>>);

struct Crew {
    threads: usize,
    /// Whoever holds this lock has the workers.
    workers: Mutex<Vec<Thread>>,
    board: Arc<Board>,
    pace: Mutex<Pace>,
    /// For now, the caller alone does any work that costs less than this.
    least_shared: AtomicUsize,
}

/// What the workers watch. It has its cache lines to itself, as they spin on it.
#[derive(Default)]
#[repr(align(128))]
struct Board {
    /// The current job's unclaimed tasks: their start in the high half and their end in the low.
    unclaimed: AtomicU64,
    job: AtomicPtr<Job<'static>>,
    closed: AtomicBool,
}

struct Job<'a> {
    run: &'a (dyn Fn(usize) + Sync),
    unfinished: AtomicUsize,
    panics: Mutex<Vec<Box<dyn Any + Send>>>,
}

impl Job<'_> {
    /// # Safety
    /// `job` must live until this has counted the `claim` as finished.
    unsafe fn fulfil(job: *const Self, claim: usize) {
        // SAFETY: the caller's promise.
        let (run, panics, unfinished) = unsafe { ((*job).run, &(*job).panics, &(*job).unfinished) };
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| run(claim))) {
            // Nothing is dropped here, since a panic now would skip the decrement.
            panics.lock().unwrap_or_else(PoisonError::into_inner).push(payload);
        }
        unfinished.fetch_sub(1, Release);
    }
}

impl std::fmt::Debug for Pool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pool").field("threads", &self.threads()).finish()
    }
}

impl Pool {
    /// A pool of up to `threads` threads, the caller's included.
    pub fn new(threads: usize) -> Self {
        let (workers, board, pace, least_shared) = Default::default();
        Self((threads > 1).then(|| Arc::new(Crew { threads, workers, board, pace, least_shared })))
    }

    /// The number of cores that this process may use.
    pub fn cores() -> usize {
        thread::available_parallelism().map_or(1, NonZero::get)
    }

    /// The most threads, the caller's included.
    pub fn threads(&self) -> usize {
        self.0.as_ref().map_or(1, |crew| crew.threads)
    }

    /// How many workers have been started.
    pub fn workers(&self) -> usize {
        self.0.as_ref().map_or(0, |crew| crew.workers.lock().unwrap_or_else(PoisonError::into_inner).len())
    }

    /// Runs one `round` of work that repeats. The workers take part unless such rounds have proved quicker without them.
    pub fn paced<R>(&self, round: impl FnOnce() -> R) -> R {
        let Some((crew, Ok(mut pace))) = self.0.as_ref().map(|crew| (crew, crew.pace.try_lock())) else {
            return round();
        };
        crew.least_shared.store(if pace.shares() { 0 } else { usize::MAX }, Relaxed);
        let (start, result) = (Instant::now(), round());
        pace.note(start.elapsed());
        // Small work between the rounds uses the same weights, which should stay in the same cache.
        crew.least_shared.store(if pace.shares() { 0 } else { 4 * CLAIM_COST }, Relaxed);
        result
    }

    /// Calls `copy` on each of some `parts`, which move these `bytes` in all. One core alone cannot keep memory busy.
    pub fn share_copies<T: Send>(&self, parts: impl Iterator<Item = T>, bytes: usize, copy: impl Fn(&mut T) + Sync) {
        self.for_each(parts, bytes.saturating_mul(BYTE_COST), copy);
    }

    /// The threads that would now share work of this `cost` in multiply-adds.
    pub(crate) fn at_hand(&self, cost: usize) -> usize {
        self.0
            .as_ref()
            .filter(|crew| cost >= crew.least_shared.load(Relaxed).max(2 * TASK_COST))
            .map_or(1, |crew| crew.threads)
    }

    /// Whether work of this `cost` would be shared.
    pub(crate) fn shares(&self, cost: usize) -> bool {
        self.at_hand(cost) > 1
    }

    /// Calls `work` on each task, in parallel if their total `cost` warrants it. Otherwise it allocates nothing.
    pub(crate) fn for_each<T: Send>(&self, tasks: impl Iterator<Item = T>, cost: usize, work: impl Fn(&mut T) + Sync) {
        if self.shares(cost) {
            self.for_each_of(&mut tasks.collect::<Vec<_>>(), cost, work);
        } else {
            tasks.for_each(|mut task| work(&mut task));
        }
    }

    /// As [`for_each`](Self::for_each), for tasks that are listed already.
    pub(crate) fn for_each_of<T: Send>(&self, tasks: &mut [T], cost: usize, work: impl Fn(&mut T) + Sync) {
        let helpers = self.at_hand(cost).min(tasks.len()).min(cost / TASK_COST).saturating_sub(1);
        let crew = self.0.as_ref().filter(|_| helpers > 0);
        let claimed = crew.and_then(|crew| Some((&crew.board, crew.workers.try_lock().ok()?)));
        let (Some((board, mut workers)), Ok(_)) = (claimed, u32::try_from(tasks.len())) else {
            return tasks.iter_mut().for_each(work);
        };
        while workers.len() < helpers {
            let board = board.clone();
            // If no thread can be had, the caller does the work.
            let Ok(worker) = thread::Builder::new().name("tallow-kernel".into()).spawn(move || board.serve()) else {
                break;
            };
            workers.push(worker.thread().clone());
        }

        // A claim has to cross from core to core, so small tasks are claimed several at a time.
        let (len, first) = (tasks.len(), AtomicPtr::new(tasks.as_mut_ptr()));
        let claims = (cost / CLAIM_COST).max(1).next_multiple_of(helpers + 1).min(len);
        let run = |claim: usize| {
            // SAFETY: each claim is made exactly once, and no two share a task.
            (claim * len / claims..(claim + 1) * len / claims)
                .for_each(|index| work(unsafe { &mut *first.load(Relaxed).add(index) }));
        };
        let job = Job { run: &run, unfinished: claims.into(), panics: Mutex::default() };
        board.job.store(std::ptr::from_ref(&job).cast_mut().cast(), Relaxed);
        // The first claim is the caller's.
        board.unclaimed.store(1 << 32 | claims as u64, SeqCst);
        workers.iter().take(helpers).for_each(Thread::unpark);

        // SAFETY: the job lives until this function returns, and nobody else has this claim.
        unsafe { Job::fulfil(&job, 0) };
        while job.unfinished.load(Acquire) > 0 && board.run_one(End::Front) {
            std::hint::spin_loop();
        }
        wait_until(|| job.unfinished.load(Acquire) == 0, Duration::MAX);
        drop(workers);
        if let Ok(Some(payload)) = job.panics.into_inner().map(|mut panics| panics.pop()) {
            panic::resume_unwind(payload);
        }
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.board.closed.store(true, SeqCst);
        self.workers.get_mut().unwrap_or_else(PoisonError::into_inner).iter().for_each(Thread::unpark);
    }
}

/// The caller takes tasks from the front and workers from the back, so that from one job to the
/// next the same data tends to stay in the same core's cache.
#[derive(Clone, Copy)]
enum End {
    Front,
    Back,
}

fn bounds(unclaimed: u64) -> std::ops::Range<usize> {
    (unclaimed >> 32) as usize..unclaimed as u32 as usize
}

impl Board {
    /// Claims and runs one task, if any is left.
    fn run_one(&self, end: End) -> bool {
        let shrink = |unclaimed| {
            (!bounds(unclaimed).is_empty())
                .then(|| if let End::Front = end { unclaimed + (1 << 32) } else { unclaimed - 1 })
        };
        let Ok(claimed) = self.unclaimed.try_update(Acquire, Relaxed, shrink).map(bounds) else { return false };
        let index = if let End::Front = end { claimed.start } else { claimed.end - 1 };
        // SAFETY: the claim synchronises with the store that published this job, and its owner neither returns nor
        // publishes another until `unfinished` is zero, which needs the decrement that ends this call.
        unsafe { Job::fulfil(self.job.load(Relaxed), index) };
        true
    }

    fn serve(&self) {
        while !self.closed.load(SeqCst) {
            if wait_until(|| !bounds(self.unclaimed.load(Relaxed)).is_empty(), LINGER) {
                while self.run_one(End::Back) {}
            } else {
                thread::park();
            }
        }
    }
}

/// Spins until `ready`, letting other threads run now and then. False if `patience` ran out.
fn wait_until(ready: impl Fn() -> bool, patience: Duration) -> bool {
    let mut since = None;
    loop {
        for _ in 0..SPINS_PER_YIELD {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        if since.get_or_insert_with(Instant::now).elapsed() > patience {
            return false;
        }
        thread::yield_now();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn each_task_runs_once_even_with_rival_callers() {
        let pool = Pool::new(4);
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    for len in (0..40).cycle().take(5_000) {
                        let mut counts = vec![0; len];
                        pool.for_each_of(&mut counts, usize::MAX, |count| *count += 1);
                        assert_eq!(counts, vec![1; len]);
                    }
                });
            }
        });
    }

    #[test]
    fn pools_work_side_by_side_each_with_all_its_threads() {
        // No task ends before all six have begun.
        let all = Barrier::new(6);
        thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| Pool::new(3).for_each(0..3, usize::MAX, |_| _ = all.wait()));
            }
        });
    }

    #[test]
    fn a_workers_panic_reaches_the_caller_and_spares_the_pool() {
        let (pool, both, caller) = (Pool::new(2), Barrier::new(2), thread::current().id());
        let meet = |_: &mut i32| _ = both.wait();
        let fail_on_the_worker = |task: &mut i32| {
            meet(task);
            assert_eq!(thread::current().id(), caller);
        };
        assert!(panic::catch_unwind(AssertUnwindSafe(|| pool.for_each(0..2, usize::MAX, fail_on_the_worker))).is_err());
        pool.for_each(0..2, usize::MAX, meet);
    }

    #[test]
    fn workers_end_with_their_pool() {
        let pool = Pool::new(3);
        pool.for_each(0..3, usize::MAX, |_| {});
        let board = Arc::downgrade(&pool.0.as_ref().unwrap().board);
        assert_eq!(board.strong_count(), 3);
        drop(pool);
        assert!(wait_until(|| board.strong_count() == 0, Duration::from_secs(60)));
    }
}
