//! Workers that share tasks of a few microseconds with the calling thread.
//!
//! The caller works too and never waits for a worker to start, only for a task that one has begun.
//! So a sleeping or descheduled worker costs little, and an oversubscribed machine degrades gently.
#![allow(unsafe_code)]

use std::any::Any;
use std::num::NonZero;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// The least work that is worth handing to another thread, in multiply-adds.
pub const TASK_COST: usize = 100_000;
/// How long an idle worker stays awake for more.
const LINGER: Duration = Duration::from_micros(300);
const SPINS_PER_YIELD: u32 = 256;

static THREADS: LazyLock<AtomicUsize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get).into());
/// Whoever holds this lock has the workers.
static WORKERS: Mutex<Vec<Thread>> = Mutex::new(Vec::new());
/// The current job's unclaimed tasks: their start in the high half and their end in the low.
static UNCLAIMED: AtomicU64 = AtomicU64::new(0);
static JOB: AtomicPtr<Job<'static>> = AtomicPtr::new(std::ptr::null_mut());

struct Job<'a> {
    run: &'a (dyn Fn(usize) + Sync),
    unfinished: AtomicUsize,
    panics: Mutex<Vec<Box<dyn Any + Send>>>,
}

/// Limits the threads that kernels use in this process, the caller's included. Results do not depend on it.
pub fn set_threads(threads: NonZero<usize>) {
    THREADS.store(threads.get(), Relaxed);
}

/// The limit on threads; at first, the number of cores.
pub fn threads() -> usize {
    THREADS.load(Relaxed)
}

/// Calls `work` on each task, in parallel if their total `cost` in multiply-adds warrants it.
pub fn for_each<T: Send>(tasks: &mut [T], cost: usize, work: impl Fn(&mut T) + Sync) {
    let helpers = threads().min(tasks.len()).min(cost / TASK_COST).saturating_sub(1);
    let workers = if helpers > 0 { WORKERS.try_lock().ok() } else { None };
    let (Some(mut workers), Ok(count)) = (workers, u32::try_from(tasks.len())) else {
        return tasks.iter_mut().for_each(work);
    };
    while workers.len() < helpers {
        let number = workers.len() + 1;
        // If no thread can be had, the caller does the work.
        let Ok(worker) = thread::Builder::new().name("tallow-kernel".into()).spawn(move || serve(number)) else {
            break;
        };
        workers.push(worker.thread().clone());
    }

    let first = AtomicPtr::new(tasks.as_mut_ptr());
    // SAFETY: each index below `count` is claimed exactly once, so no task is borrowed twice.
    let run = |index| work(unsafe { &mut *first.load(Relaxed).add(index) });
    let job = Job { run: &run, unfinished: tasks.len().into(), panics: Mutex::default() };
    JOB.store(std::ptr::from_ref(&job).cast_mut().cast(), Relaxed);
    UNCLAIMED.store(count.into(), SeqCst);
    workers.iter().take(helpers).for_each(Thread::unpark);

    while run_one(End::Front) {}
    wait_until(|| job.unfinished.load(Acquire) == 0, Duration::MAX);
    drop(workers);
    if let Ok(Some(payload)) = job.panics.into_inner().map(|mut panics| panics.pop()) {
        panic::resume_unwind(payload);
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

/// Claims and runs one task, if any is left.
fn run_one(end: End) -> bool {
    let shrink = |unclaimed| {
        (!bounds(unclaimed).is_empty())
            .then(|| if let End::Front = end { unclaimed + (1 << 32) } else { unclaimed - 1 })
    };
    let Ok(claimed) = UNCLAIMED.fetch_update(Acquire, Relaxed, shrink).map(bounds) else { return false };
    let job = JOB.load(Relaxed);
    // SAFETY: the claim synchronises with the store that published this job, and its owner neither
    // returns nor publishes another until `unfinished` is zero, which needs the decrement below.
    let (run, panics, unfinished) = unsafe { ((*job).run, &(*job).panics, &(*job).unfinished) };
    let index = if let End::Front = end { claimed.start } else { claimed.end - 1 };
    if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| run(index))) {
        // Nothing is dropped here, since a panic now would skip the decrement.
        panics.lock().unwrap_or_else(PoisonError::into_inner).push(payload);
    }
    unfinished.fetch_sub(1, Release);
    true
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

fn serve(number: usize) {
    loop {
        if wait_until(|| !bounds(UNCLAIMED.load(Relaxed)).is_empty(), LINGER) && number < threads() {
            while run_one(End::Back) {}
        } else {
            thread::park();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_task_runs_once_even_with_rival_callers() {
        set_threads(NonZero::new(4).unwrap());
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    for len in (0..40).cycle().take(5_000) {
                        let mut counts = vec![0; len];
                        for_each(&mut counts, usize::MAX, |count| *count += 1);
                        assert_eq!(counts, vec![1; len]);
                    }
                });
            }
        });
    }

    #[test]
    fn a_panic_reaches_the_caller_and_spares_the_pool() {
        assert!(panic::catch_unwind(|| for_each(&mut [0, 1, 2], usize::MAX, |task| assert_ne!(*task, 2))).is_err());
        let mut counts = [0; 3];
        for_each(&mut counts, usize::MAX, |count| *count += 1);
        assert_eq!(counts, [1; 3]);
    }
}
