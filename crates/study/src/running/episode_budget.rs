//! The memory that few-shot episodes take, estimated from shapes.

use analysis::Evaluation;
use kernels::problem_bytes;
use train::{Design, Footprint, Setting};

use crate::plan::{Input, Plan, TaskProbe};
use crate::running::neighbours::search_bytes;
use crate::settings::Kind;

/// An episode's figures with their intervals, and its fit's outcome.
const SCORES_BYTES: usize = 1536;
/// The test rows that are read at a time.
const TILE_ROWS: usize = 1024;

fn most_test_rows(plan: &Plan) -> usize {
    plan.folds.iter().map(|fold| fold.test.len()).max().unwrap_or(0)
}

fn episode_count(plan: &Plan, task_probe: TaskProbe) -> usize {
    plan.episodes_of(task_probe.task).map_or(0, |episodes| episodes.shots.len() * episodes.repeats as usize)
}

/// What fitting and scoring the largest episode on `input` takes.
pub(crate) fn episode_bytes(plan: &Plan, input: &Input) -> usize {
    let test = most_test_rows(plan);
    let of_probe = |task_probe @ TaskProbe { task, listed, fitted, .. }: TaskProbe| {
        let train = plan.episodes_of(task)?.shots.iter().max()? * task.classes.len();
        let outputs = task.space.outputs();
        let weights = |setting: &Setting| {
            let shapes = setting.architecture.shapes(input.width, outputs);
            shapes.iter().map(|[units, inputs]| 4 * units * (inputs + 1)).sum::<usize>()
        };
        let fits = 2 * listed.seeds * listed.settings.iter().map(weights).sum::<usize>();
        let scoring = fitted.seeds * (8 * test * outputs + Evaluation::bytes(&task.space, test));
        if task_probe.probe.kind == Kind::Knn {
            return Some(4 * train * (input.width + 8) + scoring + search_bytes(task_probe, input, test));
        }
        if input.is_sparse {
            return Some(fits + problem_bytes([train, input.width], outputs).max(scoring));
        }
        let Footprint { working, axes, rows, shape, .. } = Design::footprint([train, input.width], false);
        let fitting = axes + rows + working.max(problem_bytes(shape, outputs));
        Some(fits + fitting.max(scoring + 12 * TILE_ROWS.min(test) * input.width))
    };
    plan.task_probes().filter_map(of_probe).max().unwrap_or(0)
}

/// What a unit keeps of its episodes' predictions until it is saved. Only folds need those.
pub(super) fn prediction_bytes(plan: &Plan) -> usize {
    let rows = if plan.folds.len() > 1 { most_test_rows(plan) } else { 0 };
    let of_probe = |task_probe: TaskProbe| {
        4 * rows * (1 + task_probe.task.space.outputs()) * task_probe.fitted.seeds * episode_count(plan, task_probe)
    };
    plan.task_probes().map(of_probe).sum()
}

/// What a unit's episodes leave in memory until the tables are written.
pub(super) fn score_bytes(plan: &Plan) -> usize {
    plan.task_probes().map(|task_probe| SCORES_BYTES * episode_count(plan, task_probe)).sum()
}
