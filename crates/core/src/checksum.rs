//! The trailer that ends policy and checkpoint files: a little-endian CRC-32C of all before it.

use std::io::{self, Read, Write};

use crc32c::{Crc32cReader, Crc32cWriter};

use crate::{Error, Result};

/// The length of the checksum that ends a policy or checkpoint file.
pub const CHECKSUM_BYTES: usize = 4;

/// A writer that can append the checksum of all that passed through it.
pub struct Sealer<W: Write>(Crc32cWriter<W>);

impl<W: Write> Sealer<W> {
    /// Starts summing what is written to `writer`.
    pub fn new(writer: W) -> Self {
        Self(Crc32cWriter::new(writer))
    }

    /// Appends the checksum and returns the writer.
    pub fn seal(self) -> io::Result<W> {
        let checksum = self.0.crc32c();
        let mut writer = self.0.into_inner();
        writer.write_all(&checksum.to_le_bytes())?;
        Ok(writer)
    }
}

impl<W: Write> Write for Sealer<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Reads `len` bytes and checks that they end in the checksum that a [`Sealer`] appended.
pub fn verify_checksum(mut reader: impl Read, len: u64) -> Result<()> {
    let damaged = || Error::Format("the file is damaged or cut short: its checksum does not match".into());
    let body = len.checked_sub(CHECKSUM_BYTES as u64).ok_or_else(damaged)?;
    let mut summed = Crc32cReader::new(reader.by_ref().take(body));
    io::copy(&mut summed, &mut io::sink())?;
    let computed = summed.crc32c();
    let mut stored = [0; CHECKSUM_BYTES];
    reader.read_exact(&mut stored)?;
    if u32::from_le_bytes(stored) == computed { Ok(()) } else { Err(damaged()) }
}
