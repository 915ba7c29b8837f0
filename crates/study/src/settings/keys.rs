//! The keys of a study file and their defaults, before any check. The fields' comments are the schema's descriptions.

use std::collections::BTreeMap;
use std::path::PathBuf;

use analysis::Metric;
use data::{Axis, Bits, Combine, Decimal, Normalize, Pool, Reading};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::ranges::{self, within};
use super::{
    Cell, Cells, Conditional, Curves, Directions, Episodes, Erasure, List, Mdl, Monitor, ProbeSpec, SplitSource,
};

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    /// Fixes every random draw.
    #[serde(default)]
    pub seed: u64,
    /// The inputs and the split. Paths are relative to this file.
    pub data: Data,
    /// What to decode.
    #[schemars(length(min = 1))]
    pub task: Vec<Task>,
    /// By default, one linear probe, or for trees a structural and a depth probe. Lists form a grid, from which validation chooses.
    #[serde(default)]
    pub probe: Vec<ProbeSpec>,
    /// Labels that mean nothing, to compare with.
    #[serde(default)]
    pub controls: Controls,
    /// Choosing and scoring.
    #[serde(default)]
    pub evaluate: Evaluate,
    /// What to save.
    #[serde(default)]
    pub output: Output,
    /// Switches on learning curves.
    pub curves: Option<Curves>,
    /// Switches on online code length.
    pub mdl: Option<Mdl>,
    /// Switches on few-shot episodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub episodes: Option<Episodes>,
    /// Switches on directions and their stability.
    pub directions: Option<Directions>,
    /// Switches on erasers and their audit.
    pub erasure: Option<Erasure>,
    /// Switches on a threshold for each probe of two classes.
    pub monitor: Option<Monitor>,
    /// Switches on the information that each layer has beyond another.
    pub conditional: Option<Conditional>,
    /// Features that stand in for a layer.
    #[serde(default)]
    pub baseline: Vec<Baseline>,
    /// Other rows to score the chosen probes on. Files and reading keys default to those of data.
    #[serde(default)]
    pub transfer: Vec<Transfer>,
}

impl Settings {
    /// The metric that validation chooses by, unless that is the loss.
    pub fn criterion(&self) -> Option<Metric> {
        Metric::all().find(|metric| metric.name() == self.evaluate.select)
    }

    /// Whether some probe is a k-NN probe.
    pub fn has_knn(&self) -> bool {
        self.probe.iter().any(|probe| probe.kind == train::Kind::Knn)
    }

    /// Whether some probe reads every token.
    pub fn reads_tokens(&self) -> bool {
        self.probe.iter().any(|probe| probe.kind.reads_tokens())
    }

    /// Whether `[monitor]` takes its thresholds from the transfer set called `name`.
    pub fn is_benign(&self, name: &str) -> bool {
        self.monitor.as_ref().is_some_and(|monitor| monitor.benign.as_deref() == Some(name))
    }

    pub fn has_geometry(&self) -> bool {
        self.directions.is_some() || self.erasure.is_some()
    }
}

