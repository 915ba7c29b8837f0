//! A matrix of figures as a table of shaded cells. `heat_map.html` draws it.

use std::collections::HashMap;

use serde::Serialize;

use crate::numbers::Unit;

/// With more columns, cells are too small for their figures, which then show on hover only.
const WRITTEN_COLUMNS: usize = 10;

#[derive(Serialize)]
pub(crate) struct HeatMap {
    title: String,
    columns: Vec<String>,
    rows: Vec<(String, Vec<Option<Cell>>)>,
    is_written: bool,
    legend: String,
}

#[derive(Serialize)]
struct Cell {
    text: String,
    /// In percent.
    shade: u8,
}

/// How figures are written, and those that are shown palest and darkest.
#[derive(Clone, Copy)]
pub(crate) struct Shading {
    pub unit: Unit,
    pub range: [f64; 2],
}

impl Shading {
    pub const SHARE: Self = Self { unit: Unit::Percent, range: [0.0, 1.0] };
    pub const LIKENESS: Self = Self { unit: Unit::Plain, range: [0.0, 1.0] };
    /// Darker is closer, as it is for the others.
    pub const ANGLE: Self = Self { unit: Unit::Degrees, range: [90.0, 0.0] };
}

impl HeatMap {
    /// From `(row, column, value)`, in order of first appearance. `None` without any value.
    pub fn new<'a>(
        title: String,
        shading: Shading,
        is_symmetric: bool,
        entries: impl Iterator<Item = (&'a str, &'a str, Option<f64>)>,
    ) -> Option<Self> {
        let (mut names, mut values) = ([Vec::<&str>::new(), Vec::new()], HashMap::new());
        for (row, column, value) in entries {
            for (row, column) in [(row, column)].into_iter().chain(is_symmetric.then_some((column, row))) {
                values.extend(value.map(|value| ((row, column), value)));
                names
                    .iter_mut()
                    .zip([row, column])
                    .for_each(|(names, name)| names.extend((!names.contains(&name)).then_some(name)));
            }
        }
        let [rows, columns] = names;
        let (columns, Shading { unit, range: [pale, dark] }) = (if is_symmetric { &rows } else { &columns }, shading);
        let cell = |&value: &f64| Cell {
            text: unit.show(value),
            shade: (100.0 * ((value - pale) / (dark - pale)).clamp(0.0, 1.0)) as u8,
        };
        (!values.is_empty()).then(|| Self {
            title,
            rows: rows
                .iter()
                .map(|&row| (row.into(), columns.iter().map(|&column| values.get(&(row, column)).map(cell)).collect()))
                .collect(),
            columns: columns.iter().map(|&name| name.into()).collect(),
            is_written: columns.len() <= WRITTEN_COLUMNS,
            legend: format!("Shaded from {} to {}", unit.show(pale), unit.show(dark)),
        })
    }
}
