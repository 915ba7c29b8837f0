//! The study that a results folder records, ready to be run again.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use data::{Activations, InMemory, suggestion};
use results::files::{MANIFEST, STUDY};
use results::store::Store;
use results::{Digests, Manifest};

use crate::settings::{EDITION, Repeated, Settings, stands_for_memory};
use crate::{Error, Study, StudyError, plan};

/// The inputs that a user gives in place of those that a folder records.
#[derive(Clone, Debug, Default)]
pub struct GivenInputs {
    /// Each path by its key: `activations`, `labels`, `task.NAME.outputs`, `baseline.NAME.activations`, and so on for a
    /// transfer set.
    pub paths: BTreeMap<String, PathBuf>,
    /// What those paths stand for that are no files.
    pub in_memory: InMemory,
}

/// The results folder that `path` means, if it is a folder or a manifest.
pub fn recorded_folder(path: &Path) -> Option<&Path> {
    match path.parent().filter(|_| path.ends_with(MANIFEST)) {
        Some(folder) if folder.as_os_str().is_empty() => Some(Path::new(".")),
        Some(folder) => Some(folder),
        None => path.is_dir().then_some(path),
    }
}

/// Reads a study file, or the study that a results folder records. Only a folder can be `given` its inputs.
pub fn open_study(path: &Path, given: &GivenInputs) -> Result<Study, Error> {
    match (recorded_folder(path), given.paths.keys().next()) {
        (Some(folder), _) => Recorded::read(folder, given)?.into_study(),
        (None, Some(key)) => Err(about_input(key, "goes with a results folder; a study file names its own inputs")),
        (None, None) => Study::open(path),
    }
}

/// An error about the option that gives the input called `key`.
fn about_input(key: &str, cause: &str) -> Error {
    match key {
        "activations" | "labels" => StudyError::of_option(key, cause).into(),
        _ => StudyError::of_option("inputs", format!("{key} {cause}")).into(),
    }
}

/// What a folder records of its study.
pub(super) struct Recorded<'a> {
    folder: &'a Path,
    in_memory: InMemory,
    manifest: Manifest,
    /// Its paths lead from the working directory to where each input is now.
    settings: Settings,
    /// The inputs that were neither found nor given.
    pub absent: Vec<Absent>,
}

/// An input that a folder's study needs.
pub(super) struct Absent {
    /// Whether the folder says where its file should be.
    pub is_lost: bool,
    pub error: Error,
}

impl<'a> Recorded<'a> {
    pub fn read(folder: &'a Path, given: &GivenInputs) -> Result<Self, Error> {
        let manifest = Manifest::read(folder)?;
        let mut settings: Settings = Manifest::read_settings(folder)?;
        let keys: Vec<String> = settings.named_paths().map(|(key, _)| key).collect();
        if let Some(key) = given.paths.keys().find(|key| !keys.contains(key)) {
            let cause = format!("the study has no input {key:?}; {}", suggestion(key, &keys));
            return Err(StudyError::of_option("inputs", cause).into());
        }
        let mut absent = Vec::new();
        for (key, path) in settings.named_paths() {
            match given.paths.get(&key).cloned().map_or_else(|| locate(folder, &manifest, &key, path), Ok) {
                Ok(found) => *path = found,
                Err(input) => absent.push(input),
            }
        }
        Ok(Self { folder, in_memory: given.in_memory.clone(), manifest, settings, absent })
    }

    pub fn into_study(self) -> Result<Study, Error> {
        let Self { folder, in_memory, manifest, settings, absent } = self;
        if let Some(input) = absent.into_iter().next() {
            return Err(input.error);
        }
        let edition = manifest.edition.or_else(|| edition_of_plan(folder, &manifest)).unwrap_or(EDITION);
        let has_edited_study =
            Digests::of_run(folder, &manifest).is_some_and(|digests| digests.is_edited(folder, STUDY));
        let origin = folder.join(MANIFEST).display().to_string();
        Study::repeating(settings, in_memory, origin, Repeated { manifest, has_edited_study })?.in_edition(edition)
    }
}

/// Earlier releases recorded the edition of their defaults only in the plan.
fn edition_of_plan(folder: &Path, manifest: &Manifest) -> Option<u32> {
    let store = Store::all(folder).ok()?.into_iter().find(|store| store.is_of(&manifest.fingerprint))?;
    Some(plan::load(&store).ok()?.0.edition)
}

/// Where the input called `key` is now, which the run knew as `written`.
///
/// It lies beside the folder as it did if both have moved together, and where it was if the folder has moved alone.
fn locate(folder: &Path, manifest: &Manifest, key: &str, written: &Path) -> Result<PathBuf, Absent> {
    let beside = manifest.locations.get(key).map(|location| folder.join(location));
    let was_file = beside.is_some() || !(manifest.has_digests() || stands_for_memory(written));
    let is_there = |path: &&Path| path.exists() || Activations::open(path).is_ok();
    if let Some(found) = beside.as_deref().into_iter().chain([written]).filter(|_| was_file).find(is_there) {
        return Ok(found.into());
    }
    let cause = match &beside {
        Some(path) => format!("is needed, as {} is no longer there", path.display()),
        None if was_file => {
            format!("is needed, as an earlier release recorded only {}, which is not here", written.display())
        }
        None => format!("is needed, as {} has no copy of what was in memory", folder.display()),
    };
    Err(Absent { is_lost: beside.is_some(), error: about_input(key, &cause) })
}
