//! The statistics of edits and of pictures. The edits themselves are made in Python.

use geometry::Picture;
use kernels::Matrix;
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use study::{Error, Recovery};

use crate::convert::{from_json, to_json};
use crate::watch::detached;

fn matrix(py: Python, buffer: &PyBuffer<f32>) -> PyResult<Matrix> {
    let &[rows, width] = buffer.shape() else { return Err(PyValueError::new_err("expected [rows, width]")) };
    Ok(Matrix::new(rows, width, buffer.to_vec(py)?))
}

#[pyclass(frozen)]
pub(crate) struct Manifold(geometry::Manifold);

#[pymethods]
impl Manifold {
    #[new]
    fn new(py: Python, layer: &str, natural: PyBuffer<f32>, folds: Vec<usize>) -> PyResult<Self> {
        let natural = matrix(py, &natural)?;
        detached(py, || study::manifold(layer, &natural, &folds)).map(Self)
    }

    fn is_beyond(&self, py: Python, edited: PyBuffer<f32>) -> PyResult<Vec<bool>> {
        let edited = matrix(py, &edited)?;
        detached(py, || Ok::<_, Error>(self.0.is_beyond(&edited)))
    }
}

/// The scores of each layer, as JSON.
#[pyfunction]
pub(crate) fn recovery(py: Python, predictions: &str) -> PyResult<String> {
    let recovery: Recovery = from_json(predictions)?;
    to_json(&detached(py, || Ok::<_, Error>(recovery.scores()))?)
}

/// The figures, as JSON.
#[pyfunction]
pub(crate) fn check_view(
    py: Python,
    layer: PyBuffer<f32>,
    points: PyBuffer<f32>,
    classes: Option<Vec<Option<u32>>>,
    groups: Vec<usize>,
) -> PyResult<String> {
    let picture = Picture { layer: matrix(py, &layer)?, points: matrix(py, &points)?, classes, groups };
    to_json(&detached(py, || Ok::<_, Error>(study::check_view(picture)))?)
}
