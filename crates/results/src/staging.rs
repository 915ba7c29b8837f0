//! Writing a file whole: under a temporary name, and then by rename.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::error::Error;

const PREFIX: &str = ".burnprobe-";
const RANDOM_LETTERS: usize = 6;
/// Without it, a user's `.burnprobe-backup` would have the form of a temporary name.
const SUFFIX: &str = ".partial";

/// Whether `name` is that of a file being written. A kill leaves such files, and the next run removes them.
pub(crate) fn is_staging_name(name: &str) -> bool {
    let letters = name.strip_prefix(PREFIX).and_then(|rest| rest.strip_suffix(SUFFIX));
    letters.is_some_and(|letters| {
        letters.len() == RANDOM_LETTERS && letters.bytes().all(|letter| letter.is_ascii_alphanumeric())
    })
}

/// The regular files of `folder` whose names pass `is_wanted`. A folder that cannot be listed has none.
pub(crate) fn files_called(folder: &Path, is_wanted: fn(&str) -> bool) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let named = entries.filter(move |entry| entry.file_name().to_str().is_some_and(is_wanted));
    named.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file())).map(|entry| entry.path())
}

/// Removes a file, if it is there.
pub fn remove(path: &Path) -> Result<(), Error> {
    match fs::remove_file(path) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(Error::write(path)(cause)),
        _ => Ok(()),
    }
}

/// Removes the regular files of `folder` whose names pass `is_ours`.
pub(crate) fn remove_files(folder: &Path, is_ours: fn(&str) -> bool) -> Result<(), Error> {
    files_called(folder, is_ours).try_for_each(|file| remove(&file))
}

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
        let file = tempfile::Builder::new()
            .prefix(PREFIX)
            .rand_bytes(RANDOM_LETTERS)
            .suffix(SUFFIX)
            .make_in(folder, |path| File::create_new(path));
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

    /// Where it lies until then.
    pub(crate) fn path(&self) -> &Path {
        &self.temporary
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
