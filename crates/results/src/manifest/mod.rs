//! `run.json`: what was run, on what, and where. Times and machine details appear in no other data file.

mod provenance;
mod study;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use data::{Part, Scheme};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use provenance::{FittedOn, UnitGroup, Versions};
pub use study::{Episodes, RecordedStudy, SplitSource, TestMode};

use crate::error::{ReadError, unreadable};
use crate::files::{MANIFEST, NEWEST_FORMAT_VERSION};
use crate::shard::Shard;
use crate::warning::WarningKind;

/// The `layer` of the row that takes each fold's own choice, where the folds choose different layers.
pub const PER_FOLD: &str = "per-fold";

/// The manifest. A run writes it with the whole of its settings for `S`, and a reader takes those that it needs.
///
/// Earlier releases lack the fields that have a default, and [`crate::migrate`] makes up for those.
#[derive(Debug, Deserialize, Serialize)]
pub struct Manifest<S = RecordedStudy> {
    /// The layout of the folder.
    pub format_version: u32,
    /// A digest of the settings, the inputs' content, the split, the backend and the kernels.
    pub fingerprint: String,
    /// The tables and tensor files that the run wrote. A shard that leaves units to others has none.
    pub files: Vec<String>,
    /// The settings, with their defaults filled in.
    pub study: S,
    /// The edition of the defaults that the study was planned under.
    #[serde(default)]
    pub edition: Option<u32>,
    /// The fingerprints of the smaller studies that the folder has had.
    #[serde(default)]
    pub grown_from: Vec<String>,
    /// Where each input that is a file lies, as seen from the folder.
    #[serde(default)]
    pub locations: BTreeMap<String, String>,
    /// What identifies the content of each input.
    pub inputs: Inputs,
    /// The model and the pooling, if `extract` made the activations.
    #[serde(default)]
    pub extraction: Option<BTreeMap<String, String>>,
    /// The number of folds in each repeat, which is 1 without cross-validation.
    pub folds: usize,
    /// How often the split was drawn, if more than once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeats: Option<usize>,
    /// The number of rows on each side of the first fold.
    pub rows: ByPart<usize>,
    /// The column of extracted texts that stood in for a group column, if one did.
    #[serde(default)]
    pub grouped_by: Option<String>,
    /// Whether validation rows were drawn from the training side of a given split.
    #[serde(default)]
    pub has_drawn_validation: Option<bool>,
    /// Each task, by its name.
    pub tasks: BTreeMap<String, TaskRecord>,
    /// What each baseline's rows in the tables stand for.
    #[serde(default)]
    pub baselines: Option<Vec<BaselineInput>>,
    /// The number of fits.
    pub probes: usize,
    /// The backend that fitted them.
    pub backend: String,
    /// The kernels that did their arithmetic.
    #[serde(default)]
    pub kernels: String,
    /// The devices and releases of all units together.
    #[serde(flatten)]
    pub overall: FittedOn,
    /// The units of each device and release.
    #[serde(default)]
    pub fitted_on: Vec<UnitGroup>,
    /// The release that made the tables.
    #[serde(default)]
    pub written_by: Option<String>,
    /// The part of the study that the last command ran, if not all of it.
    pub shard: Option<Shard>,
    /// The last command's memory budget, in bytes.
    pub memory: Option<usize>,
    /// The last command's threads.
    pub threads: usize,
    /// The seconds that the last command spent in each phase.
    pub timings: BTreeMap<String, f64>,
    /// The solver's counts for the last command. They are for people, and differ between releases.
    pub solver: Value,
    /// The message of each warning.
    pub warnings: Vec<String>,
    /// The kind of each of those.
    #[serde(default)]
    pub warning_kinds: Option<Vec<WarningKind>>,
}

impl Manifest {
    /// Reads a folder's manifest, unless a later release wrote it.
    pub fn read(folder: &Path) -> Result<Self, ReadError> {
        #[derive(Deserialize)]
        struct Versioned {
            format_version: u32,
        }
        let file = folder.join(MANIFEST);
        let text = std::fs::read(&file).map_err(unreadable(&file))?;
        let Versioned { format_version } = serde_json::from_slice(&text).map_err(unreadable(&file))?;
        if format_version > NEWEST_FORMAT_VERSION {
            return Err(ReadError::NewerFormat { file, found: format_version });
        }
        let manifest: Self = serde_json::from_slice(&text).map_err(unreadable(&file))?;
        // Earlier releases recorded a local model's whole path.
        Ok(Self { extraction: manifest.extraction.map(data::without_local_path), ..manifest })
    }

    /// As [`Self::read`], but `None` if the folder has no manifest of burnprobe's.
    pub fn read_if_any(folder: &Path) -> Result<Option<Self>, ReadError> {
        match Self::read(folder) {
            Err(error @ ReadError::NewerFormat { .. }) => Err(error),
            other => Ok(other.ok()),
        }
    }

    /// The whole of the settings in a folder's manifest.
    pub fn read_settings<S: DeserializeOwned>(folder: &Path) -> Result<S, ReadError> {
        #[derive(Deserialize)]
        struct Settings<S> {
            study: S,
        }
        let file = folder.join(MANIFEST);
        let text = std::fs::read(&file).map_err(unreadable(&file))?;
        serde_json::from_slice(&text).map(|Settings { study }| study).map_err(unreadable(&file))
    }

