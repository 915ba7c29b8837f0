//! Which folders may be written to, by whom, and what is replaced in them.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use data::listed;

use crate::digests::Digests;
use crate::error::{Error, FolderError, FolderProblem};
use crate::files::{
    ASSIGNMENTS, AUDIT, CONTROL_VECTOR, DIGESTS, DIRECTIONS, ERASERS, EXAMPLES, INTERVENTIONS, MANIFEST, REPORT,
    WEIGHTS, is_signed,
};
use crate::lock::{FolderLock, LOCK};
use crate::manifest::Manifest;
use crate::staging::{is_staging_name, remove_files};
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
    /// The manifest that the folder had, if this study adds layers or baselines to that one's.
    pub grown_from: Option<Manifest>,
    /// The folder's lock.
    pub lock: FolderLock,
    pub(crate) overwrite: bool,
    pub(crate) outdated: Outdated,
}

/// What burnprobe wrote for an earlier run. It goes once the new results are ready.
pub(crate) struct Outdated {
    pub files: Vec<&'static str>,
    pub stores: Vec<Store>,
}

/// A study that asks for a folder.
pub struct Claim<'a> {
    /// What makes another run the same as its own.
    pub identity: &'a Identity,
    /// The files that it reads.
    pub inputs: &'a [PathBuf],
    /// How it stands to the folder's other studies.
    pub kin: &'a Kin,
    /// Whether it may replace those.
    pub overwrite: bool,
}

/// How a study stands to the others that have stores in a folder.
#[derive(Default)]
pub struct Kin {
    /// It has all the layers and baselines of these, and differs in nothing else, so it takes their place.
    pub parts: Vec<Store>,
    /// These are other growths of the same study, which were stopped. They stay, and can still be finished.
    pub siblings: Vec<Store>,
    /// What differs from the folder's study, if that is none of the parts.
    pub differences: Vec<String>,
}

impl Kin {
    fn has_part(&self, manifest: &Manifest) -> bool {
        self.parts.iter().any(|part| part.is_of(&manifest.fingerprint))
    }
}

impl Folder {
    /// Checks that writing to `path` would lose nothing, the study's inputs included. It changes nothing there.
    pub fn check(path: &Path, claim: &Claim) -> Result<Store, Error> {
        if path.exists() {
            outdated(path, claim)?;
        }
        Ok(Store::of(path, claim.identity))
    }

    /// Takes the folder. Earlier results stay until the commit.
    pub fn claim(path: &Path, claim: &Claim) -> Result<Self, Error> {
        // It is checked once so that a folder that is refused gets no lock file, and again so that nothing changes unseen.
        let store = Self::check(path, claim)?;
        let lock = FolderLock::take(path)?;
        let outdated = outdated(path, claim)?;
        let identity = claim.identity.clone();
        let mut earlier = Manifest::read_if_any(path)?;
        let grown_from = earlier.take_if(|earlier| claim.kin.has_part(earlier));
        let earlier = earlier.filter(|earlier| earlier.fingerprint == identity.fingerprint);

        remove_files(path, is_staging_name)?;
        remove_files(&store.path, is_staging_name)?;
        let overwrite = claim.overwrite;
        Ok(Self { path: path.to_owned(), store, identity, earlier, grown_from, lock, overwrite, outdated })
    }

    /// The manifest that the folder had, if that is of this study or of one that it has grown from.
    pub fn predecessor(&self) -> Option<&Manifest> {
        self.earlier.as_ref().or(self.grown_from.as_ref())
    }

    /// Whether the folder had the tables of such a study when it was claimed.
    pub fn is_finished(&self) -> bool {
        self.predecessor().is_some_and(|manifest| !manifest.files.is_empty())
    }

    /// Whether a growth replaces a report, which must then be made again even if the study asks for none.
    pub fn outgrows_report(&self) -> bool {
        self.grown_from.is_some() && self.outdated.files.contains(&REPORT)
    }
}

/// The names in `folder` in order, but for its lock, its stores and the files that are being written.
pub fn file_names(folder: &Path) -> io::Result<Vec<String>> {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names: Vec<String> = names.collect::<io::Result<_>>()?;
    names.retain(|name| name != LOCK && !is_staging_name(name) && Store::called(folder, name).is_none());
    names.sort();
    Ok(names)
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
pub(crate) fn result_files() -> Vec<&'static str> {
    let last = [ASSIGNMENTS, EXAMPLES, DIRECTIONS, ERASERS, WEIGHTS, MANIFEST];
    [&[REPORT, AUDIT, INTERVENTIONS][..], tables::FILES, &last].concat()
}

/// What the study's results would replace in `folder`, or else why they may not.
fn outdated(folder: &Path, claim: &Claim) -> Result<Outdated, Error> {
    let Claim { identity, inputs, kin, overwrite } = *claim;
    let refuse = |problem: FolderProblem| Error::from(problem.at(folder));
    let names = file_names(folder).map_err(|cause| refuse(FolderProblem::Unusable(cause)))?;
    let earlier = Manifest::read_if_any(folder)?;
    let store = Store::of(folder, identity);
    let is_among = |stores: &[Store], store: &Store| stores.iter().any(|other| other.is_same_study(store));
    let mut other_stores = Store::all(folder).map_err(|cause| refuse(FolderProblem::Unusable(cause)))?;
    other_stores.retain(|other| !other.is_same_study(&store) && (overwrite || !is_among(&kin.siblings, other)));

    // A study that failed before its first unit leaves nothing worth keeping.
    let is_other =
        earlier.as_ref().is_some_and(|earlier| earlier.fingerprint != identity.fingerprint && !kin.has_part(earlier));
    let has_other_units = other_stores.iter().any(|other| other.has_units() && !is_among(&kin.parts, other));
    if !overwrite && (is_other || has_other_units) {
        let has_interventions = is_signed(folder, INTERVENTIONS) == Some(true);
        return Err(refuse(FolderProblem::OtherStudy { has_interventions, differences: kin.differences.clone() }));
    }
    if !overwrite && earlier.is_none() && !names.is_empty() && !store.path.exists() && kin.parts.is_empty() {
        return Err(refuse(FolderProblem::NotEmpty(listed(&names))));
    }
    let has_digests = earlier.as_ref().is_some_and(Manifest::has_digests) || Digests::read(folder).is_some();
    if folder.join(DIGESTS).exists() && !has_digests {
        return Err(refuse(FolderProblem::ForeignFile(DIGESTS)));
    }

    let inputs: Vec<_> = inputs.iter().flat_map(fs::canonicalize).collect();
    let mut files = Vec::new();
    // No run writes a control vector, but one that was exported here points the way of the study that is replaced.
    if is_other && is_signed(folder, CONTROL_VECTOR) == Some(true) {
        files.push(CONTROL_VECTOR);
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
        files.push(name);
    }
    Ok(Outdated { files, stores: other_stores })
}
