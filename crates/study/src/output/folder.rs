//! Which folders may be written to, by whom, and what is replaced in them.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use data::listed;
use report::{ReportError, begins_with};
use serde::Deserialize;

use super::provenance::{FittedOn, UnitGroup};
use super::staging::{STAGING_PREFIX, Staged};
use crate::error::Refusal;
use crate::plan::Plan;
use crate::store::{Identity, Store};
use crate::{Error, Shard};

pub(crate) const MANIFEST: &str = "run.json";
pub(crate) const WEIGHTS: &str = "weights.safetensors";
pub(super) const REPORT: &str = "report.html";
pub(super) const AUDIT: &str = "audit.json";
pub(crate) const INTERVENTIONS: &str = report::INTERVENTIONS.0;
pub(crate) const GROUP_SPLITS: &str = "group_splits.csv";

/// Files that can be written at any time after a run, so the manifest does not list them, and how each begins.
const SIGNATURES: [(&str, &str); 3] =
    [(REPORT, "<title>burnprobe report</title>"), (AUDIT, "\"made_by\": \"burnprobe\""), report::INTERVENTIONS];

/// In the order of removal: first the files that make a folder look finished.
const RESULT_FILES: [&str; 22] = [
    REPORT,
    AUDIT,
    INTERVENTIONS,
    "summary.csv",
    "probes.csv",
    "metrics.csv",
    "comparisons.csv",
    "reliability.csv",
    "capacity.csv",
    "curves.csv",
    "mdl.csv",
    GROUP_SPLITS,
    "assignments.csv",
    "predictions.csv",
    "angles.csv",
    "stability.csv",
    "view.csv",
    "erasure.csv",
    super::geometry::DIRECTIONS,
    super::ERASERS,
    WEIGHTS,
    MANIFEST,
];
/// It stays, because a process that had just opened it could not tell that it had been removed.
const LOCK: &str = ".burnprobe.lock";

/// A folder that this process alone may write its results to.
pub(crate) struct Folder {
    pub path: PathBuf,
    pub store: Store,
    pub(super) identity: Identity,
    /// Its manifest, if that is of this very study.
    pub(super) earlier: Option<Earlier>,
    /// Whether it has the tables of this very study.
    pub is_finished: bool,
    /// burnprobe's own files and stores from an earlier run, to be removed once the new results are ready.
    outdated: Vec<PathBuf>,
    _lock: File,
}

/// What an earlier run's manifest says of its folder.
#[derive(Deserialize)]
pub(crate) struct Earlier {
    fingerprint: String,
    files: Vec<String>,
    #[serde(flatten)]
    pub(super) overall: FittedOn,
    #[serde(default)]
    pub(super) fitted_on: Vec<UnitGroup>,
    pub shard: Option<Shard>,
}

impl Earlier {
    /// `None` if there is no manifest of burnprobe's. One of a newer format is an error.
    pub fn read(folder: &Path) -> Result<Option<Self>, Error> {
        match report::read_manifest(folder) {
            Err(error @ ReportError::NewerFormat { .. }) => Err(error.into()),
            other => Ok(other.ok()),
        }
    }
}

impl Folder {
    /// Checks that writing to `path` would lose nothing, and changes nothing there.
    pub fn check(plan: &Plan, identity: &Identity, path: &Path, overwrite: bool) -> Result<Store, Error> {
        if path.exists() {
            outdated(plan, identity, path, overwrite)?;
        }
        Ok(Store::of(path, identity))
    }

    /// Takes the folder and saves the plan in it. Earlier results stay until the commit.
    pub fn claim(plan: &Plan, identity: Identity, path: &Path, overwrite: bool) -> Result<Self, Error> {
        // Once so that a folder that is refused gets no lock file, and again so that nothing changes unseen.
        let store = Self::check(plan, &identity, path, overwrite)?;
        let lock = lock(path).map_err(|refusal| refusal.of(path))?;
        let outdated = outdated(plan, &identity, path, overwrite)?;
        let earlier = Earlier::read(path)?.filter(|earlier| earlier.fingerprint == identity.fingerprint);
        let is_finished = earlier.as_ref().is_some_and(|earlier| !earlier.files.is_empty());

        let entries = [path, &store.path].into_iter().flat_map(fs::read_dir).flatten().flatten();
        let leftovers = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(STAGING_PREFIX));
        leftovers.map(|entry| entry.path()).try_for_each(|path| remove(&path))?;
        store.save_plan(plan, &identity)?;
        Ok(Self { path: path.to_owned(), store, identity, earlier, is_finished, outdated, _lock: lock })
    }

    /// Replaces the earlier results. The manifest goes first, so that whatever a kill leaves is recognised next time.
    pub(super) fn commit(&self, manifest: Staged, files: Vec<Staged>) -> Result<(), Error> {
        // One that is not listed would outlive its study, and could replace a user's file.
        assert!(files.iter().all(|file| RESULT_FILES.contains(&&*file.name())), "a result file is not listed");
        self.outdated.iter().try_for_each(|path| remove(path))?;
        [manifest].into_iter().chain(files).try_for_each(Staged::publish)
    }
}

