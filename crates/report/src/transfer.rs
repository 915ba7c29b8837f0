//! What a probe did on each transfer set.

use analysis::{Metric, Prevalence, TransferOutcome};
use results::Results;
use results::tables::{MetricRow, SummaryRow, TEST_DATASET};

use crate::numbers::{Notation, metric_name};
use crate::study::StudyFacts;

/// The name and the outcome of each transfer set that the probe of `summary` was scored on.
pub(crate) fn outcomes<'a>(results: &'a Results, summary: &'a SummaryRow) -> Vec<(&'a str, TransferOutcome)> {
    let scores_on = |dataset: &'a str| {
        move |metric: Metric| {
            let is_wanted = |row: &&MetricRow| {
                row.dataset == dataset && row.prevalence == Prevalence::Natural && row.metric == metric
            };
            results.metrics.at(summary).find(is_wanted)?.measurement()
        }
    };
    let classes = results.manifest.tasks.get(&summary.task).map_or(0, |task| task.classes.len());
    let outcome = |name| Some((name, TransferOutcome::new(classes, scores_on(name), scores_on(TEST_DATASET))?));
    results.manifest.transfer_names().into_iter().filter_map(outcome).collect()
}

/// The scores behind an outcome, for a sentence.
pub(crate) fn scores(outcome: &TransferOutcome) -> String {
    let shown = outcome
        .evidence
        .iter()
        .map(|&(metric, score)| format!("{} {}", metric_name(metric), Notation::of(metric).with_interval(score)));
    shown.collect::<Vec<_>>().join(", ")
}
