//! The scores of each seed and each repeat of the split: `repeats.csv`, their spread, and their mean.

use std::ops::Range;

use analysis::{Estimate, Evaluation, Figures, Jackknife, Metric, Prevalence, Repeats, standard_deviation};
use results::tables::{Deviations, MetricValues, RepeatRow};

use super::line::{SummaryLine, weighs_classes};
use crate::plan::{Plan, Task};

/// Divides the `jackknife` of a task's test rows among the repeats of the split, if there are several.
pub(super) fn of_test_rows<'a>(plan: &Plan, task: &Task, jackknife: &Jackknife<'a>) -> Option<Repeats<'a>> {
    let rows = || Vec::from_iter(plan.repeats().map(|folds| task.labelled(&plan.test_rows(folds)).count()));
    (plan.repeats().len() > 1).then(|| Repeats::new(jackknife, &rows()))
}

/// A row for each repeat and seed. A line that has only one of each has no rows.
pub(super) fn rows(plan: &Plan, line: &SummaryLine) -> Vec<RepeatRow> {
    let mut rows = Vec::new();
    if plan.repeats().len() == 1 && line.seeds() == 1 {
        return rows;
    }
    let task_probe = line.task_probe;
    for (repeat, folds) in plan.repeats().enumerate() {
        let part = line.of_folds(folds.clone());
        let chosen = part.folds[0].chosen();
        for (seed, predictions) in part.predictions().unwrap_or_default().iter().enumerate() {
            let figures =
                defined(plan, line, folds.clone(), predictions.figures(&task_probe.task.space).unwrap_or_default());
            let score = |metric| Some((metric, *figures.get(&(metric, Prevalence::Natural))?));
            rows.push(RepeatRow {
                id: plan.fit_id(task_probe, part.units[0], 0, [chosen, seed % part.seeds_in(0)]),
                task: task_probe.task.name.clone(),
                layer: line.name().into(),
                probe: task_probe.probe.name.clone(),
                selected: line.selected,
                repeat,
                seed: task_probe.seed(chosen, seed),
                n_test: predictions.labels.len(),
                scores: MetricValues(Metric::all().filter_map(score).collect()),
            });
        }
    }
    rows
}

/// The spread of each main score over the `rows` that define it.
pub(super) fn deviations(rows: &[RepeatRow]) -> Deviations {
    let deviation = |&metric: &Metric| {
        Some((metric, standard_deviation(&Vec::from_iter(rows.iter().filter_map(|row| row.scores.get(metric))))?))
    };
    Deviations(MetricValues(Deviations::METRICS.iter().filter_map(deviation).collect()))
}

/// The mean over the repeats of a line's figures, and of those of each output of a regression that has several.
///
/// Each repeat is scored by itself, since a ranking of all their rows would mix probes whose scores have other scales.
pub(super) fn estimates(
    plan: &Plan,
    line: &SummaryLine,
    repeats: &Repeats,
) -> (Figures<Estimate>, Vec<Figures<Estimate>>) {
    let mut overall = Vec::new();
    let mut by_output = Vec::new();
    for (folds, jackknife) in plan.repeats().zip(repeats.jackknives()) {
        let evaluation = evaluation(line, folds.clone());
        let estimates = evaluation.as_ref().map(|evaluation| jackknife.estimate(evaluation));
        overall.push(defined(plan, line, folds, estimates.unwrap_or_default()));
        let outputs = evaluation.map(Evaluation::into_outputs).unwrap_or_default();
        by_output.push(Vec::from_iter(outputs.iter().map(|output| jackknife.estimate(output))));
    }
    let outputs = by_output.iter().map(Vec::len).max().unwrap_or(0);
    let of_output = |output: usize| {
        repeats.averaged(&Vec::from_iter(by_output.iter().map(|each| each.get(output).cloned().unwrap_or_default())))
    };
    (repeats.averaged(&overall), (0..outputs).map(of_output).collect())
}

/// The mean of each fold's own figures, which is how controls are scored.
///
/// Average precision is higher on fewer rows, so that of all folds together cannot be set against theirs.
pub(super) fn mean_over_folds(plan: &Plan, line: &SummaryLine, jackknife: &Jackknife) -> Figures<Estimate> {
    let task = line.task_probe.task;
    let rows = Vec::from_iter(plan.folds.iter().map(|fold| task.labelled(&fold.test).count()));
    let folds = Repeats::of_folds(jackknife, &rows);
    let of_fold = |(fold, jackknife): (usize, &Jackknife)| {
        let evaluation = evaluation(line, fold..fold + 1);
        evaluation.map(|evaluation| jackknife.estimate(&evaluation)).unwrap_or_default()
    };
    folds.averaged(&Vec::from_iter(folds.jackknives().iter().enumerate().map(of_fold)))
}

/// What these `folds` of a line predicted, if that is usable.
pub(super) fn evaluation(line: &SummaryLine, folds: Range<usize>) -> Option<Evaluation> {
    Evaluation::new(&line.task_probe.task.space, &line.of_folds(folds).predictions()?)
}

/// `figures` without those that need a class that the test rows of these `folds` lack.
pub(super) fn defined<T>(plan: &Plan, line: &SummaryLine, folds: Range<usize>, mut figures: Figures<T>) -> Figures<T> {
    if !line.task_probe.task.has_every_class(&plan.test_rows(folds)) {
        figures.retain(|&key, _| !weighs_classes(key));
    }
    figures
}
