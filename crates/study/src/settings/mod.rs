//! The keys of a study file and their defaults, before any check.

mod check;
mod forms;
mod geometry;
mod probe;
mod study;
mod syntax;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub(crate) use self::geometry::{Directions, Erasure};
use data::{Axis, Bits, Decimal, Pool, Reading};
pub(crate) use forms::{Cell, Cells, List, SplitSource};
pub(crate) use probe::{Kind, Probe};
use serde::{Deserialize, Serialize};
pub use study::{Columns, Study, check_flags, composed_study};

/// The JSON Schema of these keys. A test keeps the two alike.
pub const SCHEMA: &str = include_str!("study.schema.json");

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    #[serde(default)]
    pub seed: u64,
    pub data: Data,
    pub task: Vec<Task>,
    #[serde(default)]
    pub probe: Vec<Probe>,
    #[serde(default)]
    pub controls: Controls,
    #[serde(default)]
    pub evaluate: Evaluate,
    #[serde(default)]
    pub output: Output,
    pub curves: Option<Curves>,
    pub mdl: Option<Mdl>,
    // Left out when absent, so that the fingerprint of a study without them is the same in every release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub directions: Option<Directions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub erasure: Option<Erasure>,
    #[serde(default)]
    pub baseline: Vec<Baseline>,
    #[serde(default)]
    pub transfer: Vec<Transfer>,
}

impl Settings {
    /// The metric that validation chooses by, unless that is the loss.
    pub fn criterion(&self) -> Option<analysis::Metric> {
        analysis::Metric::all().find(|metric| metric.name() == self.evaluate.select)
    }

    pub fn has_geometry(&self) -> bool {
        self.directions.is_some() || self.erasure.is_some()
    }

    /// Every input file that the study names.
    pub fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let baselines = self.baseline.iter_mut().map(|baseline| &mut baseline.activations);
        let transfers = self.transfer.iter_mut().flat_map(|set| [&mut set.activations, &mut set.labels]);
        [&mut self.data.activations, &mut self.data.labels].into_iter().chain(baselines.chain(transfers).flatten())
    }
}

/// Columns, each with the cells that keep a row.
pub(crate) type Conditions = BTreeMap<String, Cells>;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Data {
    pub activations: PathBuf,
    pub labels: PathBuf,
    pub layers: Option<Vec<String>>,
    pub group: Option<String>,
    #[serde(default)]
    pub split: SplitSource,
    pub stratify: Option<String>,
    #[serde(default, rename = "where")]
    pub conditions: Conditions,
    #[serde(default = "empty_cell")]
    pub missing: Cells,
    #[serde(default = "yes")]
    pub standardize: bool,
    pub axes: Option<Vec<Axis>>,
    pub pool: Option<Pool>,
    pub mask: Option<String>,
    pub bits: Option<Bits>,
    /// The column to join on, and the tensor that it meets if that has another name.
    pub id: Option<String>,
    pub ids: Option<String>,
    pub decimal: Option<Decimal>,
}

impl Data {
    pub fn new(activations: PathBuf, labels: PathBuf, group: Option<String>, reading: Reading) -> Self {
        let Reading { axes, pool, mask, bits, ids } = reading;
        let (split, conditions, missing) = (SplitSource::default(), Conditions::new(), empty_cell());
        Self {
            activations,
            labels,
            layers: None,
            group,
            split,
            stratify: None,
            conditions,
            missing,
            standardize: yes(),
            axes,
            pool,
            mask,
            bits,
            id: None,
            ids,
            decimal: None,
        }
    }

    pub fn reading(&self) -> Reading {
        let ids = self.id.as_ref().map(|id| self.ids.as_ref().unwrap_or(id).clone());
        Reading { axes: self.axes.clone(), pool: self.pool, mask: self.mask.clone(), bits: self.bits, ids }
    }
}

impl Baseline {
    pub fn reading(&self, data: &Data) -> Reading {
        let own =
            Reading { axes: self.axes.clone(), pool: self.pool, mask: self.mask.clone(), bits: self.bits, ids: None };
        own.or(Reading { ids: None, ..data.reading() })
    }
}

