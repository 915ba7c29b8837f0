//! The held-out sequences that a report shows token by token.
//!
//! They are JSON and not a table, because a spreadsheet would take a token such as `=` for a formula.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::{ReadError, unreadable};
use crate::files::EXAMPLES;

/// The examples of one task and probe, on its selected layer.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[allow(missing_docs, reason = "the fields that have no comment are the summary's columns")]
pub struct Examples {
    pub task: String,
    pub layer: String,
    pub probe: String,
    /// The best come first.
    pub examples: Vec<Example>,
}

/// One test sequence.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Example {
    /// Its place among the sequences of the files.
    pub row: usize,
    /// Whether it is among those that the probe got most right. Otherwise it is among the most wrong.
    pub is_best: bool,
    /// Its class, or the value of its first column.
    pub label: String,
    /// The class or column that `score` and the contributions are about.
    pub output: String,
    /// The probability of that class, or the predicted value.
    pub score: f64,
    /// The number of its tokens. Of a long sequence, only those around the strongest are kept.
    pub length: usize,
    /// The place of the first that is kept.
    pub first_token: usize,
    /// The text of each, if the label table has that.
    pub tokens: Vec<String>,
    /// What each adds to the logit or the value.
    pub contributions: Vec<f32>,
}

impl Examples {
    pub(crate) fn read_all(folder: &Path) -> Result<Vec<Self>, ReadError> {
        let file = folder.join(EXAMPLES);
        serde_json::from_slice(&std::fs::read(&file).map_err(unreadable(&file))?).map_err(unreadable(&file))
    }
}
