use std::io::{Read, Write};

use bytemuck::Pod;
use serde::Serialize;
use serde::de::DeserializeOwned;

use serde_json::Value;

use crate::{Error, Result, migrate};

/// The version of policy files and checkpoints that is written, and the newest that can be read.
pub const FORMAT_VERSION: u32 = 2;
/// What [`Persist::save`] starts with, before the version. No record's name is empty.
const VERSION_MARK: &[u8] = b"\0tallow";

/// State that a checkpoint keeps.
///
/// One method both saves and restores, so the two cannot drift apart. Restoring fills a value
/// that was built with the same settings; if it fails, discard that value.
///
/// ```
/// use tallow_core::{Archive, Persist, Result};
///
/// struct Walker {
///     position: f64,
/// }
///
/// impl Persist for Walker {
///     fn persist(&mut self, archive: &mut Archive) -> Result<()> {
///         archive.value("position", &mut self.position)
///     }
/// }
///
/// let bytes = Walker { position: 3.0 }.save()?;
/// let mut restored = Walker { position: 0.0 };
/// restored.restore(&bytes)?;
/// assert_eq!(restored.position, 3.0);
/// # Ok::<(), tallow_core::Error>(())
/// ```
pub trait Persist {
    /// Passes each piece of state to `archive`, always in the same order.
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()>;

    /// The state as bytes.
    fn save(&mut self) -> Result<Vec<u8>> {
        let mut bytes = [VERSION_MARK, &FORMAT_VERSION.to_le_bytes()].concat();
        self.persist(&mut Archive::saving(&mut bytes))?;
        Ok(bytes)
    }

    /// Takes on the state that [`save`](Self::save) returned.
    fn restore(&mut self, bytes: &[u8]) -> Result<()> {
        let marked = bytes.strip_prefix(VERSION_MARK).and_then(<[u8]>::split_first_chunk);
        let (version, mut bytes) =
            marked.map_or((migrate::UNMARKED_VERSION, bytes), |(version, rest)| (u32::from_le_bytes(*version), rest));
        let len = bytes.len() as u64;
        let mut archive = Archive::restoring(&mut bytes, len).of_version(version)?;
        self.persist(&mut archive)?;
        archive.finish()
    }
}

impl<T: Persist + ?Sized> Persist for Box<T> {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        (**self).persist(archive)
    }
}

impl<T: Persist> Persist for Option<T> {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        archive.expect("optional part", &self.is_some())?;
        self.as_mut().map_or(Ok(()), |part| part.persist(archive))
    }
}

/// A stream of named records that state is saved to or restored from.
///
/// Large arrays go straight between their own memory and the stream, with no copy in between.
pub struct Archive<'a> {
    direction: Direction<'a>,
    version: u32,
}

