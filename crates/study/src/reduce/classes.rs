//! `classes.csv` and `confusion.csv`, which break down the selected layer's test scores.

use std::collections::BTreeSet;

use analysis::{ClassScores, Confusion, Evaluation, LabelSpace, mean};
use results::tables::{ClassRow, ConfusionRow};

use super::evidence::HeldOutTables;
use super::line::SummaryLine;
use super::repeats;
use crate::plan::Plan;

/// The scores of each class or tag, and the confusions, of a line whose folds together predicted `whole`.
///
/// Repeats of the split test some rows again. As with seeds, scores are their mean and confusions are of the first.
pub(super) fn measure(plan: &Plan, line: &SummaryLine, whole: &Evaluation) -> (Vec<ClassScores>, Vec<Confusion>) {
    if plan.repeats().len() == 1 {
        return (whole.by_class(), whole.confusions());
    }
    let mut of_repeats = Vec::new();
    let mut confusions = None;
    for evaluation in plan.repeats().filter_map(|folds| repeats::evaluation(line, folds)) {
        of_repeats.push(evaluation.by_class());
        confusions.get_or_insert_with(|| evaluation.confusions());
    }

    let task = line.task_probe.task;
    let tested = Vec::from_iter(BTreeSet::from_iter(plan.test_rows(0..plan.folds.len())));
    let counts = match &task.space {
        LabelSpace::Tags(sets) => sets.counts(task.labelled(&tested).map(|(_, label)| label)),
        _ => task.class_counts(&tested),
    };
    let of_class = |(class, rows): (usize, usize)| {
        let averaged = |score: fn(&ClassScores) -> Option<f64>| {
            mean(&Vec::from_iter(of_repeats.iter().filter_map(|scores| score(&scores[class]))))
        };
        ClassScores {
            rows,
            precision: averaged(|scores| scores.precision),
            recall: averaged(|scores| scores.recall),
            f1: averaged(|scores| scores.f1),
            auprc: averaged(|scores| scores.auprc),
        }
    };
    (counts.into_iter().enumerate().map(of_class).collect(), confusions.unwrap_or_default())
}

pub(super) fn add(plan: &Plan, line: &SummaryLine, writers: &mut HeldOutTables) {
    if line.by_class.is_empty() {
        return;
    }
    let task = line.task_probe.task;
    let id = line.fit_id(plan, 0);
    for (class, scores) in task.output_names().iter().zip(&line.by_class) {
        writers.classes.push(&ClassRow {
            id: id.clone(),
            task: task.name.clone(),
            layer: line.name().into(),
            probe: line.task_probe.probe.name.clone(),
            class: class.clone(),
            n: scores.rows,
            precision: scores.precision,
            recall: scores.recall,
            f1: scores.f1,
            auprc: scores.auprc,
        });
    }
    for cell in &line.confusions {
        writers.confusion.push(&ConfusionRow {
            id: id.clone(),
            label: task.classes[cell.label].clone(),
            predicted: task.classes[cell.predicted].clone(),
            n: cell.rows,
        });
    }
}
