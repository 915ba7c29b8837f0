//! What a unit keeps of its few-shot episodes.

use analysis::EpisodeScores;
use serde::{Deserialize, Serialize};

use super::blobs::SavedPredictions;
use crate::tables::Status;

/// The episodes of one task and probe that have one number of shots.
#[derive(Deserialize, Serialize)]
pub struct Shots {
    /// There is one for each repeat.
    pub episodes: Vec<EpisodeFit>,
    /// Without cross-validation a unit has all test rows, so it keeps these in place of the far larger predictions.
    pub scores: Option<EpisodeScores>,
}

/// The fit of one episode.
#[derive(Deserialize, Serialize)]
pub struct EpisodeFit {
    /// The setting that its own rows chose, as the fitted grid numbers them.
    pub setting: usize,
    /// The status of its seeds together.
    pub status: Status,
    /// Each seed's predictions of the fold's test rows, if there are several folds.
    pub predictions: Vec<SavedPredictions>,
}
