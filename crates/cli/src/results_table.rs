//! The summary as a table for the terminal.

use study::SummaryRow;

use crate::terminal::{columns, printable};

type Column = (&'static str, fn(&SummaryRow) -> Option<String>);

const COLUMNS: [Column; 8] = [
    ("layer", |row| Some(format!("{}{}", row.layer, if row.selected { " *" } else { "" }))),
    ("l2", |row| Some(format!("{}{}", row.l2?, if row.status == "converged" { "" } else { " !" }))),
    ("val", |row| percent(row.val_accuracy)),
    ("val control", |row| percent(row.val_control_accuracy)),
    ("test", |row| with_interval(row.accuracy, row.accuracy_low, row.accuracy_high)),
    ("test control", |row| percent(row.control_accuracy)),
    ("selectivity", |row| with_interval(row.selectivity, row.selectivity_low, row.selectivity_high)),
    ("adjusted p", |row| row.p_adjusted.map(report::p_value)),
];

pub(crate) fn render(summary: &[SummaryRow]) -> String {
    let blocks = summary.chunk_by(|a, b| (&a.task, &a.probe) == (&b.task, &b.probe));
    let mut legend = String::from("Accuracy in %. * The layer that validation prefers.");
    if summary.iter().any(|row| row.accuracy_low.is_some()) {
        legend.push_str(" [95% interval]");
    }
    if summary.iter().any(|row| row.status != "converged") {
        legend.push_str(" ! Did not converge.");
    }
    blocks.map(block).chain([legend]).collect::<Vec<_>>().join("\n\n")
}

fn block(rows: &[SummaryRow]) -> String {
    let shown: Vec<&Column> = COLUMNS.iter().filter(|(_, cell)| rows.iter().any(|row| cell(row).is_some())).collect();
    let header: Vec<&str> = shown.iter().map(|(name, _)| *name).collect();
    let cells = rows.iter().map(|row| shown.iter().map(|(_, cell)| cell(row).unwrap_or_default()).collect());
    let control = match rows[0].control_kind {
        Some("control") => "against control tasks",
        Some(_) => "against permuted labels",
        None => "without controls",
    };
    format!("{}, {} probe, {control}\n{}", printable(&rows[0].task), printable(&rows[0].probe), columns(&header, cells))
}

fn percent(share: Option<f64>) -> Option<String> {
    share.map(|share| format!("{:5.1}", 100.0 * share))
}

fn with_interval(value: Option<f64>, low: Option<f64>, high: Option<f64>) -> Option<String> {
    let interval = low.zip(high).map(|(low, high)| format!(" [{:.1}, {:.1}]", 100.0 * low, 100.0 * high));
    Some(percent(value)? + &interval.unwrap_or_default())
}