/// Columns, each with the cells that keep a row.
pub(crate) type Conditions = BTreeMap<String, Cells>;

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Data {
    /// A file, a folder, or a pattern with {layer}, {shard} or {id}.
    pub activations: PathBuf,
    /// A table with one row for each row of activations.
    pub labels: PathBuf,
    /// Layer names. By default all, in natural order.
    pub layers: Option<Vec<String>>,
    /// Further layers, each made of the listed ones side by side.
    #[serde(default)]
    pub join: BTreeMap<String, Vec<String>>,
    /// If the table has a row for each pair: the two columns that number rows of the activations, from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 2, max = 2))]
    pub pairs: Option<Vec<String>>,
    /// How the rows of a pair become one vector, or several ways side by side. By default, concatenate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub combine: Option<List<Combine>>,
    /// Allow pairs that share a row to be in two groups, or on two sides of a given split.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shared_rows: bool,
    /// The column of documents, templates or speakers. No group is on two sides of the split.
    pub group: Option<String>,
    /// A column of train, val and test; shares to draw by group; or folds. `repeats` draws either again.
    #[serde(default)]
    pub split: SplitSource,
    /// The column whose values a drawn split shares out evenly. By default, the first task's label.
    pub stratify: Option<String>,
    /// Keep the rows that have one of the listed values in each column.
    #[serde(default, rename = "where")]
    pub conditions: Conditions,
    /// Labels that leave a row out of that task. By default the empty cell, which among numbers stands for NA too.
    #[serde(default = "empty_cell")]
    pub missing: Cells,
    /// Scale each feature by its deviation over the training rows. By default, all but sparse layers and counts.
    pub standardize: Option<bool>,
    /// Give each row of activations length 1, in place of standardising. Saved probes do that too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub normalize: Option<Normalize>,
    /// What each axis runs over. Needed above two axes.
    pub axes: Option<Vec<Axis>>,
    /// How a row's tokens become one vector; none makes a row of each.
    pub pool: Option<Pool>,
    /// The `[row, token]` tensor that is 0 under padding, or that of each row's length; empty for no padding.
    pub mask: Option<String>,
    /// The floats that 16-bit integers hold.
    pub bits: Option<Bits>,
    /// If rows are tokens: the column in which each run of one value is a sequence, and so one example.
    pub sequence: Option<String>,
    /// If rows are tokens: the tensor that lists 0 and then where each sequence ends. Labels are then by sequence.
    pub offsets: Option<String>,
    /// A column of text to copy into the results: each token's beside sequence, each word's of a tree, the group's or a
    /// baseline's. By default, none is.
    pub text: Option<String>,
    /// The column to join on. By default, one of ids that the activations have too; empty for row order.
    pub id: Option<String>,
    /// The tensor that id meets, if that has another name.
    pub ids: Option<String>,
    /// The decimal mark, where the cells leave a doubt.
    pub decimal: Option<Decimal>,
}

impl Data {
    pub fn new(activations: PathBuf, labels: PathBuf, group: Option<String>, reading: Reading) -> Self {
        let Reading { axes, pool, mask, bits, ids, offsets, sequence, join, pairs, combine } = reading;
        let (split, conditions, missing) = (SplitSource::default(), Conditions::new(), empty_cell());
        Self {
            activations,
            labels,
            layers: None,
            join,
            combine: pairs.is_some().then_some(List::Many(combine)),
            pairs: pairs.map(Vec::from),
            shared_rows: false,
            group,
            split,
            stratify: None,
            conditions,
            missing,
            standardize: None,
            normalize: None,
            axes,
            pool,
            mask,
            bits,
            sequence,
            offsets,
            text: None,
            id: None,
            ids,
            decimal: None,
        }
    }

    pub fn reading(&self) -> Reading {
        let ids = self.id.as_ref().filter(|id| !id.is_empty()).map(|id| self.ids.as_ref().unwrap_or(id).clone());
        let (offsets, sequence) = (self.offsets.clone(), self.sequence.clone());
        Reading {
            axes: self.axes.clone(),
            pool: self.pool,
            mask: self.mask.clone(),
            bits: self.bits,
            ids,
            offsets,
            sequence,
            join: self.join.clone(),
            pairs: self.pairs.clone().and_then(|columns| columns.try_into().ok()),
            combine: self.combine.as_deref().unwrap_or_default().to_vec(),
        }
    }

    /// Whether features are divided by their deviations. That would make the rare ones among sparse features large.
    pub fn standardizes(&self, is_sparse: bool) -> bool {
        self.standardize.unwrap_or(!is_sparse)
    }

    /// Returns the layers that `layers` lists and the joined ones, unless all are wanted.
    pub fn wanted_layers(&self) -> Option<Vec<String>> {
        let listed = self.layers.as_ref()?;
        Some(listed.iter().chain(self.join.keys().filter(|name| !listed.contains(name))).cloned().collect())
    }
}

