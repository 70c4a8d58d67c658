//! A data set from the cache, as long as its files and the settings that read them are the same.

use std::fs::Metadata;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use borsh::{BorshDeserialize, BorshSerialize};

use super::table::{expand, listing};
use super::*;
use crate::cache::notes::{self, Note};
use crate::cache::{Entry, Folder, Writer, stored};
use crate::config::{LayoutKind, Objective, Task};

/// Deeper than any layout goes, and an end to links that lead in circles.
const DEEPEST: usize = 6;

/// A data set's place in the cache.
#[derive(Clone, Debug)]
pub struct Cached {
    pub entry: Entry,
    remarks: Remarks,
}

/// What is kept beside a data set.
#[derive(Clone, Debug)]
struct Remarks {
    /// As the config gave it. A run fills it in, and should still find its tables when it resumes.
    objective: Option<Objective>,
    notes: Vec<Note>,
}

/// What changes whenever a file does.
#[derive(Hash, PartialEq)]
struct Stamp {
    path: PathBuf,
    /// Before links are followed: layouts and formats go by it.
    name: PathBuf,
    bytes: u64,
    modified: SystemTime,
    /// Unlike that time, this one can't be set back.
    changed: SystemTime,
    inode: u64,
}

/// [`super::load`], where `read` reads the tables afresh.
pub fn load(
    config: &Config,
    stored: Option<&Schema>,
    read: impl FnOnce() -> Result<Dataset>,
) -> Result<Dataset> {
    let Some(before) = stamps(config, stored) else { return read() };
    let Some(folder) = Folder::for_tables(before.iter().flatten().map(Stamp::weight).sum())? else {
        return read();
    };
    let Ok(mut entry) = Entry::new(folder, (settings(config), &before)) else { return read() };

    let objective = config.task.objective;
    let fits = |(remarks, data): &(Remarks, Dataset)| match stored {
        // A model's own tables come out as they did in training, but give other warnings.
        Some(stored) => *stored == data.schema && remarks.notes.iter().all(|note| !note.is_warning),
        None => {
            let found = data.schema.labels.as_ref().map(|labels| labels.objective);
            objective == remarks.objective || objective.is_some() && objective == found
        }
    };
    if let Some((remarks, data)) = entry.read(fits) {
        tracing::debug!("took the tables from the cache");
        // The one note that is no warning says which objective was chosen.
        let has_chosen = stored.is_none() && objective == remarks.objective;
        remarks.notes.iter().filter(|note| note.is_warning || has_chosen).for_each(Note::repeat);
        return Ok(Dataset { cached: stored.is_none().then_some(Cached { entry, remarks }), ..data });
    }
    before.iter().flatten().for_each(Stamp::let_settle);
    let (data, notes) = notes::during(read);
    let is_sound = stored.is_none() && stamps(config, stored) == Some(before);
    Ok(Dataset {
        cached: is_sound.then_some(Cached { entry, remarks: Remarks { objective, notes } }),
        ..data?
    })
}

impl Dataset {
    pub fn write_to_cache(&self, writer: &Writer) -> io::Result<()> {
        self.cached.iter().try_for_each(|cached| writer.write(&cached.entry, &(&cached.remarks, self)))
    }
}

/// All that reading looks at in a config, but for the paths and the objective.
fn settings(config: &Config) -> String {
    let mut config = config.clone();
    config.paths_mut().into_iter().for_each(|path| *path = PathBuf::new());
    let Config { nodes, edges, graphs, data, task: Task { kind, target, label, split, .. }, .. } = config;
    format!("{nodes:?} {edges:?} {graphs:?} {data:?} {kind:?} {target:?} {label:?} {split:?}")
}

/// The files behind each of the config's paths, unless one is a pipe or can't be found.
fn stamps(config: &Config, stored: Option<&Schema>) -> Option<Vec<Vec<Stamp>>> {
    let mut tables = match &config.data {
        // Its files may lie outside its folder.
        Some(layout) if layout.layout == LayoutKind::Dgl => layouts::plan(layout, config, stored).ok()?.0,
        _ => config.clone(),
    };
    (tables.from, tables.data) = (None, None);
    let named = tables.paths_mut().into_iter().map(|path| expand(path));
    let all = named.chain(config.data.iter().map(|layout| files_in(&layout.path, DEEPEST)));
    all.map(|files| files.iter().map(|file| Stamp::of(file)).collect()).collect()
}

fn files_in(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let within =
        |path: PathBuf| if path.is_dir() && depth > 0 { files_in(&path, depth - 1) } else { vec![path] };
    listing(folder).into_iter().flat_map(within).collect()
}

impl Stamp {
    fn of(file: &Path) -> Option<Self> {
        let facts = file.metadata().ok().filter(Metadata::is_file)?;
        let modified = facts.modified().ok()?;
        #[cfg(unix)]
        let (changed, inode) = {
            use std::os::unix::fs::MetadataExt;
            let since = Duration::new(facts.ctime().try_into().ok()?, facts.ctime_nsec().try_into().ok()?);
            (SystemTime::UNIX_EPOCH + since, facts.ino())
        };
        #[cfg(not(unix))]
        let (changed, inode) = (modified, 0);
        let (path, name) = (file.canonicalize().ok()?, file.file_name()?.into());
        Some(Self { path, name, bytes: facts.len(), modified, changed, inode })
    }

    /// The bytes of plain text that would take about as long to read.
    fn weight(&self) -> u64 {
        match self.name.extension().and_then(|ending| ending.to_str()) {
            Some("gz" | "parquet") => 4 * self.bytes,
            Some("npy") => self.bytes / 8,
            _ => self.bytes,
        }
    }

    /// Waits for the file system's clock to tick, or a further change could leave the stamp as it is.
    fn let_settle(&self) {
        let is_coarse =
            self.changed.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|at| at.subsec_nanos() == 0);
        let tick = Duration::from_millis(if is_coarse { 2000 } else { 20 });
        std::thread::sleep(self.changed.elapsed().map_or(Duration::ZERO, |age| tick.saturating_sub(age)));
    }
}

stored!(Remarks { objective: json, notes });
stored!(Dataset { nodes, relations, graphs, schema: json, fingerprints: json, cached: skip });
stored!(NodeType { name, ids, features, graph: optional, marks });
stored!(Relation { name, aliases, from, to, undirected, src: flat, dst: flat, features, marks, rejected });
stored!(Graphs { ids, marks });
stored!(Marks { time: optional, split, labels });
stored!(Features { dense, sparse });
stored!(SparseRows { width, offsets: flat, columns: flat, values: flat });

impl BorshSerialize for Split {
    fn serialize<W: Write>(&self, writer: &mut W) -> io::Result<()> {
        (*self as u8).serialize(writer)
    }
}

impl BorshDeserialize for Split {
    fn deserialize_reader<R: Read>(reader: &mut R) -> io::Result<Self> {
        Ok([Self::Train, Self::Valid, Self::Test][usize::from(u8::deserialize_reader(reader)?)])
    }
}

impl BorshSerialize for Labels {
    fn serialize<W: Write>(&self, writer: &mut W) -> io::Result<()> {
        match self {
            Self::Classes(classes) => (true, classes).serialize(writer),
            Self::Values(values) => (false, values).serialize(writer),
        }
    }
}

impl BorshDeserialize for Labels {
    fn deserialize_reader<R: Read>(reader: &mut R) -> io::Result<Self> {
        Ok(match bool::deserialize_reader(reader)? {
            true => Self::Classes(Vec::deserialize_reader(reader)?),
            false => Self::Values(Matrix::deserialize_reader(reader)?),
        })
    }
}
