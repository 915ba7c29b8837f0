//! Warnings that change how results should be read.

use analysis::MIN_GROUPS;
use data::{Part, listed};
use kernels::Status;

use crate::plan::Plan;
use crate::settings::TestMode;
use crate::summary::test_groups;
use crate::task::Task;
use crate::unit::Unit;

/// What is known before any fit.
pub(crate) fn about_inputs(plan: &Plan) -> Vec<String> {
    let mut warnings = plan.notices.clone();
    if plan.settings.data.group.is_none() {
        warnings.push(
            "no group column: rows are taken to be independent. If they share documents, templates or speakers, \
             scores are too high and intervals too narrow"
                .into(),
        );
    }
    for task in &plan.tasks {
        warnings.extend(about_task(plan, task).into_iter().map(|warning| format!("task {:?}: {warning}", task.name)));
    }
    warnings
}

fn about_task(plan: &Plan, task: &Task) -> Vec<String> {
    let mut warnings = Vec::new();
    let is_tested = plan.settings.evaluate.test != TestMode::None;
    for (part, consequence) in [
        (Part::Train, "training rows, so they are never predicted"),
        (Part::Val, "validation rows, so they play no part in the choice"),
        (Part::Test, "test rows, so the scores say nothing about them"),
    ] {
        let absent = task.classes_where(&plan.split, part, |count| count == 0);
        if !absent.is_empty() && (is_tested || part != Part::Test) {
            warnings.push(format!("some classes have no {consequence}: {}", listed(&absent)));
        }
    }
    let groups = test_groups(plan, task).count;
    if is_tested && groups < MIN_GROUPS {
        warnings.push(format!("intervals need {MIN_GROUPS} test groups, and there are {groups}"));
    }
    if task.control_kind().is_none() {
        warnings.push("no controls were run, so accuracy may reflect the probe rather than the layer".into());
    }
    if task.permutation.is_some_and(|permutation| !permutation.respects_groups) {
        warnings.push("labels were permuted over rows, ignoring the groups, so there is no p-value".into());
    }
    warnings
}

/// What the fits showed.
pub(crate) fn about_fits(units: &[Unit]) -> Vec<String> {
    let mut warnings = Vec::new();
    let outcomes = || units.iter().flat_map(|unit| unit.blocks.iter().flatten()).flat_map(|fitted| &fitted.fits);
    for (status, advice) in [
        (Status::MaxIterations, "raise max_iterations or drop the weakest penalty"),
        (Status::Stalled, "32-bit arithmetic cannot reach this tolerance"),
        (Status::Diverged, "their weights are meaningless"),
    ] {
        let count = outcomes().filter(|outcome| outcome.status == status).count();
        if count > 0 {
            let (total, status) = (outcomes().count(), status.name());
            warnings
                .push(format!("{count} of {total} probes did not converge (status {status} in probes.csv): {advice}"));
        }
    }
    for (index, block) in units[0].blocks.iter().enumerate() {
        let series = block[0].series;
        let weakest = series.path.l2.len() - 1;
        let layers: Vec<_> =
            units.iter().filter(|unit| unit.blocks[index][0].chosen == weakest).map(|unit| unit.layer).collect();
        if weakest > 0 && series.path.l2[weakest] > 0.0 && !layers.is_empty() {
            let (task, probe, l2, layers) = (&series.task.name, series.probe, series.path.l2[weakest], listed(&layers));
            warnings.push(format!(
                "task {task:?}, probe {probe:?}: validation chose the weakest penalty, {l2}, for {layers}; a weaker one may do better"
            ));
        }
    }
    warnings
}
