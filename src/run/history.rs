//! metrics.csv.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Run, files};
use crate::error::{IoContext, Result};
use crate::task::Metrics;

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
    written: usize,
}

impl Run {
    /// Starts the file afresh from a checkpoint's rows, which drops any that were written after it.
    pub fn history(&self, metrics: Vec<&'static str>, rows: &[Row]) -> Result<History> {
        let path = self.folder.join("metrics.csv");
        let names: String = metrics.iter().map(|name| format!(",valid_{name}")).collect();
        files::write_atomically(
            &path,
            format!("step,epoch,seconds,lr,loss{names}\n{}", lines(&metrics, rows)).as_bytes(),
        )?;
        Ok(History {
            file: File::options().append(true).open(&path).writing(&path)?,
            path,
            metrics,
            written: rows.len(),
        })
    }
}

impl History {
    /// Appends those of `rows` that are new.
    pub fn catch_up(&mut self, rows: &[Row]) -> Result<()> {
        let new = &rows[std::mem::replace(&mut self.written, rows.len())..];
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
