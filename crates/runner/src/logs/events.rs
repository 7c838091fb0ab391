//! TensorBoard's event file: protocol buffers in TFRecord frames. Nobody edits it, so it is the log of record.

use std::time::UNIX_EPOCH;

use prost::Message;
use tallow_core::Metrics;

use super::STEPS;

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
    /// A count too large for a float. TensorBoard skips fields that it does not know.
    #[prost(double, optional, tag = "1000")]
    exact: Option<f64>,
}

/// A value as the logs keep it: a count in full, and any other to TensorBoard's precision.
pub fn kept(value: f64) -> f64 {
    if value.fract() == 0.0 && value.abs() < 1e15 { value } else { f64::from(value as f32) }
}

/// What a file starts with.
pub fn opening() -> Vec<u8> {
    frame(Event { file_version: Some("brain.Event:2".into()), ..Event::default() })
}

pub fn record(row: &Metrics) -> Vec<u8> {
    let value = |(tag, value): (&str, f64)| Value {
        tag: tag.into(),
        simple_value: Some(value as f32),
        exact: (value.is_finite() && kept(value) != f64::from(value as f32)).then_some(value),
    };
    let summary = Some(Summary { values: row.iter().map(value).collect() });
    frame(Event { step: row.get(STEPS).unwrap_or_default() as u64, summary, ..Event::default() })
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xA282_EAD8).to_le_bytes()
}

fn frame(event: Event) -> Vec<u8> {
    let data = Event { wall_time: UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(), ..event }.encode_to_vec();
    let len = (data.len() as u64).to_le_bytes();
    [&len[..], &checksum(&len), &data, &checksum(&data)].concat()
}

fn unframe(bytes: &mut &[u8]) -> Option<Event> {
    let (len, rest) = bytes.split_first_chunk::<8>()?;
    let (data, rest) = rest.get(4..)?.split_at_checked(u64::from_le_bytes(*len).try_into().ok()?)?;
    let (stored, rest) = rest.split_first_chunk()?;
    let event = Event::decode(data).ok().filter(|_| *stored == checksum(data))?;
    *bytes = rest;
    Some(event)
}

/// The rows before the first record that is damaged or cut short, and the number of bytes from that on.
pub fn read(mut bytes: &[u8]) -> (Vec<Metrics>, usize) {
    let mut rows = Vec::new();
    while let Some(Event { step, summary, .. }) = unframe(&mut bytes) {
        let Some(Summary { values }) = summary else { continue };
        let value = |value: Value| (value.tag, value.exact.or(value.simple_value.map(f64::from)).unwrap_or(f64::NAN));
        let mut row: Metrics = values.into_iter().map(value).collect();
        row.record(STEPS, step as f64);
        rows.push(row);
    }
    (rows, bytes.len())
}
