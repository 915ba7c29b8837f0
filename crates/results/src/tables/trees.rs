//! The tables of a study of trees.

use analysis::{Breakdown, Interval, Measurement, Metric};

use crate::codec::table;

table! {
    /// The share of test edges or roots that a chosen probe found, among those of some distances or sentence lengths.
    pub struct TreeScoreRow in "tree_scores.csv";
    task: String,
    layer: String,
    probe: String,
    selected: bool,
    by: Breakdown,
    from: usize,
    to: usize,
    n: usize,
    metric: Metric,
    value: Option<f64>,
    interval as "": Option<Interval>,
}

impl TreeScoreRow {
    /// The value with its interval, if it is defined.
    pub fn measurement(&self) -> Option<Measurement> {
        self.value.map(|value| Measurement { value, interval: self.interval })
    }
}

table! {
    /// One word of a test sentence that the report draws. An ignored word has no predicted head.
    pub struct TreeExampleRow in "tree_examples.csv";
    task: String,
    layer: String,
    probe: String,
    row: usize,
    place: usize,
    word: String,
    head: usize,
    predicted_head: Option<usize>,
}
