//! Where a result goes: to standard output, or to a file that appears only once it is whole.

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use crate::config::Config;
use crate::error::{Error, IoContext, Result};

pub fn extension(path: Option<&Path>) -> String {
    path.and_then(Path::extension).unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Refuses an output that would replace one of the files being read.
pub fn check_not_read(output: &Path, config: &Config, others: &[Option<&Path>]) -> Result<()> {
    let (Ok(real), mut config) = (output.canonicalize(), config.clone()) else { return Ok(()) };
    let tables = config.paths_mut().into_iter().flat_map(|path| crate::data::table::expand(path));
    let mut read = tables.chain(others.iter().flatten().map(PathBuf::from));
    if real.is_file() && read.any(|path| path.canonicalize().is_ok_and(|path| path == real)) {
        return Err(Error::input("the output would replace this input")
            .in_file(output)
            .hint("name another --output"));
    }
    Ok(())
}

/// Where bytes go.
pub struct Output {
    pub name: PathBuf,
    writer: BufWriter<Box<dyn Write + Send>>,
    /// The file being written, and the one that it will replace.
    draft: Option<(tempfile::TempPath, PathBuf)>,
    pub is_terminal: bool,
}

impl Output {
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let new = |name: &Path, is_terminal, writer, draft| Self {
            name: name.into(),
            writer: BufWriter::with_capacity(1 << 16, writer),
            draft,
            is_terminal,
        };
        let Some(path) = path else {
            return Ok(new(
                "standard output".as_ref(),
                io::stdout().is_terminal(),
                Box::new(io::stdout()),
                None,
            ));
        };
        // A pipe or a device can't be replaced, and a link should stay one.
        if path.symlink_metadata().is_ok_and(|file| !file.is_file()) {
            let file = File::create(path).writing(path)?;
            return Ok(new(path, file.is_terminal(), Box::new(file), None));
        }
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
        fs::create_dir_all(folder).writing(folder)?;
        let draft = tempfile::Builder::new().prefix(".gnn-").make_in(folder, |path| File::create_new(path));
        let (file, draft) = draft.writing(path)?.into_parts();
        Ok(new(path, false, Box::new(file), Some((draft, path.into()))))
    }

    /// A file of just these bytes.
    pub fn save(path: &Path, bytes: &[u8]) -> Result<()> {
        let mut file = Self::open(Some(path))?;
        file.put(bytes)?;
        file.finish()
    }

    pub fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.writer.write_all(bytes).writing(&self.name)
    }

    pub fn finish(mut self) -> Result<()> {
        self.writer.flush().writing(&self.name)?;
        self.draft.into_iter().try_for_each(|(draft, path)| fs::rename(&draft, &path).writing(&path))
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}
