//! Settings as TOML: reading them, and turning them into typed values with errors that name the key.

use std::io::Read;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tallow_core::{Error, InFile, Result, check};
use toml::{Table, Value};

/// TOML has no null, so this word stands for a setting that is switched off.
const NONE: &str = "none";
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Reads a TOML file of at most 1 MiB, in UTF-8 or, with a byte-order mark, UTF-16.
pub fn read_toml(path: impl AsRef<Path>) -> Result<Table> {
    let path = path.as_ref();
    let attempt = || {
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|cause| cause.to_string())?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err("a settings file may be at most 1 MiB".into());
        }
        encoding_rs::UTF_8
            .decode(&bytes)
            .0
            .parse()
            .map_err(|cause: toml::de::Error| cause.to_string().trim_end().to_string())
    };
    attempt().map_err(Error::Setting).in_file(path)
}

/// Reads a value as TOML. A bare word is a string.
pub fn parse_value(text: &str) -> Result<Value> {
    let text = text.trim();
    // To a Python environment, the string "False" would mean true.
    if ["true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word) && text != *word) {
        return Err(Error::Setting(format!(
            "`{text}` is ambiguous: write {} or, for a string, '\"{text}\"'",
            text.to_lowercase()
        )));
    }
    let number = || text.parse().ok().filter(|number: &f64| number.is_finite() && text.contains('.')).map(Value::Float);
    match text.parse().ok().or_else(number).or_else(|| with_bare_nones(text)) {
        None if text.starts_with(['[', '(', '{']) => {
            Err(Error::Setting(format!("`{text}` is not TOML; a list is written [1, true, \"word\"]")))
        }
        value => Ok(value.unwrap_or_else(|| text.into())),
    }
}

/// A list or a table in which Python's `None` stands unquoted.
fn with_bare_nones(text: &str) -> Option<Value> {
    // Inside a string the added quotes end it, and what follows them is not TOML.
    (text.starts_with(['[', '{']) && !text.contains('\'')).then(|| text.replace("None", "\"None\"").parse().ok())?
}

/// Reads a count, which may be written `1e5` or `100_000`.
pub fn parse_count(text: &str) -> Result<u64> {
    with_counts(parse_value(text)?)
        .try_into()
        .map_err(|_| Error::Setting(format!("expected a whole number, 0 or more, not `{text}`")))
}

/// Reads `KEY=VALUE`.
pub fn parse_assignment(text: &str) -> Result<(String, Value)> {
    let (key, value) =
        text.split_once('=').ok_or_else(|| Error::Setting(format!("expected KEY=VALUE, not `{text}`")))?;
    Ok((key.trim().into(), parse_value(value)?))
}

/// `value` as TOML. One that TOML cannot hold becomes its text, which a setting then refuses by name.
pub(crate) fn to_value(value: impl Serialize) -> Value {
    Value::try_from(&value).unwrap_or_else(|cause| match serde_json::to_value(&value) {
        Ok(serde_json::Value::Null) => "None".into(),
        other => other.map_or(cause.to_string(), |json| json.to_string()).into(),
    })
}

/// Every field of `settings`, those that are `None` included.
pub(crate) fn to_table(settings: &impl Serialize) -> Result<Table> {
    let mut table = Table::try_from(settings).map_err(|cause| Error::Setting(cause.to_string()))?;
    let with_nulls = serde_json::to_value(settings).map_err(Error::other)?;
    for key in with_nulls.as_object().into_iter().flat_map(|fields| fields.keys()) {
        table.entry(key).or_insert(NONE.into());
    }
    Ok(table)
}

/// The settings that result from `defaults`, with those of `overrides` that it has a key for.
pub(crate) fn apply<T: DeserializeOwned>(defaults: &Table, overrides: &Table) -> Result<T> {
    let mut table: Table = defaults.clone().into_iter().filter(|(_, value)| !is_none(value)).collect();
    // Trying after each change tells which key is at fault, which serde forgets inside flattened structs.
    for (key, value) in overrides.iter().filter(|(key, _)| defaults.contains_key(*key)) {
        if is_none(value) {
            table.remove(key);
        } else {
            table.insert(key.clone(), with_counts(value.clone()));
        }
        if let Err(cause) = table.clone().try_into::<T>() {
            let reason = if is_none(value) { "it needs a value" } else { cause.message() };
            return Err(Error::Setting(format!(
                "`{key}` cannot be {value}: {}",
                reason.replace("usize", "a count").replace("u64", "a count")
            )));
        }
    }
    table.try_into().map_err(|cause| Error::Setting(cause.to_string()))
}

/// Takes Stable-Baselines3's `net_arch = {pi = [..], vf = [..]}` apart.
pub(crate) fn split_net_arch(mut settings: Table) -> Result<Table> {
    let Some(Value::Table(parts)) = settings.get("net_arch").cloned() else { return Ok(settings) };
    settings.remove("net_arch");
    for (part, widths) in parts {
        let key = match part.as_str() {
            "pi" | "actor" => "net_arch",
            "vf" | "qf" | "critic" => "critic_net_arch",
            _ => return Err(check::unknown("part of `net_arch`", &part, ["pi", "vf", "qf"])),
        };
        check::require(key, "twice", settings.insert(key.into(), widths).is_none(), "given once")?;
    }
    Ok(settings)
}

fn is_none(value: &Value) -> bool {
    value.as_str().is_some_and(|word| word.eq_ignore_ascii_case(NONE))
}

/// Makes whole floats such as `1e5` integers, which serve as counts and as floats alike.
pub fn with_counts(value: Value) -> Value {
    match value {
        Value::Float(number) if number.fract() == 0.0 && number.abs() < 1e18 => Value::Integer(number as i64),
        Value::Array(values) => Value::Array(values.into_iter().map(with_counts).collect()),
        other => other,
    }
}
