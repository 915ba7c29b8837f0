//! The tables about single features, and about what one layer has to do with another.

use analysis::{Interval, Metric};

use super::columns::PrimaryScore;
use crate::codec::table;

table! {
    /// One feature that a sparse probe reads.
    pub struct FeatureRow in "features.csv";
    id: String,
    task: String,
    layer: String,
    probe: String,
    k: Option<usize>,
    feature: usize,
    rank: usize,
    weight: Option<f64>,
    output: Option<String>,
    frequency: Option<f64>,
    fold: usize,
    val as "val_": PrimaryScore,
}

table! {
    /// What a layer tells of a task beyond what is given (Hewitt et al. 2021).
    pub struct ConditionalRow in "conditional.csv";
    task: String,
    layer: String,
    probe: String,
    given: String,
    bits: Option<f64>,
    interval as "": Option<Interval>,
}

table! {
    /// One layer's chosen probe on another layer.
    pub struct LayerTransferRow in "layer_transfer.csv";
    task: String,
    probe: String,
    fitted_on: String,
    scored_on: String,
    metric: Metric,
    value: Option<f64>,
}
