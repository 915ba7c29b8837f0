//! Arrays and tables in a caller's memory, which stand in for files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use crate::activations::{Array, Element, Region};
use crate::file::{InputFile, is_stream};
use crate::table::Content;
use crate::{Activations, Bytes, Extraction, Fault, InMemoryColumn, InputError, LentTable, Table};

/// The table that `burnprobe extract` writes beside its activations.
const EXTRACTED_ROWS: &str = "rows.jsonl";

/// A strided array in little-endian bytes.
pub struct InMemoryArray {
    /// Its name.
    pub name: String,
    /// The element type, such as `bf16`, `i64` or `bool`.
    pub type_name: String,
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// The stride of each axis, in elements.
    pub strides: Vec<usize>,
    /// Its bytes, from its first element on.
    pub bytes: Bytes,
}

/// Opens inputs by path: what has been lent under that path, or else the file.
#[derive(Clone, Debug, Default)]
pub struct InMemory {
    activations: HashMap<PathBuf, Activations>,
    tables: HashMap<PathBuf, Arc<LentTable>>,
    /// What pipes gave, since a study can name one table twice and a pipe can be read only once.
    piped: Arc<Mutex<HashMap<PathBuf, Content>>>,
}

impl InMemory {
    /// Lets arrays stand for the file at `path`. They are not copied, and keep their order except that numbered ones go by their numbers.
    pub fn add_arrays(&mut self, path: &Path, arrays: Vec<InMemoryArray>) -> Result<(), InputError> {
        let file = InputFile::named(path);
        let described = |InMemoryArray { name, type_name, shape, strides, bytes }| {
            let array = Array::new(Element::named(&type_name), (shape, strides), (Region::in_memory(&file, bytes), 0));
            Ok((name, array?))
        };
        let arrays = arrays.into_iter().map(described).collect::<Result<_, Fault>>().map_err(|fault| fault.at(path))?;
        self.activations.insert(path.into(), Activations::of(path, arrays)?);
        Ok(())
    }

    /// Says how the arrays that stand for the file at `path` were made.
    pub fn add_extraction(&mut self, path: &Path, extraction: Extraction) {
        if let Some(activations) = self.activations.get_mut(path) {
            activations.lent_extraction = Some(extraction);
        }
    }

    /// Lets named columns stand for the table at `path`.
    pub fn add_table(&mut self, path: &Path, columns: Vec<(String, InMemoryColumn)>) {
        self.tables.insert(path.into(), Arc::new(LentTable::new(columns)));
    }

    /// The table that stands for the file at `path`, if one does.
    pub fn lent_table(&self, path: &Path) -> Option<&LentTable> {
        self.tables.get(path).map(|table| &**table)
    }

    /// Whether `path` stands for memory.
    pub fn has(&self, path: &Path) -> bool {
        self.activations.contains_key(path) || self.tables.contains_key(path)
    }

    /// As [`Activations::open`].
    pub fn activations(&self, path: &Path) -> Result<Activations, InputError> {
        self.activations.get(path).cloned().map_or_else(|| Activations::open(path), Ok)
    }

    /// The rows of the extraction that `activations` are from, if they may be words or tokens and the rows are at hand.
    ///
    /// They are lent as `rows.jsonl` under the path of the activations, or else lie in their folder.
    pub fn extracted_rows(&self, activations: &Activations) -> Result<Option<Table>, InputError> {
        let path = activations.path();
        let within = path.join(EXTRACTED_ROWS);
        if self.tables.contains_key(&within) {
            return self.table(&within, None).map(Some);
        }
        let file = if path.is_file() { path.with_file_name(EXTRACTED_ROWS) } else { within };
        let unit = activations.extraction().and_then(|mut record| record.remove("unit"));
        let has_rows = unit.is_some_and(|unit| unit != "text") && file.is_file();
        has_rows.then(|| Table::open(&file, None)).transpose()
    }

    /// As [`Table::open`].
    pub fn table(&self, path: &Path, label: Option<&str>) -> Result<Table, InputError> {
        match self.tables.get(path) {
            Some(table) => table.open(path).map_err(|fault| fault.at(path)),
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
