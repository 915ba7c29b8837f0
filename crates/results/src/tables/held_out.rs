//! The tables about held-out rows.

use analysis::{Interval, Measurement, Metric, Prevalence};
use data::Part;

use super::columns::Scores;
use super::terms::LabelKind;
use crate::codec::table;

/// The `dataset` of the study's own test rows. No transfer set may have this name.
pub const TEST_DATASET: &str = "test";
const PROBE_PREFIX: &str = "probe:";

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
        format!("{PROBE_PREFIX}{name}")
    }

    /// Whether it is a comparison with another probe on the same layer.
    pub(crate) fn is_against_probe(&self) -> bool {
        self.against.starts_with(PROBE_PREFIX)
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

impl GroupSplitRow {
    /// What stands for the group called `name` where its name is withheld. A digest stands for itself.
    pub fn digest(name: &str) -> String {
        const PREFIX: &str = "digest-";
        const DIGITS: usize = 24;
        let is_digest = |digits: &str| digits.len() == DIGITS && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        if name.strip_prefix(PREFIX).is_some_and(is_digest) {
            return name.into();
        }
        format!("{PREFIX}{}", &blake3::hash(data::canonical(name).as_bytes()).to_hex()[..DIGITS])
    }
}
