//! Arrays and tables in a caller's memory, which stand in for files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use crate::activations::{Array, Element, Region};
use crate::file::{InputFile, is_stream};
use crate::table::Content;
use crate::{Activations, Bytes, Fault, InputError, Table};

/// A strided array in little-endian bytes.
pub struct LentArray {
    /// Its name.
    pub name: String,
    /// Such as `bf16`, `i64` or `bool`.
    pub type_name: String,
    /// Its axes' lengths.
    pub shape: Vec<usize>,
    /// In elements.
    pub strides: Vec<usize>,
    /// From its first element on.
    pub bytes: Bytes,
}

/// The cells of a column.
#[derive(Debug)]
pub enum LentColumn {
    /// Empty where a label is missing.
    Text(Vec<String>),
    /// Integers or flags, as their text; empty where a label is missing.
    Spelled(Vec<String>),
    /// NaN where a label is missing; and whether they were `f32`.
    Floats(Vec<f64>, bool),
}

/// Opens inputs by path: what has been lent under that path, or else the file.
#[derive(Clone, Debug, Default)]
pub struct Lent {
    activations: HashMap<PathBuf, Activations>,
    tables: HashMap<PathBuf, Arc<[(String, LentColumn)]>>,
    /// What pipes gave, since a study can name one table twice and a pipe can be read only once.
    piped: Arc<Mutex<HashMap<PathBuf, Content>>>,
}

impl Lent {
    /// They are not copied, and keep their order except that numbered ones go by their numbers.
    pub fn add_arrays(&mut self, path: &Path, arrays: Vec<LentArray>) -> Result<(), InputError> {
        let file = InputFile::named(path);
        let described = |LentArray { name, type_name, shape, strides, bytes }| {
            let array = Array::new(Element::named(&type_name), (shape, strides), (Region::in_memory(&file, bytes), 0));
            Ok((name, array?))
        };
        let arrays = arrays.into_iter().map(described).collect::<Result<_, Fault>>().map_err(|fault| fault.at(path))?;
        self.activations.insert(path.into(), Activations::of(path, arrays));
        Ok(())
    }

    /// Each column has its name.
    pub fn add_table(&mut self, path: &Path, columns: Vec<(String, LentColumn)>) {
        self.tables.insert(path.into(), columns.into());
    }

    /// Whether `path` stands for memory.
    pub fn has(&self, path: &Path) -> bool {
        self.activations.contains_key(path) || self.tables.contains_key(path)
    }

    /// As [`Activations::open`].
    pub fn activations(&self, path: &Path) -> Result<Activations, InputError> {
        self.activations.get(path).cloned().map_or_else(|| Activations::open(path), Ok)
    }

    /// As [`Table::open`].
    pub fn table(&self, path: &Path, label: Option<&str>) -> Result<Table, InputError> {
        match self.tables.get(path) {
            Some(columns) => Table::of_columns(path, columns).map_err(|fault| fault.at(path)),
            None if is_stream(path) => {
                let mut piped = self.piped.lock().unwrap_or_else(PoisonError::into_inner);
                let content = piped.get(path).cloned().map_or_else(|| Content::open(path), Ok)?;
                piped.insert(path.into(), content.clone());
                drop(piped);
                Table::of_content(&content, label)
            }
            None => Table::open(path, label),
        }
    }
}
