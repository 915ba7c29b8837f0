//! Warnings that change how results should be read.

use std::collections::BTreeMap;

use analysis::{LabelSpace, MIN_GROUPS, MIN_NEGATIVES, Metric};
use data::{Part, listed};
use results::store::Unit;
use results::tables::Status;
use results::{Warning, WarningKind};
use train::Setting;

use crate::plan::{Fold, Plan, Task};
use crate::settings::TestMode;

/// Saved weights fold the mean into an `f32` bias. Past this many deviations, its rounding is 1% of one.
const FAR_FROM_ZERO: f64 = 1e5;
const COARSE: &str = "lie so far from 0 that saved weights and `predict` lose digits; subtract their mean";

/// One warning for each different cause, naming all the tasks that it is about.
pub(crate) fn by_cause<'a>(causes: impl IntoIterator<Item = (&'a String, Warning)>) -> Vec<Warning> {
    let mut order = Vec::new();
    let mut tasks = BTreeMap::<Warning, Vec<&String>>::new();
    for (task, cause) in causes {
        let named = tasks.entry(cause.clone()).or_default();
        if named.is_empty() {
            order.push(cause);
        }
        if named.last() != Some(&task) {
            named.push(task);
        }
    }
    let warning = |cause: Warning| {
        let named = &tasks[&cause];
        cause.kind.saying(format!(
            "task{} {}: {}",
            if named.len() > 1 { "s" } else { "" },
            listed(named),
            cause.message
        ))
    };
    order.into_iter().map(warning).collect()
}

/// What is known before any fit.
pub(crate) fn about_inputs(plan: &Plan) -> Vec<Warning> {
    let mut warnings: Vec<Warning> = plan.notices.iter().map(|notice| WarningKind::Notice.saying(notice)).collect();
    let has_pairs = plan.settings.data.pairs.is_some();
    if plan.settings.data.group.is_none() && plan.grouped_by.is_none() {
        let independent = if has_pairs { "pairs that no shared row connects" } else { "rows" };
        warnings.push(WarningKind::NoGroups.saying(format!(
            "no group column: {independent} are taken to be independent. If they share documents, templates or \
             speakers, scores are too high and intervals too narrow",
        )));
    }
    if plan.repeated_test_rows > 0 && plan.settings.evaluate.test != TestMode::None {
        let tested: usize = plan.folds.iter().map(|fold| fold.test.len()).sum();
        let repeat = if has_pairs {
            "pairs share a row, or a copy of one, with a training pair"
        } else {
            "rows equal a training row in every layer"
        };
        warnings.push(WarningKind::RepeatedRows.saying(format!(
            "{} of {tested} test {repeat}, so a probe can get them right from memory",
            plan.repeated_test_rows
        )));
    }
    warnings.extend(by_cause(
        plan.tasks.iter().flat_map(|task| about_task(plan, task).into_iter().map(|cause| (&task.name, cause))),
    ));
    let monitored = plan.tasks.iter().enumerate();
    warnings.extend(by_cause(monitored.filter_map(|(index, task)| Some((&task.name, no_benign(plan, index)?)))));
    warnings
}

/// A warning if the task at `index` has no row to take a threshold from.
fn no_benign(plan: &Plan, index: usize) -> Option<Warning> {
    let has_none = |fold| {
        let benign = plan.benign_rows(index, fold);
        benign.rows.iter().all(|&row| benign.is_positive(row))
    };
    (plan.is_monitored(index) && plan.folds.iter().any(has_none)).then(|| {
        WarningKind::FewBenign
            .saying("there is no benign example, and so no threshold; name a `benign` set under [monitor]")
    })
}

