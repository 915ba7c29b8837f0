//! What the page shows for one task and probe.

use serde::Serialize;

use crate::chart::{Chart, Series, Unit};
use crate::results::Row;

#[derive(Serialize)]
pub(crate) struct Section<'a> {
    rows: &'a [Row],
    selected: Option<&'a Row>,
    /// Each different note, with the layers it is about unless that is all of them.
    notes: Vec<(&'a str, Vec<&'a str>)>,
    charts: Vec<Chart>,
}

impl<'a> Section<'a> {
    /// `rows` are the layers in order of depth; there is at least one.
    pub fn new(rows: &'a [Row]) -> Self {
        Self { rows, selected: rows.iter().find(|row| row.selected), notes: notes(rows), charts: charts(rows) }
    }
}

fn notes(rows: &[Row]) -> Vec<(&str, Vec<&str>)> {
    let mut notes: Vec<(&str, Vec<&str>)> = Vec::new();
    for row in rows {
        for note in row.note.split("; ").filter(|note| !note.is_empty()) {
            match notes.iter_mut().find(|(known, _)| *known == note) {
                Some((_, layers)) => layers.push(&row.layer),
                None => notes.push((note, vec![&row.layer])),
            }
        }
    }
    notes.iter_mut().filter(|(_, layers)| layers.len() == rows.len()).for_each(|(_, layers)| layers.clear());
    notes
}

/// Test figures if every layer has them, else validation figures.
fn charts(rows: &[Row]) -> Vec<Chart> {
    let series = |name, style, value: fn(&Row) -> Option<f64>| Series {
        name,
        style,
        values: rows.iter().map(value).collect(),
        band: Vec::new(),
    };
    let with_band =
        |series, band: fn(&Row) -> Option<(f64, f64)>| Series { band: rows.iter().map(band).collect(), ..series };
    let control = if rows[0].control_kind.as_deref() == Some("control") { "Control tasks" } else { "Permuted labels" };

    let (part, accuracies, selectivity) = if rows.iter().all(|row| row.n_test.is_some()) {
        let accuracies = vec![
            with_band(series("Real labels", "real", |row| row.accuracy), |row| row.accuracy_low.zip(row.accuracy_high)),
            series(control, "control", |row| row.control_accuracy),
            series("Control ceiling", "ceiling", |row| row.control_ceiling),
            series("Majority class", "majority", |row| row.majority_accuracy),
        ];
        let selectivity = series("Real minus control", "selectivity", |row| row.selectivity);
        ("Test", accuracies, with_band(selectivity, |row| row.selectivity_low.zip(row.selectivity_high)))
    } else {
        let accuracies = vec![
            series("Real labels", "real", |row| row.val_accuracy),
            series(control, "control", |row| row.val_control_accuracy),
        ];
        let selectivity =
            series("Real minus control", "selectivity", |row| Some(row.val_accuracy? - row.val_control_accuracy?));
        ("Validation", accuracies, selectivity)
    };
    let layers: Vec<&str> = rows.iter().map(|row| row.layer.as_str()).collect();
    let selected = rows.iter().position(|row| row.selected);
    [("accuracy", Unit::Percent, accuracies), ("selectivity", Unit::Points, vec![selectivity])]
        .into_iter()
        .filter_map(|(what, unit, series)| Chart::new(format!("{part} {what}"), unit, &layers, selected, &series))
        .collect()
}
