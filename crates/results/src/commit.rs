//! Putting a run's files in place of a folder's earlier ones, without losing what the user wrote there.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use data::listed;
use serde::Serialize;

use crate::digests::Digests;
use crate::error::Error;
use crate::files::{DIGESTS, INTERVENTIONS, MANIFEST, STUDY, STUDY_SIGNATURE, begins_with, is_labels_name};
use crate::folder::{Folder, file_names, result_files};
use crate::manifest::Manifest;
use crate::staging::{Staged, remove};
use crate::store::Store;

/// This is false in the moment in which a folder has neither its earlier results nor the new ones. A handler of Ctrl-C
/// that ends the process at once should heed it.
pub static MAY_STOP: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| Arc::new(AtomicBool::new(true)));

fn without_stopping<T>(work: impl FnOnce() -> T) -> T {
    MAY_STOP.store(false, Ordering::SeqCst);
    let outcome = work();
    MAY_STOP.store(true, Ordering::SeqCst);
    outcome
}

/// All that a run writes beside its manifest.
pub struct NewFiles {
    /// The tables and the tensors.
    pub results: Vec<Staged>,
    /// The resolved study.
    pub study: Staged,
    /// The copies of label tables, which are named after their content.
    pub labels: Vec<Staged>,
}

impl Folder {
    /// Replaces the earlier results, and returns what the user should know of the folder's other files.
    ///
    /// The manifest is published before the tables, so that whatever a kill leaves is recognised next time.
    pub fn commit(&self, manifest: &Manifest<impl Serialize>, files: NewFiles) -> Result<Vec<String>, Error> {
        let NewFiles { mut results, study, labels } = files;
        // A file that is not listed would outlive its study, and could replace a user's file.
        assert!(results.iter().all(|file| result_files().contains(&&*file.name())), "a result file is not listed");
        let folder = &self.path;
        let earlier = Digests::read(folder).unwrap_or_default();
        let mut outdated = self.outdated.files.clone();
        let mut edited = self.edited_results();
        // The user's own study file stays where it is, and `run.json` records the study all the same.
        let is_ours = earlier.has(STUDY) || begins_with(&folder.join(STUDY), STUDY_SIGNATURE);
        if is_ours || !folder.join(STUDY).exists() {
            let is_edited = if earlier.has(STUDY) { earlier.is_edited(folder, STUDY) } else { is_ours };
            edited.extend(is_edited.then_some(STUDY));
            outdated.push(STUDY);
            results.push(study);
        }
        results.insert(0, Staged::new(folder.join(MANIFEST), |out| manifest.write(out))?);

        let stays = |name: &str| !outdated.contains(&name) && !is_labels_name(name) && folder.join(name).exists();
        let mut digests = earlier.only(stays);
        let mut written = vec![DIGESTS.to_owned()];
        for file in results.iter().chain(&labels) {
            digests.add(file)?;
            written.push(file.name());
        }
        let digests = digests.stage(folder)?;

        labels.into_iter().try_for_each(Staged::publish)?;
        let mut notices = without_stopping(|| {
            let notices = edited.into_iter().map(|name| self.keep_edited(name)).collect::<Result<Vec<_>, _>>()?;
            outdated.iter().try_for_each(|name| remove(&folder.join(name)))?;
            [digests].into_iter().chain(results).try_for_each(Staged::publish).map(|()| notices)
        })?;
        let mut unused = earlier.names().filter(|&name| is_labels_name(name) && !written.iter().any(|new| new == name));
        unused.try_for_each(|name| remove(&folder.join(name)))?;
        self.outdated.stores.iter().try_for_each(Store::remove)?;
        notices.extend(self.outgrown_files(&written));
        Ok(notices)
    }

    /// The earlier results that the user has changed, unless they are to be overwritten.
    fn edited_results(&self) -> Vec<&'static str> {
        let digests = self.predecessor().filter(|_| !self.overwrite);
        let digests = digests.and_then(|manifest| Digests::of_run(&self.path, manifest)).unwrap_or_default();
        self.outdated.files.iter().copied().filter(|name| digests.is_edited(&self.path, name)).collect()
    }

    fn keep_edited(&self, name: &str) -> Result<String, Error> {
        Ok(format!("{name} had been edited, and is kept as {}", self.set_aside(name, "edited")?))
    }

    /// Gives the file called `name` a free name that has `mark` before its extension, and returns that.
    pub fn set_aside(&self, name: &str, mark: &str) -> Result<String, Error> {
        let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
        let mut aside = format!("{stem}.{mark}.{extension}");
        let mut count = 1;
        while self.path.join(&aside).symlink_metadata().is_ok() {
            count += 1;
            aside = format!("{stem}.{mark}-{count}.{extension}");
        }
        let file = self.path.join(&aside);
        fs::rename(self.path.join(name), &file).map_err(Error::write(&file))?;
        Ok(aside)
    }

    /// Names the files that know nothing of a growth. An intervention is of one probe, so it is none of them.
    fn outgrown_files(&self, written: &[String]) -> Option<String> {
        self.grown_from.as_ref()?;
        let mut names = file_names(&self.path).ok()?;
        let is_hidden = |name: &str| name.starts_with('.');
        let is_set_aside =
            |name: &str| Path::new(name).file_stem().is_some_and(|stem| stem.to_string_lossy().contains(".edited"));
        names
            .retain(|name| !written.contains(name) && name != INTERVENTIONS && !is_hidden(name) && !is_set_aside(name));
        (!names.is_empty())
            .then(|| format!("the study has grown, and these files are as they were before that: {}", listed(&names)))
    }
}
