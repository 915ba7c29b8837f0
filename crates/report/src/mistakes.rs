//! The weakest classes and the commonest confusions of the selected layer.

use results::tables::{ClassRow, ConfusionRow, SummaryRow, Target};
use results::{Mistakes, Results};

use crate::grid::{Line, Table};
use crate::numbers::{Notation, Shown};

/// There are no tables for a regression, without test rows, or in the folder of an earlier release.
pub(crate) fn tables(results: &Results, selected: &SummaryRow) -> Vec<Table> {
    let Some(mistakes) = results.mistakes.get(&selected.id) else { return Vec::new() };
    let manifest = &results.manifest;
    let [rows, confused_rows] = match manifest.repeats {
        Some(_) => ["Test rows of all repeats", "Test rows of the first repeat"],
        None => ["Test rows"; 2],
    };
    let splits = manifest.folds * manifest.repeats.unwrap_or(1);
    let has_seeds = selected.n_fits.0.is_some_and(|fits| fits > splits);
    let confusions = if has_seeds { "Commonest confusions of the first seed" } else { "Commonest confusions" };
    let tables = [weakest(mistakes, selected.target, rows), commonest(mistakes, confusions, confused_rows)];
    tables.into_iter().filter(|table| !table.rows.is_empty()).collect()
}

fn weakest(mistakes: &Mistakes, target: Target, rows_heading: &str) -> Table {
    let line = |row: &ClassRow| {
        let scores = [row.precision, row.recall, row.f1, row.auprc].map(|score| Shown::plain(Notation::Plain, score));
        Line::new(&row.class, [Shown::text(row.n.to_string())].into_iter().chain(scores))
    };
    let noun = if target == Target::Multilabel { "labels" } else { "classes" };
    let heading = format!("Weakest {noun} ({} of {})", mistakes.weakest.len(), mistakes.classes);
    Table {
        header: [&heading, rows_heading, "Precision", "Recall", "F1", "AUPRC"].map(String::from).into(),
        rows: mistakes.weakest.iter().map(line).collect(),
    }
}

fn commonest(mistakes: &Mistakes, heading: &str, rows_heading: &str) -> Table {
    let line = |row: &ConfusionRow| {
        let share = Shown::plain(Notation::Percent, Some(row.n as f64 / mistakes.errors as f64));
        Line::new(&row.label, [Shown::text(row.predicted.clone()), Shown::text(row.n.to_string()), share])
    };
    Table {
        header: [heading, "Taken for", rows_heading, "Of all errors"].map(String::from).into(),
        rows: mistakes.commonest.iter().map(line).collect(),
    }
}
