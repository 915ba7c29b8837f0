//! Which folders may be written to, by whom, and what is replaced in them.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use data::listed;
use serde::Serialize;

use crate::error::{Error, FolderError, FolderProblem};
use crate::files::{
    ASSIGNMENTS, AUDIT, CONTROL_VECTOR, DIRECTIONS, ERASERS, EXAMPLES, INTERVENTIONS, MANIFEST, REPORT, WEIGHTS,
    is_signed,
};
use crate::lock::{FolderLock, LOCK};
use crate::manifest::Manifest;
use crate::staging::{Staged, is_staging_name, remove, remove_files};
use crate::store::{Identity, Store};
use crate::tables;

/// A folder that this process alone may write its results to.
pub struct Folder {
    /// Where it is.
    pub path: PathBuf,
    /// The study's saved units.
    pub store: Store,
    /// What makes another run the same as this one.
    pub identity: Identity,
    /// The manifest that the folder had, if that is of this very study.
    pub earlier: Option<Manifest>,
    /// The folder's lock.
    pub lock: FolderLock,
    outdated: Outdated,
}

/// What burnprobe wrote for an earlier run. It goes once the new results are ready.
struct Outdated {
    files: Vec<PathBuf>,
    stores: Vec<Store>,
}

impl Folder {
    /// Checks that writing to `path` would lose nothing, the study's `inputs` included. It changes nothing there.
    pub fn check(path: &Path, identity: &Identity, inputs: &[PathBuf], overwrite: bool) -> Result<Store, Error> {
        if path.exists() {
            outdated(path, identity, inputs, overwrite)?;
        }
        Ok(Store::of(path, identity))
    }

    /// Takes the folder. Earlier results stay until the commit.
    pub fn claim(path: &Path, identity: Identity, inputs: &[PathBuf], overwrite: bool) -> Result<Self, Error> {
        // It is checked once so that a folder that is refused gets no lock file, and again so that nothing changes unseen.
        let store = Self::check(path, &identity, inputs, overwrite)?;
        let lock = FolderLock::take(path)?;
        let outdated = outdated(path, &identity, inputs, overwrite)?;
        let earlier = Manifest::read_if_any(path)?.filter(|earlier| earlier.fingerprint == identity.fingerprint);

        remove_files(path, is_staging_name)?;
        remove_files(&store.path, is_staging_name)?;
        Ok(Self { path: path.to_owned(), store, identity, earlier, lock, outdated })
    }

    /// Whether the folder had the tables of this very study when it was claimed.
    pub fn is_finished(&self) -> bool {
        self.earlier.as_ref().is_some_and(|earlier| !earlier.files.is_empty())
    }

    /// Replaces the earlier results. The manifest goes first, so that whatever a kill leaves is recognised next time.
    pub fn commit(&self, manifest: &Manifest<impl Serialize>, files: Vec<Staged>) -> Result<(), Error> {
        // A file that is not listed would outlive its study, and could replace a user's file.
        assert!(files.iter().all(|file| result_files().contains(&&*file.name())), "a result file is not listed");
        let manifest = Staged::new(self.path.join(MANIFEST), |out| manifest.write(out))?;
        self.outdated.files.iter().try_for_each(|path| remove(path))?;
        self.outdated.stores.iter().try_for_each(Store::remove)?;
        [manifest].into_iter().chain(files).try_for_each(Staged::publish)
    }
}

/// Refuses a folder in which `name`, one of the files that are written after a run, is somebody else's.
pub fn refuse_foreign(folder: &Path, name: &'static str) -> Result<(), FolderError> {
    let is_foreign = folder.join(name).exists() && is_signed(folder, name) == Some(false);
    if is_foreign { Err(FolderProblem::ForeignFile(name).at(folder)) } else { Ok(()) }
}

/// Refuses a folder in which writing the report would replace somebody else's file.
pub fn refuse_foreign_report(folder: &Path) -> Result<(), FolderError> {
    [REPORT, AUDIT].into_iter().try_for_each(|name| refuse_foreign(folder, name))
}

/// Every name that a result can have, in the order of removal: first the files that make a folder look finished.
fn result_files() -> Vec<&'static str> {
    let last = [ASSIGNMENTS, EXAMPLES, DIRECTIONS, ERASERS, WEIGHTS, MANIFEST];
    [&[REPORT, AUDIT, INTERVENTIONS][..], tables::FILES, &last].concat()
}

/// What the study's results would replace in `folder`, or else why they may not.
fn outdated(folder: &Path, identity: &Identity, inputs: &[PathBuf], overwrite: bool) -> Result<Outdated, Error> {
    let refuse = |problem: FolderProblem| Error::from(problem.at(folder));
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let entries = entries.map_err(|cause| refuse(FolderProblem::Unusable(cause)))?;
    let mut names: Vec<String> = entries.iter().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.retain(|name| name != LOCK && !is_staging_name(name) && Store::called(folder, name).is_none());
    names.sort();
    let earlier = Manifest::read_if_any(folder)?;
    let store = Store::of(folder, identity);
    let mut other_stores = Store::all(folder).map_err(|cause| refuse(FolderProblem::Unusable(cause)))?;
    other_stores.retain(|other| !other.is_same_study(&store));

    // A study that failed before its first unit leaves nothing worth keeping.
    let is_other = earlier.as_ref().is_some_and(|earlier| earlier.fingerprint != identity.fingerprint);
    if !overwrite && (is_other || other_stores.iter().any(Store::has_units)) {
        let has_interventions = is_signed(folder, INTERVENTIONS) == Some(true);
        return Err(refuse(FolderProblem::OtherStudy { has_interventions }));
    }
    if !overwrite && earlier.is_none() && !names.is_empty() && !store.path.exists() {
        return Err(refuse(FolderProblem::NotEmpty(listed(&names))));
    }

    let inputs: Vec<_> = inputs.iter().flat_map(fs::canonicalize).collect();
    let mut files = Vec::new();
    // No run writes a control vector, but one that was exported here points the way of the study that is replaced.
    if is_other && is_signed(folder, CONTROL_VECTOR) == Some(true) {
        files.push(folder.join(CONTROL_VECTOR));
    }
    for name in result_files().into_iter().filter(|name| names.iter().any(|present| present == name)) {
        let is_listed = |earlier: &Manifest| name == MANIFEST || earlier.files.iter().any(|file| file == name);
        let is_ours = is_signed(folder, name).unwrap_or_else(|| earlier.as_ref().is_some_and(is_listed));
        // No run writes interventions, so only another study removes them, and it puts back those that still hold.
        if name == INTERVENTIONS && !(is_ours && is_other) {
            continue;
        }
        if !is_ours || folder.join(name).is_dir() {
            return Err(refuse(FolderProblem::ForeignFile(name)));
        }
        if fs::canonicalize(folder.join(name)).is_ok_and(|path| inputs.contains(&path)) {
            return Err(refuse(FolderProblem::HoldsInput(name)));
        }
        files.push(folder.join(name));
    }
    Ok(Outdated { files, stores: other_stores })
}