/// The system lets go of the lock however the process ends. Some cluster file systems have none to give.
pub(crate) fn lock(folder: &Path) -> Result<File, Refusal> {
    fs::create_dir_all(folder).map_err(Refusal::Unusable)?;
    let file = File::options().append(true).create(true).open(folder.join(LOCK)).map_err(Refusal::Unusable)?;
    if let Err(TryLockError::WouldBlock) = file.try_lock() { Err(Refusal::Busy) } else { Ok(file) }
}

/// Whether burnprobe wrote the file, if it is one that has a signature.
fn is_signed(folder: &Path, name: &str) -> Option<bool> {
    SIGNATURES.iter().find(|(own, _)| *own == name).map(|(_, signature)| begins_with(&folder.join(name), signature))
}

pub(crate) fn refuse_foreign(folder: &Path, name: &'static str) -> Result<(), Error> {
    let is_foreign = folder.join(name).exists() && is_signed(folder, name) == Some(false);
    if is_foreign { Err(Refusal::ForeignFile(name).of(folder)) } else { Ok(()) }
}

pub(crate) fn refuse_foreign_report(folder: &Path) -> Result<(), Error> {
    [REPORT, AUDIT].into_iter().try_for_each(|name| refuse_foreign(folder, name))
}

pub(super) fn remove(path: &Path) -> Result<(), Error> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(Error::write(path)(cause)),
        _ => Ok(()),
    }
}

fn outdated(plan: &Plan, identity: &Identity, folder: &Path, overwrite: bool) -> Result<Vec<PathBuf>, Error> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let entries = entries.map_err(|cause| Refusal::Unusable(cause).of(folder))?;
    let mut names: Vec<String> = entries.iter().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.retain(|name| name != LOCK && !name.starts_with(STAGING_PREFIX));
    names.sort();
    let (earlier, own) = (Earlier::read(folder)?, Store::of(folder, identity));
    let mut others = Store::all(folder).map_err(|cause| Refusal::Unusable(cause).of(folder))?;
    names.retain(|name| Store::called(folder, name).is_none());
    others.retain(|store| !store.is_same_study(&own));

    // A study that failed before its first unit leaves nothing worth keeping.
    let is_other = earlier.as_ref().is_some_and(|earlier| earlier.fingerprint != identity.fingerprint);
    if !overwrite && (is_other || others.iter().any(Store::has_units)) {
        return Err(Refusal::OtherStudy(is_signed(folder, INTERVENTIONS) == Some(true)).of(folder));
    }
    if !overwrite && earlier.is_none() && !names.is_empty() && !own.path.exists() {
        return Err(Refusal::NotEmpty(listed(&names)).of(folder));
    }

    let inputs: Vec<_> = plan.settings.clone().paths().flat_map(fs::canonicalize).collect();
    let mut outdated = Vec::new();
    for name in RESULT_FILES.into_iter().filter(|name| names.iter().any(|present| present == name)) {
        let is_listed = |earlier: &Earlier| name == MANIFEST || earlier.files.iter().any(|file| file == name);
        let is_own = is_signed(folder, name).unwrap_or_else(|| earlier.as_ref().is_some_and(is_listed));
        // No run writes interventions, so only another study removes them, and it puts back those that still hold.
        if name == INTERVENTIONS && !(is_own && is_other) {
            continue;
        }
        if !is_own {
            return Err(Refusal::ForeignFile(name).of(folder));
        }
        if fs::canonicalize(folder.join(name)).is_ok_and(|path| inputs.contains(&path)) {
            return Err(Refusal::HoldsInput(name).of(folder));
        }
        outdated.push(folder.join(name));
    }
    Ok(outdated.into_iter().chain(others.into_iter().map(|store| store.path)).collect())
}