fn about_task(plan: &Plan, task: &Task) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let is_tested = plan.settings.evaluate.test != TestMode::None;
    for (part, consequence) in [
        (Part::Train, "training rows, so they are never predicted"),
        (Part::Val, "validation rows, so they play no part in the choice"),
        (Part::Test, "test rows, so the scores say nothing about them"),
    ] {
        // The folds' test rows are pooled, but each fold trains and validates by itself.
        let side = |fold: &Fold| match part {
            Part::Train => fold.fitted_rows(plan.settings.evaluate.final_fit),
            _ => fold.rows(part).to_vec(),
        };
        let sides: Vec<Vec<usize>> = plan.folds.iter().map(side).collect();
        let sides = if part == Part::Test { vec![sides.concat()] } else { sides };
        let mut absent: Vec<_> = sides.iter().flat_map(|rows| task.classes_where(rows, |count| count == 0)).collect();
        absent.extend(sides.iter().flat_map(|rows| task.constant_tags(rows)));
        absent.sort();
        absent.dedup();
        if !absent.is_empty() && (is_tested || part != Part::Test) {
            let place = if sides.len() > 1 { "in some folds, " } else { "" };
            let cause = match (task.has_tags(), part) {
                (false, _) => format!("some classes have no {consequence}"),
                (true, Part::Train) => "some labels are in no training row or in all, so they cannot be learned".into(),
                (true, Part::Val) => {
                    "some labels are in no validation row or in all, so its AUPRC leaves them out".into()
                }
                (true, Part::Test) => "some labels are in no test row or in all, so macro scores leave them out".into(),
            };
            warnings.push(WarningKind::AbsentClasses.saying(format!("{place}{cause}: {}", listed(&absent))));
        }
    }
    if plan.settings.mdl.is_some() && !task.has_classes() {
        let labels = if task.has_tags() { "several labels a row" } else { "values" };
        warnings.push(WarningKind::NoCodeLength.saying(format!("{labels} have no code length")));
    }
    if let LabelSpace::Values(values) = &task.space
        && values.means.iter().zip(&values.scales).any(|(mean, scale)| mean.abs() > FAR_FROM_ZERO * scale)
    {
        warnings.push(WarningKind::FarFromZero.saying(format!("the values {COARSE}")));
    }
    let groups = plan.fewest_test_groups(task);
    if is_tested && groups < MIN_GROUPS {
        let would_folds_do =
            plan.first_repeats(1).len() == 1 && plan.groups.of_labelled(task.real()).count >= MIN_GROUPS;
        let advice = if would_folds_do { "; split = { folds = 5 } would test on every group" } else { "" };
        warnings.push(
            WarningKind::FewTestGroups
                .saying(format!("intervals need {MIN_GROUPS} test groups, and there are {groups}{advice}")),
        );
    }
    if plan.settings.criterion() == Some(Metric::RecallAtLowFpr) {
        let negatives = plan.folds.iter().map(|fold| task.class_counts(&fold.val)[0]).min().unwrap_or(0);
        if negatives < MIN_NEGATIVES {
            warnings.push(WarningKind::FewNegatives.saying(format!(
                "choosing by the recall at 1% needs {MIN_NEGATIVES} negatives among the validation rows, and there are \
                 {negatives}"
            )));
        }
    }
    if task.control_kind().is_none() {
        warnings.push(
            WarningKind::NoControls
                .saying("no controls were run, so a score may reflect the probe rather than the layer"),
        );
    }
    if task.permutation.is_some_and(|permutation| !permutation.respects_groups) {
        warnings.push(
            WarningKind::PermutedAcrossGroups
                .saying("labels were permuted over rows, ignoring the groups, so there is no p-value"),
        );
    }
    warnings
}

/// What the fits showed.
pub(crate) fn about_fits(plan: &Plan, units: &[Unit]) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let statuses = || units.iter().flat_map(|unit| &unit.statuses);
    for (status, advice) in [
        (Status::MaxIterations, "raise max_iterations, or list stronger penalties if the kind has any"),
        (Status::Stalled, "32-bit arithmetic cannot reach this tolerance"),
        (Status::Diverged, "they have no scores; a network may need a lower learning_rate"),
    ] {
        let count = statuses().filter(|&&found| found == status).count();
        if count > 0 {
            let (total, status) = (statuses().count(), status.name());
            warnings.push(
                WarningKind::NotConverged
                    .saying(format!("{count} of {total} probes did not converge (status {status}): {advice}")),
            );
        }
    }
    let at_weakest = plan.task_probes().enumerate().filter_map(|(position, task_probe)| {
        // A few features need no penalty, so a k-sparse probe may well prefer the weakest.
        let penalty = |setting: &Setting| setting.sparsity.l1().or(setting.l2).filter(|_| setting.sparsity.k().is_none());
        let penalties = || task_probe.grid.settings.iter().filter_map(penalty);
        let weakest = penalties().reduce(f64::min).filter(|&weakest| weakest > 0.0 && penalties().any(|l2| l2 > weakest))?;
        let chose_it = |unit: &&Unit| penalty(&task_probe.grid.settings[unit.task_probes[position].chosen()]) == Some(weakest);
        let mut layers: Vec<_> = units.iter().filter(chose_it).map(|unit| &plan.inputs[unit.input].name).collect();
        layers.dedup();
        let (probe, named) = (&task_probe.probe.name, listed(&layers));
        let largest_c = task_probe.probe.c.as_ref().filter(|_| task_probe.probe.l1.is_none()).and_then(|all| all.last());
        let weakest = largest_c.map_or(weakest.to_string(), |c| format!("C = {c}"));
        let cause = format!("for probe {probe:?}, validation chose the weakest penalty, {weakest}, for {named}; a weaker one may do better");
        (!layers.is_empty()).then_some((&task_probe.task.name, WarningKind::WeakestPenalty.saying(cause)))
    });
    warnings.extend(by_cause(at_weakest));
    let is_far = |unit: &&Unit| {
        let [means, scales] = unit.scaling.map(|spans| spans.map(|span| unit.blobs.floats(span))).unwrap_or_default();
        let rough = || means.iter().zip(scales).map(|(mean, scale)| f64::from(mean.abs() / scale)).fold(0.0, f64::max);
        unit.fold == 0 && unit.farthest.unwrap_or_else(rough) > FAR_FROM_ZERO
    };
    let far: Vec<_> = units.iter().filter(is_far).map(|unit| &plan.inputs[unit.input].name).collect();
    if !far.is_empty() {
        warnings.push(WarningKind::FarFromZero.saying(format!("some features of {} {COARSE}", listed(&far))));
    }
    warnings
}
