//! A table of figures on the page.

use serde::Serialize;

use crate::numbers::Shown;

#[derive(Serialize)]
pub(crate) struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Line>,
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
