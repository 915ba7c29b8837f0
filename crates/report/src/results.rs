//! Reading what the page needs from a results folder.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize};

/// The layout of results folders that this release writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 1;

/// Why there is no page.
#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    /// A file is missing or damaged.
    #[error("{}: {cause}; is this the folder of a finished run?", file.display())]
    Unreadable {
        /// The file.
        file: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// A later release wrote the folder.
    #[error("{}: format_version is {found}, and this burnprobe reads up to {FORMAT_VERSION}; upgrade it", file.display())]
    NewerFormat {
        /// The folder's `run.json`.
        file: PathBuf,
        /// Its version.
        found: u32,
    },
    /// The results do not fit the template.
    #[error("the report could not be made: {0}")]
    Template(#[from] minijinja::Error),
}

fn unreadable<E: Display>(file: &Path) -> impl Fn(E) -> ReportError {
    |cause| ReportError::Unreadable { file: file.to_owned(), cause: cause.to_string() }
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Manifest {
    study: serde_json::Value,
    rows: serde_json::Value,
    versions: serde_json::Value,
    timings: serde_json::Value,
    probes: usize,
    backend: String,
    device: String,
    warnings: Vec<String>,
}

impl Manifest {
    pub fn read(folder: &Path) -> Result<Self, ReportError> {
        #[derive(Deserialize)]
        struct Versioned {
            format_version: u32,
        }
        let file = folder.join("run.json");
        let text = std::fs::read(&file).map_err(unreadable(&file))?;
        let Versioned { format_version } = serde_json::from_slice(&text).map_err(unreadable(&file))?;
        if format_version > FORMAT_VERSION {
            return Err(ReportError::NewerFormat { file, found: format_version });
        }
        serde_json::from_slice(&text).map_err(unreadable(&file))
    }
}

/// A row of `summary.csv`.
#[derive(Deserialize, Serialize)]
pub(crate) struct Row {
    #[serde(deserialize_with = "unguarded")]
    pub task: String,
    #[serde(deserialize_with = "unguarded")]
    pub layer: String,
    #[serde(deserialize_with = "unguarded")]
    pub probe: String,
    pub l2: Option<f64>,
    pub selected: bool,
    pub val_accuracy: Option<f64>,
    pub val_control_accuracy: Option<f64>,
    pub n_test: Option<usize>,
    pub n_test_groups: Option<usize>,
    pub accuracy: Option<f64>,
    pub accuracy_low: Option<f64>,
    pub accuracy_high: Option<f64>,
    pub control_kind: Option<String>,
    pub control_accuracy: Option<f64>,
    pub control_ceiling: Option<f64>,
    pub selectivity: Option<f64>,
    pub selectivity_low: Option<f64>,
    pub selectivity_high: Option<f64>,
    pub p_adjusted: Option<f64>,
    pub majority_accuracy: Option<f64>,
    pub note: String,
}

/// Removes the `'` that keeps spreadsheets from running text.
fn unguarded<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    String::deserialize(deserializer).map(|text| text.strip_prefix('\'').unwrap_or(&text).to_owned())
}

pub(crate) fn read_summary(folder: &Path) -> Result<Vec<Row>, ReportError> {
    let file = folder.join("summary.csv");
    let rows =
        csv::Reader::from_path(&file).and_then(|reader| reader.into_deserialize().collect::<Result<Vec<_>, _>>());
    match rows.map_err(unreadable(&file))? {
        rows if rows.is_empty() => Err(unreadable(&file)("it has no rows")),
        rows => Ok(rows),
    }
}
