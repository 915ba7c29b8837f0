//! Reading what the page needs from a results folder.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::baselines::{self, BaselineRow};
use crate::study::Manifest;
use crate::table::{Indexed, Row, read_table};

/// The layout of results folders that this release writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 1;

/// The table that is added after a run, so that the manifest does not list it, and how it begins.
pub const INTERVENTIONS: (&str, &str) = ("interventions.csv", "id,task,layer,probe,behaviour,");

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

/// Whether `signature` stands near the start of `file`.
pub fn begins_with(file: &Path, signature: &str) -> bool {
    let mut start = Vec::new();
    let is_read = File::open(file).and_then(|file| file.take(400).read_to_end(&mut start)).is_ok();
    is_read && String::from_utf8_lossy(&start).contains(signature)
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
            tasks: HashMap<String, SavedTask>,
        }
        let task = read_manifest::<Tasks>(folder)?.tasks.remove(name);
        task.ok_or_else(|| unreadable(&folder.join("run.json"))(format!("it has no task {name:?}")))
    }
}

/// All that the page is made from. A table that the run did not write has no rows.
pub(crate) struct Results {
    pub manifest: Manifest,
    pub summary: Vec<Row>,
    /// By their `layer` in the summary.
    pub baselines: HashMap<String, BaselineRow>,
    /// Those of the real labels.
    pub metrics: Indexed,
    pub comparisons: Indexed,
    pub reliability: Indexed,
    pub capacity: Indexed,
    pub curves: Indexed,
    pub codes: Indexed,
    pub angles: Indexed,
    pub stability: Indexed,
    pub view: Indexed,
    pub erasure: Indexed,
    pub interventions: Indexed,
}

impl Results {
    /// The most random edits of any intervention.
    pub fn most_controls(&self) -> Option<usize> {
        self.interventions.all().filter_map(|row| row.number("repeat")).map(|repeat| repeat as usize + 1).max()
    }

    /// Results from before the summary had `p_floor` have percentile bootstraps, and let a control's R² fall below 0.
    pub fn is_jackknifed(&self) -> bool {
        self.summary[0].has_column("p_floor")
    }

    pub fn read(folder: &Path) -> Result<Self, ReportError> {
        let manifest: Manifest = read_manifest(folder)?;
        if manifest.files.is_empty() {
            return Err(unreadable(&folder.join("run.json"))(
                "it is a shard's, which `burnprobe merge` joins to the others",
            ));
        }
        let table = |name: &str, is_wanted: fn(&Row) -> bool| {
            let is_there = manifest.files.iter().any(|file| file == name)
                || (name == INTERVENTIONS.0 && begins_with(&folder.join(name), INTERVENTIONS.1));
            if is_there { read_table(folder, name, is_wanted) } else { Ok(Vec::new()) }.map(Indexed::new)
        };
        Ok(Self {
            summary: read_table(folder, "summary.csv", |_| true)?,
            metrics: table("metrics.csv", |row| row.text("labels") == "real")?,
            comparisons: table("comparisons.csv", |row| matches!(row.text("metric"), "accuracy" | "r2"))?,
            reliability: table("reliability.csv", |_| true)?,
            capacity: table("capacity.csv", |_| true)?,
            curves: table("curves.csv", |_| true)?,
            codes: table("mdl.csv", |_| true)?,
            angles: table("angles.csv", |_| true)?,
            stability: table("stability.csv", |_| true)?,
            view: table("view.csv", |_| true)?,
            erasure: table("erasure.csv", |_| true)?,
            interventions: table(INTERVENTIONS.0, |_| true)?,
            baselines: baselines::rows(&manifest),
            manifest,
        })
    }
}
