//! Times Tallow on the workloads in `workloads.toml`, alone or in turn with its peers.

mod acting;
mod measure;
mod peers;
mod replay;
mod stepping;
mod training;
mod updating;
mod wide;
mod workload;

use std::collections::BTreeMap;
use std::io::{Write, stdout};

use anyhow::Result;
use clap::Parser;
use serde::Serialize;

use crate::peers::Peer;
use crate::workload::{Kind, Workload};

const WIDE: &str = "wide";

/// Prints the median rate per second of each workload.
#[derive(Parser)]
#[command(name = "cargo xtask bench")]
struct Options {
    /// Names from crates/bench/workloads.toml, or `wide` for a sweep over shapes [default: the usual ones]
    workloads: Vec<String>,
    /// Also time the peers, and print our ratio to the fastest
    #[arg(long)]
    peers: bool,
    /// With --peers, time only the peer that is usually fastest
    #[arg(long, requires = "peers")]
    quick: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Where networks run
    #[arg(long, default_value = "cpu")]
    device: String,
    /// Measurements of each workload
    #[arg(long, default_value = "3")]
    rounds: std::num::NonZero<usize>,
}

#[derive(Serialize)]
struct Row {
    workload: String,
    per_second: f64,
    fastest_peer: Option<String>,
    peer_per_second: Option<f64>,
    ratio: Option<f64>,
    target: Option<f64>,
    notes: BTreeMap<String, f64>,
    rates: Vec<f64>,
    peers: Vec<Peer>,
}

fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    (sorted[sorted.len() / 2] + sorted[(sorted.len() - 1) / 2]) / 2.0
}

/// Every way of running each peer gets one turn, and the fastest then alternates with us.
fn compare(name: &str, workload: &Workload, options: &Options) -> Result<Row> {
    let mut peers = if options.peers { Peer::candidates(workload) } else { Vec::new() };
    peers.retain(|peer| !options.quick || peer.name == workload.peers[0]);
    let (mut rates, mut notes) = (Vec::new(), BTreeMap::new());
    for round in 0..options.rounds.get() {
        let measurement = workload.measure(name, &options.device, round == 0)?;
        eprintln!("{name}: tallow {:.0}", measurement.rate);
        rates.push(measurement.rate);
        for peer in peers.iter_mut().take(if round == 0 { usize::MAX } else { 1 }) {
            peer.measure(name, workload, &options.device)?;
        }
        if round == 0 {
            notes = measurement.notes;
            peers.sort_by(|a, b| b.rates[0].total_cmp(&a.rates[0]));
        }
    }
    if options.peers && options.device == "cuda" && matches!(workload.kind, Kind::Update(_)) {
        let mut graphs = Peer::new("torch-graphs", peers[0].threads);
        graphs.measure(name, workload, &options.device)?;
        notes.insert("per s for PyTorch under CUDA graphs".into(), graphs.rates[0]);
    }
    peers.sort_by(|a, b| median(&b.rates).total_cmp(&median(&a.rates)));
    let (per_second, peer_per_second) = (median(&rates), peers.first().map(|peer| median(&peer.rates)));
    let (fastest_peer, ratio) =
        (peers.first().map(|peer| peer.name.clone()), peer_per_second.map(|peer| per_second / peer));
    Ok(Row {
        workload: name.into(),
        per_second,
        fastest_peer,
        peer_per_second,
        ratio,
        target: workload.target,
        notes,
        rates,
        peers,
    })
}

fn print(rows: &[Row]) -> std::io::Result<()> {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::ASCII_MARKDOWN).set_header([
        "Workload",
        "Tallow, per s",
        "Fastest peer",
        "Peer, per s",
        "Ratio",
        "Target",
    ]);
    let optional = |value: Option<f64>, digits| value.map_or(String::new(), |value| format!("{value:.digits$}"));
    for row in rows {
        let (ours, peer) = (format!("{:.0}", row.per_second), row.fastest_peer.clone().unwrap_or_default());
        table.add_row([
            row.workload.clone(),
            ours,
            peer,
            optional(row.peer_per_second, 0),
            optional(row.ratio, 2),
            optional(row.target, 1),
        ]);
    }
    writeln!(stdout(), "{table}")?;
    for row in rows.iter().filter(|row| !row.notes.is_empty()) {
        let notes: Vec<_> = row.notes.iter().map(|(name, value)| format!("{value:.1} {name}")).collect();
        writeln!(stdout(), "{}: {}", row.workload, notes.join("; "))?;
    }
    Ok(())
}

fn main() -> Result<()> {
    let (options, all) = (Options::parse(), workload::all()?);
    let names = || all.iter().map(|(name, _)| name.as_str()).chain([WIDE]);
    if let Some(name) = options.workloads.iter().find(|name| !names().any(|known| known == *name)) {
        eprintln!("error: {}", tallow_core::check::unknown("workload", name, names()));
        std::process::exit(2);
    }
    let mut rows = Vec::new();
    for (name, workload) in &all {
        let by_default = !workload.on_request && (options.peers || !workload.needs_python());
        if options.workloads.contains(name) || (options.workloads.is_empty() && by_default) {
            rows.push(compare(name, workload, &options)?);
        }
    }
    if !rows.is_empty() {
        if options.json { writeln!(stdout(), "{}", serde_json::to_string_pretty(&rows)?)? } else { print(&rows)? }
    }
    if options.workloads.iter().any(|name| name == WIDE) {
        wide::run(|case| {
            let wide::Case { name, per, microseconds: [one, all] } = &case;
            let line = if options.json {
                serde_json::to_string(&case)?
            } else {
                format!("{name:40} {one:10.2} {all:10.2} µs per {per}, on one thread and on all")
            };
            Ok(writeln!(stdout(), "{line}")?)
        })?;
    }
    Ok(())
}
