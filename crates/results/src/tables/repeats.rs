//! `repeats.csv`, and the spread of its rows in the summary.

use analysis::Metric;

use crate::codec::{Cells, Field, Record, table};

table! {
    /// The test scores of one seed on one repeat of the split, with that repeat's folds pooled.
    pub struct RepeatRow in "repeats.csv";
    id: String,
    task: String,
    layer: String,
    probe: String,
    selected: bool,
    repeat: usize,
    seed: usize,
    n_test: usize,
    scores: MetricValues,
}

/// The metrics that are defined for a row, each in the column of its own name and without an interval.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MetricValues(pub Vec<(Metric, f64)>);

impl MetricValues {
    /// The value of `metric`, if it is defined.
    pub fn get(&self, metric: Metric) -> Option<f64> {
        self.0.iter().find(|(defined, _)| *defined == metric).map(|&(_, value)| value)
    }

    fn write_columns(&self, metrics: impl Iterator<Item = Metric>, suffix: &str, record: &mut Record) {
        metrics.for_each(|metric| record.number(format!("{}{suffix}", metric.name()), self.get(metric)));
    }

    fn read_columns(suffix: &str, cells: &Cells) -> Result<Self, String> {
        let mut defined = Vec::new();
        for metric in Metric::all() {
            defined.extend(cells.get_if_any(&format!("{}{suffix}", metric.name()))?.map(|value| (metric, value)));
        }
        Ok(Self(defined))
    }
}

impl Field for MetricValues {
    fn write(&self, _: &'static str, record: &mut Record) {
        self.write_columns(Metric::all(), "", record);
    }

    fn read(_: &'static str, cells: &Cells) -> Result<Self, String> {
        Self::read_columns("", cells)
    }
}

/// The standard deviations of the main scores over seeds and repeats, each under `NAME_sd`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Deviations(pub MetricValues);

impl Deviations {
    /// The scores that have such a column.
    pub const METRICS: &[Metric] =
        &[Metric::Accuracy, Metric::Auroc, Metric::Auprc, Metric::R2, Metric::Uuas, Metric::RootAccuracy];
}

impl Field for Deviations {
    fn write(&self, _: &'static str, record: &mut Record) {
        self.0.write_columns(Self::METRICS.iter().copied(), "_sd", record);
    }

    fn read(_: &'static str, cells: &Cells) -> Result<Self, String> {
        MetricValues::read_columns("_sd", cells).map(Self)
    }
}
