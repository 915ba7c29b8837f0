//! Reading the CSV tables of a results folder.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use crate::results::{ReportError, unreadable};

/// Every other column holds numbers.
pub const TEXT_COLUMNS: [&str; 40] = [
    "id",
    "task",
    "layer",
    "probe",
    "kind",
    "target",
    "positive",
    "hidden",
    "selected",
    "status",
    "control_kind",
    "labels",
    "dataset",
    "prevalence",
    "metric",
    "against",
    "settings",
    "note",
    "method",
    "matched_to",
    "measure",
    "variation",
    "variant",
    "other_layer",
    "other_method",
    "label",
    "layer_a",
    "layer_b",
    "stimuli",
    "predicted",
    "group",
    "split",
    "behaviour",
    "towards",
    "prediction",
    "foreseen",
    "held_out",
    "weights",
    "test",
    "edit",
];

/// A row of a result table.
#[derive(Clone, Debug)]
pub struct Row {
    columns: Arc<HashMap<String, usize>>,
    cells: csv::StringRecord,
}

impl Row {
    /// The cell, without the `'` that keeps spreadsheets from running text. It is empty if there is no such column.
    pub fn text(&self, column: &str) -> &str {
        let cell = self.columns.get(column).and_then(|&place| self.cells.get(place)).unwrap_or("");
        cell.strip_prefix('\'').unwrap_or(cell)
    }

    /// The number in a cell, unless it is undefined.
    pub fn number(&self, column: &str) -> Option<f64> {
        self.text(column).parse().ok()
    }

    /// Whether validation prefers this row's layer.
    pub fn is_selected(&self) -> bool {
        self.text("selected") == "true"
    }

    pub(crate) fn has_column(&self, column: &str) -> bool {
        self.columns.contains_key(column)
    }

    /// Whether this row's fit ended as it should, rather than at a limit or in a failure.
    pub(crate) fn is_converged(&self) -> bool {
        matches!(self.text("status"), "converged" | "early_stopped")
    }

    /// The interval under `{prefix}low` and `{prefix}high`.
    pub(crate) fn interval(&self, prefix: &str) -> Option<(f64, f64)> {
        self.number(&format!("{prefix}low")).zip(self.number(&format!("{prefix}high")))
    }
}

/// The rows of a table that pass `is_wanted`. A table that a run wrote is never empty.
pub fn read_table(folder: &Path, name: &str, is_wanted: impl Fn(&Row) -> bool) -> Result<Vec<Row>, ReportError> {
    let file = folder.join(name);
    let mut reader = csv::Reader::from_path(&file).map_err(unreadable(&file))?;
    let header = reader.headers().map_err(unreadable(&file))?.clone();
    let keys: &[&str] = match name {
        "similarity.csv" => &["layer_a", "layer_b", "metric"],
        "group_splits.csv" => &["group", "fold", "split"],
        "angles.csv" | "stability.csv" | "view.csv" | "erasure.csv" => &["task", "layer"],
        _ => &["task", "layer", "probe"],
    };
    if let Some(column) = keys.iter().find(|&&column| !header.iter().any(|name| name == column)) {
        return Err(unreadable(&file)(format!("it has no column {column:?}")));
    }
    let columns = Arc::new(header.iter().map(String::from).zip(0..).collect::<HashMap<_, _>>());
    let (mut rows, mut is_empty) = (Vec::new(), true);
    for cells in reader.into_records() {
        let row = Row { columns: columns.clone(), cells: cells.map_err(unreadable(&file))? };
        is_empty = false;
        if is_wanted(&row) {
            let is_damaged = |&(column, cell): &(&str, &str)| {
                !cell.is_empty() && !cell.parse::<f64>().is_ok_and(f64::is_finite) && !TEXT_COLUMNS.contains(&column)
            };
            if let Some((column, cell)) = header.iter().zip(&row.cells).find(is_damaged) {
                let line = row.cells.position().map_or(0, csv::Position::line);
                return Err(unreadable(&file)(format!(
                    "line {line} has {cell:?} in column {column:?}, where a number was expected"
                )));
            }
            rows.push(row);
        }
    }
    if is_empty { Err(unreadable(&file)("it has no rows")) } else { Ok(rows) }
}

/// A table's rows by task, and by probe if it has that column.
pub(crate) struct Indexed {
    rows: BTreeMap<[String; 2], Vec<Row>>,
    has_probes: bool,
}

impl Indexed {
    pub fn new(rows: Vec<Row>) -> Self {
        let has_probes = rows.first().is_some_and(|row| row.columns.contains_key("probe"));
        let mut index = Self { rows: BTreeMap::new(), has_probes };
        rows.into_iter().for_each(|row| index.rows.entry(index.key(&row)).or_default().push(row));
        index
    }

    fn key(&self, row: &Row) -> [String; 2] {
        [row.text("task"), if self.has_probes { row.text("probe") } else { "" }].map(String::from)
    }

    pub fn all(&self) -> impl Iterator<Item = &Row> {
        self.rows.values().flatten()
    }

    /// Those of the same task and probe as `row`.
    pub fn beside(&self, row: &Row) -> impl Iterator<Item = &Row> + Clone + use<'_> {
        self.rows.get(&self.key(row)).into_iter().flatten()
    }

    /// Those of the same layer too.
    pub fn at<'a>(&'a self, row: &'a Row) -> impl Iterator<Item = &'a Row> + Clone {
        self.beside(row).filter(|other| other.text("layer") == row.text("layer"))
    }
}

/// Rows with the same `key`, in order of first appearance.
pub(crate) fn grouped<'a, K: PartialEq>(
    rows: impl Iterator<Item = &'a Row>,
    key: impl Fn(&'a Row) -> K,
) -> Vec<(K, Vec<&'a Row>)> {
    let mut groups: Vec<(K, Vec<&Row>)> = Vec::new();
    for (own, row) in rows.map(|row| (key(row), row)) {
        match groups.iter_mut().rev().find(|(key, _)| *key == own) {
            Some((_, members)) => members.push(row),
            None => groups.push((own, vec![row])),
        }
    }
    groups
}

/// The mean of a column, if there are rows and all have it.
pub(crate) fn mean(rows: &[&Row], column: &str) -> Option<f64> {
    let total: Option<f64> = rows.iter().map(|row| row.number(column)).sum();
    Some(total? / rows.len() as f64).filter(|mean| mean.is_finite())
}

/// The least and the greatest number of a column, if there are several rows.
pub(crate) fn range(rows: &[&Row], column: &str) -> Option<(f64, f64)> {
    let values = rows.iter().filter_map(|row| row.number(column)).map(|value| (value, value));
    values.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).filter(|_| rows.len() > 1)
}
