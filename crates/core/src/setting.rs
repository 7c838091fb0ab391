//! Settings that are either a number or a word.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Progress;

#[derive(Deserialize)]
#[serde(untagged)]
enum NumberOrWord<T> {
    Number(T),
    Word(String),
}

/// A value that may change over a run. It is written `3e-4`, or `"lin_3e-4"` as in RL Zoo.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Schedule {
    /// The same value throughout.
    Constant(f64),
    /// From this value at the start to zero at the end.
    Linear(f64),
}

impl Schedule {
    /// The value at the start of a run.
    pub fn initial(self) -> f64 {
        let (Self::Constant(value) | Self::Linear(value)) = self;
        value
    }

    /// The value for learning from the latest steps: that from before they were taken, so it is never 0.
    pub fn at(self, progress: Progress) -> f64 {
        match self {
            Self::Constant(value) => value,
            Self::Linear(value) => {
                value * (1.0 - progress.previous_steps as f64 / progress.total_steps.max(1) as f64).max(0.0)
            }
        }
    }
}

impl From<f64> for Schedule {
    fn from(value: f64) -> Self {
        Self::Constant(value)
    }
}

impl Serialize for Schedule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Constant(value) => serializer.serialize_f64(*value),
            Self::Linear(value) => serializer.collect_str(&format_args!("lin_{value}")),
        }
    }
}

impl<'de> Deserialize<'de> for Schedule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match NumberOrWord::deserialize(deserializer) {
            Ok(NumberOrWord::Number(value)) => Some(Self::Constant(value)),
            Ok(NumberOrWord::Word(word)) => {
                word.strip_prefix("lin_").and_then(|rest| rest.parse().ok()).map(Self::Linear)
            }
            Err(_) => None,
        }
        .ok_or_else(|| D::Error::custom("expected a number, or a linear decay such as lin_3e-4"))
    }
}

/// A value, or `"auto"` to leave the choice to Tallow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Auto<T> {
    /// Tallow chooses.
    Auto,
    /// This value.
    Fixed(T),
}

impl<T> Auto<T> {
    /// The value, if one was given.
    pub fn fixed(self) -> Option<T> {
        match self {
            Self::Auto => None,
            Self::Fixed(value) => Some(value),
        }
    }
}

impl<T> From<T> for Auto<T> {
    fn from(value: T) -> Self {
        Self::Fixed(value)
    }
}

impl<T: Serialize> Serialize for Auto<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Auto => serializer.serialize_str("auto"),
            Self::Fixed(value) => value.serialize(serializer),
        }
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Auto<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match NumberOrWord::deserialize(deserializer) {
            Ok(NumberOrWord::Number(value)) => Ok(Self::Fixed(value)),
            Ok(NumberOrWord::Word(word)) if word == "auto" => Ok(Self::Auto),
            _ => Err(D::Error::custom(format!("expected auto or a value of type {}", std::any::type_name::<T>()))),
        }
    }
}

#[cfg(feature = "schemars")]
mod schema {
    use std::borrow::Cow;

    use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

    impl JsonSchema for super::Schedule {
        fn schema_name() -> Cow<'static, str> {
            "Schedule".into()
        }

        fn json_schema(_: &mut SchemaGenerator) -> Schema {
            json_schema!({"anyOf": [{"type": "number"}, {"type": "string", "pattern": "^lin_"}]})
        }
    }

    impl<T: JsonSchema> JsonSchema for super::Auto<T> {
        fn schema_name() -> Cow<'static, str> {
            format!("Auto_{}", T::schema_name()).into()
        }

        fn json_schema(generator: &mut SchemaGenerator) -> Schema {
            json_schema!({"anyOf": [generator.subschema_for::<T>(), {"const": "auto"}]})
        }
    }
}
