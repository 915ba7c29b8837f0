//! Input files, which another program may replace or cut short while they are in use.

#[cfg(unix)]
pub(crate) mod truncation;

use std::fs::{File, Metadata};
use std::io;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use memmap2::{Mmap, MmapOptions};

use crate::{Bytes, Fault};

/// A file as it was when it was first opened. It holds no handle, since a pattern can match thousands of files.
#[derive(Debug)]
pub(crate) struct InputFile {
    path: PathBuf,
    /// `None` if the content is in memory, and the path only names it in messages.
    stamp: Option<Stamp>,
    /// Whether a map of it had to give zeros for bytes that the system could no longer read.
    has_lost_bytes: Arc<AtomicBool>,
}

/// What the file system changes whenever a file is written or replaced.
#[derive(Debug, PartialEq)]
struct Stamp {
    len: u64,
    modified: Option<SystemTime>,
    /// The inode and its change time, which a copy that keeps the modification time cannot keep.
    #[cfg(unix)]
    inode: (u64, i64, i64),
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Self {
            len: metadata.len(),
            modified: metadata.modified().ok(),
            #[cfg(unix)]
            inode: (metadata.ino(), metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

/// Whether `path` is a pipe or a device, which gives its bytes only once.
pub fn is_stream(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

impl InputFile {
    /// The file at `path`, and all of its bytes.
    pub fn open(path: &Path) -> Result<(Arc<Self>, Bytes), Fault> {
        let metadata = File::open(path).and_then(|file| file.metadata()).map_err(Fault::Unreadable)?;
        if metadata.is_dir() {
            return Err(Fault::Folder);
        }
        let file = Self { path: path.into(), stamp: Some(Stamp::of(&metadata)), has_lost_bytes: Arc::default() };
        let whole = file.map(0..metadata.len() as usize)?;
        Ok((Arc::new(file), whole))
    }

    /// For content that is in memory.
    pub fn named(path: &Path) -> Arc<Self> {
        Arc::new(Self { path: path.into(), stamp: None, has_lost_bytes: Arc::default() })
    }

    /// Opening it, unlike asking by its name, makes a network file system look again.
    fn reopen(&self) -> Result<File, Fault> {
        let file = File::open(&self.path).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => Fault::Changed,
            _ => Fault::Unreadable(cause),
        })?;
        if Some(Stamp::of(&file.metadata().map_err(Fault::Unreadable)?)) != self.stamp {
            return Err(Fault::Changed);
        }
        if self.has_lost_bytes.load(Ordering::SeqCst) {
            return Err(Fault::Unreadable(io::Error::other("its disk or server failed while it was being read")));
        }
        Ok(file)
    }

    /// Fails if anything that was read so far may not be of the file as it was first opened.
    pub fn check_unchanged(&self) -> Result<(), Fault> {
        if self.stamp.is_some() { self.reopen().map(drop) } else { Ok(()) }
    }

    /// Whatever is made from these bytes counts only after [`Self::check_unchanged`].
    pub fn map(&self, range: Range<usize>) -> Result<Bytes, Fault> {
        let file = self.reopen()?;
        // SAFETY: the map is only read. If the file changes under it, what was read is discarded.
        let map = unsafe { MmapOptions::new().offset(range.start as u64).len(range.len()).map(&file) };
        let map = map.map_err(Fault::Unreadable)?;
        Ok(Bytes::new(Mapping {
            #[cfg(unix)]
            _guard: truncation::Guard::new(&map, self.has_lost_bytes.clone()),
            map,
        }))
    }
}

impl Deref for InputFile {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

struct Mapping {
    /// It is dropped first, while the addresses are still the map's.
    #[cfg(unix)]
    _guard: truncation::Guard,
    map: Mmap,
}

impl AsRef<[u8]> for Mapping {
    fn as_ref(&self) -> &[u8] {
        &self.map
    }
}
