//! The reduce step, which needs no activations: the choice of layer, and every figure that spans layers or folds.

mod evidence;
mod line;
mod summary;

use analysis::{Bootstrap, Estimates, Evaluation, Subject};
use data::{Categories, stream};
use rayon::prelude::*;

use crate::cautions::by_cause;
use crate::output::Sheets;
use crate::plan::{Plan, Task};
use crate::unit::Unit;
use line::Line;
pub use summary::SummaryRow;

/// Enough tasks at once to fill the threads, and few enough that their resamples take little memory.
const TASKS_AT_ONCE: usize = 16;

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
        let measure = |&task: &usize| (task, measured_lines(plan, units, task, lines_at_once / tasks.len()));
        for (task, probes) in tasks.par_iter().map(measure).collect::<Vec<_>>() {
            for lines in &probes {
                summary.extend(lines.iter().map(|line| summary::row(plan, line, lines)));
                lines.iter().for_each(|line| evidence::add_metrics(plan, task, line, sheets));
                evidence::add_comparisons(plan, lines, &probes, &mut sheets.comparisons);
                causes.extend(evidence::rival_baselines(lines).map(|cause| (&lines[0].pairing.task.name, cause)));
            }
        }
    }
    (summary, by_cause(causes))
}

/// The group of each test row that has a label in `task`, fold after fold.
pub(crate) fn test_groups(plan: &Plan, task: &Task) -> Categories {
    Categories::of(plan.folds.iter().flat_map(|fold| task.labelled(&fold.test)).map(|(row, _)| plan.groups.codes[row]))
}

/// For each `[[probe]]`, the lines of one task. They all see the same resamples, so their differences are paired.
fn measured_lines<'a>(plan: &'a Plan, units: &'a [Unit], task: usize, at_once: usize) -> Vec<Vec<Line<'a>>> {
    let blocks = plan.pairings().enumerate().skip(task * plan.grids.len()).take(plan.grids.len());
    let mut probes: Vec<Vec<Line>> = blocks.map(|(block, pairing)| Line::all(plan, units, block, pairing)).collect();
    let mut lines: Vec<&mut Line> = probes.iter_mut().flatten().collect();
    lines.chunks_mut(at_once).for_each(|lines| measure(plan, task, lines));
    probes
}

fn measure(plan: &Plan, task: usize, lines: &mut [&mut Line]) {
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
        let groups = set.groups.of_labelled(labels);
        let scored: Vec<_> = lines
            .par_iter()
            .map(|line| Some((Evaluation::new(space, &line.transfer_predictions(index)?)?, None)))
            .collect();
        lines
            .iter_mut()
            .zip(bootstrap(plan, &groups, &scored))
            .for_each(|(line, estimates)| line.transferred.push(estimates));
    }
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
