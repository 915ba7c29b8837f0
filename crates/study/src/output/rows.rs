//! The tables that follow the input's rows: `assignments.csv`, `predictions.csv` and `group_splits.csv`.

use analysis::{LabelSpace, WordScore, chances, predicted_tags, tag_chance};
use data::{Label, Part};
use probe_core::TreeMeasure;
use results::store::SavedPredictions;
use results::tables::{GroupSplitRow, LabelKind, PredictionRow, Scores, TEST_DATASET};
use results::{Record, TableWriter};

use super::Run;
use crate::plan::{Plan, Task, TaskProbe};
use crate::settings::TestMode;

/// Rows that `where` leaves out have empty cells, so that the table lines up with the input.
pub(super) fn assignments(plan: &Plan, writer: &mut TableWriter<Record>) {
    let mut kept = plan.rows.iter().enumerate().peekable();
    for input_row in 0..plan.input_rows {
        let row = kept.next_if(|&(_, &kept)| kept == input_row).map(|(row, _)| row);
        let part = |fold: usize| row.map(|row| plan.folds[fold].split.parts[row]);
        let mut record = Record::default();
        record.text("split", part(0).map(Part::name));
        for fold in 1..plan.folds.len() {
            record.text(format!("split/{fold}"), part(fold).map(Part::name));
        }
        // An array's outputs are too many for a column each.
        for (task, set) in plan
            .tasks
            .iter()
            .filter(|task| task.array_of.is_none())
            .flat_map(|task| task.label_sets.iter().map(move |set| (task, set)))
        {
            let name = if set.kind == LabelKind::Real {
                task.name.clone()
            } else {
                format!("{}/{}/{}", task.name, set.kind.name(), set.seed)
            };
            add_label(&mut record, task, name, row.and_then(|row| set.labels[row]));
        }
        writer.push_record(&record);
    }
}

fn add_label(record: &mut Record, task: &Task, name: String, label: Label) {
    if !task.has_values() {
        return record.text(name, label.and_then(|label| task.label_cell(&task.space, label)));
    }
    for (index, column) in task.columns.iter().enumerate() {
        let name = if task.columns.len() > 1 { format!("{name}/{column}") } else { name.clone() };
        record.number(name, label.map(|label| task.table[label as usize * task.columns.len() + index]));
    }
}

pub(super) fn predictions(run: &Run, writer: &mut TableWriter<PredictionRow>) {
    let plan = run.plan;
    let most = plan.tasks.iter().map(|task| task.output_names().len()).max().unwrap_or(0);
    for (index, (task_probe, unit, results, layer)) in run.all_results().enumerate() {
        let task = task_probe.task;
        let is_hidden = plan.settings.evaluate.test == TestMode::Selected && plan.inputs[unit.input].is_layer;
        if is_hidden && plan.chosen_layer(run.units, index / run.units.len(), unit.fold) != unit.input {
            continue;
        }
        let mut add = |dataset: &str, space: &LabelSpace, rows: Vec<usize>, seeds: &[SavedPredictions]| {
            for (seed, predictions) in seeds.iter().map(|&seed| unit.blobs.predictions(seed)).enumerate() {
                let id = plan.fit_id(task_probe, unit, 0, [results.chosen(), seed]);
                for (&row, (label, outputs)) in rows.iter().zip(predictions.rows()) {
                    let (predicted, scores) = scores(task_probe, outputs);
                    writer.push(&PredictionRow {
                        id: id.clone(),
                        task: task.name.clone(),
                        layer: layer.into(),
                        probe: task_probe.probe.name.clone(),
                        fold: unit.fold,
                        seed: task_probe.seed(results.chosen(), seed),
                        dataset: dataset.into(),
                        row,
                        label: task.label_cell(space, label),
                        predicted,
                        scores: Scores((0..most).map(|output| scores.get(output).copied()).collect()),
                    });
                }
            }
        };
        let rows = task.labelled(&plan.folds[unit.fold].test).map(|(row, _)| plan.rows[row]).collect();
        add(TEST_DATASET, &task.space, rows, results.tested.as_ref().map_or(&[], |tested| &tested.real));
        for (set, seeds) in plan.transfers.iter().zip(&results.transferred) {
            let Some((labels, space)) = &set.labels[index / run.units.len() / plan.grids.len()] else { continue };
            add(
                &set.name,
                space,
                labels.iter().zip(&set.rows).filter_map(|(label, &row)| label.map(|_| row)).collect(),
                seeds,
            );
        }
    }
}

/// The predicted class or tags and the chance of each, each column's value in its own unit, or a word's head or depth.
fn scores(task_probe: TaskProbe, outputs: &[f32]) -> (Option<String>, Vec<f64>) {
    let task = task_probe.task;
    match &task.space {
        _ if outputs.iter().any(|output| !output.is_finite()) => (None, Vec::new()),
        LabelSpace::Classes { .. } => {
            let (best, chances) = chances(outputs);
            (Some(task.classes[best].clone()), chances)
        }
        LabelSpace::Trees(_) => {
            let word = WordScore::of_outputs(outputs);
            match task_probe.tree_measure() {
                Some(TreeMeasure::Depths) => (None, vec![word.depth()]),
                _ => (word.head().map(|head| head.to_string()), Vec::new()),
            }
        }
        LabelSpace::Tags(_) => {
            (Some(task.tag_cell(predicted_tags(outputs))), outputs.iter().copied().map(tag_chance).collect())
        }
        LabelSpace::Values(values) => (
            None,
            outputs
                .iter()
                .zip(values.means.iter().zip(&values.scales))
                .map(|(&output, (mean, scale))| mean + scale * f64::from(output))
                .collect(),
        ),
    }
}

/// The side of the split that each group is on, in each fold.
pub(super) fn group_splits(plan: &Plan, writer: &mut TableWriter<GroupSplitRow>) {
    for (index, fold) in plan.folds.iter().enumerate() {
        let mut parts = vec![None; plan.groups.count];
        for (&group, &part) in plan.groups.codes.iter().zip(&fold.split.parts) {
            parts[group] = Some(part);
        }
        for (name, part) in plan.group_names.iter().zip(parts) {
            writer.push(&GroupSplitRow { group: name.clone(), fold: index, split: part });
        }
    }
}
