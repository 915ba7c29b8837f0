//! Writing a file whole: under a temporary name, and then by rename.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::error::Error;

/// What a kill leaves has this prefix, and the next run removes it.
pub(crate) const STAGING_PREFIX: &str = ".burnprobe-";

/// A file being written. Dropping it removes it.
pub struct Staging {
    out: BufWriter<File>,
    staged: Staged,
}

/// A whole file under a temporary name. Dropping it removes it.
pub struct Staged {
    temporary: TempPath,
    destination: PathBuf,
}

impl Staging {
    /// Begins a file that will replace `destination`.
    pub fn new(destination: PathBuf) -> Result<Self, Error> {
        let folder = destination.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // `File::create_new` gives the usual permissions, where a temporary file would be private.
        let file = tempfile::Builder::new().prefix(STAGING_PREFIX).make_in(folder, |path| File::create_new(path));
        let (file, temporary) = file.map_err(Error::write(&destination))?.into_parts();
        Ok(Self { out: BufWriter::with_capacity(1 << 16, file), staged: Staged { temporary, destination } })
    }

    /// The temporary path, for a library that writes by path.
    pub fn path(&self) -> &Path {
        &self.staged.temporary
    }

    /// Takes the `outcome` of the writing, and does not wait for the disk.
    pub fn close(mut self, outcome: io::Result<()>) -> Result<Staged, Error> {
        outcome.and_then(|()| self.out.flush()).map_err(Error::write(&self.staged.destination))?;
        Ok(self.staged)
    }

    /// Takes the `outcome` of the writing, and waits until the disk has the file.
    pub fn finish(mut self, outcome: io::Result<()>) -> Result<Staged, Error> {
        let outcome = outcome.and_then(|()| self.out.flush()).and_then(|()| self.out.get_ref().sync_all());
        self.close(outcome)
    }
}

impl Write for Staging {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

impl Staged {
    /// The file that `write` fills, ready to replace `destination`.
    pub fn new(destination: PathBuf, write: impl FnOnce(&mut Staging) -> io::Result<()>) -> Result<Self, Error> {
        let mut file = Staging::new(destination)?;
        let outcome = write(&mut file);
        file.finish(outcome)
    }

    /// The name that the file will have.
    pub fn name(&self) -> String {
        self.destination.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Gives the file its name.
    pub fn publish(self) -> Result<(), Error> {
        self.temporary.persist(&self.destination).map_err(|failure| Error::write(&self.destination)(failure.error))
    }
}

/// Replaces `file` by rename, once all of it is written.
pub fn write_whole(file: &Path, write: impl FnOnce(&mut Staging) -> io::Result<()>) -> Result<(), Error> {
    Staged::new(file.to_owned(), write)?.publish()
}
