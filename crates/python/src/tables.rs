//! Reading the texts of an extraction, exactly as a study reads its labels.

use std::path::PathBuf;

use data::TextTable;
use pyo3::prelude::*;

use crate::convert::{InputError, exception};
use crate::watch::detached;

/// Its `columns` and `notices`.
#[pyfunction]
pub(crate) fn read_table(py: Python, path: PathBuf, column: &str) -> PyResult<String> {
    let table = detached(py, || TextTable::open(&path, column))?;
    serde_json::to_string(&table).map_err(|cause| InputError::new_err(format!("{}: {cause}", path.display())))
}

/// With a warning about its encoding.
#[pyfunction]
pub(crate) fn read_text(py: Python, path: PathBuf) -> PyResult<(String, Option<String>)> {
    py.detach(|| data::read_text(&path)).map_err(exception)
}
