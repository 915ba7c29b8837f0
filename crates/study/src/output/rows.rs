//! The tables that follow the input's rows: `assignments.csv`, `predictions.csv` and `group_splits.csv`.

use std::io::Write;

use analysis::{Space, chances};
use data::{Label, Part};

use super::Run;
use crate::plan::{LabelKind, Plan, Task};
use crate::settings::TestMode;
use crate::sheet::{Record, Sheet};
use crate::store::Shelved;
use crate::unit::chosen_layer;

/// Rows that `where` leaves out have empty cells, so that the table lines up with the input.
pub(super) fn assignments(plan: &Plan, sheet: &mut Sheet<impl Write>) {
    let mut kept = plan.rows.iter().enumerate().peekable();
    for input_row in 0..plan.input_rows {
        let row = kept.next_if(|&(_, &kept)| kept == input_row).map(|(row, _)| row);
        let part = |fold: usize| row.map(|row| plan.folds[fold].split.parts[row]);
        let mut record = Record::default().optional("split", part(0).map(Part::name));
        for fold in 1..plan.folds.len() {
            record = record.optional(format!("split/{fold}"), part(fold).map(Part::name));
        }
        for (task, set) in plan.tasks.iter().flat_map(|task| task.label_sets.iter().map(move |set| (task, set))) {
            let name = if set.kind == LabelKind::Real {
                task.name.clone()
            } else {
                format!("{}/{}/{}", task.name, set.kind.name(), set.seed)
            };
            record = add_label(record, task, name, row.and_then(|row| set.labels[row]));
        }
        sheet.push(&record);
    }
}

fn add_label(record: Record, task: &Task, name: String, label: Label) -> Record {
    if task.has_classes() {
        return record.optional(name, label.map(|class| &task.classes[class as usize]));
    }
    task.columns.iter().enumerate().fold(record, |record, (place, column)| {
        let name = if task.columns.len() > 1 { format!("{name}/{column}") } else { name.clone() };
        record.number(name, label.map(|label| task.table[label as usize * task.columns.len() + place]))
    })
}

pub(super) fn predictions(run: &Run, sheet: &mut Sheet<impl Write>) {
    let plan = run.plan;
    let most = plan.tasks.iter().map(|task| task.classes.len().max(task.columns.len())).max().unwrap_or(0);
    for (index, (pairing, unit, block, layer)) in run.blocks().enumerate() {
        let task = pairing.task;
        let is_hidden = plan.settings.evaluate.test == TestMode::Selected && plan.inputs[unit.input].is_layer;
        if is_hidden && chosen_layer(plan, run.units, index / run.units.len(), unit.fold) != unit.input {
            continue;
        }
        let mut add = |dataset: &str, rows: Vec<usize>, seeds: &[Shelved]| {
            for (seed, predictions) in seeds.iter().map(|&seed| unit.shelf.predictions(seed)).enumerate() {
                let id = Record::default().text("id", pairing.id(plan, unit, 0, [block.chosen(), seed]));
                let record =
                    pairing.record(id, layer).text("fold", unit.fold).text("seed", seed).text("dataset", dataset);
                for (row, (label, outputs)) in rows.iter().zip(predictions.rows()) {
                    let (predicted, scores) = scores(&task.space, outputs);
                    let record = (record.clone().text("row", row).optional("label", task.classes.get(label as usize)))
                        .optional("predicted", predicted.map(|class| &task.classes[class]));
                    sheet.push(&(0..most).fold(record, |record, place| {
                        record.number(format!("score_{place}"), scores.get(place).copied())
                    }));
                }
            }
        };
        let rows = task.labelled(&plan.folds[unit.fold].test).map(|(row, _)| plan.rows[row]).collect();
        add("test", rows, block.tested.as_ref().map_or(&[], |tested| &tested.real));
        for (set, seeds) in plan.transfers.iter().zip(&block.transferred) {
            let labels = set.labels[index / run.units.len() / plan.grids.len()].iter().flat_map(|(labels, _)| labels);
            add(&set.name, labels.zip(&set.rows).filter_map(|(label, &row)| label.map(|_| row)).collect(), seeds);
        }
    }
}

/// The predicted class and each class's chance, or each column's value in its own unit.
fn scores(space: &Space, outputs: &[f32]) -> (Option<usize>, Vec<f64>) {
    match space {
        _ if outputs.iter().any(|output| !output.is_finite()) => (None, Vec::new()),
        Space::Classes { .. } => {
            let (best, chances) = chances(outputs);
            (Some(best), chances)
        }
        Space::Values(values) => (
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
pub(super) fn group_splits(plan: &Plan, sheet: &mut Sheet<impl Write>) {
    for (index, fold) in plan.folds.iter().enumerate() {
        let mut parts = vec![None; plan.groups.count];
        plan.groups.codes.iter().zip(&fold.split.parts).for_each(|(&group, part)| parts[group] = Some(part.name()));
        for (name, part) in plan.group_names.iter().zip(parts) {
            sheet.push(&Record::default().text("group", name).text("fold", index).optional("split", part));
        }
    }
}
