//! Warnings that change how results should be read.

use std::collections::BTreeMap;

use analysis::{MIN_GROUPS, MIN_NEGATIVES, Metric, Space};
use data::{Part, listed};
use kernels::Status;

use crate::plan::{Plan, Task};
use crate::reduce::test_groups;
use crate::settings::TestMode;
use crate::unit::Unit;

/// Saved weights fold the mean into an `f32` bias. Past this many deviations, its rounding is 1% of one.
const FAR_FROM_ZERO: f64 = 1e5;
const COARSE: &str = "lie so far from 0 that saved weights and `predict` lose digits; subtract their mean";

/// One warning for each different cause, naming all the tasks that it is about.
pub(crate) fn by_cause<'a>(causes: impl IntoIterator<Item = (&'a String, String)>) -> Vec<String> {
    let (mut order, mut tasks) = (Vec::new(), BTreeMap::<String, Vec<&String>>::new());
    for (task, cause) in causes {
        let named = tasks.entry(cause.clone()).or_default();
        order.extend(named.is_empty().then_some(cause));
        named.extend((named.last() != Some(&task)).then_some(task));
    }
    let warning = |cause: String| {
        format!("task{} {}: {cause}", if tasks[&cause].len() > 1 { "s" } else { "" }, listed(&tasks[&cause]))
    };
    order.into_iter().map(warning).collect()
}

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
    warnings.extend(by_cause(
        plan.tasks.iter().flat_map(|task| about_task(plan, task).into_iter().map(|cause| (&task.name, cause))),
    ));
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
        // The folds' test rows are pooled, but each fold trains and validates by itself.
        let sides: Vec<Vec<usize>> = plan.folds.iter().map(|fold| fold.rows(part).to_vec()).collect();
        let sides = if part == Part::Test { vec![sides.concat()] } else { sides };
        let mut absent: Vec<_> = sides.iter().flat_map(|rows| task.classes_where(rows, |count| count == 0)).collect();
        absent.sort();
        absent.dedup();
        if !absent.is_empty() && (is_tested || part != Part::Test) {
            let place = if sides.len() > 1 { "in some folds, " } else { "" };
            warnings.push(format!("{place}some classes have no {consequence}: {}", listed(&absent)));
        }
    }
    if plan.settings.mdl.is_some() && !task.has_classes() {
        warnings.push("values have no code length".into());
    }
    if let Space::Values(values) = &task.space
        && values.means.iter().zip(&values.scales).any(|(mean, scale)| mean.abs() > FAR_FROM_ZERO * scale)
    {
        warnings.push(format!("the values {COARSE}"));
    }
    let groups = test_groups(plan, task).count;
    if is_tested && groups < MIN_GROUPS {
        let would_folds_do = plan.folds.len() == 1 && plan.groups.of_labelled(task.real()).count >= MIN_GROUPS;
        let advice = if would_folds_do { "; split = { folds = 5 } would test on every group" } else { "" };
        warnings.push(format!("intervals need {MIN_GROUPS} test groups, and there are {groups}{advice}"));
    }
    if plan.settings.criterion() == Some(Metric::RecallAtLowFpr) {
        let negatives = plan.folds.iter().map(|fold| task.class_counts(&fold.val)[0]).min().unwrap_or(0);
        if negatives < MIN_NEGATIVES {
            warnings.push(format!(
                "choosing by the recall at 1% needs {MIN_NEGATIVES} negatives among the validation rows, and there are \
                 {negatives}"
            ));
        }
    }
    if task.control_kind().is_none() {
        warnings.push("no controls were run, so a score may reflect the probe rather than the layer".into());
    }
    if task.permutation.is_some_and(|permutation| !permutation.respects_groups) {
        warnings.push("labels were permuted over rows, ignoring the groups, so there is no p-value".into());
    }
    warnings
}

/// What the fits showed.
pub(crate) fn about_fits(plan: &Plan, units: &[Unit]) -> Vec<String> {
    let mut warnings = Vec::new();
    let statuses = || units.iter().flat_map(|unit| &unit.statuses);
    for (status, advice) in [
        (Status::MaxIterations, "raise max_iterations or drop the weakest penalty"),
        (Status::Stalled, "32-bit arithmetic cannot reach this tolerance"),
        (Status::Diverged, "they have no scores; a network may need a lower learning_rate"),
    ] {
        let count = statuses().filter(|&&found| found == status).count();
        if count > 0 {
            let (total, status) = (statuses().count(), status.name());
            warnings.push(format!("{count} of {total} probes did not converge (status {status}): {advice}"));
        }
    }
    let at_weakest = plan.pairings().enumerate().filter_map(|(block, pairing)| {
        let penalties = || pairing.grid.settings.iter().filter_map(|setting| setting.l2);
        let weakest = penalties().reduce(f64::min).filter(|&weakest| weakest > 0.0 && penalties().any(|l2| l2 > weakest))?;
        let chose_it = |unit: &&Unit| pairing.grid.settings[unit.blocks[block].chosen()].l2 == Some(weakest);
        let mut layers: Vec<_> = units.iter().filter(chose_it).map(|unit| &plan.inputs[unit.input].name).collect();
        layers.dedup();
        let (probe, named) = (&pairing.probe.name, listed(&layers));
        let cause = format!("for probe {probe:?}, validation chose the weakest penalty, {weakest}, for {named}; a weaker one may do better");
        (!layers.is_empty()).then_some((&pairing.task.name, cause))
    });
    warnings.extend(by_cause(at_weakest));
    let is_far = |unit: &&Unit| {
        let [means, scales] = unit.scaling.map(|spans| spans.map(|span| unit.shelf.floats(span))).unwrap_or_default();
        let rough = || means.iter().zip(scales).map(|(mean, scale)| f64::from(mean.abs() / scale)).fold(0.0, f64::max);
        unit.fold == 0 && unit.farthest.unwrap_or_else(rough) > FAR_FROM_ZERO
    };
    let far: Vec<_> = units.iter().filter(is_far).map(|unit| &plan.inputs[unit.input].name).collect();
    warnings.extend((!far.is_empty()).then(|| format!("some features of {} {COARSE}", listed(&far))));
    warnings
}
