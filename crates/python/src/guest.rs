//! A worker that is an object in this interpreter.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use tallow::envs::{Guest, Verb};
use tallow::{Error, Result};
use tallow_core::Meanwhile;

pub struct Verbs {
    /// The worker's methods, by the letter of their verb.
    pub methods: Py<PyDict>,
    /// Whether updates can run on another thread, while the environment keeps to its own.
    pub frees_updates: bool,
}

impl Guest for Verbs {
    fn answer(&mut self, verb: Verb, message: &mut Vec<u8>, meanwhile: Option<Meanwhile<'_>>) -> Result<()> {
        let mut answer = || {
            Python::attach(|py| {
                let method = self.methods.bind(py).as_any().get_item(PyBytes::new(py, &[verb as u8]))?;
                let answer = method.call1((PyBytes::new(py, message),))?;
                answer.cast::<PyBytes>()?.as_bytes().clone_into(message);
                Ok::<_, PyErr>(())
            })
            .map_err(Error::other)
        };
        let Some(meanwhile) = meanwhile else { return answer() };
        Python::attach(|py| {
            py.detach(|| {
                if self.frees_updates {
                    return meanwhile.moving_work(answer);
                }
                meanwhile.run();
                answer()
            })
        })
    }
}
