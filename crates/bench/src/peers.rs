use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::workload::Workload;

/// One way of running a peer, and its rates so far.
#[derive(Serialize)]
pub struct Peer {
    pub name: String,
    pub threads: usize,
    pub rates: Vec<f64>,
}

impl Peer {
    pub fn new(name: &str, threads: usize) -> Self {
        Self { name: name.into(), threads, rates: Vec::new() }
    }

    /// Each of the workload's peers on one thread and on all, where it has that choice.
    pub fn candidates(workload: &Workload) -> Vec<Self> {
        let ways = |name: &String| {
            let has_choice = !["cpprb", "gymnasium"].contains(&name.as_str());
            let mut threads = vec![tallow::Pool::cores()];
            threads.extend((threads[0] > 1 && has_choice).then_some(1));
            threads.into_iter().map(|threads| Self::new(name, threads)).collect::<Vec<_>>()
        };
        workload.peers.iter().flat_map(ways).collect()
    }

    pub fn measure(&mut self, name: &str, workload: &Workload, device: &str) -> Result<()> {
        let (name, factor) = workload.stand_in.as_ref().map_or((name, 1.0), |other| (&other.workload, other.factor));
        let rate = self.rate(name, device)?;
        eprintln!("{name}: {} on {} threads {rate:.0}", self.name, self.threads);
        self.rates.push(rate * factor);
        Ok(())
    }

    /// Runs the workload `name` once.
    pub fn rate(&self, name: &str, device: &str) -> Result<f64> {
        // cargo sets the variable; a packed benchmark runs in the folder that holds its scripts.
        let script = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default()).join("peers/peers.py");
        let output = Command::new(tallow_envs::interpreter())
            .arg(script)
            .args([&self.name, name, &self.threads.to_string(), device])
            .output()?;
        let rate = String::from_utf8_lossy(&output.stdout)
            .lines()
            .rev()
            .find_map(|line| line.strip_prefix("rate ")?.parse::<f64>().ok());
        rate.with_context(|| format!("{} failed on {name}:\n{}", self.name, String::from_utf8_lossy(&output.stderr)))
    }
}
