//! The columns in which the terminal shows rows of the summary.

use analysis::{Measurement, Metric};
use results::tables::{SummaryRow, Target};

use crate::scores;
use crate::terminal::columns;

/// A heading, and a row's cell in a table that is about some score.
pub(crate) type Column = (&'static str, fn(&SummaryRow, Metric) -> Option<String>);

pub(crate) const TASK: Column = ("task", |row, _| Some(row.task.clone()));
pub(crate) const MARKED_LAYER: Column =
    ("layer", |row, _| Some(format!("{}{}", row.layer, if row.selected { " *" } else { "" })));
pub(crate) const LAYER: Column = ("layer", |row, _| Some(row.layer.clone()));
pub(crate) const SETTING: Column = ("hyperparameters", |row, _| {
    Some(report::setting(&row.setting) + if row.status.is_finished() { "" } else { " !" })
});
pub(crate) const Q_VALUE: Column = ("q", |row, _| {
    let q_value = row.q_value.0?;
    Some(report::p_value(q_value, if row.is_at_floor() { q_value } else { 0.0 }))
});
const P_VALUE: Column = ("adjusted p", |row, _| Some(report::p_value(row.p_adjusted?, row.p_floor.0?)));
const TEST: Column = ("test", |row, metric| shown(metric, row.metrics.get(metric)?));
const DEVIATION: Column = ("sd", |row, metric| plain(metric, row.deviation(metric)));

/// The scores of a task that is told by its primary score.
const PRIMARY: [Column; 8] = [
    ("val", |row, metric| plain(metric, row.val.get())),
    ("val control", |row, metric| plain(metric, row.val_control.get())),
    TEST,
    DEVIATION,
    ("chain", |row, _| shown(Metric::ChainUuas, row.metrics.get(Metric::ChainUuas)?)),
    ("test control", |row, metric| plain(metric, row.control.get())),
    ("selectivity", |row, metric| shown(metric, row.selectivity?)),
    P_VALUE,
];

/// The scores of a task with a rare class, whose accuracy means something only beside the majority's.
const RANKING: [Column; 8] = [
    ("val loss", |row, _| plain(Metric::CrossEntropy, row.val_loss)),
    TEST,
    DEVIATION,
    ("selectivity", |row, metric| shown(metric, row.auroc_selectivity.0?)),
    ("AUPRC", |row, _| plain(Metric::Auprc, Some(row.metrics.get(Metric::Auprc)?.value))),
    ("accuracy", |row, _| plain(Metric::Accuracy, Some(row.test()?.value))),
    ("majority", |row, _| plain(Metric::Accuracy, row.majority_accuracy)),
    P_VALUE,
];

/// The one score that a table of `rows` is about. They have one kind of target, and a rare class in any decides.
pub(crate) fn metric_of(rows: &[&SummaryRow]) -> Metric {
    let primary = rows[0].target.primary_metric();
    rows.iter().map(|row| row.telling_metric()).find(|&metric| metric != primary).unwrap_or(primary)
}

pub(crate) fn score_name(target: Target, metric: Metric) -> &'static str {
    if target == Target::Multilabel { "macro AUPRC" } else { report::metric_name(metric) }
}

/// The columns of `metric` stand between those `before` and `after` them. Any that no row fills is left out.
pub(crate) fn table(rows: &[&SummaryRow], metric: Metric, before: &[Column], after: &[Column]) -> String {
    let scores: &[Column] = if metric == Metric::Auroc { &RANKING } else { &PRIMARY };
    let is_filled = |(_, cell): &&Column| rows.iter().any(|row| cell(row, metric).is_some_and(|text| !text.is_empty()));
    let filled: Vec<&Column> = before.iter().chain(scores).chain(after).filter(is_filled).collect();
    let header: Vec<&str> = filled.iter().map(|(name, _)| *name).collect();
    let line = |row: &&SummaryRow| filled.iter().map(|(_, cell)| cell(row, metric).unwrap_or_default()).collect();
    columns(&header, rows.iter().map(line))
}

pub(crate) fn plain(metric: Metric, value: Option<f64>) -> Option<String> {
    shown(metric, Measurement { value: value?, interval: None })
}

/// A score, with its interval if it has one.
fn shown(metric: Metric, score: Measurement) -> Option<String> {
    score.value.is_finite().then(|| scores::show(metric, score))
}
