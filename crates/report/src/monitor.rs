//! What a probe's threshold flags, and the test sequences that it gets most right and most wrong.

use results::tables::{MonitorRow, SummaryRow};
use results::{Example, Results};
use serde::Serialize;

use crate::grid::{Line, Table};
use crate::numbers::{Notation, Shown};

/// The selected layer's monitor.
#[derive(Serialize)]
pub(crate) struct Monitor {
    threshold: String,
    sets: Table,
    /// This is `None` unless rows are sequences of several lengths.
    lengths: Option<Table>,
}

impl Monitor {
    pub fn new(results: &Results, selected: &SummaryRow) -> Option<Self> {
        let (whole, by_length): (Vec<&MonitorRow>, Vec<_>) =
            results.monitor.at(selected).partition(|row| row.length_from.is_none());
        Some(Self {
            threshold: format!("{:.4}", whole.first()?.threshold),
            lengths: (by_length.len() > whole.len()).then(|| rates("Set and tokens", &by_length)),
            sets: rates("Set", &whole),
        })
    }
}

fn rates(heading: &str, rows: &[&MonitorRow]) -> Table {
    let line = |row: &&MonitorRow| {
        let lengths = row.length_from.zip(row.length_to).map_or(String::new(), |(from, to)| format!(", {from}–{to}"));
        let source = if row.note.is_empty() { "" } else { " (sets the threshold)" };
        let cells = [
            Shown::text(row.negatives.to_string()),
            Shown::new(Notation::Percent, row.false_positive_rate),
            Shown::text(row.positives.to_string()),
            Shown::new(Notation::Percent, row.recall),
            Shown::plain(Notation::Plain, row.auroc),
        ];
        Line::new(&format!("{}{lengths}{source}", row.dataset), cells)
    };
    let header = [heading, "Negatives", "False positives", "Positives", "Recall", "AUROC"];
    Table { header: header.map(String::from).into(), rows: rows.iter().map(line).collect() }
}

/// A sequence with its tokens shaded.
#[derive(Serialize)]
pub(crate) struct Shaded<'a> {
    #[serde(flatten)]
    example: &'a Example,
    shown_score: String,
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

/// Those of the task and probe of `row`.
pub(crate) fn examples<'a>(results: &'a Results, row: &SummaryRow) -> Vec<Shaded<'a>> {
    let sets = results.examples.iter().filter(|set| set.task == row.task && set.probe == row.probe);
    let examples: Vec<&Example> = sets.flat_map(|set| &set.examples).collect();
    let sizes = examples.iter().flat_map(|example| &example.contributions).map(|contribution| contribution.abs());
    let largest = sizes.fold(f32::MIN_POSITIVE, f32::max);
    let shaded = |example: &'a Example| {
        let token = |(place, &contribution): (usize, &f32)| Token {
            text: example.tokens.get(place).cloned().unwrap_or_else(|| (example.first_token + place).to_string()),
            contribution: Notation::Signed.show(contribution.into()),
            is_positive: contribution > 0.0,
            // The root keeps small contributions visible beside one that decides.
            strength: (100.0 * (contribution.abs() / largest).sqrt()) as u8,
        };
        let shaded = example.contributions.iter().enumerate().map(token).collect();
        Shaded { example, shown_score: Notation::Amount.show(example.score), shaded }
    };
    examples.into_iter().map(shaded).collect()
}
