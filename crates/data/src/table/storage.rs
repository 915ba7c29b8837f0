//! How a table holds its cells, and how the readers fill it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::cells::{Cells, Text};
use super::usage::{StandIn, Usage};
use crate::{Decimal, Fault, InputError, limits};

/// The cells of a column.
#[derive(Clone, Debug)]
pub enum InMemoryColumn {
    /// A cell of text is empty where a label is missing.
    Text(Vec<String>),
    /// Other values are given as their text, which is empty where a label is missing.
    Spelled(Vec<String>),
    /// Whole numbers, none of which is missing.
    Integers(Vec<i64>),
    /// A number is NaN where a label is missing. The flag says whether they were `f32`.
    Floats(Vec<f64>, bool),
}

impl InMemoryColumn {
    pub(super) fn to_cells(&self) -> Cells {
        match self {
            Self::Text(cells) | Self::Spelled(cells) => Cells::Text(cells.iter().collect()),
            Self::Integers(values) => Cells::Text(values.iter().map(i64::to_string).collect()),
            Self::Floats(values, is_single) => Cells::floats(values.clone(), *is_single),
        }
    }
}

/// A hasher that has taken the name and the digest of each column.
pub(super) fn hash_columns<'a>(columns: impl IntoIterator<Item = (&'a str, blake3::Hash)>) -> blake3::Hasher {
    let mut hasher = blake3::Hasher::new();
    for (name, cells) in columns {
        hasher.update(name.as_bytes()).update(cells.as_bytes());
    }
    hasher
}

/// A table of labels.
#[derive(Debug)]
pub struct Table {
    pub(super) path: PathBuf,
    pub(super) header: Vec<String>,
    pub(super) cells: Vec<Cells>,
    /// For each column, whether its source has types and calls it text.
    pub(super) is_typed_text: Vec<bool>,
    /// The columns of lists or records, which were left out.
    pub(super) nested_columns: Vec<String>,
    pub(super) rows: Vec<Row>,
    /// The row of the activations that each row describes.
    pub(super) input_rows: Vec<usize>,
    /// Set once each row stands for a run of tokens.
    pub(super) tokens: Option<TokenRows>,
    /// Set once its rows are known to be the words of sentences.
    pub(super) sentences: Option<Sentences>,
    /// The decimal mark of its numbers, if the study says.
    pub decimal: Option<Decimal>,
    /// Spreadsheets put semicolons between fields where a comma is the decimal mark.
    pub(crate) has_semicolons: bool,
    /// What was assumed or left out in reading.
    pub notices: Vec<String>,
    /// A table in memory notes here how it is read.
    pub(super) usage: Option<Arc<Usage>>,
    /// A saved copy of a table in memory has this.
    pub(super) stand_in: Option<StandIn>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Row {
    /// Its place in each column, or `None` for a row of empty cells.
    pub(super) stored: Option<usize>,
    pub(super) line: u64,
}

/// The rows that a table had before each run of them became one.
#[derive(Debug)]
pub(super) struct TokenRows {
    pub rows: Vec<Row>,
    pub offsets: Arc<[usize]>,
    /// The value that each run's rows share.
    pub names: Vec<String>,
}

impl TokenRows {
    pub fn of_run(&self, run: usize) -> &[Row] {
        &self.rows[self.offsets[run]..self.offsets[run + 1]]
    }
}

/// The sentences that a table had before it lost any row.
#[derive(Debug)]
pub(super) struct Sentences {
    pub column: String,
    /// The number of each input row's sentence.
    pub numbers: Vec<usize>,
    /// The value that each sentence's rows share.
    pub names: Vec<String>,
}

impl Table {
    /// Its rows count as lines from 1.
    pub(crate) fn of_columns(path: &Path, columns: &[(String, InMemoryColumn)]) -> Result<Self, Fault> {
        let cells = columns.iter().map(|(_, column)| column.to_cells());
        let table = Self::with_header(path, columns.iter().map(|(name, _)| name.clone()).collect())?;
        let is_typed_text = columns.iter().map(|(_, column)| matches!(column, InMemoryColumn::Text(_))).collect();
        Self { is_typed_text, ..table }.with_columns(cells.collect())
    }

