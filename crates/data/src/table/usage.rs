//! What a study has read of a table in memory, and how a saved copy of that much stands for the whole.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

/// How much of a column was read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Use {
    /// It matters only that the column is there, and which of its cells are equal.
    Compared = 1,
    /// What its cells say matters.
    Read = 2,
}

/// The reading of one table in memory, over all the times that it was opened.
#[derive(Debug)]
pub(crate) struct Usage {
    /// The greatest [`Use`] of each column, or 0.
    columns: Vec<AtomicU8>,
    digests: Mutex<BTreeMap<String, String>>,
}

impl Usage {
    pub fn new(columns: usize) -> Self {
        Self { columns: (0..columns).map(|_| AtomicU8::new(0)).collect(), digests: Mutex::default() }
    }

    pub fn note(&self, column: usize, kind: Use) {
        self.columns[column].fetch_max(kind as u8, Ordering::Relaxed);
    }

    pub fn of_column(&self, column: usize) -> Option<Use> {
        let noted = self.columns[column].load(Ordering::Relaxed);
        [Use::Compared, Use::Read].into_iter().find(|&kind| kind as u8 == noted)
    }

    pub fn note_digest(&self, of_rows: String, of_table: String) {
        self.digests.lock().unwrap_or_else(PoisonError::into_inner).insert(of_rows, of_table);
    }

    /// The table's digest for each choice of its rows, by the digest of that choice.
    pub fn digests(&self) -> BTreeMap<String, String> {
        self.digests.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// What lets a saved copy of some columns have the digests of the whole table, so that both make one study.
#[derive(Debug, Deserialize, Serialize)]
pub(super) struct StandIn {
    /// The digest of the copy's columns. A copy that was edited stands for nothing.
    pub columns: String,
    /// The columns that are saved as text, although their values were not.
    pub spelled: Vec<String>,
    /// The whole table's [`Usage::digests`].
    pub digests: BTreeMap<String, String>,
}

impl StandIn {
    /// A Parquet file's metadata has it under this key, as JSON.
    pub const KEY: &str = "burnprobe.stands_for";
}
