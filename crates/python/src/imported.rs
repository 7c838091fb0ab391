//! A model that Stable-Baselines3 has saved.

use pyo3::prelude::*;
use tallow::sb3::SavedModel;

use crate::error::Result;
use crate::learner::{Arrays, packed};

#[pyclass(frozen, get_all, module = "tallow._native")]
pub struct Imported {
    algorithm: &'static str,
    settings: String,
    spaces: String,
    parameters: Arrays,
    env_steps: u64,
    notices: Vec<String>,
}

#[pymethods]
impl Imported {
    /// With the file of its `VecNormalize`, if it has one, and for an environment with these `spaces`, if they are known.
    #[new]
    fn new(file: &[u8], normalizer: Option<&[u8]>, spaces: Option<&str>) -> Result<Self> {
        let saved = normalizer.into_iter().try_fold(SavedModel::parse(file)?, SavedModel::with_vecnormalize_bytes)?;
        let model = saved.convert(spaces.map(serde_json::from_str).transpose()?.as_ref())?;
        Ok(Self {
            algorithm: model.algorithm,
            settings: serde_json::to_string(&model.settings)?,
            spaces: serde_json::to_string(&model.spaces)?,
            parameters: packed(model.parameters),
            env_steps: model.env_steps,
            notices: model.notices,
        })
    }

    #[staticmethod]
    fn is_in(file: &[u8]) -> bool {
        SavedModel::is_in(file)
    }
}
