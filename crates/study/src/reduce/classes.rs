//! `classes.csv` and `confusion.csv`, which break down the selected layer's test scores.

use results::tables::{ClassRow, ConfusionRow};

use super::evidence::HeldOutTables;
use super::line::SummaryLine;
use crate::plan::Plan;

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
