//! The memory and the time that the k-NN probes of a study take on one input.

use std::collections::HashSet;

use analysis::LabelSpace;
use probe_core::spec::listed;

use crate::plan::{Fold, Input, Plan, Task, TaskProbe};
use crate::settings::Kind;

/// Counts the sets of rows that have labels. Tasks with the same set share their training rows and their searches.
fn searches(plan: &Plan) -> usize {
    let labelled = |task: &Task| Vec::from_iter(task.real().iter().map(Option::is_some));
    if plan.settings.has_knn() { plan.tasks.iter().map(labelled).collect::<HashSet<_>>().len() } else { 0 }
}

/// What the probes hold, given the most training `rows` of one fit. Sparse rows are held in their dense form.
pub(super) fn kept_bytes(plan: &Plan, input: &Input, rows: usize) -> usize {
    let of_labels = |TaskProbe { task, .. }| {
        let columns = if let LabelSpace::Classes { .. } = task.space { 1 } else { task.space.outputs() };
        task.label_sets.len() * (columns + 1)
    };
    let of_labels: usize = plan.task_probes().filter(|each| each.probe.kind == Kind::Knn).map(of_labels).sum();
    // The rows that are to be saved stay while any others are fitted.
    let has_subsets = plan.folds.iter().any(|fold| !fold.subsets.is_empty());
    let copies = 1 + usize::from(has_subsets || plan.settings.evaluate.final_fit);
    copies * size_of::<f32>() * rows * (searches(plan) * (input.width + 3) + of_labels)
}

/// What one search for the neighbours of so many `rows` takes.
pub(super) fn search_bytes(task_probe: TaskProbe, input: &Input, rows: usize) -> usize {
    train::search_bytes(rows, input.width, listed(&task_probe.probe.k).max().unwrap_or(1))
}

/// What the searches of one unit cost, in the terms of [`train::cost`], which count a product forward and one back.
pub(super) fn search_cost(plan: &Plan, input: &Input, fold: &Fold) -> u64 {
    let transferred: usize = plan.transfers.iter().map(|set| set.rows.len()).sum();
    let in_subsets: usize = fold.subsets.iter().map(|subset| subset.rows.len()).sum();
    let pairs = fold.train.len() * (fold.val.len() + fold.test.len() + transferred) + in_subsets * fold.val.len();
    (searches(plan) * pairs * input.width / 2000) as u64
}
