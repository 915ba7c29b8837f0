//! The tables that break held-out scores down, with a column for each metric.

use super::columns::{Added, Metrics};
use crate::codec::table;

table! {
    /// What a chosen probe scored on the test rows or on one transfer set.
    pub struct TransferRow in "transfer_scores.csv";
    task: String,
    layer: String,
    probe: String,
    selected: bool,
    dataset: String,
    metrics: Metrics,
}

table! {
    /// What a regression with several outputs scored on one of them, on the test rows or on one transfer set.
    pub struct OutputRow in "output_scores.csv";
    task: String,
    layer: String,
    probe: String,
    selected: bool,
    dataset: String,
    output: String,
    l2: Added<f64>,
    metrics: Metrics,
}
