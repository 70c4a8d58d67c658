//! metrics.csv, and the same rows for TensorBoard.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::tensorboard::Events;
use super::{Run, files};
use crate::error::{Error, IoContext, Result};
use crate::task::Metrics;

pub const METRICS: &str = "metrics.csv";

/// The end of an epoch, or of training.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Row {
    pub step: u64,
    pub epoch: u64,
    pub seconds: f64,
    pub lr: f64,
    /// The mean since the row before.
    pub loss: f64,
    pub valid: Metrics,
}

pub struct History {
    path: PathBuf,
    file: File,
    metrics: Vec<&'static str>,
    events: Events,
    written: usize,
}

impl Run {
    /// Starts the files afresh from a checkpoint's rows, which drops any that were written after it.
    pub fn history(&self, metrics: Vec<&'static str>, rows: &[Row]) -> Result<History> {
        let path = self.folder.join(METRICS);
        let names: String = metrics.iter().map(|name| format!(",valid_{name}")).collect();
        files::write_atomically(
            &path,
            format!("step,epoch,seconds,lr,loss{names}\n{}", lines(&metrics, rows)).as_bytes(),
        )?;
        Ok(History {
            file: File::options().append(true).open(&path).writing(&path)?,
            path,
            metrics,
            events: Events::start(&self.folder.join("tensorboard"), rows)?,
            written: rows.len(),
        })
    }
}

impl Row {
    /// Those of a run, even while it is being trained, or of an export.
    pub fn read_all(folder: &Path) -> Result<Vec<Self>> {
        let path = folder.join(METRICS);
        let bytes = if path.exists() { files::read(&path)? } else { Vec::new() };
        let text = String::from_utf8_lossy(&bytes);
        // A line without its end is still being written.
        let mut lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n')).map(str::trim_end);
        let names: Vec<_> = lines.next().unwrap_or_default().split(',').collect();
        let row = |line: &str| {
            let cells = names.iter().zip(line.split(',')).filter(|(_, cell)| !cell.is_empty());
            let cells: Vec<(_, f64)> =
                cells.map(|(name, cell)| Some((*name, cell.parse().ok()?))).collect::<Option<_>>()?;
            let [
                ("step", step),
                ("epoch", epoch),
                ("seconds", seconds),
                ("lr", lr),
                ("loss", loss),
                ref valid @ ..,
            ] = cells[..]
            else {
                return None;
            };
            let valid =
                valid.iter().filter_map(|&(name, value)| Some((name.strip_prefix("valid_")?.into(), value)));
            Some(Row { step: step as u64, epoch: epoch as u64, seconds, lr, loss, valid: valid.collect() })
        };
        let altered = |number| {
            Error::input("this row is not as gnn wrote it")
                .at(&path, number)
                .hint("restore the file from a copy, or remove it")
        };
        lines.zip(2..).map(|(line, number)| row(line).ok_or_else(|| altered(number))).collect()
    }
}

impl History {
    /// Appends those of `rows` that are new.
    pub fn catch_up(&mut self, rows: &[Row]) -> Result<()> {
        let new = &rows[std::mem::replace(&mut self.written, rows.len())..];
        self.events.append(new)?;
        self.file.write_all(lines(&self.metrics, new).as_bytes()).writing(&self.path)
    }
}

fn lines(metrics: &[&str], rows: &[Row]) -> String {
    let line = |Row { step, epoch, seconds, lr, loss, valid }: &Row| {
        let valid: String = metrics
            .iter()
            .map(|&name| valid.get(name).map_or(",".into(), |value| format!(",{value}")))
            .collect();
        format!("{step},{epoch},{seconds:.3},{lr},{loss}{valid}\n")
    };
    rows.iter().map(line).collect()
}
