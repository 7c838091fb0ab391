//! TensorBoard's event file: protocol buffers in TFRecord frames.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use prost::Message;
use tallow_core::{InFile, Metrics, Result};

/// The fields of `tensorflow.Event` that scalars need.
#[derive(Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(uint64, tag = "2")]
    step: u64,
    #[prost(string, optional, tag = "3")]
    file_version: Option<String>,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Value>,
}

#[derive(Message)]
struct Value {
    #[prost(string, tag = "1")]
    tag: String,
    #[prost(float, optional, tag = "2")]
    simple_value: Option<f32>,
}

pub struct EventLog {
    path: PathBuf,
    file: File,
    len: u64,
}

impl EventLog {
    /// Keeps the first `len` bytes of the file, or starts it afresh if it has lost any of them.
    pub fn open(path: PathBuf, len: u64) -> Result<Self> {
        let file = File::options().create(true).write(true).truncate(false).open(&path).in_file(&path)?;
        let len = if file.metadata().in_file(&path)?.len() >= len { len } else { 0 };
        file.set_len(len).in_file(&path)?;
        let mut log = Self { file: File::options().append(true).open(&path).in_file(&path)?, path, len };
        if len == 0 {
            log.write(Event { file_version: Some("brain.Event:2".into()), ..Event::default() })?;
        }
        Ok(log)
    }

    /// Returns the length of the file.
    pub fn append(&mut self, step: u64, row: &Metrics) -> Result<u64> {
        let values =
            row.iter().map(|(tag, value)| Value { tag: tag.into(), simple_value: Some(value as f32) }).collect();
        self.write(Event { step, summary: Some(Summary { values }), ..Event::default() })?;
        Ok(self.len)
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().in_file(&self.path)
    }

    fn write(&mut self, event: Event) -> Result<()> {
        let masked_checksum =
            |bytes: &[u8]| crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xA282_EAD8).to_le_bytes();
        let data = Event { wall_time: UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(), ..event }.encode_to_vec();
        let len = (data.len() as u64).to_le_bytes();
        let record = [&len[..], &masked_checksum(&len), &data, &masked_checksum(&data)].concat();
        self.file.write_all(&record).in_file(&self.path)?;
        self.len += record.len() as u64;
        Ok(())
    }
}
