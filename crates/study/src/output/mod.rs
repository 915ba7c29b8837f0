//! Writing the results folder.

mod fits;
mod folder;
mod geometry;
mod manifest;
mod provenance;
mod rows;
mod staging;
mod stopwatch;
mod weights;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub(crate) use self::geometry::ERASERS;
use folder::{AUDIT, REPORT};
pub(crate) use folder::{
    Earlier, Folder, GROUP_SPLITS, INTERVENTIONS, MANIFEST, WEIGHTS, lock, refuse_foreign, refuse_foreign_report,
};
pub(crate) use manifest::identify;
pub(crate) use provenance::{FittedOn, Provenance};
use staging::Staged;
pub(crate) use staging::Staging;
pub(crate) use stopwatch::{Phase, Stopwatch};
pub(crate) use weights::scaling_name;

use crate::plan::Plan;
use crate::settings::Weights;
use crate::sheet::{Record, Sheet};
use crate::unit::Unit;
use crate::{Error, Results, intervention};

/// Everything that the files are made from.
pub(crate) struct Run<'a> {
    pub plan: &'a Plan,
    pub units: &'a [Unit],
    pub results: &'a Results,
    pub provenance: &'a Provenance,
    pub stopwatch: &'a Stopwatch,
}

/// The tables that the reduce step fills as it goes, beside the summary.
pub(crate) struct Sheets {
    pub metrics: Sheet<Staging>,
    pub comparisons: Sheet<Staging>,
    pub reliability: Sheet<Staging>,
}

const SHEETS: [&str; 3] = ["metrics.csv", "comparisons.csv", "reliability.csv"];

impl Sheets {
    pub fn begin(folder: &Folder) -> Result<Self, Error> {
        let [metrics, comparisons, reliability] =
            SHEETS.map(|name| Staging::new(folder.path.join(name)).map(Sheet::new));
        Ok(Self { metrics: metrics?, comparisons: comparisons?, reliability: reliability? })
    }
}

/// A table without rows makes no file.
fn close(mut sheet: Sheet<Staging>, path: &Path) -> Result<Option<Staged>, Error> {
    let (has_rows, outcome) = (!sheet.is_empty(), sheet.flush());
    let file = sheet.into_inner().map_err(Error::write(path))?;
    has_rows.then(|| file.finish(outcome)).transpose()
}

/// Writes a file of tensors.
type Save = fn(&Path, &Run) -> io::Result<()>;
/// Fills a table with its rows.
type Fill = fn(&Run, &mut Sheet<Staging>);

pub(crate) fn save(folder: &Folder, run: &Run, sheets: Sheets) -> Result<(), Error> {
    let (output, mut files) = (&run.plan.settings.output, Vec::new());
    let tensors: [(_, bool, Save); 3] = [
        (WEIGHTS, output.weights != Weights::None, weights::write),
        (geometry::DIRECTIONS, run.plan.settings.directions.is_some(), geometry::directions),
        (ERASERS, run.plan.settings.erasure.is_some(), geometry::erasers),
    ];
    for (name, _, write) in tensors.into_iter().filter(|&(_, is_wanted, _)| is_wanted) {
        files.push(Staged::new(folder.path.join(name), |out| write(out.path(), run))?);
    }
    for (name, sheet) in SHEETS.into_iter().zip([sheets.metrics, sheets.comparisons, sheets.reliability]) {
        files.extend(close(sheet, &folder.path.join(name))?);
    }
    let tables: [(_, bool, Fill); 12] = [
        ("probes.csv", true, fits::probes),
        ("capacity.csv", true, fits::capacity),
        ("curves.csv", true, fits::curves),
        ("mdl.csv", true, fits::codes),
        ("angles.csv", true, geometry::angles),
        ("stability.csv", true, geometry::stability),
        ("view.csv", true, geometry::view),
        ("erasure.csv", true, geometry::erasure),
        (GROUP_SPLITS, true, |run, sheet| rows::group_splits(run.plan, sheet)),
        ("assignments.csv", output.assignments, |run, sheet| rows::assignments(run.plan, sheet)),
        ("predictions.csv", output.predictions, rows::predictions),
        ("summary.csv", true, |run, sheet| run.results.summary.iter().for_each(|row| sheet.push(&row.0))),
    ];
    for (name, _, fill) in tables.into_iter().filter(|&(_, is_wanted, _)| is_wanted) {
        let mut sheet = Sheet::new(Staging::new(folder.path.join(name))?);
        fill(run, &mut sheet);
        files.extend(close(sheet, &folder.path.join(name))?);
    }
    commit_with_interventions(folder, run, files)?;
    if output.report {
        write_report(&folder.path)?;
    }
    Ok(())
}

/// A shard that leaves units to others has only a manifest beside its own. Finished results of its study stay.
pub(crate) fn save_shard(
    folder: &Folder,
    (plan, units): (&Plan, &[Unit]),
    provenance: &Provenance,
    stopwatch: &Stopwatch,
    warnings: &[String],
) -> Result<(), Error> {
    let results = &Results { summary: Vec::new(), warnings: warnings.to_vec() };
    if folder.is_finished {
        Ok(())
    } else {
        commit(folder, &Run { plan, units, results, provenance, stopwatch }, Vec::new())
    }
}

/// An intervention holds only for the weights that it was made with, which another study or a refit may change.
fn commit_with_interventions(folder: &Folder, run: &Run, files: Vec<Staged>) -> Result<(), Error> {
    let interventions = intervention::saved(&folder.path)?;
    if interventions.is_empty() {
        return commit(folder, run, files);
    }
    let weights_digest = || std::fs::read(folder.path.join(WEIGHTS)).ok().map(|bytes| blake3::hash(&bytes));
    let before = weights_digest();
    commit(folder, run, files)?;
    if folder.is_finished && weights_digest() == before {
        return Ok(());
    }
    folder::remove(&folder.path.join(INTERVENTIONS))?;
    intervention::carry_over(&folder.path, &interventions)
}

fn commit(folder: &Folder, run: &Run, files: Vec<Staged>) -> Result<(), Error> {
    let names: Vec<String> = files.iter().map(Staged::name).collect();
    let manifest = Staged::new(folder.path.join(MANIFEST), |out| manifest::write(out, run, folder, &names))?;
    folder.commit(manifest, files)
}

/// Makes `report.html` and `audit.json` from the results in `folder`, and returns the path of the first.
pub fn write_report(folder: &Path) -> Result<PathBuf, Error> {
    let report::Report { page, audit } = report::render(folder)?;
    refuse_foreign_report(folder)?;
    for (name, text) in audit.map(|audit| (AUDIT, audit)).into_iter().chain([(REPORT, page)]) {
        write_whole(&folder.join(name), |out| out.write_all(text.as_bytes()))?;
    }
    Ok(folder.join(REPORT))
}

/// Replaces `file` by rename, once all of it is written.
pub(crate) fn write_whole(file: &Path, write: impl FnOnce(&mut Staging) -> io::Result<()>) -> Result<(), Error> {
    Staged::new(file.to_owned(), write)?.publish()
}

/// As [`write_whole`].
pub(crate) fn write_table(file: &Path, records: impl IntoIterator<Item = Record>) -> Result<(), Error> {
    write_whole(file, |out| {
        let mut sheet = Sheet::new(out);
        records.into_iter().for_each(|record| sheet.push(&record));
        sheet.flush()
    })
}
