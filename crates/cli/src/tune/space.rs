//! The settings that a search varies, and the values that each may take.

use optimizer::distribution::{CategoricalDistribution, Distribution, FloatDistribution};
use optimizer::param::ParamValue;
use serde::Deserialize;
use tallow_core::{Error, Result, check};
use toml::{Table, Value};

use crate::{AlgorithmEntry, Job};

/// Settings that say how trials are run and scored, and so must be the same for all.
const FIXED: [&str; 6] = ["steps", "seed", "threads", "device", "eval_freq", "eval_episodes"];

/// The built-in space of `algorithm`, as a space file would hold it.
pub fn built_in_space(algorithm: &str) -> Result<Table> {
    #[derive(Deserialize)]
    struct File {
        space: Vec<Part>,
    }
    #[derive(Deserialize)]
    struct Part {
        algorithms: Vec<String>,
        #[serde(flatten)]
        settings: Table,
    }
    AlgorithmEntry::named(algorithm)?;
    let file: File = toml::from_str(include_str!("spaces.toml")).expect("the built-in spaces are valid");
    let parts = file.space.into_iter().filter(|part| part.algorithms.iter().any(|name| name == algorithm));
    Some(parts.flat_map(|part| part.settings).collect::<Table>())
        .filter(|space| !space.is_empty())
        .ok_or_else(|| Error::Setting(format!("{algorithm} has no built-in search space; give one with --space FILE")))
}

/// One setting that is searched.
#[derive(Debug)]
pub struct Dimension {
    pub key: String,
    values: Values,
}

#[derive(Debug)]
enum Values {
    Choices(Vec<Value>),
    Range { range: Range, is_whole: bool },
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Range {
    low: f64,
    high: f64,
    #[serde(default)]
    log: bool,
    /// Whether a value X stands for the schedule `lin_X`.
    #[serde(default)]
    falling: bool,
}

/// The dimensions of `space`, of which `job` must accept every choice and both ends.
pub fn dimensions(space: &Table, job: &Job) -> Result<Vec<Dimension>> {
    if space.is_empty() {
        return Err(Error::Setting("the search space has no setting to vary".into()));
    }
    space.iter().map(|(key, values)| Dimension::new(key, values, job)).collect()
}

impl Dimension {
    fn new(key: &str, given: &Value, job: &Job) -> Result<Self> {
        check::require(key, "searched", !FIXED.contains(&key), "the same in every trial")?;
        let accepts = |value: &Value| job.clone().set(key, value).check();
        let (values, samples) = match given {
            Value::Array(choices) if !choices.is_empty() => {
                let is_finite = choices.iter().filter_map(Value::as_float).all(f64::is_finite);
                check::require(key, given, is_finite, "free of `inf` and `nan`")?;
                (Values::Choices(choices.clone()), (0..choices.len()).map(|index| index as f64).collect())
            }
            _ => {
                let expected = "a list of choices, or a range such as { low = 1e-4, high = 1e-2, log = true }";
                let refuse = || Error::Setting(format!("`{key}` in a search space must be {expected}, not {given}"));
                let range: Range =
                    given.as_table().and_then(|table| table.clone().try_into().ok()).ok_or_else(refuse)?;
                let Range { low, high, log, .. } = range;
                check::require(key, given, low < high && (high - low).is_finite(), "finite, with `low` under `high`")?;
                check::require(key, given, !log || low > 0.0, "above 0 on a log scale")?;
                (Values::Range { range, is_whole: accepts(&0.5.into()).is_err() }, vec![low, high])
            }
        };
        let dimension = Self { key: key.into(), values };
        samples.into_iter().try_for_each(|coordinate| accepts(&dimension.value(coordinate)))?;
        Ok(dimension)
    }

    pub fn distribution(&self) -> Distribution {
        match self.values {
            Values::Choices(ref choices) => {
                Distribution::Categorical(CategoricalDistribution { n_choices: choices.len() })
            }
            Values::Range { range: Range { low, high, log, .. }, .. } => {
                Distribution::Float(FloatDistribution { low, high, log_scale: log, step: None })
            }
        }
    }

    /// The length of its range, on the scale that is searched.
    pub fn width(&self) -> f64 {
        match self.values {
            Values::Choices(ref choices) => choices.len() as f64,
            Values::Range { range: Range { low, high, log: true, .. }, .. } => high.ln() - low.ln(),
            Values::Range { range: Range { low, high, .. }, .. } => high - low,
        }
    }

    /// A coordinate, which is a number in the range or the index of a choice, as the sampler takes it.
    pub fn param(&self, coordinate: f64) -> ParamValue {
        match self.values {
            Values::Choices(_) => ParamValue::Categorical(coordinate as usize),
            Values::Range { .. } => ParamValue::Float(coordinate),
        }
    }

    /// The setting's value at a coordinate.
    pub fn value(&self, coordinate: f64) -> Value {
        match &self.values {
            Values::Choices(choices) => choices[coordinate as usize].clone(),
            Values::Range { is_whole: true, .. } => Value::Integer(coordinate.round() as i64),
            Values::Range { range, .. } => {
                let short = format!("{coordinate:.3e}").parse().unwrap_or(coordinate).clamp(range.low, range.high);
                if range.falling { format!("lin_{short}").into() } else { short.into() }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_value_of_a_built_in_space_builds_an_agent() {
        let spaces = crate::ALGORITHMS.iter().filter_map(|entry| Some((entry.name, built_in_space(entry.name).ok()?)));
        let spaces: Vec<_> = spaces.collect();
        assert!(spaces.len() >= 9);
        for (algorithm, space) in spaces {
            let env = if algorithm.ends_with("qn") { "CartPole-v1" } else { "Pendulum-v1" };
            let job = Job::new(algorithm, env).preset("none").set("steps", 100).set("threads", 1);
            for dimension in dimensions(&space, &job).unwrap() {
                let coordinates = match &dimension.values {
                    Values::Choices(choices) => (0..choices.len()).map(|index| index as f64).collect(),
                    Values::Range { range, .. } => vec![range.low, range.high],
                };
                for coordinate in coordinates {
                    job.clone().set(&dimension.key, dimension.value(coordinate)).prepare().unwrap();
                }
            }
        }
    }
}
