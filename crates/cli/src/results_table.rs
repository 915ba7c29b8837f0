//! The summary as a table for the terminal.

use std::path::Path;

use results::tables::{LabelKind, SummaryRow, Target};
use results::{Manifest, ReadError, read_table};

use crate::summary_columns::{MARKED_LAYER, SETTING, metric_of, score_name, table};
use crate::terminal::printable;
use crate::{breakdown_tables, task_overview};

/// With more tasks and probes than this, only each one's selected layer is shown.
const MAX_BLOCKS: usize = 6;

/// What the command prints of a finished run.
pub fn results_table(folder: &Path) -> Result<String, ReadError> {
    let breakdowns = breakdown_tables::render(folder, &Manifest::read(folder)?)?;
    Ok(render(&read_table(folder, |_| true)?, breakdowns))
}

fn render(summary: &[SummaryRow], breakdowns: Vec<String>) -> String {
    let blocks: Vec<_> = summary.chunk_by(|a, b| a.task == b.task && a.probe == b.probe).collect();
    let is_overview = blocks.len() > MAX_BLOCKS;
    let tables = if is_overview { task_overview::render(summary) } else { blocks.into_iter().map(block).collect() };
    let any = |test: fn(&SummaryRow) -> bool| summary.iter().any(test);
    let legend = [
        (any(|row| row.target == Target::Classes), "Accuracy in %."),
        (any(|row| row.target == Target::Values), "R² for regression."),
        (any(|row| row.target == Target::Multilabel), "Macro AUPRC for several labels a row."),
        (any(|row| row.target == Target::Tree), "UUAS: edges found, in %. chain: by joining neighbours."),
        (any(|row| row.target == Target::Depth), "Root accuracy in %."),
        (!is_overview, "* The layer that validation prefers."),
        (any(|row| row.test().is_some_and(|score| score.interval.is_some())), "[95% interval]"),
        (any(|row| !row.deviations.0.0.is_empty()), "sd: over seeds and repeats of the split."),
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
    let rows = Vec::from_iter(rows);
    let metric = metric_of(&rows);
    let name = score_name(rows[0].target, metric);
    format!("{task}, {probe} probe, {control}: {name}\n{}", table(&rows, metric, &[MARKED_LAYER, SETTING], &[]))
}