enum Direction<'a> {
    Saving(&'a mut dyn Write),
    Restoring { reader: &'a mut dyn Read, bytes_left: u64 },
}

impl<'a> Archive<'a> {
    /// An archive that saves to `writer`.
    pub fn saving(writer: &'a mut dyn Write) -> Self {
        Self { direction: Direction::Saving(writer), version: FORMAT_VERSION }
    }

    /// An archive that restores from the next `len` bytes of `reader`.
    pub fn restoring(reader: &'a mut dyn Read, len: u64) -> Self {
        Self { direction: Direction::Restoring { reader, bytes_left: len }, version: FORMAT_VERSION }
    }

    /// Says in which version of the format the records were saved. A newer one is refused.
    pub fn of_version(self, version: u32) -> Result<Self> {
        check_version(version).map(|()| Self { version, ..self })
    }

    /// The version of the format that the records are in.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// Whether state is being restored, so that whatever derives from it must be rebuilt.
    pub fn is_restoring(&self) -> bool {
        matches!(self.direction, Direction::Restoring { .. })
    }

    /// Saves or restores a small value, by position: its type must never change.
    pub fn value<T: Serialize + DeserializeOwned>(&mut self, name: &str, value: &mut T) -> Result<()> {
        let unreadable = |cause| Error::Format(format!("the saved `{name}` is not valid: {cause}"));
        let mut bytes =
            if self.is_restoring() { Vec::new() } else { postcard::to_stdvec(value).map_err(unreadable)? };
        self.vec(name, &mut bytes)?;
        if self.is_restoring() {
            *value = postcard::from_bytes(&bytes).map_err(unreadable)?;
        }
        Ok(())
    }

    /// Saves a fact about how the state was built, or checks that the saved one is the same.
    pub fn expect<T>(&mut self, name: &str, expected: &T) -> Result<()>
    where
        T: Serialize + DeserializeOwned + Clone + PartialEq,
    {
        let mut saved = expected.clone();
        self.value(name, &mut saved)?;
        if saved == *expected { Ok(()) } else { Err(mismatch(name, &saved, expected)) }
    }

    /// Saves or restores a value by its fields' names, so that its type may gain fields that have defaults.
    ///
    /// Its numbers must be finite. If the archive is older than the record, the value stays as it is.
    pub fn description<T: Serialize + DeserializeOwned>(&mut self, name: &str, value: &mut T) -> Result<()> {
        let Some(upgrade) = migrate::description(self.version, name) else { return Ok(()) };
        let unreadable = |cause| Error::Format(format!("the saved `{name}` is not valid: {cause}"));
        let mut bytes = if self.is_restoring() { Vec::new() } else { serde_json::to_vec(value).map_err(unreadable)? };
        self.vec(name, &mut bytes)?;
        if self.is_restoring() {
            *value = serde_json::from_slice(&upgrade(&bytes)?).map_err(unreadable)?;
        }
        Ok(())
    }

    /// As [`expect`](Self::expect), for a [`description`](Self::description).
    pub fn expect_description<T>(&mut self, name: &str, expected: &T) -> Result<()>
    where
        T: Serialize + DeserializeOwned + Clone + PartialEq,
    {
        let mut saved = expected.clone();
        self.description(name, &mut saved)?;
        if saved == *expected { Ok(()) } else { Err(mismatch(name, &saved, expected)) }
    }

    /// Saves or restores an array whose length is fixed.
    pub fn slice<T: Pod>(&mut self, name: &str, values: &mut [T]) -> Result<()> {
        let len = self.header::<T>(name, values.len())?;
        if len != values.len() {
            return Err(Error::Format(format!(
                "the saved `{name}` has {len} values, but this run has {}",
                values.len()
            )));
        }
        self.transfer(bytemuck::cast_slice_mut(values))
    }

    /// Saves or restores an array of any length.
    pub fn vec<T: Pod>(&mut self, name: &str, values: &mut Vec<T>) -> Result<()> {
        let len = self.header::<T>(name, values.len())?;
        values.resize(len, T::zeroed());
        self.transfer(bytemuck::cast_slice_mut(values))
    }

    /// Saves or restores each of `parts` in turn.
    pub fn parts<const N: usize>(&mut self, parts: [&mut dyn Persist; N]) -> Result<()> {
        parts.into_iter().try_for_each(|part| part.persist(self))
    }

    /// Refuses restored state for which an invariant does not hold.
    pub fn ensure(&self, name: &str, holds: bool) -> Result<()> {
        if holds { Ok(()) } else { Err(Error::Format(format!("the saved `{name}` is inconsistent"))) }
    }

    /// When restoring, passes over every record up to the end of the one with this `name`.
    #[doc(hidden)]
    pub fn skip_past(&mut self, name: &str) -> Result<()> {
        while self.is_restoring() {
            let (found, size) = self.record("", 0)?;
            self.transfer(&mut vec![0; size])?;
            if found == name.as_bytes() {
                break;
            }
        }
        Ok(())
    }

    /// When restoring, leaves all further records unread.
    #[doc(hidden)]
    pub fn skip_rest(&mut self) {
        if let Direction::Restoring { bytes_left, .. } = &mut self.direction {
            *bytes_left = 0;
        }
    }

    /// Checks that no record is left unread.
    pub fn finish(self) -> Result<()> {
        match self.direction {
            Direction::Restoring { bytes_left: 1.., .. } => {
                Err(Error::Format("the saved state has parts that this run does not".into()))
            }
            _ => Ok(()),
        }
    }

    /// Transfers the start of a record that must have this name, and returns how many values follow.
    fn header<T>(&mut self, name: &str, len: usize) -> Result<usize> {
        let (found, size) = self.record(name, len * size_of::<T>())?;
        if found != stored_name(name) {
            let found = String::from_utf8_lossy(&found);
            return Err(Error::Format(format!(
                "the state is from another kind of run: it has {found:?} where this one has {name:?}"
            )));
        }
        if size.is_multiple_of(size_of::<T>()) { Ok(size / size_of::<T>()) } else { Err(cut_short()) }
    }

    /// Transfers a record's name and its size in bytes.
    fn record(&mut self, name: &str, size: usize) -> Result<(Vec<u8>, usize)> {
        let (mut name, mut size) = (stored_name(name).to_vec(), (size as u64).to_le_bytes());
        let mut name_len = [name.len() as u8];
        self.transfer(&mut name_len)?;
        name.resize(usize::from(name_len[0]), 0);
        self.transfer(&mut name)?;
        self.transfer(&mut size)?;
        match (&self.direction, u64::from_le_bytes(size)) {
            // This bounds every allocation by the size of the input.
            (Direction::Restoring { bytes_left, .. }, size) if size > *bytes_left => Err(cut_short()),
            (_, size) => Ok((name, size as usize)),
        }
    }

    fn transfer(&mut self, bytes: &mut [u8]) -> Result<()> {
        match &mut self.direction {
            Direction::Saving(writer) => writer.write_all(bytes)?,
            Direction::Restoring { reader, bytes_left } => {
                *bytes_left = bytes_left.checked_sub(bytes.len() as u64).ok_or_else(cut_short)?;
                reader.read_exact(bytes)?;
            }
        }
        Ok(())
    }
}

/// Refuses a file that a later Tallow wrote.
pub fn check_version(version: u32) -> Result<()> {
    if version <= FORMAT_VERSION {
        return Ok(());
    }
    Err(Error::Format(format!("it has format version {version}, newer than {FORMAT_VERSION}; upgrade Tallow")))
}

/// Names the first place in which two values differ.
fn mismatch<T: Serialize>(name: &str, saved: &T, expected: &T) -> Error {
    let [saved, expected] = [saved, expected].map(|value| serde_json::to_value(value).unwrap_or_default());
    let (mut saved, mut expected, mut path) = (&saved, &expected, Vec::new());
    loop {
        let parts: Vec<_> = match (saved, expected) {
            (Value::Object(old), Value::Object(new)) if old.keys().eq(new.keys()) => {
                old.iter().zip(new.values()).map(|((key, old), new)| (key.clone(), old, new)).collect()
            }
            (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
                (0..).zip(old.iter().zip(new)).map(|(index, (old, new))| (format!("{index}"), old, new)).collect()
            }
            _ => break,
        };
        let Some((key, old, new)) = parts.into_iter().find(|(_, old, new)| old != new) else { break };
        path.push(key);
        (saved, expected) = (old, new);
    }
    let place = if path.is_empty() { String::new() } else { format!(" {}", path.join(".")) };
    let [saved, expected] = [saved, expected].map(|value| match value {
        Value::Array(entries) => format!("{} entries", entries.len()),
        Value::Object(fields) => fields.keys().cloned().collect::<Vec<_>>().join(" and "),
        other => other.to_string(),
    });
    Error::Format(format!("the state was saved with `{name}`{place} = {saved}, but this run has {expected}"))
}

fn stored_name(name: &str) -> &[u8] {
    &name.as_bytes()[..name.len().min(usize::from(u8::MAX))]
}

fn cut_short() -> Error {
    Error::Format("the saved state is cut short".into())
}
