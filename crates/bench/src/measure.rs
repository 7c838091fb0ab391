//! Clocks and meters.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;

/// A rate per second, and other figures by name.
#[derive(Default, Serialize)]
pub struct Measurement {
    pub rate: f64,
    pub notes: BTreeMap<String, f64>,
}

/// Calls per second, over `duration` and after one call that is not timed.
pub fn calls_per_second(duration: Duration, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    work()?;
    let (start, mut calls) = (Instant::now(), 0.0);
    while start.elapsed() < duration {
        work()?;
        calls += 1.0;
    }
    Ok(calls / start.elapsed().as_secs_f64())
}

/// This process's resident memory.
pub fn resident_bytes() -> Result<f64> {
    let (mut system, pid) = (sysinfo::System::new()?, sysinfo::Pid::from_u32(std::process::id()));
    system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[pid]), false);
    Ok(system.process(pid).map_or(f64::NAN, |process| process.memory() as f64))
}
