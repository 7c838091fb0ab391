//! Finding run folders, and reading what they hold.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use tallow_core::{Error, InFile, Result};
use tallow_runner::{RunFolder, Summary};
use toml::Value;
use walkdir::WalkDir;

use crate::read_toml;
use crate::settings::with_counts;

pub const STEPS: &str = "time/total_timesteps";
pub const SECONDS: &str = "time/time_elapsed";
/// A longer series is averaged down to between this many points and twice as many.
const KEPT_POINTS: usize = 200;
/// Settings that do not change what a run learns, or that make it one sample of its group.
const INCIDENTAL: [&str; 6] = ["seed", "threads", "device", "cuda_graphs", "checkpoint_freq", "log_freq"];

/// Steps, seconds and the value.
pub type Point = [f64; 3];

pub struct Run {
    /// Each setting as text, with `env_args.` before an argument's name.
    pub settings: BTreeMap<String, String>,
    pub seed: Option<i64>,
    pub summary: Option<Summary>,
    pub series: BTreeMap<String, Vec<Point>>,
}

/// Every run in or under `dirs`, each once.
pub fn find(dirs: &[PathBuf]) -> Result<Vec<Run>> {
    let mut folders = BTreeSet::new();
    for dir in dirs {
        let mut found = false;
        let visible =
            |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.');
        for entry in WalkDir::new(dir).follow_links(true).into_iter().filter_entry(visible) {
            let entry = entry
                .map_err(|cause| cause.into_io_error().unwrap_or_else(|| io::Error::other("its links form a loop")))
                .in_file(dir)?;
            if [RunFolder::PROGRESS, RunFolder::POLICY].iter().any(|name| entry.path().join(name).is_file()) {
                folders.insert(entry.path().canonicalize().in_file(entry.path())?);
                found = true;
            }
        }
        if !found {
            return Err(Error::Setting("it holds no run".into())).in_file(dir);
        }
    }
    folders.iter().map(|folder| read(folder)).collect()
}

fn read(folder: &Path) -> Result<Run> {
    let (config, progress) = (folder.join(RunFolder::CONFIG), folder.join(RunFolder::PROGRESS));
    let text = |value: Value| value.as_str().map_or_else(|| with_counts(value.clone()).to_string(), String::from);
    let (mut settings, mut seed) = (BTreeMap::new(), None);
    if config.exists() {
        let table = read_toml(&config)?;
        seed = table.get("seed").and_then(Value::as_integer);
        for (key, value) in table.into_iter().filter(|(key, _)| !INCIDENTAL.contains(&key.as_str())) {
            match value {
                Value::Table(table) => {
                    settings.extend(table.into_iter().map(|(inner, value)| (format!("{key}.{inner}"), text(value))))
                }
                value => drop(settings.insert(key, text(value))),
            }
        }
    } else {
        // A run that was made through the crates has no settings to be grouped by.
        settings.insert("algorithm".into(), folder.file_name().unwrap_or_default().to_string_lossy().into());
    }
    let series = if progress.exists() { read_series(&progress).in_file(&progress)? } else { BTreeMap::new() };
    Ok(Run { settings, seed, summary: RunFolder::summary(folder)?, series })
}

fn read_series(path: &Path) -> Result<BTreeMap<String, Vec<Point>>> {
    let mut reader = csv::ReaderBuilder::new().flexible(true).from_path(path).map_err(io::Error::from)?;
    let tags: Vec<String> = reader.headers().map_err(io::Error::from)?.iter().map(|tag| tag.trim().into()).collect();
    let column = |tag| tags.iter().position(|known| known == tag);
    let steps = column(STEPS).ok_or_else(|| Error::Format(format!("it has no comma-separated column `{STEPS}`")))?;
    let (seconds, mut series) = (column(SECONDS), vec![Vec::new(); tags.len()]);
    let (mut record, mut row, mut torn) = (csv::StringRecord::new(), Vec::new(), None);
    while reader.read_record(&mut record).map_err(io::Error::from)? {
        // Only the last line may be cut short, by a kill or by a run that is still writing it.
        torn.take().map_or(Ok(()), Err)?;
        row.clear();
        row.extend(
            record
                .iter()
                .map(str::trim)
                .map_while(|cell| if cell.is_empty() { Some(f64::NAN) } else { cell.parse().ok() }),
        );
        if row.len() != tags.len() || record.len() != tags.len() {
            let line = record.position().map_or(0, csv::Position::line);
            torn = Some(Error::Format(format!(
                "line {line} does not have a number or nothing in each of the {} columns",
                tags.len()
            )));
            continue;
        }
        for (points, &value) in
            series.iter_mut().zip(&row).filter(|(_, value)| value.is_finite() && row[steps].is_finite())
        {
            points.push([row[steps], seconds.map_or(f64::NAN, |column| row[column]), value]);
        }
    }
    let named =
        tags.into_iter().zip(series).filter(|(tag, points)| !points.is_empty() && tag != STEPS && tag != SECONDS);
    Ok(named.map(|(tag, points)| (tag, thin(&points))).collect())
}

/// Averages neighbouring points, and keeps the first and the last as they are.
fn thin(points: &[Point]) -> Vec<Point> {
    let [first, middle @ .., last] = points else { return points.to_vec() };
    let mean = |chunk: &[Point]| {
        std::array::from_fn(|axis| chunk.iter().map(|point| point[axis]).sum::<f64>() / chunk.len() as f64)
    };
    [*first].into_iter().chain(middle.chunks((middle.len() / KEPT_POINTS).max(1)).map(mean)).chain([*last]).collect()
}
