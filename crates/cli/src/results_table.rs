//! The summary as a table for the terminal.

use study::SummaryRow;

use crate::terminal::{columns, printable};

/// With more tasks and probes than this, only each one's selected layer is shown.
const MAX_BLOCKS: usize = 6;

type Column = (&'static str, fn(&SummaryRow) -> Option<String>);

const COLUMNS: [Column; 10] = [
    ("task", |row| row.text("task").map(String::from)),
    ("probe", |row| row.text("probe").map(String::from)),
    ("layer", |row| Some(format!("{}{}", row.text("layer")?, if row.is_selected() { " *" } else { "" }))),
    ("setting", |row| {
        Some(report::setting(|key| row.text(key).unwrap_or("")) + if is_finished(row) { "" } else { " !" })
    }),
    ("val", |row| score(row, &format!("val_{}", headline(row)))),
    ("val control", |row| score(row, &format!("val_control_{}", headline(row)))),
    ("test", |row| score(row, headline(row))),
    ("test control", |row| score(row, &format!("control_{}", headline(row)))),
    ("selectivity", |row| score(row, "selectivity")),
    ("adjusted p", |row| Some(report::p_value(row.number("p_adjusted")?, row.number("p_floor")?))),
];

pub(crate) fn render(summary: &[SummaryRow]) -> String {
    let blocks: Vec<_> =
        summary.chunk_by(|a, b| ["task", "probe"].iter().all(|key| a.text(key) == b.text(key))).collect();
    let tables = match blocks.len() > MAX_BLOCKS {
        true => vec![table(&COLUMNS, &summary.iter().filter(|row| row.is_selected()).collect::<Vec<_>>())],
        false => blocks.into_iter().map(block).collect(),
    };
    let any = |test: fn(&SummaryRow) -> bool| summary.iter().any(test);
    let legend = [
        (any(|row| headline(row) == "accuracy"), "Accuracy in %."),
        (any(|row| headline(row) == "r2"), "R² for values."),
        (true, "* The layer that validation prefers."),
        (any(|row| row.number(&format!("{}_low", headline(row))).is_some()), "[95% interval]"),
        (any(is_at_floor), "≤ No permutation did as well."),
        (any(|row| !is_finished(row)), "! Did not converge."),
    ];
    let legend: Vec<&str> = legend.into_iter().filter(|&(applies, _)| applies).map(|(_, text)| text).collect();
    format!("{}\n\n{}", tables.join("\n\n"), legend.join(" "))
}

fn block(rows: &[SummaryRow]) -> String {
    let control = match rows[0].text("control_kind") {
        Some("control") => "against control tasks",
        Some(_) => "against permuted labels",
        None => "without controls",
    };
    let [task, probe] = ["task", "probe"].map(|key| printable(rows[0].text(key).unwrap_or("")));
    format!("{task}, {probe} probe, {control}\n{}", table(&COLUMNS[2..], &rows.iter().collect::<Vec<_>>()))
}

/// Without the columns that no row fills.
fn table(wanted: &[Column], rows: &[&SummaryRow]) -> String {
    let shown: Vec<&Column> = wanted
        .iter()
        .filter(|(_, cell)| rows.iter().any(|row| cell(row).is_some_and(|text| !text.is_empty())))
        .collect();
    let header: Vec<&str> = shown.iter().map(|(name, _)| *name).collect();
    columns(&header, rows.iter().map(|row| shown.iter().map(|(_, cell)| cell(row).unwrap_or_default()).collect()))
}

fn is_finished(row: &SummaryRow) -> bool {
    matches!(row.text("status"), Some("converged" | "early_stopped"))
}

fn is_at_floor(row: &SummaryRow) -> bool {
    row.number("p_adjusted").is_some_and(|p| Some(p) == row.number("p_floor"))
}

fn headline(row: &SummaryRow) -> &'static str {
    if row.text("target") == Some("values") { "r2" } else { "accuracy" }
}

/// With its interval, if it has one.
fn score(row: &SummaryRow, column: &str) -> Option<String> {
    let show = |value: f64| if headline(row) == "r2" { format!("{value:.3}") } else { format!("{:.1}", 100.0 * value) };
    let [value, low, high] = ["", "_low", "_high"].map(|end| row.number(&format!("{column}{end}")).map(show));
    Some(format!("{:>5}{}", value?, low.zip(high).map_or(String::new(), |(low, high)| format!(" [{low}, {high}]"))))
}
