//! The tables that break the selected layer's test scores down by class.

use crate::codec::table;

table! {
    /// What a chosen probe scored on one class against the rest, or on one label of a multilabel task.
    pub struct ClassRow in "classes.csv";
    id: String,
    task: String,
    layer: String,
    probe: String,
    class: String,
    n: usize,
    precision: Option<f64>,
    recall: Option<f64>,
    f1: Option<f64>,
    auprc: Option<f64>,
}

table! {
    /// The number of test rows that have one class and are given one class.
    pub struct ConfusionRow in "confusion.csv";
    id: String,
    label: String,
    predicted: String,
    n: usize,
}
