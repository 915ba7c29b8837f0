//! The reduce step, which needs no activations: the choice of layer, and every figure that spans layers or folds.

mod comparisons;
mod evidence;
mod line;
mod measure;
mod summary;

use data::Categories;
use rayon::prelude::*;

use crate::cautions::by_cause;
use crate::output::Sheets;
use crate::plan::{Plan, Task};
use crate::unit::Unit;
pub use summary::SummaryRow;

/// Enough tasks at once to fill the threads, and few enough that their lines take little memory.
pub(crate) const TASKS_AT_ONCE: usize = 16;

/// Fills `sheets`, and returns the summary by task, then probe, then layer, and the warnings that follow from it.
///
/// At most `lines_at_once` of the summary's lines have their predictions in memory.
pub(crate) fn tables(
    plan: &Plan,
    units: &[Unit],
    lines_at_once: usize,
    sheets: &mut Sheets,
) -> (Vec<SummaryRow>, Vec<String>) {
    let (mut summary, mut causes) = (Vec::new(), Vec::new());
    for tasks in Vec::from_iter(0..plan.tasks.len()).chunks(TASKS_AT_ONCE.min(lines_at_once)) {
        let measure = |&task: &usize| (task, measure::lines(plan, units, task, lines_at_once / tasks.len()));
        for (task, probes) in tasks.par_iter().map(measure).collect::<Vec<_>>() {
            for lines in &probes {
                summary.extend(summary::rows(plan, lines));
                lines.iter().for_each(|line| evidence::add_metrics(plan, task, line, sheets));
                comparisons::add(plan, lines, &probes, &mut sheets.comparisons);
                let failures = evidence::transfer_failures(plan, task, lines);
                let remarks = comparisons::rival_baselines(lines, &probes).into_iter().chain(failures);
                causes.extend(remarks.map(|cause| (&lines[0].pairing.task.name, cause)));
            }
        }
    }
    (summary, by_cause(causes))
}

/// The group of each test row that has a label in `task`, fold after fold.
pub(crate) fn test_groups(plan: &Plan, task: &Task) -> Categories {
    Categories::of(plan.folds.iter().flat_map(|fold| task.labelled(&fold.test)).map(|(row, _)| plan.groups.codes[row]))
}
