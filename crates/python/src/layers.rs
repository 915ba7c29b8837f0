//! Reading layers for Python, exactly as a study would.

use std::path::{Path, PathBuf};

use data::{Reading, Selection};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes};

use crate::convert::{bytes_of, exception, from_json};
use crate::in_memory::InMemory;

fn select(in_memory: &InMemory, path: &Path, reading: &str, wanted: Option<&[String]>) -> PyResult<Selection> {
    let reading: Reading = from_json(reading)?;
    study::check_reading(&reading).map_err(exception)?;
    in_memory.0.activations(path).and_then(|file| file.layers(&reading, wanted)).map_err(exception)
}

type Shapes = Vec<(String, [usize; 2])>;

/// Each layer's name, rows and width.
#[pyfunction]
pub(crate) fn layer_shapes(in_memory: &InMemory, path: PathBuf, reading: &str) -> PyResult<Shapes> {
    let layers = select(in_memory, &path, reading, None)?.layers;
    Ok(layers.into_iter().map(|entry| (entry.name, entry.shape)).collect())
}

/// What `extract` recorded of the activations at `path`.
#[pyfunction]
pub(crate) fn read_extraction(path: PathBuf) -> PyResult<Option<data::Extraction>> {
    Ok(data::Activations::open(&path).map_err(exception)?.extraction())
}

/// If the layer is sparse: where each row's entries begin as `i64`, their features as `u32`, and their values.
#[pyfunction]
pub(crate) fn read_sparse_layer<'py>(
    py: Python<'py>,
    in_memory: &InMemory,
    path: PathBuf,
    reading: &str,
    name: String,
) -> PyResult<Option<[Bound<'py, PyBytes>; 3]>> {
    let entry = select(in_memory, &path, reading, Some(&[name]))?.layers.remove(0);
    if !entry.is_sparse() {
        return Ok(None);
    }
    let (layer, mut starts, mut entries) = (entry.open_whole().map_err(exception)?, vec![0], Vec::new());
    for row in 0..entry.shape[0] {
        entries.extend(layer.entries(row).into_iter().map(|(feature, value)| (feature, value as f32)));
        starts.push(entries.len() as i64);
    }
    let (features, values): (Vec<u32>, Vec<f32>) = entries.into_iter().unzip();
    Ok(Some([bytes_of(py, &starts), bytes_of(py, &features), bytes_of(py, &values)]))
}

/// Row after row of `f32`, or of `f64` if it is stored so, and its shape.
#[pyfunction]
pub(crate) fn read_layer<'py>(
    py: Python<'py>,
    in_memory: &InMemory,
    path: PathBuf,
    reading: &str,
    name: String,
) -> PyResult<(Bound<'py, PyByteArray>, [usize; 2])> {
    let entry = select(in_memory, &path, reading, Some(&[name]))?.layers.remove(0);
    let ([count, width], size) = (entry.shape, if entry.type_name() == "f64" { 8 } else { 4 });
    let rows = Vec::from_iter(0..count);
    let layer = py.detach(|| entry.open(&rows)).map_err(exception)?;
    let bytes = PyByteArray::new_with(py, count * width * size, |bytes| {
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
        entry.check_unchanged().map_err(exception)
    })?;
    Ok((bytes, entry.shape))
}
