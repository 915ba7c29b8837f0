//! `examples.json`

use results::Examples;

use super::Run;

/// Gathers the examples of each task and probe that has any, on the layer that the first fold selects.
pub(super) fn of_selected_layers(run: &Run) -> Vec<Examples> {
    let examples = run.plan.task_probes().enumerate().map(|(position, task_probe)| {
        let layer = run.plan.chosen_layer(run.units, position, 0);
        Examples {
            task: task_probe.task.name.clone(),
            layer: run.plan.inputs[layer].name.clone(),
            probe: task_probe.probe.name.clone(),
            examples: run.units[layer * run.plan.folds.len()].task_probes[position].examples.clone(),
        }
    });
    examples.filter(|set| !set.examples.is_empty()).collect()
}
