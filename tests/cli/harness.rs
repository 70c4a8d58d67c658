//! A scratch folder to run `gnn` in.

#![allow(dead_code, reason = "each platform and feature uses its own part")]

use std::fmt::{self, Display};
use std::fs;
use std::path::{Path, PathBuf};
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

    /// The files at any depth in a folder, by their sorted paths from it.
    pub fn files(&self, folder: &str) -> Vec<String> {
        files_in(&self.path(folder))
    }

    /// Copies the files of a folder to the one called `name`.
    pub fn copy_in(&self, folder: &Path, name: &str) -> &Self {
        for file in files_in(folder) {
            self.write(&format!("{name}/{file}"), fs::read(folder.join(&file)).unwrap());
        }
        self
    }

    /// Replaces a file, and its checksum if its folder keeps them.
    pub fn reseal(&self, name: &str, bytes: &[u8]) {
        let (folder, file) = name.rsplit_once('/').unwrap_or((".", name));
        let manifest = format!("{folder}/checksums.json");
        if name != manifest && self.path(&manifest).exists() {
            let mut sums = self.json(&manifest);
            sums["xxh3"][file] = format!("{:016x}", xxhash_rust::xxh3::xxh3_64(bytes)).into();
            self.replace(&manifest, sums.to_string());
        }
        self.replace(name, bytes);
    }

    /// A file that is cut short and written again is flushed, which takes a thousand times as long.
    fn replace(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::remove_file(self.path(name)).unwrap();
        self.write(name, content);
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

    /// Runs `gnn` from a shell that has first run `setup`, such as a `ulimit`.
    pub fn gnn_after(&self, setup: &str, line: &str) -> Outcome {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!(r#"{setup} && exec "$0" "$@""#), env!("CARGO_BIN_EXE_gnn")]);
        Outcome::of(
            shell.current_dir(self.0.path()).args(line.split_whitespace()).env("CUDA_VISIBLE_DEVICES", ""),
        )
    }

    /// Runs a command that has to succeed, and gives its `--json` result.
    pub fn result(&self, line: &str) -> Value {
        serde_json::from_str(&self.gnn(&format!("{line} --json")).ok().stdout).unwrap()
    }
}

fn files_in(folder: &Path) -> Vec<String> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        files.extend(files_in(&entry.path()).iter().map(|inner| format!("{name}/{inner}")));
        files.extend(entry.path().is_file().then_some(name));
    }
    files.sort();
    files
}

/// A number from the environment, for the tests that can run longer.
pub fn setting(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().unwrap())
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
