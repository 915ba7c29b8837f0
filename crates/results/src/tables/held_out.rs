//! The tables about held-out rows.

use analysis::{Interval, Measurement, Metric, Prevalence};
use data::Part;

use super::columns::Scores;
use super::terms::LabelKind;
use crate::codec::table;

/// The `dataset` of the study's own test rows. No transfer set may have this name.
pub const TEST_DATASET: &str = "test";

table! {
    /// One metric of one label set on one set of rows.
    pub struct MetricRow in "metrics.csv";
    id: String,
    task: String,
    layer: String,
    probe: String,
    labels: LabelKind,
    labels_seed: u64,
    dataset: String,
    prevalence: Prevalence,
    metric: Metric,
    value: Option<f64>,
    interval as "": Option<Interval>,
    note: String,
}

impl MetricRow {
    /// The value with its interval, if it is defined.
    pub fn measurement(&self) -> Option<Measurement> {
        self.value.map(|value| Measurement { value, interval: self.interval })
    }
}

table! {
    /// A layer's metric less that of a neighbour, a baseline or another probe, paired over the test groups.
    pub struct ComparisonRow in "comparisons.csv";
    task: String,
    probe: String,
    layer: String,
    against: String,
    metric: Metric,
    difference: Option<f64>,
    interval as "": Option<Interval>,
}

impl ComparisonRow {
    /// The `against` of a comparison with another probe on the same layer.
    pub fn against_probe(name: &str) -> String {
        format!("probe:{name}")
    }

    /// The difference with its interval, if it is defined.
    pub fn measurement(&self) -> Option<Measurement> {
        self.difference.map(|value| Measurement { value, interval: self.interval })
    }
}

table! {
    /// One bin of confidence behind the expected calibration error.
    pub struct ReliabilityRow in "reliability.csv";
    id: String,
    task: String,
    layer: String,
    probe: String,
    confidence_from: f64,
    confidence_to: f64,
    n: usize,
    confidence: Option<f64>,
    accuracy: Option<f64>,
}

table! {
    /// What a chosen probe predicts for one held-out row.
    pub struct PredictionRow in "predictions.csv";
    id: String,
    task: String,
    layer: String,
    probe: String,
    fold: usize,
    seed: usize,
    dataset: String,
    row: usize,
    label: Option<String>,
    predicted: Option<String>,
    scores as "score_": Scores,
}

table! {
    /// The side of the split that a group is on in one fold.
    pub struct GroupSplitRow in "group_splits.csv";
    group: String,
    fold: usize,
    split: Option<Part>,
}
