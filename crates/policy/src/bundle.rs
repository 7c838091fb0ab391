//! A zip file, uncompressed, that holds a policy file beside all that its training goes on from.

use std::collections::BTreeMap;
use std::io::Write;

use rawzip::{CompressionMethod, ZipArchive, ZipArchiveWriter};
use tallow_core::{Error, Result};

/// The name of the policy file in it.
pub const POLICY: &str = "policy.safetensors";

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::Format(format!("not a whole saved model ({cause})"))
}

/// Whether a file starts as a zip file does. No policy file can, as its header would be too long.
pub fn is_zip(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04")
}

/// Each entry, once its checksum has been verified.
pub fn read(bytes: &[u8]) -> Result<BTreeMap<String, &[u8]>> {
    let archive = ZipArchive::from_slice(bytes).map_err(malformed)?;
    let (mut entries, mut total) = (BTreeMap::new(), 0);
    for header in archive.entries() {
        let header = header.map_err(malformed)?;
        let entry = archive.get_entry(header.wayfinder()).map_err(malformed)?;
        total += entry.data().len();
        if header.compression_method() != CompressionMethod::STORE || total > bytes.len() {
            return Err(malformed("its entries are compressed, or overlap"));
        }
        std::io::copy(&mut entry.verifying_reader(entry.data()), &mut std::io::sink()).map_err(malformed)?;
        let (name, (start, end)) =
            (String::from_utf8_lossy(header.file_path().as_bytes()).into(), entry.compressed_data_range());
        entries.insert(name, &bytes[start as usize..end as usize]);
    }
    Ok(entries)
}

/// The entry that must be there.
pub fn entry<'a>(entries: &BTreeMap<String, &'a [u8]>, name: &str) -> Result<&'a [u8]> {
    entries.get(name).copied().ok_or_else(|| malformed(format_args!("it holds no {name}")))
}

/// Writes these entries.
pub fn write<'a>(entries: impl IntoIterator<Item = (&'a str, &'a [u8])>, file: &mut dyn Write) -> Result<()> {
    let mut archive = ZipArchiveWriter::new(file);
    for (name, bytes) in entries {
        let (mut entry, config) = archive.new_file(name).start().map_err(Error::other)?;
        let mut writer = config.wrap(&mut entry);
        writer.write_all(bytes)?;
        let (_, descriptor) = writer.finish().map_err(Error::other)?;
        entry.finish(descriptor).map_err(Error::other)?;
    }
    archive.finish().map(drop).map_err(Error::other)
}
