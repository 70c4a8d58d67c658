//! A scratch folder to run `gnn` in.

#![allow(dead_code, reason = "each platform and feature uses its own part")]

use std::fmt::{self, Display};
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

pub struct Project(tempfile::TempDir);

pub struct Outcome {
    /// `None` if a signal killed the process.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|e| panic!("{name}: {e}"))
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.bytes(name)).unwrap()
    }

    /// The bytes of a run's last weights.
    pub fn weights(&self, run: &str) -> Vec<u8> {
        self.bytes(&format!("{run}/checkpoints/last/model.safetensors"))
    }

    /// `gnn` with the arguments in `line`, which are split at spaces. No real card is visible to it.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gnn"));
        command.current_dir(self.0.path()).args(line.split_whitespace()).env("CUDA_VISIBLE_DEVICES", "");
        command
    }

    pub fn gnn(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.command(line))
    }

    /// Runs a command that has to succeed, and gives its `--json` result.
    pub fn result(&self, line: &str) -> Value {
        serde_json::from_str(&self.gnn(&format!("{line} --json")).ok().stdout).unwrap()
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.status, Some(0), "{}{}", self.stdout, self.stderr);
        self
    }
}

/// For snapshots: the exit status, the results, and standard error from the first error on.
impl Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let error = self.stderr.find("error: ").map_or("", |at| &self.stderr[at..]);
        write!(
            f,
            "exit {}\n{}{error}",
            self.status.map_or("by signal".into(), |status| status.to_string()),
            self.stdout
        )
    }
}
