//! What a monitor flags.

use analysis::Measurement;

use crate::codec::table;

table! {
    /// A probe's threshold on one set of rows, or on those of some lengths.
    pub struct MonitorRow in "monitor.csv";
    id: String,
    task: String,
    layer: String,
    probe: String,
    threshold: f64,
    threshold_logit: f64,
    dataset: String,
    length_from: Option<usize>,
    length_to: Option<usize>,
    n: usize,
    negatives: usize,
    positives: usize,
    false_positive_rate: Option<Measurement>,
    recall: Option<Measurement>,
    auroc: Option<f64>,
    note: String,
}
