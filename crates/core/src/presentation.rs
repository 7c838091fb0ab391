use serde::{Deserialize, Serialize};

use crate::{Error, Part, Result};

/// How a foreign environment writes observations and actions, where that differs from Tallow's way.
///
/// Training ignores this. An exported policy follows it, so that it fits the environment unchanged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Presentation {
    /// The form of each of the observation's [parts](crate::Space::parts), or none at all.
    pub obs: Vec<Form>,
    /// The form of each of the action's.
    pub action: Vec<Form>,
    /// Whether an exported policy takes one vector of floats, with indices one-hot, in place of the parts.
    pub flattened: bool,
    /// The normalising wrapper whose job Tallow has taken over, and must do.
    pub normalized_by: Option<String>,
}

/// How a foreign environment writes one part.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Form {
    /// The keys and positions that lead to it.
    pub path: Vec<serde_json::Value>,
    /// The name of its input or output in an exported policy, if that is not the part's.
    pub name: Option<String>,
    /// The shape of its array.
    pub shape: Option<Vec<usize>>,
    /// NumPy's name for the type of its values.
    pub dtype: Option<String>,
    /// The number of the first choice, for all its indices or for each.
    pub start: Vec<i64>,
    /// The values of an image that Tallow stores as 0 and as 255.
    pub pixel_range: Option<[f32; 2]>,
}

impl Form {
    /// The number of the first choice of each index in turn, without end.
    pub fn starts(&self) -> impl Iterator<Item = i64> {
        self.start.iter().copied().cycle().chain(std::iter::repeat(0))
    }

    /// Whether it holds only whole numbers, even for a continuous space.
    pub fn is_whole(&self) -> bool {
        self.dtype.as_ref().is_some_and(|dtype| !dtype.starts_with("float"))
    }
}

impl Presentation {
    pub(crate) fn validate(&self, obs: &[Part], action: &[Part]) -> Result<()> {
        let fits = |forms: &[Form], parts: &[Part]| {
            let fits = |(form, part): (&Form, &Part)| form.start.len() <= 1 || form.start.len() == part.range.len();
            forms.is_empty() || (forms.len() == parts.len() && forms.iter().zip(parts).all(fits))
        };
        if fits(&self.obs, obs) && fits(&self.action, action) {
            return Ok(());
        }
        Err(Error::Setting("the presentation does not fit the spaces".into()))
    }
}
