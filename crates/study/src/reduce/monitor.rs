//! `monitor.csv`: what each threshold flags, by set of rows and by length.

use std::collections::BTreeSet;

use analysis::{Evaluation, Measurement, Metric, Predictions, Prevalence, chances, flagged_share};
use results::store::{BlobBuffer, MonitorLogits, SavedPredictions, Thresholds};
use results::tables::{Added, MonitorRow, TEST_DATASET};
use results::{TableWriter, Warning, WarningKind};

use super::line::SummaryLine;
use crate::plan::{MonitoredRows, Plan};

/// Lengths are binned by powers of two, and those below this share a bin.
const SHORTEST_BIN: usize = 16;
const VALIDATION_DATASET: &str = "validation";

/// The least and the most tokens of a bin.
type Lengths = (usize, usize);

/// One row, or one stretch of a stream, as the monitor saw it.
#[derive(Clone, Copy)]
struct Seen {
    group: usize,
    /// `None` if rows are not sequences.
    lengths: Option<Lengths>,
    is_positive: bool,
    logit: f32,
    is_flagged: bool,
}

/// What a fit's thresholds made of some rows.
struct Judged {
    rows: Vec<Seen>,
    /// `None` if it has no threshold for streams, or the rows are neither sequences nor the tokens of replies.
    streamed: Option<Vec<Seen>>,
}

impl Judged {
    /// `whole` and any `peaks` have a logit for each of the monitored `rows`.
    fn new(rows: &MonitoredRows, whole: &[f32], peaks: Option<Vec<f32>>, thresholds: &Thresholds) -> Option<Self> {
        let seen = |row: usize, logit: f32, threshold: f32| Seen {
            group: rows.groups[row],
            lengths: rows.lengths.get(row).copied().map(bin),
            is_positive: rows.is_positive(row),
            logit,
            is_flagged: logit > threshold,
        };
        let streamed = peaks.zip(thresholds.first_of_streams()).map(|(peaks, threshold)| {
            rows.stretches().iter().map(|stretch| seen(stretch.row, stretch.peak(&peaks), threshold)).collect()
        });
        let threshold = thresholds.first()?;
        let rows = rows.rows.iter().zip(whole).map(|(&row, &logit)| seen(row, logit, threshold)).collect();
        Some(Self { rows, streamed })
    }

    fn joined(mut self, other: Self) -> Self {
        self.rows.extend(other.rows);
        let streamed = self.streamed.zip(other.streamed).map(|(first, second)| [first, second].concat());
        Self { streamed, ..self }
    }

    /// Keeps the examples of one bin of lengths, or all of them.
    fn within(&self, lengths: Option<Lengths>) -> Self {
        let keep =
            |all: &Vec<Seen>| all.iter().filter(|seen| lengths.is_none() || seen.lengths == lengths).copied().collect();
        Self { rows: keep(&self.rows), streamed: self.streamed.as_ref().map(keep) }
    }
}

struct Dataset<'a> {
    name: &'a str,
    judged: Option<Judged>,
    /// Whether the threshold was taken from its negatives.
    is_benign: bool,
}

/// Adds the rows of one line, and returns a warning for each set on which the selected layer's threshold fails.
///
/// They are about the fit that is saved under the line's id. Only the test rows of later folds go to those folds' fits,
/// and later repeats of the split play no part.
pub(super) fn add(plan: &Plan, task: usize, line: &SummaryLine, writer: &mut TableWriter<MonitorRow>) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let Some(thresholds) = line.folds[0].thresholds.as_ref().filter(|_| line.is_shown) else { return warnings };
    let (Some(monitor), Some(logit)) = (&plan.settings.monitor, thresholds.first()) else { return warnings };
    let stream_logit = thresholds.first_of_streams();
    let probability = |logit: f32| chances(&[logit]).1[1];
    for Dataset { name, judged, is_benign } in datasets(plan, task, line, thresholds) {
        let Some(judged) = judged.filter(|judged| !judged.rows.is_empty()) else { continue };
        let bins: BTreeSet<Option<Lengths>> = judged.rows.iter().map(|row| row.lengths).chain([None]).collect();
        for lengths in bins {
            let Judged { rows, streamed } = judged.within(lengths);
            let streamed_share = |is_positive| Added(streamed.as_ref().and_then(|all| share(all, is_positive)));
            let streamed_count = |is_positive| Added(streamed.as_ref().map(|all| count(all, is_positive)));
            let row = MonitorRow {
                id: line.fit_id(plan, 0),
                task: line.task_probe.task.name.clone(),
                layer: line.name().into(),
                probe: line.task_probe.probe.name.clone(),
                threshold: probability(logit),
                threshold_logit: logit.into(),
                claimed_rate: Added(thresholds.rate),
                dataset: name.into(),
                length_from: lengths.map(|(from, _)| from),
                length_to: lengths.map(|(_, to)| to),
                n: rows.len(),
                negatives: count(&rows, false),
                positives: count(&rows, true),
                false_positive_rate: share(&rows, false),
                recall: share(&rows, true),
                auroc: auroc(line, &rows),
                stream_threshold: Added(stream_logit.map(probability)),
                stream_threshold_logit: Added(stream_logit.map(f64::from)),
                stream_claimed_rate: Added(
                    stream_logit.and(thresholds.of_streams.as_ref()).map(|streams| streams.rate),
                ),
                streamed_negatives: streamed_count(false),
                streamed_positives: streamed_count(true),
                streamed_false_positive_rate: streamed_share(false),
                streamed_recall: streamed_share(true),
                note: if is_benign { "the threshold was taken from these negatives" } else { "" }.into(),
            };
            warnings.extend(failure(&row, monitor.false_positive_rate).filter(|_| line.selected && lengths.is_none()));
            writer.push(&row);
        }
    }
    warnings
}

