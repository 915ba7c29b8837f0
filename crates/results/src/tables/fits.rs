//! The tables that have a row for each fit or family of fits.

use super::columns::{Added, PrimaryScore, Setting};
use super::terms::{LabelKind, Status};
use crate::codec::table;

table! {
    /// One fit of the grid.
    pub struct FitRow in "probes.csv";
    id: String,
    task: String,
    layer: String,
    probe: String,
    setting: Setting,
    fold: usize,
    seed: usize,
    labels: LabelKind,
    labels_seed: u64,
    n_train: usize,
    objective: Option<f64>,
    iterations: u32,
    status: Status,
    train as "train_": PrimaryScore,
    val as "val_": PrimaryScore,
    val_loss: Option<f64>,
    note: String,
    nonzero: Added<usize>,
    final_n_train: Added<usize>,
    final_objective: Added<f64>,
    final_status: Added<Status>,
}

table! {
    /// One size of a probe, at the setting that validation prefers for that size.
    pub struct CapacityRow in "capacity.csv";
    id: String,
    task: String,
    layer: String,
    probe: String,
    setting: Setting,
    fold: usize,
    val as "val_": PrimaryScore,
    val_control as "val_control_": PrimaryScore,
    note: String,
}

table! {
    /// One label set on one subset of the training rows, scored on validation rows.
    pub struct CurveRow in "curves.csv";
    task: String,
    layer: String,
    probe: String,
    setting: Setting,
    fold: usize,
    labels: LabelKind,
    labels_seed: u64,
    size: usize,
    n_train: usize,
    repeat: u64,
    status: Status,
    score as "": PrimaryScore,
    loss: Option<f64>,
    note: String,
}

table! {
    /// One label set's online code (Voita and Titov 2020).
    pub struct CodeRow in "mdl.csv";
    task: String,
    layer: String,
    probe: String,
    fold: usize,
    labels: LabelKind,
    labels_seed: u64,
    n: usize,
    bits: Option<f64>,
    uniform_bits: Option<f64>,
    prior_bits: Option<f64>,
    side_bits: Option<f64>,
    compression: Option<f64>,
    settings: String,
    note: String,
}
