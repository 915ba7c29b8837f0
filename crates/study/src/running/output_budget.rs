//! The memory that a regression of many outputs takes.

use train::{Design, Footprint, OutputRidge};

use crate::plan::{Input, Plan, TaskProbe};
use crate::settings::Weights;

/// What is kept of each output: its name, its scaling, and its scores on one set of rows until they are written.
const NAME_BYTES: usize = 160;
const SCORES_BYTES: usize = 256;
/// The place of an output's penalty, which a search copies once.
const CHOICE_BYTES: usize = 2 * size_of::<u16>();

/// What a probe with `l2_per_output` needs on one input, in bytes.
pub(super) struct PerOutput {
    pub kept: usize,
    pub stack: usize,
    /// The design of the training and the validation rows.
    pub design: Footprint,
}

impl PerOutput {
    /// It is fitted and validated on so many `rows`, and applied to at most `scored` at once.
    pub fn of(plan: &Plan, task_probe: TaskProbe, input: &Input, rows: usize, scored: usize) -> Self {
        let outputs = task_probe.task.space.outputs();
        let sets = task_probe.task.label_sets.len();
        let weights = size_of::<f32>() * outputs * (input.width + 1);
        let predictions = size_of::<f32>() * outputs * scored;
        let weighted_sets = if plan.settings.output.weights == Weights::All { sets } else { 1 };
        // Each is held as it was fitted, as a final fit, and as it is saved.
        let copies = 2 + usize::from(plan.settings.evaluate.final_fit);
        let fitting = weights + OutputRidge::block_bytes(outputs, rows, input.width);
        Self {
            kept: weighted_sets * copies * weights + CHOICE_BYTES * sets * outputs,
            stack: fitting.max(2 * weights + 3 * predictions),
            design: Design::footprint([rows, if input.is_sparse { 0 } else { input.width }], true),
        }
    }
}

/// What the outputs' names and the choices of all units take throughout a run.
pub(super) fn held_bytes(plan: &Plan) -> usize {
    let names: usize = plan.tasks.iter().filter(|task| task.array_of.is_some()).map(|task| task.columns.len()).sum();
    let choosing = plan.task_probes().filter(|task_probe| task_probe.probe.l2_per_output);
    let choices: usize = choosing.map(|task_probe| task_probe.task.columns.len()).sum();
    NAME_BYTES * names + CHOICE_BYTES * choices * plan.keys().count()
}

/// What the scores of one task's outputs take, on all its lines and sets of rows.
pub(super) fn score_bytes(plan: &Plan) -> usize {
    let outputs = plan.tasks.iter().filter(|task| task.has_values()).map(|task| task.columns.len() - 1).max();
    SCORES_BYTES * outputs.unwrap_or(0) * plan.inputs.len() * plan.grids.len() * (1 + plan.transfers.len())
}
