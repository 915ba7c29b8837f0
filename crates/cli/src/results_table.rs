//! The summary as a table for the terminal.

use std::path::Path;

use analysis::Measurement;
use results::tables::{LabelKind, PrimaryScore, SummaryRow, Target};
use results::{Manifest, ReadError, read_table};

use crate::terminal::{columns, printable};
use crate::{breakdown_tables, scores};

/// With more tasks and probes than this, only each one's selected layer is shown.
const MAX_BLOCKS: usize = 6;

type Column = (&'static str, fn(&SummaryRow) -> Option<String>);

const COLUMNS: [Column; 10] = [
    ("task", |row| Some(row.task.clone())),
    ("probe", |row| Some(row.probe.clone())),
    ("layer", |row| Some(format!("{}{}", row.layer, if row.selected { " *" } else { "" }))),
    ("hyperparameters", |row| Some(report::setting(&row.setting) + if row.status.is_finished() { "" } else { " !" })),
    ("val", |row| plain(row, row.val)),
    ("val control", |row| plain(row, row.val_control)),
    ("test", |row| score(row, row.test()?)),
    ("test control", |row| plain(row, row.control)),
    ("selectivity", |row| score(row, row.selectivity?)),
    ("adjusted p", |row| Some(report::p_value(row.p_adjusted?, row.p_floor.0?))),
];

/// What the command prints of a finished run.
pub fn results_table(folder: &Path) -> Result<String, ReadError> {
    let breakdowns = breakdown_tables::render(folder, &Manifest::read(folder)?.files)?;
    Ok(render(&read_table(folder, |_| true)?, breakdowns))
}

fn render(summary: &[SummaryRow], breakdowns: Vec<String>) -> String {
    let blocks: Vec<_> = summary.chunk_by(|a, b| a.task == b.task && a.probe == b.probe).collect();
    let tables = match blocks.len() > MAX_BLOCKS {
        true => vec![table(&COLUMNS, &summary.iter().filter(|row| row.selected).collect::<Vec<_>>())],
        false => blocks.into_iter().map(block).collect(),
    };
    let any = |test: fn(&SummaryRow) -> bool| summary.iter().any(test);
    let legend = [
        (any(|row| row.target == Target::Classes), "Accuracy in %."),
        (any(|row| row.target == Target::Values), "R² for regression."),
        (any(|row| row.target == Target::Multilabel), "Macro AUPRC for several labels a row."),
        (true, "* The layer that validation prefers."),
        (any(|row| row.test().is_some_and(|score| score.interval.is_some())), "[95% interval]"),
        (any(SummaryRow::is_at_floor), "≤ No permutation did as well."),
        (any(|row| !row.status.is_finished()), "! Did not converge."),
    ];
    let legend: Vec<&str> = legend.into_iter().filter(|&(applies, _)| applies).map(|(_, text)| text).collect();
    format!("{}\n\n{}", [tables, breakdowns].concat().join("\n\n"), legend.join(" "))
}

fn block(rows: &[SummaryRow]) -> String {
    let control = match rows[0].control_kind {
        Some(LabelKind::Control) => "against control tasks",
        Some(_) => "against permuted labels",
        None => "without controls",
    };
    let [task, probe] = [&rows[0].task, &rows[0].probe].map(|name| printable(name));
    let metric = match rows[0].target {
        Target::Classes => "accuracy",
        Target::Values => "R²",
        Target::Multilabel => "macro AUPRC",
    };
    format!("{task}, {probe} probe, {control}: {metric}\n{}", table(&COLUMNS[2..], &rows.iter().collect::<Vec<_>>()))
}

/// The table leaves out the columns that no row fills.
fn table(wanted: &[Column], rows: &[&SummaryRow]) -> String {
    let shown: Vec<&Column> = wanted
        .iter()
        .filter(|(_, cell)| rows.iter().any(|row| cell(row).is_some_and(|text| !text.is_empty())))
        .collect();
    let header: Vec<&str> = shown.iter().map(|(name, _)| *name).collect();
    columns(&header, rows.iter().map(|row| shown.iter().map(|(_, cell)| cell(row).unwrap_or_default()).collect()))
}

fn plain(row: &SummaryRow, value: PrimaryScore) -> Option<String> {
    score(row, Measurement { value: value.get()?, interval: None })
}

/// A score of `row`, with its interval if it has one.
fn score(row: &SummaryRow, score: Measurement) -> Option<String> {
    score.value.is_finite().then(|| scores::show(row.target.primary_metric(), score))
}
