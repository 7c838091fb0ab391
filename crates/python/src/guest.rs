//! A worker that is an object in this interpreter.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use tallow::envs::{Guest, Verb};
use tallow::{Error, Result};

/// The worker's methods, by the letter of their verb.
pub struct Verbs(pub Py<PyDict>);

impl Guest for Verbs {
    fn answer(&mut self, verb: Verb, message: &mut Vec<u8>) -> Result<()> {
        Python::attach(|py| {
            let method = self.0.bind(py).as_any().get_item(PyBytes::new(py, &[verb as u8]))?;
            let answer = method.call1((PyBytes::new(py, message),))?;
            answer.cast::<PyBytes>()?.as_bytes().clone_into(message);
            Ok::<_, PyErr>(())
        })
        .map_err(Error::other)
    }
}
