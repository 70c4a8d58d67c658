//! TensorBoard's event files: the rows of metrics.csv as scalars.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use prost::Message;

use super::{Row, files};
use crate::error::{IoContext, Result};

/// TensorBoard reads any file with `tfevents` in its name, in the order of the names.
const PREFIX: &str = "events.out.tfevents.";
const SUFFIX: &str = ".gnn";

pub struct Events {
    path: PathBuf,
    file: File,
    /// When training would have begun, had it never been stopped.
    origin: f64,
}

impl Events {
    /// Replaces the run's events with `rows`. The name is new, since a TensorBoard that is watching
    /// never reads a file from its start again.
    pub fn start(folder: &Path, rows: &[Row]) -> Result<Self> {
        fs::create_dir_all(folder).writing(folder)?;
        for entry in fs::read_dir(folder).writing(folder)?.flatten() {
            if entry
                .file_name()
                .to_str()
                .is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(SUFFIX))
            {
                files::remove(&entry.path())?;
            }
        }
        let now = jiff::Timestamp::now();
        let path = folder.join(format!("{PREFIX}{}.{:09}{SUFFIX}", now.as_second(), now.subsec_nanosecond()));
        let origin = now.as_millisecond() as f64 / 1e3 - rows.last().map_or(0.0, |row| row.seconds);
        let mut file = File::create(&path).writing(&path)?;
        file.write_all(&header(origin)).writing(&path)?;
        let mut events = Self { path, file, origin };
        events.append(rows)?;
        Ok(events)
    }

    pub fn append(&mut self, rows: &[Row]) -> Result<()> {
        let records: Vec<_> = rows.iter().flat_map(|row| scalars(self.origin, row)).collect();
        self.file.write_all(&records).writing(&self.path)
    }
}

/// The fields that scalars need, numbered as in TensorBoard's event.proto and summary.proto.
#[derive(Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(uint64, tag = "2")]
    step: u64,
    #[prost(string, tag = "3")]
    file_version: String,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    value: Vec<Scalar>,
}

#[derive(Message)]
struct Scalar {
    #[prost(string, tag = "1")]
    tag: String,
    /// Optional, or a zero would be left out and the value lose its kind.
    #[prost(float, optional, tag = "2")]
    simple_value: Option<f32>,
}

fn header(wall_time: f64) -> Vec<u8> {
    record(&Event { wall_time, file_version: "brain.Event:2".into(), ..Event::default() })
}

fn scalars(origin: f64, row: &Row) -> Vec<u8> {
    let train = [("train/loss".into(), row.loss), ("train/lr".into(), row.lr)];
    let valid = row.valid.iter().map(|(name, &value)| (format!("valid/{name}"), value));
    let scalar = |(tag, value)| Scalar { tag, simple_value: Some(value as f32) };
    let summary = Some(Summary { value: train.into_iter().chain(valid).map(scalar).collect() });
    record(&Event { wall_time: origin + row.seconds, step: row.step, summary, ..Event::default() })
}

/// A TFRecord: the length and then the data, each followed by its masked checksum.
fn record(event: &Event) -> Vec<u8> {
    let checksum =
        |bytes: &[u8]| crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes();
    let data = event.encode_to_vec();
    let length = (data.len() as u64).to_le_bytes();
    [&length[..], &checksum(&length), &data, &checksum(&data)].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected bytes are what TensorBoard 2.22's own `RecordWriter` makes of the same events.
    #[test]
    fn records_are_the_bytes_that_tensorboard_writes() {
        let valid = [("hits@1".into(), 0.0)].into_iter().collect();
        let row = Row { step: 300, epoch: 2, seconds: 1.5, lr: 0.01, loss: 0.75, valid };
        let hex = |bytes: Vec<u8>| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        assert_eq!(
            hex(header(1e9)),
            "1800000000000000a37f4b22090000000065cdcd411a0d627261696e2e4576656e743a32f4eb195e"
        );
        assert_eq!(
            hex(scalars(1e9, &row)),
            "4700000000000000bac3fb9b090000c00065cdcd4110ac022a390a110a0a747261696e2f6c6f7373150000403f\
             0a0f0a08747261696e2f6c72150ad7233c0a130a0c76616c69642f6869747340311500000000edc3cf44"
        );
    }
}
