//! `monitor.csv`: what each threshold flags, by set of rows and by length.

use std::collections::BTreeMap;

use analysis::{Evaluation, Metric, Predictions, Prevalence, chances, flagged_share};
use results::tables::{MonitorRow, TEST_DATASET};
use results::{TableWriter, Warning, WarningKind};

use super::line::SummaryLine;
use crate::plan::Plan;

/// Lengths are binned by powers of two, and those below this share a bin.
const SHORTEST_BIN: usize = 16;
const VALIDATION_DATASET: &str = "validation";

/// One row, as the monitor saw it.
#[derive(Clone, Copy)]
struct Seen {
    group: usize,
    /// `None` if rows are not sequences.
    length: Option<usize>,
    label: u32,
    logit: f32,
    is_flagged: bool,
}

struct Dataset<'a> {
    name: &'a str,
    rows: Vec<Seen>,
    /// Whether the threshold was taken from its negatives.
    is_benign: bool,
}

/// Adds the rows of one line, and returns a warning for each set on which the selected layer's threshold fails.
///
/// They are about the fit that is saved under the line's id. Only the test rows of later folds go to those folds' fits.
pub(super) fn add(plan: &Plan, task: usize, line: &SummaryLine, writer: &mut TableWriter<MonitorRow>) -> Vec<Warning> {
    let (Some(monitor), Some(logit)) = (&plan.settings.monitor, line.folds[0].threshold()) else { return Vec::new() };
    let (probe, mut warnings) = (&line.task_probe.probe.name, Vec::new());
    for Dataset { name, rows, is_benign } in datasets(plan, task, line, logit).into_iter().filter(|_| line.is_shown) {
        let mut by_length = BTreeMap::from([(None, rows.clone())]);
        for row in rows.into_iter().filter(|row| row.length.is_some()) {
            by_length.entry(row.length.map(bin)).or_default().push(row);
        }
        for (lengths, rows) in by_length.into_iter().filter(|(_, rows)| !rows.is_empty()) {
            let of_class = |class: u32| rows.iter().filter(move |row| row.label == class);
            let share = |class| flagged_share(of_class(class).map(|row| (row.group, row.is_flagged)));
            let row = MonitorRow {
                id: line.fit_id(plan, 0),
                task: line.task_probe.task.name.clone(),
                layer: line.name().into(),
                probe: probe.clone(),
                threshold: chances(&[logit]).1[1],
                threshold_logit: logit.into(),
                dataset: name.into(),
                length_from: lengths.map(|(from, _)| from),
                length_to: lengths.map(|(_, to)| to),
                n: rows.len(),
                negatives: of_class(0).count(),
                positives: of_class(1).count(),
                false_positive_rate: share(0),
                recall: share(1),
                auroc: share(0).and(share(1)).and_then(|_| auroc(line, &rows)),
                note: if is_benign { "the threshold was taken from these negatives" } else { "" }.into(),
            };
            let is_exceeded =
                |rate: &analysis::Measurement| rate.interval.is_some_and(|ends| ends.low > monitor.false_positive_rate);
            if let Some(rate) =
                row.false_positive_rate.filter(|rate| line.selected && lengths.is_none() && is_exceeded(rate))
            {
                let [found, meant] = [rate.value, monitor.false_positive_rate].map(|rate| 100.0 * rate);
                warnings.push(WarningKind::ThresholdFails.saying(format!(
                    "probe {probe:?} flags {found:.1}% of the negatives of {name:?}, where {meant}% was meant; take its \
                     threshold from a `benign` set that is like them"
                )));
            }
            writer.push(&row);
        }
    }
    warnings
}

/// The least and the most of the lengths that share a bin with `length`.
fn bin(length: usize) -> (usize, usize) {
    if length < SHORTEST_BIN { (1, SHORTEST_BIN - 1) } else { (1 << length.ilog2(), (2 << length.ilog2()) - 1) }
}

fn auroc(line: &SummaryLine, rows: &[Seen]) -> Option<f64> {
    let labels = rows.iter().map(|row| row.label).collect();
    let predictions = [Predictions { labels, outputs: rows.iter().map(|row| row.logit).collect() }];
    Evaluation::new(&line.task_probe.task.space, &predictions)?
        .figures()
        .get(&(Metric::Auroc, Prevalence::Natural))
        .copied()
}

/// The `rows` of a set that has these `groups` and `lengths`, with their predictions.
fn seen(
    (groups, lengths): (&[usize], &[usize]),
    rows: impl IntoIterator<Item = usize>,
    predictions: Predictions,
    threshold: f32,
) -> Vec<Seen> {
    let of_row = |(row, (label, logit)): (usize, (u32, f32))| Seen {
        group: groups[row],
        length: lengths.get(row).copied(),
        label,
        logit,
        is_flagged: logit > threshold,
    };
    rows.into_iter().zip(predictions.labels.into_iter().zip(predictions.outputs.to_vec())).map(of_row).collect()
}

fn datasets<'a>(plan: &'a Plan, task: usize, line: &SummaryLine, threshold: f32) -> Vec<Dataset<'a>> {
    let (study_rows, blobs) = ((&plan.groups.codes[..], &plan.lengths[..]), &line.units[0].blobs);
    let benign = |set| {
        let outputs =
            line.folds[0].thresholds.as_ref().map(|thresholds| blobs.floats(thresholds.benign)).unwrap_or_default();
        let rows = plan.benign_rows(task, &plan.folds[0]).unwrap_or_default();
        seen(set, rows, Predictions { labels: vec![0; outputs.len()], outputs: outputs.into() }, threshold)
    };
    let mut datasets = Vec::new();
    if plan.benign_set().is_none() {
        datasets.push(Dataset { name: VALIDATION_DATASET, rows: benign(study_rows), is_benign: true });
    }
    let tested = plan.folds.iter().zip(&line.folds).zip(&line.units).filter_map(|((fold, results), unit)| {
        let (rows, first_seed) = (plan.tasks[task].labelled(&fold.test), results.tested.as_ref()?.real[0]);
        Some(seen(study_rows, rows.map(|(row, _)| row), unit.blobs.predictions(first_seed), results.threshold()?))
    });
    datasets.push(Dataset { name: TEST_DATASET, rows: tested.flatten().collect(), is_benign: false });

    for (set, seeds) in plan.transfers.iter().zip(&line.folds[0].transferred) {
        let (there, is_benign) = ((&set.groups.codes[..], &set.lengths[..]), plan.settings.is_benign(&set.name));
        let labelled = set.labels[task].as_ref().zip(seeds.first()).map(|((labels, _), &first_seed)| {
            let rows = (0..labels.len()).filter(|&row| labels[row].is_some());
            seen(there, rows, blobs.predictions(first_seed), threshold)
        });
        let mut rows = labelled.unwrap_or_default();
        if is_benign {
            // Its rows without a label count as negatives too.
            rows.retain(|row| row.label == 1);
            rows.extend(benign(there));
        }
        datasets.push(Dataset { name: &set.name, rows, is_benign });
    }
    datasets
}
