//! What a monitor flags.

use analysis::Measurement;

use super::Added;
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
    claimed_rate: Added<f32>,
    dataset: String,
    length_from: Option<usize>,
    length_to: Option<usize>,
    n: usize,
    negatives: usize,
    positives: usize,
    false_positive_rate: Option<Measurement>,
    recall: Option<Measurement>,
    auroc: Option<f64>,
    stream_threshold: Added<f64>,
    stream_threshold_logit: Added<f64>,
    stream_claimed_rate: Added<f32>,
    streamed_negatives: Added<usize>,
    streamed_positives: Added<usize>,
    streamed_false_positive_rate: Added<Measurement>,
    streamed_recall: Added<Measurement>,
    note: String,
}
