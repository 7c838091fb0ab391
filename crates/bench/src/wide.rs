//! Shapes that no benchmark was tuned on, to find cliffs.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;
use tallow::{ALGORITHMS, Job};
use tallow_core::Obs;

use crate::measure::calls_per_second;

const WIDTHS: [i64; 7] = [32, 50, 64, 200, 256, 500, 1_024];
const BATCHES: [i64; 7] = [1, 7, 32, 100, 256, 1_000, 4_096];
const LANES: [i64; 5] = [1, 5, 16, 100, 1_024];
const PATIENCE: Duration = Duration::from_millis(60);

/// The microseconds that something takes on one thread and on all.
#[derive(Serialize)]
pub struct Case {
    pub name: String,
    pub per: &'static str,
    pub microseconds: [f64; 2],
}

/// A job that updates at every opportunity, on batches of `batch` rows.
fn job(algorithm: &str, width: i64, batch: i64) -> Job {
    let env = if algorithm.ends_with("qn") || algorithm == "a2c" { "CartPole-v1" } else { "Pendulum-v1" };
    let job = Job::new(algorithm, env)
        .preset("none")
        .set("steps", 1_000_000_000)
        .set("eval_freq", 0)
        .set("net_arch", vec![width; 2]);
    // Many lanes fill an on-policy batch in one step, so that acting does not hide the update.
    match algorithm {
        "a2c" => job.set("n_envs", batch).set("n_steps", 1),
        "ppo" | "pqn" => job.set("n_envs", batch).set("n_steps", 1).set("batch_size", batch),
        "reinforce" => job.set("n_envs", batch).set("return_steps", 1).set("batch_size", batch),
        "xqc" => job.set("batch_size", batch.max(2)).set("learning_starts", 0),
        _ => job.set("batch_size", batch).set("learning_starts", 0).set("train_freq", 1),
    }
}

/// Microseconds for each update or, failing that, for each environment step.
fn time(job: &Job, per_update: bool) -> Result<f64> {
    let mut trainer = job.prepare()?.trainer;
    let mut work_done = || {
        trainer.step()?;
        let summary = trainer.summary();
        anyhow::Ok(if per_update { summary.updates } else { summary.env_steps })
    };
    work_done()?;
    let (first, start) = (work_done()?, Instant::now());
    loop {
        let last = work_done()?;
        if start.elapsed() > PATIENCE && last > first + 1 {
            return Ok(start.elapsed().as_secs_f64() * 1e6 / (last - first) as f64);
        }
    }
}

fn time_acting(job: &Job) -> Result<f64> {
    let mut trainer = job.prepare()?.trainer;
    let policy = trainer.policy();
    Ok(1e6
        / calls_per_second(PATIENCE, || Ok((0..10).try_for_each(|_| policy.act(Obs::Floats(&[0.1; 4]), &mut [0.0]))?))?
        / 10.0)
}

pub fn run(mut report: impl FnMut(Case) -> Result<()>) -> Result<()> {
    let all = tallow::Pool::cores();
    let mut case = |name: String, per, job: Job, measure: &dyn Fn(&Job) -> Result<f64>| {
        let on = |threads| measure(&job.clone().set("threads", threads));
        report(Case { name, per, microseconds: [on(1)?, on(all)?] })
    };
    for algorithm in ALGORITHMS.iter().map(|entry| entry.name) {
        // The whole grid for one algorithm of each kind, and its diagonal for the others.
        let whole = ["dqn", "ppo", "sac"].contains(&algorithm);
        for (row, column) in (0..WIDTHS.len()).flat_map(|row| (0..BATCHES.len()).map(move |column| (row, column))) {
            let (width, batch) = (WIDTHS[row], BATCHES[column]);
            if row == column || (whole && width * width * batch < 300_000_000) {
                case(
                    format!("{algorithm} width {width} batch {batch}"),
                    "update",
                    job(algorithm, width, batch),
                    &|job| time(job, true),
                )?;
            }
        }
    }
    for (replay, n_steps) in [("uniform", 1), ("proportional", 3), ("rank", 3)] {
        for lanes in LANES {
            let job = job("dqn", 64, 32).set("replay", replay).set("n_steps", n_steps).set("n_envs", lanes);
            case(format!("dqn {replay} {n_steps}-step lanes {lanes}"), "step", job, &|job| time(job, false))?;
        }
    }
    for width in WIDTHS {
        case(format!("acting width {width}"), "observation", job("dqn", width, 1), &time_acting)?;
    }
    Ok(())
}
