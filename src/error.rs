//! The one error type: where, what, and how to fix it.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone)]
pub struct Error {
    pub kind: Kind,
    /// `file` or `file:line`.
    pub place: Option<String>,
    pub cause: String,
    pub hint: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The user's config, data or command line is wrong.
    Input,
    /// The machine or the training failed.
    Failure,
    /// This signal stopped the run, after a checkpoint.
    Signal(u8),
    /// Whoever read the output stopped reading.
    ClosedPipe,
}

impl Error {
    pub fn new(kind: Kind, cause: impl Display) -> Self {
        Self { kind, place: None, cause: cause.to_string(), hint: None }
    }

    pub fn input(cause: impl Display) -> Self {
        Self::new(Kind::Input, cause)
    }

    pub fn failure(cause: impl Display) -> Self {
        Self::new(Kind::Failure, cause)
    }

    pub fn in_file(self, file: &Path) -> Self {
        Self { place: Some(file.display().to_string()), ..self }
    }

    pub fn at(self, file: &Path, line: u64) -> Self {
        Self { place: Some(format!("{}:{line}", file.display())), ..self }
    }

    pub fn hint(self, hint: impl Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    pub fn exit_status(&self) -> u8 {
        match self.kind {
            Kind::ClosedPipe => 0,
            Kind::Failure => 1,
            Kind::Input => 2,
            Kind::Signal(number) => 128 + number,
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = &self.place {
            write!(f, "{place}: ")?;
        }
        f.write_str(&self.cause)?;
        self.hint.iter().try_for_each(|hint| write!(f, "\nhint: {hint}"))
    }
}

impl std::error::Error for Error {}

/// Names the file in an I/O error.
pub trait IoContext<T> {
    fn reading(self, path: &Path) -> Result<T>;
    fn writing(self, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn reading(self, path: &Path) -> Result<T> {
        self.map_err(|e| {
            Error::input(format!("cannot read it: {e}"))
                .in_file(path)
                .hint("check the path and its permissions")
        })
    }

    fn writing(self, path: &Path) -> Result<T> {
        self.map_err(|e| match e.kind() {
            io::ErrorKind::BrokenPipe => Error::new(Kind::ClosedPipe, e),
            kind => Error::failure(format!("cannot write it: {e}")).in_file(path).hint(match kind {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                    "free some space, then try again; a run goes on from its last checkpoint"
                }
                io::ErrorKind::FileTooLarge => {
                    "raise `ulimit -f`, then try again; a run goes on from its last checkpoint"
                }
                io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                    "use a folder that you may write to; a run can be copied there"
                }
                _ => "check the path, the folder's permissions and the free space on its disk",
            }),
        })
    }
}

/// The candidates that `typed` may be a slip for, nearest first.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>, most: usize) -> Vec<&'a str> {
    let typed = typed.to_lowercase();
    let mut near: Vec<_> = candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&typed, &candidate.to_lowercase()), candidate))
        .filter(|&(likeness, _)| likeness > 0.75)
        .collect();
    near.sort_by(|a, b| b.0.total_cmp(&a.0));
    near.into_iter().take(most).map(|(_, candidate)| candidate).collect()
}

/// A hint for a name that is not among `known`: the nearest one, or else the choices.
pub fn suggest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 20;
    let known: Vec<_> = known.into_iter().collect();
    if let Some(near) = nearest(typed, known.iter().copied(), 1).first() {
        return format!("did you mean `{near}`?");
    }
    let listed: Vec<_> = known.iter().take(LISTED).map(|name| format!("`{name}`")).collect();
    format!("choose from {}{}", listed.join(", "), if known.len() > LISTED { ", …" } else { "" })
}