    /// Whether its release recorded the digests of the files. Those came together with `edition`.
    pub fn has_digests(&self) -> bool {
        self.edition.is_some()
    }

    /// The task called `name`. `folder` is the one that the manifest was read from.
    pub fn task(&self, folder: &Path, name: &str) -> Result<&TaskRecord, ReadError> {
        self.tasks.get(name).ok_or_else(|| unreadable(&folder.join(MANIFEST))(format!("it has no task {name:?}")))
    }
}

impl<S: Serialize> Manifest<S> {
    /// Writes the manifest with its keys in alphabetical order.
    pub(crate) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        serde_json::to_writer_pretty(&mut *out, &serde_json::to_value(self)?)?;
        writeln!(out)
    }
}

/// Something for each side of a split.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[allow(missing_docs, reason = "the fields are the sides")]
pub struct ByPart<T> {
    pub train: T,
    pub val: T,
    pub test: T,
}

impl<T> ByPart<T> {
    /// Takes `value` of each side.
    pub fn new(value: impl Fn(Part) -> T) -> Self {
        Self { train: value(Part::Train), val: value(Part::Val), test: value(Part::Test) }
    }
}

/// What a task's labels and outputs stand for.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct TaskRecord {
    /// The columns of the label table that it reads.
    pub columns: Vec<String>,
    /// The classes in the order of the outputs. Other targets have none.
    pub classes: Vec<String>,
    /// The labels of a multilabel task, in the order of the outputs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// Whether the label table had types and called the labels text.
    #[serde(default)]
    pub typed_text: bool,
    /// The rows of each class in the first fold.
    pub class_counts: ByPart<Vec<usize>>,
    /// How the labels were permuted, if they were.
    pub permutation: Option<Permutation>,
    /// What its types have to do with its labels, if it has control tasks.
    #[serde(default)]
    pub type_role: Option<TypeRole>,
}

impl TaskRecord {
    /// The classes, the tags, or the columns of a regression.
    pub fn outputs(&self) -> &[String] {
        [&self.classes, &self.tags].into_iter().find(|names| !names.is_empty()).unwrap_or(&self.columns)
    }
}

/// Whether remembering each type's labels could explain a score. Saved plans have this too.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TypeRole {
    /// It could, since types recur and predict the labels.
    Predictive,
    /// Types recur, but predict the labels no better than chance.
    Unrelated,
    /// Hardly any test row has a type of the training rows, as with row numbers.
    Unseen,
}

/// How a task's labels were permuted. Saved plans have this too.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Permutation {
    /// What a permutation exchanges.
    pub scheme: Scheme,
    /// The share of labels that a permutation changed, averaged over the permutations.
    pub share_changed: f64,
    /// This is false if rows were shuffled across groups, which makes chance look narrower than it is.
    pub respects_groups: bool,
    /// If the split is repeated, labels stay on their sides in so many of the first repeats, which give the p-values.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeats: Option<usize>,
}

/// One set of features of a `[[baseline]]`, which has rows in the tables as a layer does. Saved plans have this too.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct BaselineInput {
    /// The `name` of its `[[baseline]]`.
    pub baseline: String,
    /// That name, with the layer and the size if the baseline has several, such as `random/layer_2/8`.
    pub name: String,
    /// What it shares with the same baseline's inputs for other layers, such as `random/8`.
    pub series: String,
    /// The one layer that it is compared with, unless it is compared with all.
    pub counterpart: Option<String>,
}

impl BaselineInput {
    /// Tells a baseline's `name` or `series` from a layer's.
    pub fn marked(name: &str) -> String {
        format!("baseline:{name}")
    }

    /// Its `layer` in the tables.
    pub fn layer(&self) -> String {
        Self::marked(&self.name)
    }

    /// What pools its series over the layers that the folds chose, unless it is compared with all layers.
    pub fn per_fold(&self) -> Option<Self> {
        let counterpart = self.counterpart.as_ref().map(|_| PER_FOLD.to_owned())?;
        Some(Self { name: format!("{}/{PER_FOLD}", self.series), counterpart: Some(counterpart), ..self.clone() })
    }
}

/// What identifies the content of a study's inputs.
#[derive(Debug, Deserialize, Serialize)]
pub struct Inputs {
    /// The study's layers, in order of depth.
    pub layers: Vec<LayerDigest>,
    /// The label table.
    pub labels: TableDigest,
    /// The baselines that are made from activations.
    pub baselines: Vec<LayerDigest>,
    /// The transfer sets.
    pub transfers: Vec<TransferDigest>,
}

/// What identifies a stored layer, wherever it lies. Saved plans have this too.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct LayerDigest {
    /// Its `layer` in the tables.
    pub name: String,
    /// Its rows and features.
    pub shape: [usize; 2],
    /// The type that its values are stored in.
    #[serde(rename = "type")]
    pub type_name: String,
    /// A digest of its values.
    pub digest: String,
}

/// What identifies a label table.
#[derive(Debug, Deserialize, Serialize)]
pub struct TableDigest {
    /// A digest of its cells.
    pub digest: String,
}

/// What identifies a transfer set.
#[derive(Debug, Deserialize, Serialize)]
pub struct TransferDigest {
    /// Its `dataset` in the tables.
    pub name: String,
    /// The number of its rows.
    pub rows: usize,
    /// Its layers.
    pub layers: Vec<LayerDigest>,
    /// Its label table.
    pub labels: TableDigest,
}
