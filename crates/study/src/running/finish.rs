//! From a folder that has every unit to its tables. A run, a merge and a run on a cluster all end here.

use std::time::Instant;

use results::tables::SummaryRow;
use results::{Folder, FolderLock, Warning, WarningKind};

use crate::Error;
use crate::output::warnings;
use crate::output::{self, Provenance, Run};
use crate::plan::Plan;
use crate::reduce::{self, HeldOutTables};
use crate::running::budget::Budget;
use crate::running::stopwatch::{Phase, Stopwatch};

/// The gist of a finished run; the results folder has the rest.
#[derive(Debug)]
pub struct Finished {
    /// The rows of `summary.csv`. A shard that leaves units to others has none.
    pub summary: Vec<SummaryRow>,
    /// Whatever changes how they should be read.
    pub warnings: Vec<Warning>,
    /// If the study asks for a report, the folder stays locked for the front end to write one.
    pub report_due: Option<FolderLock>,
}

/// Writes the tables. What the fits showed comes before `input_warnings`.
pub(crate) fn finish(
    plan: &Plan,
    folder: &Folder,
    budget: &Budget,
    (provenance, stopwatch): (&Provenance, &Stopwatch),
    input_warnings: Vec<Warning>,
) -> Result<Finished, Error> {
    let start = Instant::now();
    let units: Option<Vec<_>> = plan.keys().map(|key| folder.store.load(key)).collect();
    let lost = || Error::unsuitable(&folder.path, "a unit was changed or removed during the run; run it again");
    let units = units.ok_or_else(lost)?;
    let mut held_out = HeldOutTables::begin(&folder.path)?;
    let (summary, of_summary) = reduce::tables(plan, &units, budget.lines_at_once(plan), &mut held_out);
    let warnings = [warnings::about_fits(plan, &units), of_summary, input_warnings].concat();
    stopwatch.add(Phase::Statistics, start.elapsed());
    let run = Run { plan, units: &units, warnings: &warnings, provenance, stopwatch };
    let notices = output::save(folder, &run, &summary, held_out)?;
    let warnings = notices.into_iter().map(|notice| WarningKind::Notice.saying(notice)).chain(warnings).collect();
    let report_due = (plan.settings.output.report || folder.outgrows_report()).then(|| folder.lock.clone());
    Ok(Finished { summary, warnings, report_due })
}
