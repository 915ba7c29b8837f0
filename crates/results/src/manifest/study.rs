//! Those of a manifest's settings that its readers need. The keys that are not named here are passed over.
#![allow(missing_docs, reason = "each is the study key of its name, which docs/study.md describes")]

use std::collections::BTreeMap;

use data::{Normalize, Reading};
use probe_core::{List, ProbeSpec};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::tables::Target;

#[derive(Debug, Deserialize)]
pub struct RecordedStudy {
    pub seed: u64,
    pub data: Data,
    pub task: Vec<Task>,
    pub probe: Vec<ProbeSpec>,
    pub controls: Controls,
    pub evaluate: Evaluate,
    pub output: Output,
    pub curves: Option<Curves>,
    pub mdl: Option<IgnoredAny>,
    pub episodes: Option<Episodes>,
    pub directions: Option<Directions>,
    pub erasure: Option<Erasure>,
    pub conditional: Option<Conditional>,
    pub monitor: Option<Monitor>,
    pub baseline: Vec<Baseline>,
    pub transfer: Vec<Transfer>,
}

#[derive(Debug, Deserialize)]
pub struct Data {
    pub activations: String,
    pub labels: String,
    pub layers: Vec<String>,
    pub group: Option<String>,
    pub split: SplitSource,
    #[serde(rename = "where")]
    pub conditions: BTreeMap<String, Vec<String>>,
    pub standardize: Option<bool>,
    pub normalize: Option<Normalize>,
    #[serde(flatten)]
    pub reading: Reading,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
pub enum SplitSource {
    Column(String),
    Drawn(IgnoredAny),
}

#[derive(Debug, Deserialize)]
pub struct Task {
    #[serde(rename = "type")]
    pub type_column: Option<String>,
    pub target: Target,
    pub balance: bool,
    pub sentence: Option<String>,
    #[serde(default)]
    pub ignore: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, Deserialize)]
pub struct Controls {
    pub tasks: usize,
    pub permutations: usize,
}

#[derive(Debug, Deserialize)]
pub struct Evaluate {
    pub select: String,
    pub test: TestMode,
    pub bootstrap: u64,
    #[serde(default)]
    pub final_fit: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TestMode {
    Layers,
    Selected,
    None,
}

#[derive(Debug, Deserialize)]
pub struct Output {
    pub report: bool,
}

#[derive(Debug, Deserialize)]
pub struct Conditional {
    pub given: String,
}

#[derive(Debug, Deserialize)]
pub struct Monitor {
    pub false_positive_rate: f64,
    pub benign: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct Curves {
    pub repeats: usize,
}

#[derive(Debug, Deserialize)]
pub struct Episodes {
    pub shots: List<usize>,
    pub repeats: usize,
}

#[derive(Debug, Deserialize)]
pub struct Directions {
    pub methods: List<String>,
    pub resamples: usize,
}

#[derive(Debug, Deserialize)]
pub struct Erasure {
    pub methods: List<String>,
    pub repeats: usize,
}

#[derive(Debug, Deserialize)]
pub struct Baseline {
    pub name: String,
    pub activations: Option<String>,
    pub random_subspace: Option<List<usize>>,
    pub layers: Option<Vec<String>>,
}

#[derive(Debug, Deserialize)]
pub struct Transfer {
    pub name: String,
    pub activations: Option<String>,
    pub labels: Option<String>,
}
