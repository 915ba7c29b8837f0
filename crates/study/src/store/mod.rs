//! The saved units of one study, and the plan that they need to become tables. Resuming and merging both rest on it.
//!
//! The serde names of [`Plan`], [`Unit`] and all that they hold are part of the results format.

mod sealed;

use std::fs;
use std::path::{Path, PathBuf};

use data::Label;
use report::ReportError;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::error::Refusal;
use crate::output::Staging;
use crate::plan::Plan;
use crate::settings::Probe;
use crate::unit::Unit;
use sealed::Unsealed;
pub(crate) use sealed::{Shelf, Shelved, Span};

const PREFIX: &str = "units-";
const NAMED_DIGITS: usize = 16;
const PLAN: &str = "plan.bin";

/// A unit's input and fold.
pub(crate) type Key = (usize, usize);

/// What a unit is called in messages and in the manifest.
pub(crate) fn unit_label(plan: &Plan, (input, fold): Key) -> String {
    match plan.folds.len() {
        1 => plan.inputs[input].name.clone(),
        _ => format!("{} in fold {fold}", plan.inputs[input].name),
    }
}

/// What makes two runs the same.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Identity {
    /// Of the settings, the inputs' content and the backend.
    pub fingerprint: String,
    pub backend: String,
}

/// A folder, named after the study's fingerprint, inside a results folder.
#[derive(Clone)]
pub(crate) struct Store {
    pub path: PathBuf,
}

impl Store {
    pub fn of(folder: &Path, identity: &Identity) -> Self {
        Self { path: folder.join(format!("{PREFIX}{}", &identity.fingerprint[..NAMED_DIGITS])) }
    }

    /// The one called `name` in `folder`, if that is a store's name.
    pub fn called(folder: &Path, name: &str) -> Option<Self> {
        let digits = name.strip_prefix(PREFIX)?;
        (digits.len() == NAMED_DIGITS && digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
            .then(|| Self { path: folder.join(name) })
    }

    /// Every one in `folder`.
    pub fn all(folder: &Path) -> std::io::Result<Vec<Self>> {
        let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        let mut names: Vec<String> = names.collect::<std::io::Result<_>>()?;
        names.sort();
        Ok(names.iter().filter_map(|name| Self::called(folder, name)).collect())
    }

    pub fn is_same_study(&self, other: &Self) -> bool {
        self.path.file_name() == other.path.file_name()
    }

    pub fn has_units(&self) -> bool {
        fs::read_dir(&self.path)
            .into_iter()
            .flatten()
            .flatten()
            .any(|entry| entry.file_name().to_string_lossy().starts_with("unit-"))
    }

    fn unit_name((input, fold): Key) -> String {
        format!("unit-{input}-{fold}.bin")
    }

    fn seal_key(&self, name: &str) -> String {
        format!("{}/{name}", self.path.file_name().unwrap_or_default().to_string_lossy())
    }

    /// A checksum shows what a power cut did, so these files need not wait for the disk.
    fn write(&self, name: &str, content: &impl Serialize, shelf: &Shelf) -> Result<(), Error> {
        fs::create_dir_all(&self.path).map_err(Error::write(&self.path))?;
        let mut file = Staging::new(self.path.join(name))?;
        let outcome = sealed::write(&mut file, &self.seal_key(name), content, shelf);
        file.close(outcome)?.publish()
    }

    pub fn save(&self, unit: &Unit) -> Result<(), Error> {
        self.write(&Self::unit_name((unit.input, unit.fold)), unit, &unit.shelf)
    }

    /// `None` if it is missing or damaged.
    pub fn load(&self, key: Key) -> Option<Unit> {
        let name = Self::unit_name(key);
        sealed::read(&self.path.join(&name), &self.seal_key(&name)).ok().map(|(unit, shelf)| Unit { shelf, ..unit })
    }

    /// Those of `keys` that are missing or damaged.
    pub fn missing(&self, keys: impl IntoIterator<Item = Key>) -> Vec<Key> {
        keys.into_iter().filter(|&key| self.load(key).is_none()).collect()
    }

    /// Removes these units, so that they are fitted again even if that takes several commands.
    pub fn discard(&self, keys: &[Key]) -> Result<(), Error> {
        let mut files = keys.iter().map(|&key| self.file(key)).filter(|file| file.exists());
        files.try_for_each(|file| fs::remove_file(&file).map_err(Error::write(&file)))
    }

    pub fn is_saved(&self, key: Key) -> bool {
        self.file(key).exists()
    }

    /// Every unit by input and then fold, if all are sound.
    pub fn load_all(&self, plan: &Plan) -> Option<Vec<Unit>> {
        plan.keys().map(|key| self.load(key)).collect()
    }

    pub fn file(&self, key: Key) -> PathBuf {
        self.path.join(Self::unit_name(key))
    }

    /// Saves what another store's [`Self::file`] holds.
    pub fn copy_in(&self, key: Key, source: std::io::Result<impl std::io::Read>) -> Result<(), Error> {
        let mut file = Staging::new(self.file(key))?;
        let outcome = source.and_then(|mut source| std::io::copy(&mut source, &mut file));
        file.close(outcome.map(drop))?.publish()
    }

    /// Control labels and raw values can be most of a plan, and after the fits only `assignments.csv` needs them.
    pub fn save_plan(&self, plan: &Plan, identity: &Identity) -> Result<(), Error> {
        let is_whole = plan.settings.output.assignments;
        let of_task = plan.tasks.iter().map(|task| {
            let sets = task.label_sets.iter().take(if is_whole { usize::MAX } else { 1 });
            (sets.map(|set| &set.labels).collect::<Vec<_>>(), if is_whole { &task.table[..] } else { &[] })
        });
        self.write(PLAN, &(identity, plan, of_task.collect::<Vec<_>>()), &Shelf::default())
    }

    pub fn load_plan(&self) -> Result<(Plan, Identity), Error> {
        type Saved = (Identity, Plan, Vec<(Vec<Vec<Label>>, Vec<f64>)>);
        let file = self.path.join(PLAN);
        let ((identity, mut plan, of_task), _): (Saved, _) =
            sealed::read(&file, &self.seal_key(PLAN)).map_err(|cause| match cause {
                Unsealed::Newer(found) => ReportError::NewerFormat { file: file.clone(), found }.into(),
                Unsealed::Damaged => {
                    Refusal::Lacks(format!("its {PLAN} is missing or damaged; run that shard again")).of(&self.path)
                }
            })?;
        for (task, (sets, table)) in plan.tasks.iter_mut().zip(of_task) {
            task.label_sets.iter_mut().zip(sets).for_each(|(set, labels)| set.labels = labels);
            task.table = table;
        }
        plan.grids = plan.settings.probe.iter().map(Probe::grid).collect();
        Ok((plan, identity))
    }
}
