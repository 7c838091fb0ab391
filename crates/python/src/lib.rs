//! What the Python package calls. Settings and descriptions cross as JSON, and arrays as bytes.

mod actor;
mod agent;
mod bar;
mod envs;
mod error;
mod guest;
mod imported;
mod learner;
mod signals;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use tallow::envs::{HOST, ON_SIGNAL, SOURCES};
use tallow::{AlgorithmEntry, Error, Job, Metrics, Space, Spaces, Table};
use tallow_core::InFile;

use crate::error::Result;

/// Waits for `mutex` without keeping the interpreter from whoever holds it.
fn lock<'a, T>(py: Python<'_>, mutex: &'a Mutex<T>) -> MutexGuard<'a, T> {
    mutex.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner)
}

/// The job that a config file with these contents describes.
fn job(config: &str) -> Result<Job> {
    Ok(Job::new("", "").config(serde_json::from_str::<Table>(config)?)?)
}

#[pymodule]
mod _native {
    use super::*;
    #[pymodule_export]
    use crate::{actor::Actor, bar::Bar, envs::Envs, imported::Imported, learner::Learner};

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        let executable: Option<OsString> = module.py().import("sys")?.getattr("executable")?.extract()?;
        executable.into_iter().filter(|path| !path.is_empty()).for_each(|path| _ = HOST.set(path));
        let _ = ON_SIGNAL.set(signals::is_pending);
        module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
        module.add("SOURCES", SOURCES.to_vec())?;
        module.add("NATIVE_ENVS", tallow::envs::names().map(String::from).collect::<Vec<_>>())
    }

    #[pyfunction]
    fn run_program(py: Python<'_>, args: Vec<OsString>) -> u8 {
        py.detach(|| tallow_cli::run_program(args))
    }

    /// An algorithm's own settings, with their defaults for flat observations.
    #[pyfunction]
    fn defaults(algorithm: &str) -> Result<String> {
        let flat = Spaces::new(Space::Discrete(1), Space::Discrete(1));
        Ok(serde_json::to_string(&AlgorithmEntry::named(algorithm)?.defaults(&flat)?)?)
    }

    #[pyfunction]
    fn schema(algorithm: &str) -> Result<String> {
        Ok(AlgorithmEntry::named(algorithm)?.schema().to_string())
    }

    /// Checks a config's names and types, and returns the number of lanes that it asks for.
    #[pyfunction]
    fn check(config: &str) -> Result<usize> {
        Ok(job(config)?.launch()?.n_envs)
    }

    #[pyfunction]
    fn settings_after_cloning(config: &str, spaces: &str) -> Result<String> {
        Ok(serde_json::to_string(&job(config)?.settings_after_cloning(&serde_json::from_str(spaces)?)?)?)
    }

    #[pyfunction]
    fn config_file(config: &str) -> Result<String> {
        Ok(serde_json::from_str::<Table>(config)?.to_string())
    }

    #[pyfunction]
    fn append_row(folder: PathBuf, row: Vec<(String, f64)>) -> Result<()> {
        Ok(tallow::runner::logs::append(&folder, &Metrics::from_iter(row))?)
    }

    #[pyfunction]
    fn report(folders: Vec<PathBuf>) -> Result<String> {
        Ok(tallow_cli::report::Report::read(&folders)?.to_html()?)
    }

    /// Replaces a file, and so leaves either the old contents or the new.
    #[pyfunction]
    fn write_file(py: Python<'_>, path: PathBuf, bytes: &[u8]) -> Result<()> {
        Ok(py.detach(|| {
            path.parent().map_or(Ok(()), std::fs::create_dir_all).in_file(&path)?;
            tallow::runner::write_atomically(&path, |file| file.write_all(bytes).map_err(Error::from))
        })?)
    }

    #[pyfunction]
    fn zip(entries: Vec<(String, Bound<'_, pyo3::types::PyBytes>)>) -> Result<Vec<u8>> {
        let mut file = Vec::new();
        tallow::policy::bundle::write(entries.iter().map(|(name, bytes)| (&name[..], bytes.as_bytes())), &mut file)?;
        Ok(file)
    }

    #[pyfunction]
    fn unzip(file: &[u8]) -> Result<std::collections::BTreeMap<String, &[u8]>> {
        Ok(tallow::policy::bundle::read(file)?)
    }
}
