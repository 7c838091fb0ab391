//! From Tallow's errors to Python's exceptions.

use pyo3::exceptions::{PyKeyboardInterrupt, PyOSError, PyRuntimeError};
use pyo3::prelude::*;
use tallow::Error;
use tallow::envs::Raised;

pub type Result<T> = std::result::Result<T, Failure>;

/// An error on its way to Python.
pub struct Failure(Error);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self(Error::other(error))
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self(Error::Setting(error.to_string()))
    }
}

impl From<Failure> for PyErr {
    fn from(Failure(error): Failure) -> Self {
        Python::attach(|py| exception(py, error.to_string(), None, error).unwrap_or_else(|other| other))
    }
}

/// An exception that Python raised comes back as itself. Any other has the whole `message`.
fn exception(py: Python<'_>, message: String, path: Option<std::path::PathBuf>, error: Error) -> PyResult<PyErr> {
    Ok(match error {
        Error::Step { cause, .. } => exception(py, message, path, *cause)?,
        Error::File { path, cause } => exception(py, message, Some(path), *cause)?,
        Error::Interrupted => py.check_signals().err().unwrap_or_else(|| PyKeyboardInterrupt::new_err(())),
        Error::NotFinite(_) => PyErr::from_value(errors(py)?.call_method1("NotFinite", (message,))?),
        Error::Io(cause) => match cause.raw_os_error() {
            Some(number) if cfg!(unix) => PyOSError::new_err((number, cause.to_string(), path)),
            _ => std::io::Error::new(cause.kind(), message).into(),
        },
        Error::Other(cause) => match cause.downcast::<PyErr>().map_err(|cause| cause.downcast::<Raised>()) {
            Ok(own) => *own,
            Err(Ok(raised)) => PyErr::from_value(errors(py)?.call_method1("revive", (raised.pickled, raised.text))?),
            Err(Err(_)) => PyRuntimeError::new_err(message),
        },
        _ => PyErr::from_value(errors(py)?.call_method1("Refusal", (message,))?),
    })
}

fn errors(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("tallow._errors")
}
