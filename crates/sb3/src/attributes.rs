//! The entry `data`: a model's attributes as JSON, in which those that JSON cannot hold are pickles in base64.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tallow_core::Result;

use crate::file::{MIB, check_size, malformed};
use crate::pickle::{self, Object};

pub struct Attributes(BTreeMap<String, Box<RawValue>>);

#[derive(Deserialize)]
struct Pickled<'a> {
    #[serde(rename = ":serialized:")]
    base64: &'a str,
}

impl Attributes {
    pub const MAX_BYTES: u64 = 256 * MIB;

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        check_size("a model's `data`", bytes.len() as u64, Self::MAX_BYTES)?;
        let text = str::from_utf8(bytes).map_err(malformed)?;
        // Python writes these, which JSON lacks. An infinite limit is as good as none.
        let text =
            [" Infinity", " -Infinity", " NaN"].iter().fold(text.to_string(), |text, word| text.replace(word, " null"));
        serde_json::from_str(&text).map(Self).map_err(malformed)
    }

    /// Whether it is there at all, if only as `None`.
    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub fn is_none(&self, key: &str) -> bool {
        self.0.get(key).is_none_or(|raw| raw.get() == "null")
    }

    /// A small attribute, however it was saved; null if it is missing.
    pub fn get(&self, key: &str) -> Result<Value> {
        let Some(raw) = self.0.get(key) else { return Ok(Value::Null) };
        if self.base64(key).is_some() {
            return self.unpickle(key, |object| Ok(object.to_json()));
        }
        check_size(&format!("`{key}`"), raw.get().len() as u64, MIB)?;
        serde_json::from_str(raw.get()).map_err(|cause| malformed(format_args!("in `{key}`, {cause}")))
    }

    /// What `look` makes of an attribute that must be a pickle.
    pub fn unpickle<T>(&self, key: &str, look: impl FnOnce(Object<'_>) -> Result<T>) -> Result<T> {
        let bytes = self.base64(key).and_then(|text| BASE64_STANDARD.decode(text).ok());
        pickle::read(&bytes.ok_or_else(|| malformed(format_args!("`{key}` is missing, or is no pickle")))?, look)
    }

    fn base64(&self, key: &str) -> Option<&str> {
        let text = self.0.get(key).map(|raw| raw.get()).filter(|text| text.starts_with('{'))?;
        serde_json::from_str(text).ok().map(|Pickled { base64 }| base64)
    }
}
