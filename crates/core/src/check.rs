//! Checks on settings and arguments, with errors that name the cause.

use std::fmt::Display;

use crate::{Error, Result};

/// Refuses the setting `key` unless `holds`; `expected` completes "must be …".
pub fn require(key: &str, value: impl Display, holds: bool, expected: impl Display) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Setting(format!("`{key}` must be {expected}, not {value}"))) }
}

/// Requires a finite number above zero.
pub fn positive(key: &str, value: f64) -> Result<()> {
    require(key, value, value > 0.0 && value.is_finite(), "a finite number above 0")
}

/// Requires a finite number that is zero or more.
pub fn non_negative(key: &str, value: f64) -> Result<()> {
    require(key, value, value >= 0.0 && value.is_finite(), "a finite number, 0 or more")
}

/// Requires a number from 0 to 1, both included.
pub fn fraction(key: &str, value: f64) -> Result<()> {
    require(key, value, (0.0..=1.0).contains(&value), "between 0 and 1")
}

/// Requires a count of one or more.
pub fn nonzero<T: Display + Default + PartialEq + Copy>(key: &str, value: T) -> Result<()> {
    require(key, value, value != T::default(), "at least 1")
}

/// Requires a count from one to `limit`.
pub fn count(key: &str, value: usize, limit: usize) -> Result<()> {
    require(key, value, (1..=limit).contains(&value), format_args!("between 1 and {limit}"))
}

/// Requires that the argument `what` holds `expected` values.
#[inline]
pub fn length(what: &str, found: usize, expected: usize) -> Result<()> {
    if found == expected {
        Ok(())
    } else {
        Err(Error::Input(format!("`{what}` holds {found} values, but {expected} were expected")))
    }
}

/// The position of the first NaN or infinity.
#[doc(hidden)]
pub fn first_not_finite(values: &[f32]) -> Option<usize> {
    // The first pass has no early exit, so that it vectorises.
    if values.iter().fold(true, |all, value| all & value.is_finite()) {
        return None;
    }
    values.iter().position(|value| !value.is_finite())
}

/// The error for a `name` that is no valid `kind` of thing, with a valid one that it nearly is, or else a few.
#[doc(hidden)]
pub fn unknown<'a>(kind: &str, name: &str, valid: impl IntoIterator<Item = &'a str>) -> Error {
    const MOST_LISTED: usize = 12;
    let (typed, valid) = (name.to_lowercase(), valid.into_iter().collect::<Vec<_>>());
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let is_part = |part: &str, whole: &str| part.len() >= 4 && whole.contains(part);
        let overlap = if is_part(&typed, &candidate) || is_part(&candidate, &typed) { 0.5 } else { 0.0 };
        strsim::normalized_damerau_levenshtein(&typed, &candidate) + overlap
    };
    // Of equally near names, the first listed wins.
    let nearest = valid.iter().min_by(|a, b| likeness(b).total_cmp(&likeness(a))).filter(|near| likeness(near) > 0.65);
    let hint = match nearest {
        Some(nearest) => format!("; the nearest valid one is `{nearest}`"),
        None if valid.is_empty() => "; there are none to choose from".into(),
        None if valid.len() <= MOST_LISTED => format!("; the valid ones are `{}`", valid.join("`, `")),
        None => String::new(),
    };
    Error::Setting(format!("unknown {kind} `{}`{hint}", name.escape_debug()))
}
