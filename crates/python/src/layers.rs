//! Reading layers for Python, exactly as a study would.

use std::path::{Path, PathBuf};

use data::{LayerEntry, Reading};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::convert::{exception, from_json};
use crate::lent::Lent;

fn entries(lent: &Lent, path: &Path, reading: &str, wanted: Option<&[String]>) -> PyResult<Vec<LayerEntry>> {
    let reading: Reading = from_json(reading)?;
    study::check_flags(&reading).map_err(exception)?;
    Ok(lent.0.activations(path).and_then(|file| file.layers(&reading, wanted)).map_err(exception)?.layers)
}

#[pyfunction]
pub(crate) fn layer_shapes(lent: &Lent, path: PathBuf, reading: &str) -> PyResult<Vec<(String, [usize; 2])>> {
    Ok(entries(lent, &path, reading, None)?.into_iter().map(|entry| (entry.name, entry.shape)).collect())
}

/// Row after row of `f32`, or of `f64` if it is stored so.
#[pyfunction]
pub(crate) fn read_layer<'py>(
    py: Python<'py>,
    lent: &Lent,
    path: PathBuf,
    reading: &str,
    name: String,
) -> PyResult<Bound<'py, PyByteArray>> {
    let entry = entries(lent, &path, reading, Some(&[name]))?.remove(0);
    let ([count, width], size) = (entry.shape, if entry.type_name() == "f64" { 8 } else { 4 });
    let rows = Vec::from_iter(0..count);
    let layer = py.detach(|| entry.open(&rows)).map_err(exception)?;
    PyByteArray::new_with(py, count * width * size, |bytes| {
        py.detach(|| {
            let mut values = vec![0.0; width];
            for (row, out) in bytes.chunks_mut(width * size).enumerate() {
                layer.read_row(row, &mut values);
                out.chunks_mut(size).zip(&values).for_each(|(out, &value)| match size {
                    8 => out.copy_from_slice(&value.to_ne_bytes()),
                    _ => out.copy_from_slice(&(value as f32).to_ne_bytes()),
                });
            }
        });
        Ok(())
    })
}
