//! `tree_examples.csv`

use analysis::WordScore;
use probe_core::TreeMeasure;
use results::TableWriter;
use results::tables::TreeExampleRow;

use super::Run;

/// The words of the sentences that are shown, with the trees that the first fold's selected layer gives them.
pub(super) fn examples(run: &Run, writer: &mut TableWriter<TreeExampleRow>) {
    let plan = run.plan;
    for (position, task_probe) in plan.task_probes().enumerate() {
        let task = task_probe.task;
        let gives_edges = task_probe.tree_measure() == Some(TreeMeasure::Distances);
        let Some(tree) = task.tree.as_ref().filter(|tree| gives_edges && !tree.shown.is_empty()) else { continue };
        let layer = plan.chosen_layer(run.units, position, 0);
        let unit = &run.units[layer * plan.folds.len()];
        let Some(tested) = &unit.task_probes[position].tested else { continue };
        let predictions = unit.blobs.predictions(tested.real[0]);
        for sentence in &tree.shown {
            let words_before =
                task.labelled(&plan.folds[0].test).take_while(|&(row, _)| row < sentence.first_row).count();
            let predicted = predictions.rows().skip(words_before);
            for (index, (word, (head, outputs))) in sentence.words.iter().zip(predicted).enumerate() {
                writer.push(&TreeExampleRow {
                    task: task.name.clone(),
                    layer: plan.inputs[layer].name.clone(),
                    probe: task_probe.probe.name.clone(),
                    row: plan.rows[sentence.first_row + index],
                    place: index + 1,
                    word: word.clone(),
                    head: head as usize,
                    predicted_head: WordScore::of_outputs(outputs).head().map(|head| head as usize),
                });
            }
        }
    }
}
