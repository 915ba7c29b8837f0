//! What a probe's threshold flags, and the test sequences that it gets most right and most wrong.

use analysis::in_per_cent;
use results::tables::{MonitorRow, SummaryRow};
use results::{Example, Results};
use serde::Serialize;

use crate::grid::{Line, Table};
use crate::numbers::{Notation, Shown};
use crate::study::StudyFacts;

/// The selected layer's monitor.
#[derive(Serialize)]
pub(crate) struct Monitor {
    /// The false positive rate that the study asked for.
    meant: Option<String>,
    whole: Threshold,
    /// This is `None` unless rows are sequences, or the tokens of replies.
    streamed: Option<Threshold>,
    /// This is `None` unless rows are sequences of several lengths.
    lengths: Option<Table>,
}

#[derive(Serialize)]
struct Threshold {
    probability: String,
    /// The false positive rate that it holds, which earlier releases did not record.
    rate: Option<String>,
    sets: Table,
}

impl Threshold {
    fn new(probability: f64, rate: Option<f32>, sets: Table) -> Self {
        Self { probability: format!("{probability:.4}"), rate: rate.map(|rate| in_per_cent(rate.into())), sets }
    }
}

impl Monitor {
    pub fn new(results: &Results, selected: &SummaryRow) -> Option<Self> {
        let (whole, by_length): (Vec<&MonitorRow>, Vec<_>) =
            results.monitor.at(selected).partition(|row| row.length_from.is_none());
        let first = whole.first()?;
        let meant = results.manifest.meant_rate();
        let rate = meant.as_deref().unwrap_or_default();
        let streamed = |probability| {
            Threshold::new(
                probability,
                first.stream_claimed_rate.0,
                streamed_rates(&whole, !by_length.is_empty(), rate),
            )
        };
        Some(Self {
            whole: Threshold::new(first.threshold, first.claimed_rate.0, rates("Set", &whole, rate)),
            streamed: first.stream_threshold.0.map(streamed),
            lengths: (by_length.len() > whole.len()).then(|| rates("Set and tokens", &by_length, rate)),
            meant,
        })
    }
}

fn set_name(row: &MonitorRow) -> String {
    let lengths = row.length_from.zip(row.length_to).map_or(String::new(), |(from, to)| format!(", {from}–{to}"));
    let source = if row.note.is_empty() { "" } else { " (sets the threshold)" };
    format!("{}{lengths}{source}", row.dataset)
}

/// A threshold is taken from negatives alone.
fn positives(row: &MonitorRow, count: usize) -> Shown {
    Shown::text(if row.note.is_empty() || count > 0 { count.to_string() } else { "not used".into() })
}

/// Rows that are no sequences are single tokens, which count by the reply and by the span.
fn streamed_rates(rows: &[&MonitorRow], are_sequences: bool, meant: &str) -> Table {
    let line = |row: &&MonitorRow| {
        let cells = [
            Shown::text(row.streamed_negatives.0?.to_string()),
            Shown::new(Notation::Percent, row.streamed_false_positive_rate.0),
            Shown::text(meant.into()),
            positives(row, row.streamed_positives.0?),
            Shown::new(Notation::Percent, row.streamed_recall.0),
        ];
        Some(Line::new(&set_name(row), cells))
    };
    let [negatives, positives] = if are_sequences { ["Negatives", "Positives"] } else { ["Benign replies", "Spans"] };
    let header = ["Set", negatives, "False alarms", "Meant", positives, "Recall"];
    Table { header: header.map(String::from).into(), rows: rows.iter().filter_map(line).collect() }
}

fn rates(heading: &str, rows: &[&MonitorRow], meant: &str) -> Table {
    let line = |row: &&MonitorRow| {
        let cells = [
            Shown::text(row.negatives.to_string()),
            Shown::new(Notation::Percent, row.false_positive_rate),
            Shown::text(meant.into()),
            positives(row, row.positives),
            Shown::new(Notation::Percent, row.recall),
            Shown::plain(Notation::Plain, row.auroc),
        ];
        Line::new(&set_name(row), cells)
    };
    let header = [heading, "Negatives", "False positives", "Meant", "Positives", "Recall", "AUROC"];
    Table { header: header.map(String::from).into(), rows: rows.iter().map(line).collect() }
}

/// A sequence with its tokens shaded.
#[derive(Serialize)]
pub(crate) struct Shaded<'a> {
    #[serde(flatten)]
    example: &'a Example,
    shown_score: String,
    /// This is `None` without a threshold, and where probabilities are too close to 1 to tell.
    is_flagged: Option<bool>,
    shaded: Vec<Token>,
}

#[derive(Serialize)]
struct Token {
    text: String,
    contribution: String,
    is_positive: bool,
    /// A percentage of the largest contribution in any of the probe's examples.
    strength: u8,
}

/// The examples of the task and probe of `row`, which is the selected one if there is a monitor.
pub(crate) fn examples<'a>(results: &'a Results, row: &SummaryRow) -> Vec<Shaded<'a>> {
    let sets = results.examples.iter().filter(|set| set.task == row.task && set.probe == row.probe);
    let examples: Vec<&Example> = sets.flat_map(|set| &set.examples).collect();
    let sizes = examples.iter().flat_map(|example| &example.contributions).map(|contribution| contribution.abs());
    let largest = sizes.fold(f32::MIN_POSITIVE, f32::max);
    let threshold = results.monitor.at(row).next().map(|monitor| monitor.threshold);
    let shaded = |example: &'a Example| {
        let token = |(place, &contribution): (usize, &f32)| Token {
            text: example.tokens.get(place).cloned().unwrap_or_else(|| (example.first_token + place).to_string()),
            contribution: Notation::Signed.show(contribution.into()),
            is_positive: contribution > 0.0,
            // The root keeps small contributions visible beside one that decides.
            strength: (100.0 * (contribution.abs() / largest).sqrt()) as u8,
        };
        let shaded = example.contributions.iter().enumerate().map(token).collect();
        let is_flagged =
            threshold.filter(|&threshold| threshold != example.score).map(|threshold| example.score > threshold);
        Shaded { example, shown_score: Notation::Amount.show(example.score), is_flagged, shaded }
    };
    examples.into_iter().map(shaded).collect()
}
