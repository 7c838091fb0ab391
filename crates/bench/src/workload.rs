use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use toml::Table;

use crate::{replay, stepping, training, updating};

/// One entry of `workloads.toml`.
#[derive(Deserialize)]
pub struct Workload {
    #[serde(flatten)]
    pub kind: Kind,
    #[serde(default)]
    pub settings: Table,
    #[serde(default)]
    pub peers: Vec<String>,
    pub stand_in: Option<StandIn>,
    pub target: Option<f64>,
    #[serde(default)]
    pub on_request: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Train(training::Training),
    Update(updating::Updating),
    Step(stepping::Stepping),
    Replay(replay::Vectors),
    Frames(replay::Frames),
}

/// The peer's rate on another workload, times a factor.
#[derive(Deserialize)]
pub struct StandIn {
    pub workload: String,
    pub factor: f64,
}

/// A rate per second, and other figures by name.
#[derive(Default, Serialize)]
pub struct Measurement {
    pub rate: f64,
    pub notes: BTreeMap<String, f64>,
}

pub fn all() -> Result<Vec<(String, Workload)>> {
    let table: Table = include_str!("../workloads.toml").parse()?;
    table.into_iter().map(|(name, workload)| Ok((name, workload.try_into()?))).collect()
}

impl Workload {
    pub fn needs_python(&self) -> bool {
        let (Kind::Train(training::Training { env, .. }) | Kind::Step(stepping::Stepping { env, .. })) = &self.kind
        else {
            return false;
        };
        tallow_envs::PythonEnv::handles(env)
    }

    /// Slow extra figures are taken only `with_notes`.
    pub fn measure(&self, device: &str, with_notes: bool) -> Result<Measurement> {
        match &self.kind {
            Kind::Train(training) => training.measure(&self.settings, device),
            Kind::Update(updating) => updating.measure(&self.settings, device, with_notes),
            Kind::Step(stepping) => stepping.measure(),
            Kind::Replay(vectors) => vectors.measure(with_notes),
            Kind::Frames(frames) => frames.measure(),
        }
    }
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