impl Transfer {
    /// The column to join on. An empty one turns off that of `[data]`.
    pub fn id<'a>(&'a self, data: &'a Data) -> Option<&'a String> {
        self.id.as_ref().or(data.id.as_ref()).filter(|id| !id.is_empty())
    }

    pub fn reading(&self, data: &Data) -> Reading {
        let inherited = data.ids.as_ref().filter(|_| self.id.is_none());
        let ids = self.id(data).map(|id| self.ids.as_ref().or(inherited).unwrap_or(id).clone());
        let own = Reading { axes: self.axes.clone(), pool: self.pool, mask: self.mask.clone(), bits: self.bits, ids };
        own.or(Reading { ids: None, ..data.reading() })
    }
}

fn empty_cell() -> Cells {
    Cells(vec![String::new()])
}

fn yes() -> bool {
    true
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Task {
    pub label: List<String>,
    pub name: Option<String>,
    #[serde(rename = "type")]
    pub type_column: Option<String>,
    #[serde(default)]
    pub target: TargetKind,
    #[serde(default)]
    pub balance: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub positive: Option<Cell>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum TargetKind {
    #[default]
    Classes,
    Values,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Controls {
    pub tasks: u64,
    pub permutations: u64,
    pub permute: Permute,
}

impl Default for Controls {
    fn default() -> Self {
        Self { tasks: 5, permutations: 19, permute: Permute::Auto }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Permute {
    Auto,
    Rows,
    Within,
    Groups,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Evaluate {
    /// "loss" or a metric.
    pub select: String,
    pub test: TestMode,
    pub bootstrap: u64,
}

impl Default for Evaluate {
    fn default() -> Self {
        Self { select: "loss".into(), test: TestMode::Layers, bootstrap: 1000 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum TestMode {
    Layers,
    Selected,
    None,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Output {
    pub weights: Weights,
    pub assignments: bool,
    pub predictions: bool,
    pub report: bool,
}

impl Default for Output {
    fn default() -> Self {
        Self { weights: Weights::Chosen, assignments: false, predictions: false, report: true }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Weights {
    Chosen,
    All,
    None,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Curves {
    /// By default, they follow from the number of training rows.
    pub sizes: Option<List<usize>>,
    pub repeats: u64,
}

impl Default for Curves {
    fn default() -> Self {
        Self { sizes: None, repeats: 3 }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Mdl {
    pub fractions: Vec<f64>,
}

impl Default for Mdl {
    fn default() -> Self {
        Self { fractions: vec![0.001, 0.002, 0.004, 0.008, 0.016, 0.032, 0.0625, 0.125, 0.25, 0.5, 1.0] }
    }
}

/// It has exactly one of the keys from `numbers` to `random_subspace`.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Baseline {
    pub name: String,
    pub numbers: Option<List<String>>,
    pub categories: Option<List<String>>,
    pub words: Option<String>,
    pub activations: Option<PathBuf>,
    pub random_subspace: Option<List<usize>>,
    pub layers: Option<Vec<String>>,
    pub axes: Option<Vec<Axis>>,
    pub pool: Option<Pool>,
    pub mask: Option<String>,
    pub bits: Option<Bits>,
}

/// Files, `group`, `missing` and the keys that say how to read them default to those of `[data]`.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Transfer {
    pub name: String,
    pub activations: Option<PathBuf>,
    pub labels: Option<PathBuf>,
    pub layers: Option<Vec<String>>,
    pub group: Option<String>,
    pub split: Option<String>,
    #[serde(default, rename = "where")]
    pub conditions: Conditions,
    pub missing: Option<Cells>,
    #[serde(default)]
    pub recenter: bool,
    pub axes: Option<Vec<Axis>>,
    pub pool: Option<Pool>,
    pub mask: Option<String>,
    pub bits: Option<Bits>,
    pub id: Option<String>,
    pub ids: Option<String>,
    pub decimal: Option<Decimal>,
}
