//! From a sweep file to its runs.

use std::collections::HashSet;

use serde::Deserialize;
use tallow_core::{Error, Result, check};
use tallow_envs::PythonEnv;
use toml::{Table, Value};

use crate::settings::with_counts;
use crate::{AlgorithmEntry, Job};

/// The most runs in one sweep.
pub const MAX_RUNS: usize = 100_000;
const KEYS: [&str; 10] =
    ["algorithms", "envs", "seeds", "preset", "settings", "env_args", "wrappers", "eval_env", "eval_env_args", "grid"];

#[derive(Deserialize)]
struct File {
    algorithms: Vec<String>,
    envs: Vec<String>,
    seeds: Option<Value>,
    preset: Option<String>,
    #[serde(default)]
    settings: Table,
    #[serde(default)]
    env_args: Table,
    #[serde(default)]
    grid: Table,
    /// The keys that a job takes as they are.
    #[serde(flatten)]
    others: Table,
}

/// Each run's folder name and job, seed by seed, so that a sweep that is cut short is still balanced.
pub fn expand(table: Table) -> Result<Vec<(String, Job)>> {
    if let Some(key) = table.keys().find(|key| !KEYS.contains(&key.as_str())) {
        return Err(Error::Setting(format!(
            "{} (settings go under [settings] or [grid])",
            check::unknown("key", key, KEYS)
        )));
    }
    let mut file: File =
        table.try_into().map_err(|cause| Error::Setting(cause.to_string().trim_end().replace('\n', " ")))?;
    file.algorithms
        .iter()
        .filter(|name| *name != Job::AUTO)
        .try_for_each(|name| AlgorithmEntry::named(name).map(drop))?;
    for key in file.settings.keys().chain(file.grid.keys()) {
        check::require(
            key,
            "in [settings] or [grid]",
            !["seed", "env", "algorithm", "threads"].contains(&key.as_str()),
            "left to `seeds`, `envs`, `algorithms` and --jobs",
        )?;
        check::require(
            key,
            "both",
            !(file.settings.contains_key(key) && file.grid.contains_key(key)),
            "in [settings] or in [grid]",
        )?;
    }
    let seeds = match file.seeds.take().map_or(Value::Integer(1), with_counts) {
        Value::Integer(count) if (1..=MAX_RUNS as i64).contains(&count) => (0..count).map(Value::Integer).collect(),
        Value::Array(seeds) if seeds.iter().all(|seed| seed.as_integer().is_some_and(|seed| seed >= 0)) => seeds,
        other => {
            return Err(Error::Setting(format!(
                "`seeds` must be a count up to {MAX_RUNS} or a list of whole numbers, not {other}"
            )));
        }
    };

    let names = |names: &[String]| names.iter().map(|name| name.as_str().into()).collect();
    let mut axes = vec![
        ("seed".to_string(), seeds),
        ("env".into(), names(&file.envs)),
        ("algorithm".into(), names(&file.algorithms)),
    ];
    let grid_args = file
        .grid
        .remove("env_args")
        .map(|args| args.try_into::<Table>())
        .transpose()
        .map_err(|cause| Error::Setting(cause.to_string()))?;
    let grid_args = grid_args.into_iter().flatten().map(|(key, values)| (format!("env_args.{key}"), values));
    for (key, values) in std::mem::take(&mut file.grid).into_iter().chain(grid_args) {
        let Value::Array(values) = values else {
            return Err(Error::Setting(format!("`{key}` in [grid] must be a list of values, not {values}")));
        };
        axes.push((key, values));
    }
    let count = axes.iter().fold(1_usize, |count, (_, values)| count.saturating_mul(values.len()));
    check::require(
        "the number of runs",
        count,
        (1..=MAX_RUNS).contains(&count),
        format_args!("between 1 and {MAX_RUNS}"),
    )?;

    let mut seen = HashSet::new();
    let mut runs = (0..count).map(|index| run(&file, &axes, index)).collect::<Result<Vec<_>>>()?;
    // The runs of one seed hold every combination.
    for (_, job) in &runs[..count / axes[0].1.len()] {
        job.check()?;
        if !PythonEnv::handles(&job.env) {
            tallow_envs::make(&job.env_spec()?, 1, 1)?;
        }
    }
    runs.retain(|(name, _)| seen.insert(name.clone()));
    Ok(runs)
}

/// The run at `index`, in which the last axis varies fastest.
fn run(file: &File, axes: &[(String, Vec<Value>)], mut index: usize) -> Result<(String, Job)> {
    let mut job = Job::new("", "");
    job.preset.clone_from(&file.preset);
    job.env_args.clone_from(&file.env_args);
    job = job.config(file.others.clone())?.config(file.settings.clone())?;
    let mut details = String::new();
    for (key, values) in axes.iter().rev() {
        let value = values[index % values.len()].clone();
        index /= values.len();
        if !["algorithm", "env"].contains(&key.as_str()) {
            details += &format!("-{key}={}", value.as_str().map_or_else(|| value.to_string(), String::from));
        }
        job = match key.strip_prefix("env_args.") {
            Some(argument) => job.env_arg(argument, value),
            None => job.config(Table::from_iter([(key.clone(), value)]))?,
        };
    }
    // The name ends in a digest of the whole job, so a run with other settings is never taken for this one.
    let mut canonical: Vec<_> =
        job.to_config().into_iter().map(|(key, value)| format!("{key}={}", with_counts(value))).collect();
    canonical.sort();
    Ok((format!("{}-{:08x}", job.folder_name(&details), crc32c::crc32c(canonical.join("\n").as_bytes())), job))
}
