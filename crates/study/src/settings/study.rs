//! A checked study, and the ways to make one.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use data::{InMemory, Reading, read_text};
use results::Manifest;
use results::tables::Target;

use super::check::check;
use super::inputs::stands_for_memory;
use super::rules::distinct;
use super::syntax::{read_composed, read_file};
use super::{Data, List, ProbeSpec, Search, Settings, SplitSource, TargetKind, Task};
use crate::{Error, StudyError};

/// The edition of today's defaults. It rises with each release in which the same study file gives another plan.
pub(crate) const EDITION: u32 = 2;

/// A study whose settings have been checked.
#[derive(Clone, Debug)]
pub struct Study {
    pub(crate) settings: Settings,
    /// The inputs that are in memory, in place of files.
    pub(crate) in_memory: InMemory,
    origin: String,
    /// The edition of the defaults that it is planned under.
    pub(crate) edition: u32,
    /// The settings before the check filled in any default.
    written: Settings,
    /// The run that it repeats, if it was read from a results folder.
    pub(crate) repeated: Option<Arc<Repeated>>,
}

/// A finished run whose study is to be run again.
#[derive(Debug)]
pub(crate) struct Repeated {
    pub manifest: Manifest,
    /// Whether its folder's `study.toml` no longer says what the manifest does.
    pub has_edited_study: bool,
}

/// The inputs of a study that leaves everything else at its default.
#[derive(Debug)]
pub struct Columns {
    /// The activations file.
    pub activations: PathBuf,
    /// The label table.
    pub labels: PathBuf,
    /// The columns of each task. Only a regression or a multilabel task can have several.
    pub tasks: Vec<Vec<String>>,
    /// The column of groups.
    pub group: Option<String>,
    /// The column of types, for control tasks.
    pub types: Option<String>,
    /// What the tasks' labels are.
    pub target: Target,
    /// The column of train, val and test.
    pub split: Option<String>,
    /// These layers are probed. By default, all are.
    pub layers: Option<Vec<String>>,
    /// The column to join on, in place of row order.
    pub id: Option<String>,
    /// How to read the activations.
    pub reading: Reading,
}

impl Columns {
    /// The study of these columns, whose files may be `in_memory`. Errors give `origin` as the source of its settings.
    pub fn into_study(self, in_memory: InMemory, origin: &str) -> Result<Study, Error> {
        let task = |mut columns: Vec<String>| Task {
            label: if columns.len() == 1 { List::One(columns.remove(0)) } else { List::Many(columns) },
            outputs: None,
            name: None,
            type_column: self.types.clone(),
            target: match self.target {
                Target::Classes => TargetKind::Classes,
                Target::Values => TargetKind::Values,
                Target::Multilabel => TargetKind::Multilabel,
                Target::Tree | Target::Depth => TargetKind::Tree,
            },
            balance: false,
            positive: None,
            sentence: None,
            ignore: Default::default(),
        };
        let settings = Settings {
            seed: 0,
            task: self.tasks.into_iter().map(task).collect(),
            data: Data {
                id: self.id,
                layers: self.layers,
                split: self.split.map(SplitSource::Column).unwrap_or_default(),
                ..Data::new(self.activations, self.labels, self.group, self.reading)
            },
            probe: Vec::new(),
            controls: Default::default(),
            evaluate: Default::default(),
            output: Default::default(),
            curves: None,
            mdl: None,
            episodes: None,
            directions: None,
            erasure: None,
            conditional: None,
            monitor: None,
            baseline: Vec::new(),
            transfer: Vec::new(),
        };
        Study::new(settings, in_memory, origin.into(), Path::new(""))
    }
}

impl Study {
    /// Reads and checks a study file. Paths in it are relative to the file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (path, origin) = (path.as_ref(), path.as_ref().display().to_string());
        let (text, _) = read_text(path)?;
        let settings = read_file(&origin, &text)?;
        Self::new(settings, InMemory::default(), origin, path.parent().unwrap_or(Path::new("")))
    }

    /// Checks the `settings`, whose paths are relative to `folder` unless they are `in_memory`.
    fn new(mut settings: Settings, in_memory: InMemory, origin: String, folder: &Path) -> Result<Self, Error> {
        for (key, input) in settings.named_paths().filter(|(_, input)| !in_memory.has(input)) {
            if stands_for_memory(input) {
                let cause = format!("{} stands for what was in memory; name a file in its place", input.display());
                return Err(StudyError::new(&origin, key, cause).into());
            }
            *input = folder.join(&input);
        }
        Self { written: settings.clone(), settings, in_memory, origin, edition: EDITION, repeated: None }.checked()
    }

    /// Checks the `settings` of a finished run, whose paths lead from the working directory.
    pub(crate) fn repeating(
        settings: Settings,
        in_memory: InMemory,
        origin: String,
        run: Repeated,
    ) -> Result<Self, Error> {
        Ok(Self { repeated: Some(Arc::new(run)), ..Self::new(settings, in_memory, origin, Path::new(""))? })
    }

    /// What its file meant under the defaults of an `edition`.
    pub(crate) fn in_edition(&self, edition: u32) -> Result<Self, Error> {
        let mut study = Self { settings: self.written.clone(), edition, ..self.clone() };
        if study.is_first_edition() {
            fill_first_defaults(&mut study.settings);
        }
        study.checked()
    }

    /// Whether it goes on with a folder of the first releases, and so must read and split its inputs as they did.
    pub(crate) fn is_first_edition(&self) -> bool {
        self.edition == 0
    }

    /// Whether the probe at `place` states its own `k`.
    pub(crate) fn gives_k(&self, place: usize) -> bool {
        self.written.probe.get(place).is_some_and(|probe| probe.k.is_some())
    }

    pub(crate) fn error(&self, key: impl Into<String>, cause: impl Into<String>) -> Error {
        StudyError::new(&self.origin, key, cause).into()
    }

    /// Refuses two of `names` that are the same.
    pub(crate) fn require_distinct<'a>(
        &self,
        section: &str,
        names: impl IntoIterator<Item = &'a String>,
    ) -> Result<(), Error> {
        distinct(section, names).map_err(|(key, cause)| self.error(key, cause))
    }

    fn checked(mut self) -> Result<Self, Error> {
        match check(&mut self.settings) {
            Ok(()) => Ok(self),
            Err((key, cause)) => Err(self.error(key, cause)),
        }
    }
}

/// Writes out those defaults of the first releases that have changed since.
fn fill_first_defaults(settings: &mut Settings) {
    settings.controls.permutations.get_or_insert(19);
    settings.data.standardize.get_or_insert(true);
    settings.transfer.iter_mut().for_each(|set| set.check = false);
    if settings.probe.is_empty() {
        settings.probe.push(ProbeSpec::default());
    }
    for probe in &mut settings.probe {
        // An early search kept to the default penalties.
        if *probe.search.get_or_insert(Search::All) == Search::Early && probe.l2.is_none() {
            probe.l2 = probe.kind.defaults().l2;
        }
    }
}

/// A study that a program wrote, so a fault is placed by its key. Paths that are not `in_memory` are relative to `folder`.
pub fn composed_study(toml: &str, folder: &Path, in_memory: InMemory) -> Result<Study, Error> {
    let origin = String::from("the study");
    let settings = read_composed(&origin, toml)?;
    Study::new(settings, in_memory, origin, folder)
}

/// Checks the reading keys of a command that has no study.
pub fn check_reading(reading: &Reading) -> Result<(), Error> {
    Ok(reading.check().map_err(|(key, cause)| StudyError::of_option(key, cause))?)
}
