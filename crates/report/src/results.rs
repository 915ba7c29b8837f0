//! Reading what the page needs from a results folder.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::table::{Indexed, Row, read_table};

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

pub(crate) fn unreadable<E: Display>(file: &Path) -> impl Fn(E) -> ReportError {
    |cause| ReportError::Unreadable { file: file.to_owned(), cause: cause.to_string() }
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Manifest {
    study: serde_json::Value,
    rows: serde_json::Value,
    versions: serde_json::Value,
    timings: serde_json::Value,
    files: Vec<String>,
    folds: usize,
    probes: usize,
    backend: String,
    device: String,
    warnings: Vec<String>,
}

/// Refuses a folder without a manifest, or one that a later release wrote.
pub fn check_format(folder: &Path) -> Result<(), ReportError> {
    read_manifest::<serde::de::IgnoredAny>(folder).map(drop)
}

/// What `T` wants of a folder's `run.json`, unless a later release wrote that.
pub fn read_manifest<T: DeserializeOwned>(folder: &Path) -> Result<T, ReportError> {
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

/// What a task's outputs stand for.
#[derive(Deserialize)]
pub struct SavedTask {
    /// Empty for values.
    pub classes: Vec<String>,
    /// The label table's.
    pub columns: Vec<String>,
}

impl SavedTask {
    /// The task called `name`.
    pub fn read(folder: &Path, name: &str) -> Result<Self, ReportError> {
        #[derive(Deserialize)]
        struct Tasks {
            tasks: std::collections::HashMap<String, SavedTask>,
        }
        let task = read_manifest::<Tasks>(folder)?.tasks.remove(name);
        task.ok_or_else(|| unreadable(&folder.join("run.json"))(format!("it has no task {name:?}")))
    }
}

/// All that the page is made from. A table that the run did not write has no rows.
pub(crate) struct Results {
    pub manifest: Manifest,
    pub summary: Vec<Row>,
    /// Those of the real labels.
    pub metrics: Indexed,
    pub comparisons: Indexed,
    pub reliability: Indexed,
    pub capacity: Indexed,
    pub curves: Indexed,
    pub codes: Indexed,
    pub angles: Vec<Row>,
    pub stability: Vec<Row>,
    pub view: Vec<Row>,
    pub erasure: Vec<Row>,
}

impl Results {
    pub fn layer_count(&self) -> usize {
        self.manifest.study["data"]["layers"].as_array().map_or(0, Vec::len)
    }

    pub fn read(folder: &Path) -> Result<Self, ReportError> {
        let manifest: Manifest = read_manifest(folder)?;
        if manifest.files.is_empty() {
            return Err(unreadable(&folder.join("run.json"))(
                "it is a shard's, which `burnprobe merge` joins to the others",
            ));
        }
        let rows = |name: &str, is_wanted: fn(&Row) -> bool| match manifest.files.iter().any(|file| file == name) {
            true => read_table(folder, name, is_wanted),
            false => Ok(Vec::new()),
        };
        let table = |name: &str, is_wanted: fn(&Row) -> bool| rows(name, is_wanted).map(Indexed::new);
        Ok(Self {
            summary: read_table(folder, "summary.csv", |_| true)?,
            metrics: table("metrics.csv", |row| row.text("labels") == "real")?,
            comparisons: table("comparisons.csv", |row| matches!(row.text("metric"), "accuracy" | "r2"))?,
            reliability: table("reliability.csv", |_| true)?,
            capacity: table("capacity.csv", |_| true)?,
            curves: table("curves.csv", |_| true)?,
            codes: table("mdl.csv", |_| true)?,
            angles: rows("angles.csv", |_| true)?,
            stability: rows("stability.csv", |_| true)?,
            view: rows("view.csv", |_| true)?,
            erasure: rows("erasure.csv", |_| true)?,
            manifest,
        })
    }
}
