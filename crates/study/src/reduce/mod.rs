//! The reduce step, which needs no activations: the choice of layer, and every figure that spans layers or folds.

mod evidence;
mod line;
mod summary;

use analysis::{Bootstrap, Estimates, Evaluation, Subject};
use data::{Categories, stream};
use rayon::prelude::*;

use crate::cautions::by_cause;
use crate::plan::{Plan, Task};
use crate::sheet::Sheet;
use crate::unit::Unit;
use line::Line;
pub use summary::SummaryRow;

/// The tables that come from the bootstrap, beside the summary.
#[derive(Default)]
pub(crate) struct Sheets {
    pub metrics: Sheet,
    pub comparisons: Sheet,
    pub reliability: Sheet,
}

/// The summary by task, then probe, then layer; the other tables; and warnings that follow from them.
pub(crate) fn tables(plan: &Plan, units: &[Unit]) -> (Vec<SummaryRow>, Sheets, Vec<String>) {
    let (mut summary, mut sheets, mut causes) = (Vec::new(), Sheets::default(), Vec::new());
    // Enough tasks at once to fill the threads, and few enough that their resamples take little memory.
    const TASKS_AT_ONCE: usize = 16;
    for tasks in Vec::from_iter(0..plan.tasks.len()).chunks(TASKS_AT_ONCE) {
        for (task, probes) in
            tasks.par_iter().map(|&task| (task, measured_lines(plan, units, task))).collect::<Vec<_>>()
        {
            for lines in &probes {
                summary.extend(lines.iter().map(|line| summary::row(plan, line, lines)));
                lines.iter().for_each(|line| evidence::add_metrics(plan, task, line, &mut sheets));
                evidence::add_comparisons(plan, lines, &probes, &mut sheets.comparisons);
                causes.extend(evidence::rival_baselines(lines).map(|cause| (&lines[0].pairing.task.name, cause)));
            }
        }
    }
    (summary, sheets, by_cause(causes))
}

/// The group of each test row that has a label in `task`, fold after fold.
pub(crate) fn test_groups(plan: &Plan, task: &Task) -> Categories {
    Categories::of(plan.folds.iter().flat_map(|fold| task.labelled(&fold.test)).map(|(row, _)| plan.groups.codes[row]))
}

/// For each `[[probe]]`, the lines of one task. They all see the same resamples, so their differences are paired.
fn measured_lines<'a>(plan: &'a Plan, units: &'a [Unit], task: usize) -> Vec<Vec<Line<'a>>> {
    let blocks = plan.pairings().enumerate().skip(task * plan.grids.len()).take(plan.grids.len());
    let mut probes: Vec<Vec<Line>> = blocks.map(|(block, pairing)| Line::all(plan, units, block, pairing)).collect();
    let mut lines: Vec<&mut Line> = probes.iter_mut().flatten().collect();
    let space = &plan.tasks[task].space;

    let tested: Vec<_> = lines
        .par_iter()
        .map(|line| Some((Evaluation::new(space, &line.predictions()?)?, line.control_credit())))
        .collect();
    let estimates = bootstrap(plan, &test_groups(plan, &plan.tasks[task]), &tested);
    for ((line, tested), estimates) in lines.iter_mut().zip(tested).zip(estimates) {
        line.bins = tested.map(|(evaluation, _)| evaluation.bins()).unwrap_or_default();
        line.estimates = estimates;
    }

    for (index, set) in plan.transfers.iter().enumerate() {
        let Some((labels, space)) = &set.labels[task] else {
            lines.iter_mut().for_each(|line| line.transferred.push(None));
            continue;
        };
        let groups =
            Categories::of(labels.iter().zip(&set.groups.codes).filter_map(|(label, group)| label.map(|_| group)));
        let scored: Vec<_> = lines
            .par_iter()
            .map(|line| Some((Evaluation::new(space, &line.transfer_predictions(index)?)?, None)))
            .collect();
        lines
            .iter_mut()
            .zip(bootstrap(plan, &groups, &scored))
            .for_each(|(line, estimates)| line.transferred.push(estimates));
    }
    probes
}

/// A line's predictions, and its controls' credit if it has any.
type Scored = (Evaluation, Option<Vec<f32>>);

/// Estimates for each line that was scored.
fn bootstrap(plan: &Plan, groups: &Categories, scored: &[Option<Scored>]) -> Vec<Option<Estimates>> {
    let subjects: Vec<Subject> = scored
        .iter()
        .flatten()
        .map(|(evaluation, credit)| Subject { evaluation, control_credit: credit.as_deref() })
        .collect();
    let resamples = if subjects.is_empty() { 0 } else { plan.settings.evaluate.bootstrap };
    let random = |index| stream(plan.settings.seed, "bootstrap", "", index);
    let mut estimates = Bootstrap { groups: &groups.codes, resamples }.estimate(&subjects, random).into_iter();
    scored.iter().map(|scored| scored.as_ref().and_then(|_| estimates.next())).collect()
}
