//! Updates and evaluations that run beside the environments' steps.

use std::collections::HashSet;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use tallow_cli::runner::logs;
use tallow_cli::{Ending, EnvSpec, Job, Obs, Persist, Result, Seed, Spaces, Steps, Trainer, VecEnv, envs};

/// Pendulum, which calls a function before each step.
struct Watched(Box<dyn VecEnv>, Box<dyn FnMut() + Send>);

impl VecEnv for Watched {
    fn spaces(&self) -> &Spaces {
        self.0.spaces()
    }

    fn lanes(&self) -> usize {
        self.0.lanes()
    }

    fn reset(&mut self, seed: Seed) -> Result<()> {
        self.0.reset(seed)
    }

    fn obs(&self) -> Obs<'_> {
        self.0.obs()
    }

    fn step<'a>(&'a mut self, actions: &'a [f32]) -> Result<Steps<'a>> {
        (self.1)();
        self.0.step(actions)
    }

    fn episode_limit(&self) -> Option<u64> {
        self.0.episode_limit()
    }

    fn saved_state(&mut self) -> Option<&mut dyn Persist> {
        self.0.saved_state()
    }
}

fn trainer(
    job: &Job,
    folder: &Path,
    in_training: impl FnMut() + Send + 'static,
    in_evaluation: impl FnMut() + Send + 'static,
) -> Trainer {
    let mut hooks: Vec<Box<dyn FnMut() + Send>> = vec![Box::new(in_evaluation), Box::new(in_training)];
    let make = |lanes| Ok(Watched(envs::make(&EnvSpec::named("Pendulum-v1"), lanes, 1)?, hooks.pop().unwrap()));
    job.prepare_on(make).unwrap().resume_in(folder).unwrap()
}

/// Both policies, and the logs less their times.
fn outcome(folder: &Path) -> impl PartialEq + use<> {
    let untimed = |row: tallow_cli::Metrics| {
        let kept = row.iter().filter(|(tag, _)| !["time/fps", "time/time_elapsed"].contains(tag));
        kept.map(|(tag, value)| (tag.to_string(), value.to_bits())).collect::<Vec<_>>()
    };
    let policies = ["best", "policy"].map(|name| std::fs::read(folder.join(format!("{name}.safetensors"))).unwrap());
    (policies, logs::read(folder).unwrap().into_iter().map(untimed).collect::<Vec<_>>())
}

#[test]
fn a_slow_simulator_steps_beside_the_update_and_that_changes_no_byte() {
    let [alone, beside] = [1, 2].map(|threads| {
        let job = Job::new("sac", "own").set("steps", 160).set("eval_episodes", 1).set("threads", threads);
        let (folder, steppers) = (tempfile::tempdir().unwrap(), Arc::new(Mutex::new(HashSet::new())));
        let seen = steppers.clone();
        let dawdle = move || {
            thread::sleep(Duration::from_micros(300));
            seen.lock().unwrap().insert(thread::current().id());
        };
        trainer(&job, folder.path(), dawdle, || {}).train().unwrap();
        assert_eq!(steppers.lock().unwrap().len() > 1, threads > 1);
        outcome(folder.path())
    });
    assert!(alone == beside);
}

#[test]
fn training_goes_on_during_an_evaluation_which_survives_an_interruption() {
    let job = Job::new("a2c", "own").set("steps", 1_000).set("eval_freq", 300).set("log_freq", 50).set("threads", 2);
    let [plain, overlapped, interrupted] = [(); 3].map(|()| tempfile::tempdir().unwrap());
    trainer(&job.clone().set("threads", 1), plain.path(), || {}, || {}).train().unwrap();

    for (folder, interrupts) in [(overlapped.path(), false), (interrupted.path(), true)] {
        let (steps, flag) = (Arc::<AtomicU64>::default(), Arc::<AtomicBool>::default());
        let (counted, raised, lowered) = (steps.clone(), flag.clone(), flag.clone());
        let count =
            move || _ = raised.fetch_or(counted.fetch_add(1, Ordering::SeqCst) == 420 && interrupts, Ordering::SeqCst);
        // The first evaluation cannot move until training is 120 steps past it.
        let wait = move || {
            while steps.load(Ordering::SeqCst) <= 420 {
                thread::yield_now();
            }
            if lowered.load(Ordering::SeqCst) {
                thread::sleep(Duration::from_millis(5));
            }
        };
        let summary = trainer(&job, folder, count, wait).interrupted_by(flag).train().unwrap();
        if interrupts {
            assert_eq!((summary.ending, summary.best_env_steps), (Some(Ending::Interrupted), None));
            trainer(&job, folder, || {}, || {}).train().unwrap();
        }
        assert!(outcome(folder) == outcome(plain.path()), "interrupted: {interrupts}");
    }
}
