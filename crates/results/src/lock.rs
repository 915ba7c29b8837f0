//! Keeping two processes from writing to one folder.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::{FolderError, FolderProblem};

/// This file stays, because a process that had just opened it could not tell that it had been removed.
pub(crate) const LOCK: &str = ".burnprobe.lock";

/// With these codes the system says that a file system has no locks, as some on clusters and networks have none.
#[cfg(unix)]
const NO_LOCKS: [i32; 2] = [libc::ENOLCK, libc::ENOTSUP];
/// They are `ERROR_INVALID_FUNCTION` and `ERROR_NOT_SUPPORTED`, with which Windows says that a share has no locks.
#[cfg(not(unix))]
const NO_LOCKS: [i32; 2] = [1, 50];

/// Keeps other processes from writing to a folder until it and its clones are dropped.
#[derive(Clone, Debug)]
pub struct FolderLock {
    /// The folder that is locked.
    pub folder: PathBuf,
    _file: Arc<File>,
}

impl FolderLock {
    /// The system lets go of the lock however the process ends. A file system without locks is written to unlocked.
    pub fn take(folder: &Path) -> Result<Self, FolderError> {
        let unusable = |cause| FolderProblem::Unusable(cause).at(folder);
        fs::create_dir_all(folder).map_err(unusable)?;
        // Windows cannot lock a file that is open only for appending.
        let file = File::options().read(true).append(true).create(true).open(folder.join(LOCK)).map_err(unusable)?;
        may_write(file.try_lock()).map_err(|problem| problem.at(folder))?;
        Ok(Self { folder: folder.to_owned(), _file: Arc::new(file) })
    }
}

fn may_write(locking: Result<(), TryLockError>) -> Result<(), FolderProblem> {
    let has_no_locks = |cause: &io::Error| {
        cause.kind() == io::ErrorKind::Unsupported || cause.raw_os_error().is_some_and(|code| NO_LOCKS.contains(&code))
    };
    match locking {
        Err(TryLockError::WouldBlock) => Err(FolderProblem::Busy),
        Err(TryLockError::Error(cause)) if !has_no_locks(&cause) => Err(FolderProblem::Unusable(cause)),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_lock_is_refused_until_the_first_is_dropped() {
        let folder = tempfile::tempdir().unwrap();
        let first = FolderLock::take(folder.path()).unwrap();
        assert!(FolderLock::take(folder.path()).unwrap_err().to_string().contains("another burnprobe"));
        drop(first);
        assert!(FolderLock::take(folder.path()).is_ok());
    }

    #[test]
    fn only_a_lack_of_locks_excuses_a_failure_to_lock() {
        let failing = |cause| may_write(Err(TryLockError::Error(cause)));
        assert!(failing(io::ErrorKind::Unsupported.into()).is_ok());
        assert!(failing(io::Error::from_raw_os_error(NO_LOCKS[0])).is_ok());
        assert!(matches!(failing(io::ErrorKind::PermissionDenied.into()), Err(FolderProblem::Unusable(_))));
    }
}
