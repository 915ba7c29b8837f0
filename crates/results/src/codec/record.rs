//! A row as text.

use std::borrow::Cow;
use std::fmt::Display;

/// A row's cells, each with its column's name. An undefined cell is empty.
///
/// Typed rows pass through this on their way to a file. A table whose columns are named by the user is built of it.
#[derive(Clone, Debug, Default)]
pub struct Record {
    cells: Vec<(Cow<'static, str>, String)>,
    /// The number that each cell was written from, if any.
    numbers: Vec<Option<f64>>,
}

impl Record {
    pub(crate) fn push(&mut self, column: impl Into<Cow<'static, str>>, cell: String, number: Option<f64>) {
        self.cells.push((column.into(), cell));
        self.numbers.push(number.filter(|number| number.is_finite()));
    }

    /// Adds a cell of text, which is empty for `None`.
    pub fn text(&mut self, column: impl Into<Cow<'static, str>>, text: Option<impl Display>) {
        self.push(column, text.map_or(String::new(), |text| text.to_string()), None);
    }

    /// Adds a number in the shortest form that reads back the same. One that is not finite is undefined.
    pub fn number(&mut self, column: impl Into<Cow<'static, str>>, value: Option<f64>) {
        self.push(column, value.map_or(String::new(), number_text), value);
    }

    /// Every column's name and cell, in order.
    pub fn cells(&self) -> impl Iterator<Item = (&str, &str)> {
        self.cells.iter().map(|(column, cell)| (&**column, &**cell))
    }

    /// The number in `column`, unless it is undefined or the column holds text.
    pub fn get_number(&self, column: &str) -> Option<f64> {
        self.numbers[self.cells().position(|(name, _)| name == column)?]
    }

    /// The cell in `column`, unless it is empty or there is no such column.
    pub fn get(&self, column: &str) -> Option<&str> {
        self.cells().find(|&(name, cell)| name == column && !cell.is_empty()).map(|(_, cell)| cell)
    }
}

pub(super) fn number_text(value: f64) -> String {
    if value.is_finite() { format!("{value:?}") } else { String::new() }
}
