//! Finding run folders, and reading what they hold.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use tallow_core::{Error, InFile, Result};
use tallow_runner::logs::{self, SECONDS, STEPS};
use tallow_runner::{RunFolder, Summary};
use toml::Value;
use walkdir::WalkDir;

use crate::read_toml;
use crate::settings::with_counts;

/// A longer series is averaged down to between this many points and twice as many.
const KEPT_POINTS: usize = 200;
/// Settings that do not change what a run learns, or that make it one sample of its group.
const INCIDENTAL: [&str; 7] = ["env_copies", "seed", "threads", "device", "cuda_graphs", "checkpoint_freq", "log_freq"];

/// Steps, seconds and the value.
pub type Point = [f64; 3];

pub struct Run {
    pub folder: PathBuf,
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
            let entry = match entry {
                Ok(entry) => entry,
                // A link that leads nowhere, or back to where it is, holds no run.
                Err(cause) if cause.loop_ancestor().is_some() || is_dangling(&cause) => continue,
                Err(cause) => {
                    let path = cause.path().unwrap_or(dir).to_owned();
                    return Err(cause.into_io_error().unwrap_or_else(|| io::ErrorKind::Other.into())).in_file(path);
                }
            };
            if [RunFolder::PROGRESS, RunFolder::EVENTS, RunFolder::POLICY]
                .iter()
                .any(|name| entry.path().join(name).is_file())
            {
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

fn is_dangling(cause: &walkdir::Error) -> bool {
    cause.depth() > 0 && cause.path().is_some_and(|path| path.is_symlink() && !path.exists())
}

fn read(folder: &Path) -> Result<Run> {
    let config = folder.join(RunFolder::CONFIG);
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
    Ok(Run {
        folder: folder.into(),
        settings,
        seed,
        summary: RunFolder::summary(folder)?,
        series: read_series(folder)?,
    })
}

fn read_series(folder: &Path) -> Result<BTreeMap<String, Vec<Point>>> {
    let mut series = BTreeMap::<String, Vec<Point>>::new();
    for row in logs::read(folder)? {
        let [steps, seconds] = [STEPS, SECONDS].map(|tag| row.get(tag).unwrap_or(f64::NAN));
        for (tag, value) in
            row.iter().filter(|(tag, value)| (value + steps).is_finite() && ![STEPS, SECONDS].contains(tag))
        {
            match series.get_mut(tag) {
                Some(points) => points.push([steps, seconds, value]),
                None => drop(series.insert(tag.into(), vec![[steps, seconds, value]])),
            }
        }
    }
    Ok(series.into_iter().map(|(tag, points)| (tag, thin(&points))).collect())
}

/// Averages neighbouring points, and keeps the first and the last as they are.
fn thin(points: &[Point]) -> Vec<Point> {
    let [first, middle @ .., last] = points else { return points.to_vec() };
    let mean = |chunk: &[Point]| {
        std::array::from_fn(|axis| chunk.iter().map(|point| point[axis]).sum::<f64>() / chunk.len() as f64)
    };
    [*first].into_iter().chain(middle.chunks((middle.len() / KEPT_POINTS).max(1)).map(mean)).chain([*last]).collect()
}
