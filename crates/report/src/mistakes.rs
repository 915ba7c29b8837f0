//! The weakest classes and the commonest confusions of the selected layer.

use results::tables::{ClassRow, ConfusionRow, SummaryRow, Target};
use results::{Mistakes, Results};

use crate::grid::{Line, Table};
use crate::numbers::{Notation, Shown};

/// There are no tables for a regression, without test rows, or in the folder of an earlier release.
pub(crate) fn tables(results: &Results, selected: &SummaryRow) -> Vec<Table> {
    let Some(mistakes) = results.mistakes.get(&selected.id) else { return Vec::new() };
    let tables = [weakest(mistakes, selected.target), commonest(mistakes)];
    tables.into_iter().filter(|table| !table.rows.is_empty()).collect()
}

fn weakest(mistakes: &Mistakes, target: Target) -> Table {
    let line = |row: &ClassRow| {
        let scores = [row.precision, row.recall, row.f1, row.auprc].map(|score| Shown::plain(Notation::Plain, score));
        Line::new(&row.class, [Shown::text(row.n.to_string())].into_iter().chain(scores))
    };
    let noun = if target == Target::Multilabel { "labels" } else { "classes" };
    let heading = format!("Weakest {noun} ({} of {})", mistakes.weakest.len(), mistakes.classes);
    Table {
        header: [&heading, "Test rows", "Precision", "Recall", "F1", "AUPRC"].map(String::from).into(),
        rows: mistakes.weakest.iter().map(line).collect(),
    }
}

fn commonest(mistakes: &Mistakes) -> Table {
    let line = |row: &ConfusionRow| {
        let share = Shown::plain(Notation::Percent, Some(row.n as f64 / mistakes.errors as f64));
        Line::new(&row.label, [Shown::text(row.predicted.clone()), Shown::text(row.n.to_string()), share])
    };
    Table {
        header: ["Commonest confusions", "Taken for", "Test rows", "Of all errors"].map(String::from).into(),
        rows: mistakes.commonest.iter().map(line).collect(),
    }
}
