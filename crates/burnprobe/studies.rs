//! Running a study as the command does, with its report.

use std::path::Path;

use results::{Record, Table};
use study::{Error, Finished, GivenInputs, RunOptions};

/// A study whose settings have been checked.
#[derive(Clone, Debug)]
pub struct Study(study::Study);

impl Study {
    /// Reads and checks a study file. Paths in it are relative to the file. Of a results folder, it reads the recorded study.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        study::open_study(path.as_ref(), &GivenInputs::default()).map(Self)
    }

    /// Fits every probe that the results folder lacks, and writes its tables and its report.
    pub fn run(&self, options: &RunOptions) -> Result<Results, Error> {
        reported(study::run(&self.0, options, &|_| ())?)
    }
}

/// Joins the shards in `folders` into the results that one run would have given, and writes them to `out`.
///
/// With `overwrite`, they replace another study's results there.
pub fn merge(folders: &[impl AsRef<Path>], out: impl AsRef<Path>, overwrite: bool) -> Result<Results, Error> {
    reported(study::merge(folders, out, overwrite)?)
}

fn reported(Finished { summary, warnings, report_due }: Finished) -> Result<Results, Error> {
    report::write_if_due(report_due)?;
    Ok(Results {
        summary: summary.into_iter().map(|row| SummaryRow { cells: row.record(), is_selected: row.selected }).collect(),
        warnings: warnings.into_iter().map(|warning| warning.message).collect(),
    })
}

/// The gist of a finished run; the results folder has the rest.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Results {
    /// The rows of `summary.csv`. A shard that leaves units to others has none.
    pub summary: Vec<SummaryRow>,
    /// Whatever changes how they should be read.
    pub warnings: Vec<String>,
}

/// One row of `summary.csv`: the setting that validation chose for a task, layer and probe, scored on test rows.
///
/// `docs/results.md` describes the columns. Where a figure is undefined, the column `note` says why.
#[derive(Clone, Debug)]
pub struct SummaryRow {
    cells: Record,
    is_selected: bool,
}

impl SummaryRow {
    /// The cell in `column`, unless it is empty or there is no such column.
    pub fn text(&self, column: &str) -> Option<&str> {
        self.cells.get(column)
    }

    /// The number in `column`, such as `accuracy` or `selectivity_low`.
    pub fn number(&self, column: &str) -> Option<f64> {
        self.cells.get_number(column)
    }

    /// Whether validation prefers this layer for its task and probe.
    pub fn is_selected(&self) -> bool {
        self.is_selected
    }
}