impl Baseline {
    /// A baseline has exactly one of these keys.
    const SOURCES: [&str; 5] = ["numbers", "categories", "words", "activations", "random_subspace"];

    pub fn reading(&self, data: &Data) -> Reading {
        let overrides = Reading {
            axes: self.axes.clone(),
            pool: self.pool,
            mask: self.mask.clone(),
            bits: self.bits,
            ..Reading::default()
        };
        overrides.or(Reading { ids: None, join: BTreeMap::new(), ..data.reading() })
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
        let (offsets, sequence) = (self.offsets.clone(), self.sequence.clone());
        let overrides = Reading {
            axes: self.axes.clone(),
            pool: self.pool,
            mask: self.mask.clone(),
            bits: self.bits,
            ids,
            offsets,
            sequence,
            ..Reading::default()
        };
        overrides.or(Reading { ids: None, ..data.reading() })
    }
}

fn empty_cell() -> Cells {
    Cells(vec![String::new()])
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Task {
    /// A column, a list, or a pattern such as concept_*.
    pub label: List<String>,
    /// A file with a `[row, output]` array of values to regress on. label then names the array, and no column.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outputs: Option<PathBuf>,
    /// The task's name in results. By default, the column's.
    pub name: Option<String>,
    /// The column, of words say, that control tasks give random labels to.
    #[serde(rename = "type")]
    pub type_column: Option<String>,
    /// Classes, values for regression, multilabel for any number of labels a row, or tree for each word's head.
    #[serde(default)]
    pub target: TargetKind,
    /// Give each class the same total weight in training.
    #[serde(default)]
    pub balance: bool,
    /// The one of two classes that metrics and directions are about; by default, the second in order.
    pub positive: Option<Cell>,
    /// For trees: the column in which each run of one value is a sentence. By default, an extraction's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sentence: Option<String>,
    /// For trees: the scores leave out the words that have a listed value in any of these columns.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub ignore: Conditions,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum TargetKind {
    #[default]
    Classes,
    Values,
    Multilabel,
    Tree,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Controls {
    /// Control tasks, for each task that has a type.
    #[schemars(transform = within(&ranges::CONTROLS))]
    pub tasks: u64,
    /// The number of permutations of the labels. A p-value needs 19.
    #[schemars(transform = within(&ranges::CONTROLS), extend("default" = Self::PERMUTATIONS))]
    pub permutations: Option<u64>,
    /// What a permutation exchanges.
    pub permute: Permute,
}

impl Controls {
    /// With so many by default, p can fall below 0.05.
    const PERMUTATIONS: u64 = 39;

    pub fn permutations(&self) -> u64 {
        self.permutations.unwrap_or(Self::PERMUTATIONS)
    }
}

impl Default for Controls {
    fn default() -> Self {
        Self { tasks: 5, permutations: None, permute: Permute::Auto }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Permute {
    Auto,
    Rows,
    Within,
    Groups,
    Rotate,
    Matched,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Evaluate {
    /// What validation rows choose the setting and the layer by.
    #[schemars(extend("enum" = criteria()))]
    pub select: String,
    /// Which probes get test figures.
    pub test: TestMode,
    /// The most replicates behind an interval; 0 for no intervals.
    #[schemars(schema_with = "replicates")]
    pub bootstrap: u64,
    /// Fit each choice again on the training and the validation rows, before it is tested and saved.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub final_fit: bool,
}

/// The values of `select`.
pub(super) fn criteria() -> Vec<&'static str> {
    ["loss"].into_iter().chain(Metric::all().filter(|metric| !metric.is_reference()).map(Metric::name)).collect()
}

fn replicates(_: &mut SchemaGenerator) -> Schema {
    let (least, most) = ranges::REPLICATES.into_inner();
    json_schema!({ "anyOf": [{ "const": 0 }, { "type": "integer", "minimum": least, "maximum": most }] })
}

impl Default for Evaluate {
    fn default() -> Self {
        Self { select: "loss".into(), test: TestMode::Layers, bootstrap: 1000, final_fit: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum TestMode {
    Layers,
    Selected,
    None,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Output {
    /// Which probes' weights to save.
    pub weights: Weights,
    /// Each row's side of the split and its labels.
    pub assignments: bool,
    /// The chosen probes' scores for each held-out row.
    pub predictions: bool,
    /// Whether to write report.html and audit.json.
    pub report: bool,
}

impl Default for Output {
    fn default() -> Self {
        Self { weights: Weights::Chosen, assignments: false, predictions: false, report: true }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Weights {
    Chosen,
    All,
    None,
}

/// It has exactly one of the keys from `numbers` to `random_subspace`.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("oneOf" = Baseline::SOURCES.map(|key| json_schema!({ "required": [key] }))))]
pub(crate) struct Baseline {
    /// Its name in results.
    pub name: String,
    /// Columns of numbers.
    pub numbers: Option<List<String>>,
    /// Columns whose values become indicators.
    pub categories: Option<List<String>>,
    /// A column of text, for a bag of words.
    pub words: Option<String>,
    /// Other activations of the same rows.
    pub activations: Option<PathBuf>,
    /// The dimensions of random projections of each layer.
    #[schemars(transform = within(&ranges::UNITS))]
    pub random_subspace: Option<List<usize>>,
    /// Layer names. By default all, in natural order.
    pub layers: Option<Vec<String>>,
    /// What each axis runs over. Needed above two axes.
    pub axes: Option<Vec<Axis>>,
    /// How a row's tokens become one vector; none makes a row of each.
    pub pool: Option<Pool>,
    /// The `[row, token]` tensor that is 0 under padding, or that of each row's length; empty for no padding.
    pub mask: Option<String>,
    /// The floats that 16-bit integers hold.
    pub bits: Option<Bits>,
}

/// Files, `group`, `missing` and the keys that say how to read them default to those of `[data]`.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Transfer {
    /// Its dataset in metrics.csv.
    pub name: String,
    /// By default, the same as in data.
    pub activations: Option<PathBuf>,
    /// By default, the same as in data.
    pub labels: Option<PathBuf>,
    /// The file with its array for each task that has outputs. The study's own rows need none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outputs: Option<PathBuf>,
    /// Layer names. By default all, in natural order.
    pub layers: Option<Vec<String>>,
    /// By default, the same as in data.
    pub group: Option<String>,
    /// A column of which only the test rows are kept.
    pub split: Option<String>,
    /// Keep the rows that have one of the listed values in each column.
    #[serde(default, rename = "where")]
    pub conditions: Conditions,
    /// Labels that leave a row out of that task. By default, the empty cell.
    pub missing: Option<Cells>,
    /// Subtract this set's mean in place of the training mean.
    #[serde(default)]
    pub recenter: bool,
    /// Refuse activations that were made with another pooling, roles, site or encoder than the study's.
    #[serde(default = "is_checked")]
    pub check: bool,
    /// A column that has one value for each pair of rows that differ only in the property.
    pub twins: Option<String>,
    /// What each axis runs over. Needed above two axes.
    pub axes: Option<Vec<Axis>>,
    /// How a row's tokens become one vector; none makes a row of each.
    pub pool: Option<Pool>,
    /// The `[row, token]` tensor that is 0 under padding, or that of each row's length; empty for no padding.
    pub mask: Option<String>,
    /// The floats that 16-bit integers hold.
    pub bits: Option<Bits>,
    /// If rows are tokens: the column in which each run of one value is a sequence, and so one example.
    pub sequence: Option<String>,
    /// If rows are tokens: the tensor that lists 0 and then where each sequence ends. Labels are then by sequence.
    pub offsets: Option<String>,
    /// The column to join on, in place of row order.
    pub id: Option<String>,
    /// The tensor that id meets, if that has another name.
    pub ids: Option<String>,
    /// The decimal mark, where the cells leave a doubt.
    pub decimal: Option<Decimal>,
}

fn is_checked() -> bool {
    true
}