    pub(super) fn with_header(path: &Path, header: Vec<String>) -> Result<Self, Fault> {
        limits::COLUMNS.check(header.len())?;
        let header: Vec<String> = header.iter().map(|name| name.trim().to_owned()).collect();
        let cells = header.iter().map(|_| Cells::Text(Text::default())).collect();
        let (rows, input_rows, notices) = (Vec::new(), Vec::new(), Vec::new());
        let table = Self {
            path: path.to_owned(),
            is_typed_text: vec![false; header.len()],
            nested_columns: Vec::new(),
            header,
            cells,
            rows,
            input_rows,
            tokens: None,
            sentences: None,
            decimal: None,
            has_semicolons: false,
            notices,
            usage: None,
            stand_in: None,
        };
        if table.header.is_empty() { Err(Fault::EmptyTable) } else { Ok(table) }
    }

    /// Takes a cell for each column, or any number of empty ones.
    pub(super) fn push<'a>(&mut self, line: u64, cells: impl Iterator<Item = &'a str> + Clone) -> Result<(), Fault> {
        let stored = cells.clone().any(|cell| !cell.trim().is_empty()).then(|| self.cells[0].len());
        for (column, cell) in self.cells.iter_mut().zip(cells.filter(|_| stored.is_some())) {
            if let Cells::Text(text) = column {
                text.push(cell);
            }
        }
        self.input_rows.push(self.rows.len());
        self.rows.push(Row { stored, line });
        limits::CELLS.check(self.cells[0].len() * self.header.len())
    }

    /// Takes whole columns, one for each name, whose rows count as lines from 1.
    pub(super) fn with_columns(self, cells: Vec<Cells>) -> Result<Self, Fault> {
        let count = cells[0].len();
        if cells.iter().any(|column| column.len() != count) {
            return Err(Fault::damaged("its columns differ in length"));
        }
        let rows = (0..count).map(|row| Row { stored: Some(row), line: row as u64 + 1 }).collect();
        Ok(Self { cells, rows, input_rows: (0..count).collect(), ..self })
    }

    /// A digest of its names and cells, and of which rows are kept. Separators and encodings play no part.
    ///
    /// A saved copy of a table in memory has that table's digest.
    pub fn digest(&self) -> String {
        let of_cells: Vec<_> = self.cells.par_iter().map(Cells::digest).collect();
        let columns = hash_columns(self.header.iter().map(String::as_str).zip(of_cells));
        let stored: Vec<usize> = self.rows.iter().map(|row| row.stored.unwrap_or(usize::MAX)).collect();
        let with_rows = |mut hasher: blake3::Hasher| {
            hasher.update(bytemuck::cast_slice(&stored)).update(bytemuck::cast_slice(&self.input_rows));
            hasher.finalize().to_string()
        };
        let of_rows = || with_rows(blake3::Hasher::new());
        let stand_in = self.stand_in.as_ref().filter(|stand_in| stand_in.columns == columns.finalize().to_string());
        let of_original = stand_in.and_then(|stand_in| stand_in.digests.get(&of_rows()).cloned());
        let digest = of_original.unwrap_or_else(|| with_rows(columns));
        if let Some(usage) = &self.usage {
            usage.note_digest(of_rows(), digest.clone());
        }
        digest
    }

    /// For each row that is kept, its row in the activations.
    pub fn input_rows(&self) -> &[usize] {
        &self.input_rows
    }

    /// The number of rows below the header.
    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    /// `fault`, as found in this table's file.
    pub fn error(&self, fault: Fault) -> InputError {
        fault.at(&self.path)
    }
}
