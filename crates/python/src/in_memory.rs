//! Lending Python's arrays and columns to the library.

use std::path::PathBuf;

use data::{Bytes, InMemoryArray, InMemoryColumn};
use pyo3::buffer::{PyBuffer, PyUntypedBuffer};
use pyo3::prelude::*;

use crate::convert::exception;

/// What stands in for files.
#[pyclass]
#[derive(Default)]
pub(crate) struct InMemory(pub data::InMemory);

/// A buffer's bytes, from its first element to the end of its last.
struct Span {
    buffer: PyUntypedBuffer,
    len: usize,
}

impl AsRef<[u8]> for Span {
    fn as_ref(&self) -> &[u8] {
        if self.len == 0 {
            return &[];
        }
        // SAFETY: no stride is negative, so the span lies in the allocation that the buffer keeps alive and in place.
        // It is only read, and the manual says that arrays must not change during a call.
        unsafe { std::slice::from_raw_parts(self.buffer.buf_ptr().cast(), self.len) }
    }
}

fn lend(name: String, type_name: String, array: &Bound<PyAny>) -> PyResult<InMemoryArray> {
    let buffer = PyUntypedBuffer::get(array)?;
    let (shape, size) = (buffer.shape().to_vec(), buffer.item_size().max(1));
    let in_elements =
        |&stride: &isize| usize::try_from(stride).ok().filter(|bytes| bytes % size == 0).map(|bytes| bytes / size);
    let strides: Option<Vec<usize>> = buffer.strides().iter().map(in_elements).collect();
    let strides = strides.filter(|_| buffer.suboffsets().is_none()).ok_or_else(|| {
        pyo3::exceptions::PyBufferError::new_err(format!("{name:?} must be copied before it is lent"))
    })?;
    let last: usize = shape.iter().zip(&strides).map(|(len, stride)| len.saturating_sub(1) * stride).sum();
    let len = if shape.contains(&0) { 0 } else { (last + 1) * buffer.item_size() };
    Ok(InMemoryArray { name, type_name, shape, strides, bytes: Bytes::new(Span { buffer, len }) })
}

fn column(cells: &Bound<PyAny>, is_text: bool) -> PyResult<InMemoryColumn> {
    if let Ok(values) = PyBuffer::<i64>::get(cells) {
        return Ok(InMemoryColumn::Integers(values.to_vec(cells.py())?));
    }
    Ok(match (PyBuffer::<f32>::get(cells), PyBuffer::<f64>::get(cells)) {
        (Ok(values), _) => {
            InMemoryColumn::Floats(values.to_vec(cells.py())?.into_iter().map(f64::from).collect(), true)
        }
        (_, Ok(values)) => InMemoryColumn::Floats(values.to_vec(cells.py())?, false),
        _ if is_text => InMemoryColumn::Text(cells.extract()?),
        _ => InMemoryColumn::Spelled(cells.extract()?),
    })
}

#[pymethods]
impl InMemory {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn add_arrays(&mut self, path: PathBuf, arrays: Vec<(String, String, Bound<PyAny>)>) -> PyResult<()> {
        let arrays = arrays.into_iter().map(|(name, type_name, array)| lend(name, type_name, &array));
        self.0.add_arrays(&path, arrays.collect::<PyResult<_>>()?).map_err(exception)
    }

    fn add_extraction(&mut self, path: PathBuf, extraction: data::Extraction) {
        self.0.add_extraction(&path, extraction);
    }

    /// Each column has its name, its cells, and whether they were given as text.
    fn add_table(&mut self, path: PathBuf, columns: Vec<(String, Bound<PyAny>, bool)>) -> PyResult<()> {
        let columns = columns.into_iter().map(|(name, cells, is_text)| Ok((name, column(&cells, is_text)?)));
        self.0.add_table(&path, columns.collect::<PyResult<_>>()?);
        Ok(())
    }
}