/// A warning if a row's rate is clearly above the one that is claimed. Earlier releases claimed the one `asked` for.
fn failure(row: &MonitorRow, asked: f64) -> Option<Warning> {
    let rates = [
        ("", row.false_positive_rate, row.claimed_rate.0),
        (" as a stream", row.streamed_false_positive_rate.0, row.stream_claimed_rate.0),
    ];
    rates.into_iter().find_map(|(manner, found, claimed)| {
        let claimed = claimed.map_or(asked, f64::from);
        let found = found.filter(|found| found.interval.is_some_and(|ends| ends.low > claimed))?;
        let [found, claimed] = [found.value, claimed].map(analysis::in_per_cent);
        Some(WarningKind::ThresholdFails.saying(format!(
            "probe {:?}{manner} flags {found} of the negatives of {:?}, where it claims {claimed}; take its threshold \
             from a `benign` set that is like them",
            row.probe, row.dataset
        )))
    })
}

fn count(all: &[Seen], is_positive: bool) -> usize {
    all.iter().filter(|seen| seen.is_positive == is_positive).count()
}

fn share(all: &[Seen], is_positive: bool) -> Option<Measurement> {
    flagged_share(all.iter().filter(|seen| seen.is_positive == is_positive).map(|seen| (seen.group, seen.is_flagged)))
}

fn bin(length: usize) -> Lengths {
    if length < SHORTEST_BIN { (1, SHORTEST_BIN - 1) } else { (1 << length.ilog2(), (2 << length.ilog2()) - 1) }
}

fn auroc(line: &SummaryLine, rows: &[Seen]) -> Option<f64> {
    if count(rows, false) == 0 || count(rows, true) == 0 {
        return None;
    }
    let labels = rows.iter().map(|row| u32::from(row.is_positive)).collect();
    let predictions = [Predictions { labels, outputs: rows.iter().map(|row| row.logit).collect() }];
    Evaluation::new(&line.task_probe.task.space, &predictions)?
        .figures()
        .get(&(Metric::Auroc, Prevalence::Natural))
        .copied()
}

/// One fold's thresholds, with the vectors that they point to.
#[derive(Clone, Copy)]
struct Saved<'a> {
    thresholds: &'a Thresholds,
    blobs: &'a BlobBuffer,
}

impl Saved<'_> {
    /// A unit of an earlier release has no `logits`, so it is judged on the `predictions` of its labelled rows.
    fn judge(
        self,
        rows: &MonitoredRows,
        logits: Option<MonitorLogits>,
        predictions: Option<&SavedPredictions>,
    ) -> Option<Judged> {
        let Self { thresholds, blobs } = self;
        match logits {
            Some(MonitorLogits { whole, peaks }) => {
                Judged::new(rows, &blobs.floats(whole), peaks.map(|peaks| blobs.floats(peaks)), thresholds)
            }
            None => Judged::new(rows, &blobs.predictions(*predictions?).outputs.to_vec(), None, thresholds),
        }
    }

    /// Such a unit has the logits of the benign negatives apart from those of any positives.
    fn judge_benign(self, rows: &MonitoredRows, predictions: Option<&SavedPredictions>) -> Option<Judged> {
        let Some(negatives) = self.thresholds.earlier_benign else {
            return self.judge(rows, self.thresholds.on_benign, None);
        };
        let labelled = predictions.map(|&saved| self.blobs.predictions(saved));
        let labelled = labelled.into_iter().flat_map(|found| found.labels.into_iter().zip(found.outputs.to_vec()));
        let mut positives = labelled.filter(|&(label, _)| label == 1).map(|(_, logit)| logit);
        let mut negatives = self.blobs.floats(negatives).into_iter();
        let logit = |&row: &usize| if rows.is_positive(row) { positives.next() } else { negatives.next() };
        Judged::new(rows, &rows.rows.iter().map(logit).collect::<Option<Vec<_>>>()?, None, self.thresholds)
    }
}

/// `thresholds` are those of the first fold.
fn datasets<'a>(plan: &'a Plan, task: usize, line: &SummaryLine, thresholds: &Thresholds) -> Vec<Dataset<'a>> {
    let first = Saved { thresholds, blobs: &line.units[0].blobs };
    let mut datasets = Vec::new();
    if plan.benign_set().is_none() {
        let judged = first.judge_benign(&plan.benign_rows(task, &plan.folds[0]), None);
        datasets.push(Dataset { name: VALIDATION_DATASET, judged, is_benign: true });
    }
    let tested = plan.folds[plan.first_repeats(1)].iter().zip(&line.folds).zip(&line.units).filter_map(
        |((fold, results), unit)| {
            let saved = Saved { thresholds: results.thresholds.as_ref()?, blobs: &unit.blobs };
            saved.judge(
                &plan.monitored_test(task, fold),
                saved.thresholds.on_test,
                results.tested.as_ref()?.real.first(),
            )
        },
    );
    datasets.push(Dataset { name: TEST_DATASET, judged: tested.reduce(Judged::joined), is_benign: false });

    for (index, (set, seeds)) in plan.transfers.iter().zip(&line.folds[0].transferred).enumerate() {
        let rows = plan.monitored_transfer(task, set);
        let is_benign = plan.settings.is_benign(&set.name);
        let judged = match is_benign {
            true => first.judge_benign(&rows, seeds.first()),
            false => first.judge(&rows, thresholds.on_transfers.get(index).copied().flatten(), seeds.first()),
        };
        datasets.push(Dataset { name: &set.name, judged, is_benign });
    }
    datasets
}
