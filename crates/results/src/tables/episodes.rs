//! The tables of few-shot episodes.

use super::columns::{Metrics, Setting};
use super::terms::Status;
use crate::codec::table;

table! {
    /// One draw of so many training rows of each class, scored on all test rows.
    pub struct EpisodeRow in "episodes.csv";
    task: String,
    layer: String,
    probe: String,
    shots: usize,
    episode: usize,
    n_train: usize,
    setting: Setting,
    status: Status,
    metrics: Metrics,
}

table! {
    /// The mean of the episodes that have one number of shots.
    pub struct FewShotRow in "few_shot.csv";
    task: String,
    layer: String,
    probe: String,
    selected: bool,
    shots: usize,
    episodes: usize,
    n_train: usize,
    metrics: Metrics,
    accuracy_sd: Option<f64>,
    note: String,
}
