//! Reading files of a limited size, and the two ways of refusing what is in them.

use std::fmt::Display;
use std::path::Path;

use tallow_core::{Error, InFile, Result};

pub const MIB: u64 = 1 << 20;

pub fn malformed(cause: impl Display) -> Error {
    Error::Format(format!("not as Stable-Baselines3 2 saves it ({cause})"))
}

/// The error for a whole file that holds something which Tallow has no counterpart of.
pub fn lacking(what: impl Display) -> Error {
    Error::Setting(format!("Tallow cannot import {what}"))
}

/// The start of a value, for a message.
pub fn brief(value: &serde_json::Value) -> String {
    format!("{:.200}", value.to_string())
}

pub fn check_size(what: &str, bytes: u64, limit: u64) -> Result<()> {
    if bytes <= limit {
        return Ok(());
    }
    Err(Error::Format(format!("{what} may be at most {} MiB", limit / MIB)))
}

/// What `parse` makes of a file of at most `limit` bytes.
pub fn open<T>(path: &Path, limit: u64, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let attempt = || {
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Err(Error::Setting("this is not a file".into()));
        }
        check_size("such a file", metadata.len(), limit)?;
        parse(&std::fs::read(path)?)
    };
    attempt().in_file(path)
}
