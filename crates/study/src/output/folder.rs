//! Which folders may be written to, and writing whole files by rename.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use data::listed;
use kernels::Backend;
use serde::Deserialize;
use tempfile::TempPath;

use super::manifest::fingerprint;
use crate::error::Refusal;
use crate::plan::Plan;
use crate::{Error, FolderError, RunOptions};

pub(super) const MANIFEST: &str = "run.json";
pub(super) const WEIGHTS: &str = "weights.safetensors";
pub(super) const REPORT: &str = "report.html";

/// In the order of removal: first the files that make a folder look finished.
pub(crate) const RESULT_FILES: [&str; 13] = [
    REPORT,
    "summary.csv",
    "probes.csv",
    "metrics.csv",
    "comparisons.csv",
    "reliability.csv",
    "capacity.csv",
    "curves.csv",
    "mdl.csv",
    "assignments.csv",
    "predictions.csv",
    WEIGHTS,
    MANIFEST,
];
const STAGING_PREFIX: &str = ".burnprobe-";

/// A folder that this run may write its results to.
pub(crate) struct Folder {
    pub(super) path: PathBuf,
    pub(super) fingerprint: String,
    /// burnprobe's own files from an earlier run, to be removed once the new ones are ready.
    outdated: Vec<PathBuf>,
}

/// What an earlier run's manifest says of its folder.
#[derive(Deserialize)]
struct Earlier {
    fingerprint: String,
    files: Vec<String>,
}

impl Folder {
    /// Checks that writing to `options.out` is possible and loses nothing. Earlier results stay until the commit.
    pub fn claim(plan: &Plan, backend: Backend, options: &RunOptions) -> Result<Self, Error> {
        let path = options.out.clone();
        let fingerprint = fingerprint(plan, backend);
        match outdated_files(plan, &fingerprint, options) {
            Ok(outdated) => Ok(Self { path, fingerprint, outdated }),
            Err(cause) => Err(FolderError { folder: path, cause }.into()),
        }
    }

    pub(super) fn stage(
        &self,
        name: &'static str,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<Staged, Error> {
        Staged::new(self.path.join(name), write)
    }

    /// Replaces the earlier results. The manifest goes first, so that whatever a kill leaves is recognised next time.
    pub(super) fn commit(&self, manifest: Staged, files: Vec<Staged>) -> Result<(), Error> {
        for path in &self.outdated {
            match fs::remove_file(path) {
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(Error::write(path)(cause)),
                _ => {}
            }
        }
        [manifest].into_iter().chain(files).try_for_each(Staged::publish)
    }
}

fn outdated_files(plan: &Plan, fingerprint: &str, options: &RunOptions) -> Result<Vec<PathBuf>, Refusal> {
    let folder = &options.out;
    fs::create_dir_all(folder).map_err(Refusal::Unusable)?;
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>).map_err(Refusal::Unusable)?;
    let names = entries.iter().map(|entry| entry.file_name().to_string_lossy().into_owned());
    let (leftovers, mut names): (Vec<_>, Vec<_>) = names.partition(|name| name.starts_with(STAGING_PREFIX));
    names.sort();

    let earlier = fs::read(folder.join(MANIFEST)).ok().and_then(|text| serde_json::from_slice::<Earlier>(&text).ok());
    match &earlier {
        Some(earlier) if earlier.fingerprint != fingerprint && !options.overwrite => return Err(Refusal::OtherStudy),
        None if !names.is_empty() && !options.overwrite => return Err(Refusal::NotEmpty(listed(&names))),
        _ => {}
    }

    let inputs: Vec<_> = plan.settings.clone().paths().flat_map(fs::canonicalize).collect();
    let mut outdated = Vec::new();
    for name in RESULT_FILES.into_iter().filter(|name| names.iter().any(|present| present == name)) {
        let is_listed =
            |earlier: &Earlier| [MANIFEST, REPORT].contains(&name) || earlier.files.iter().any(|file| file == name);
        if !earlier.as_ref().is_some_and(is_listed) {
            return Err(Refusal::ForeignFile(name));
        }
        if fs::canonicalize(folder.join(name)).is_ok_and(|path| inputs.contains(&path)) {
            return Err(Refusal::HoldsInput(name));
        }
        outdated.push(folder.join(name));
    }
    // Better to learn now than after the fits that the folder is read-only.
    tempfile::Builder::new().prefix(STAGING_PREFIX).tempfile_in(folder).map_err(Refusal::Unusable)?;
    outdated.extend(leftovers.iter().map(|name| folder.join(name)));
    Ok(outdated)
}

/// A whole file under a temporary name. Dropping it removes it.
pub(super) struct Staged {
    temporary: TempPath,
    destination: PathBuf,
}

impl Staged {
    pub fn new(destination: PathBuf, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<Self, Error> {
        let folder = destination.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let stage = || {
            // `File::create_new` gives the usual permissions, where a temporary file would be private.
            let file =
                tempfile::Builder::new().prefix(STAGING_PREFIX).make_in(folder, |path| fs::File::create_new(path))?;
            let mut out = BufWriter::new(file.as_file());
            write(&mut out)?;
            out.into_inner()?.sync_all()?;
            Ok(file.into_temp_path())
        };
        Ok(Self { temporary: stage().map_err(Error::write(&destination))?, destination })
    }

    pub fn name(&self) -> String {
        self.destination.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn publish(self) -> Result<(), Error> {
        self.temporary.persist(&self.destination).map_err(|failure| Error::write(&self.destination)(failure.error))
    }
}
