//! A table of figures on the page.

use serde::Serialize;

use crate::numbers::Shown;

#[derive(Serialize)]
pub(crate) struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Line>,
}

impl Table {
    /// The names of its columns and of its rows.
    pub fn headings(&self) -> impl Iterator<Item = &str> + Clone {
        self.header.iter().chain(self.rows.iter().map(|row| &row.name)).map(String::as_str)
    }
}

#[derive(Serialize)]
pub(crate) struct Line {
    name: String,
    cells: Vec<Shown>,
    pub is_selected: bool,
}

impl Line {
    pub fn new(name: &str, cells: impl IntoIterator<Item = Shown>) -> Self {
        Self { name: name.into(), cells: cells.into_iter().collect(), is_selected: false }
    }
}
