//! Finding a column by name, and reading it.

use super::Table;
use super::cells::Cells;
use super::storage::Row;
use super::usage::Use;
use crate::names::{matches_pattern, suggestion};
use crate::spelling::{canonical, is_same_value};
use crate::{Fault, InputError};

impl Table {
    /// Every column.
    pub fn columns(&self) -> impl Iterator<Item = Column<'_>> {
        (0..self.header.len()).map(|index| Column { table: self, index })
    }

    /// The column called `name`, or else the one whose name differs only in letter case.
    pub fn column(&self, name: &str) -> Result<Column<'_>, InputError> {
        let column = self.find(name)?;
        column.change_within_run().map_or(Ok(column), |fault| Err(self.error(fault)))
    }

    pub(super) fn find(&self, name: &str) -> Result<Column<'_>, InputError> {
        let mut found: Vec<_> = self.columns().filter(|column| column.name() == name.trim()).collect();
        if found.is_empty() {
            let folded = folded(name);
            found = self.columns().filter(|column| self::folded(column.name()) == folded).collect();
        }
        match found[..] {
            [column] => Ok(column.noting(Use::Compared)),
            [] if self.nested_columns.iter().any(|nested| nested == name) => {
                Err(self.error(Fault::NestedColumn(name.into())))
            }
            [] => Err(self.error(Fault::UnknownColumn { name: name.into(), hint: suggestion(name, &self.header) })),
            _ => Err(self.error(Fault::RepeatedColumn { name: name.into(), count: found.len() })),
        }
    }

    /// The column called `pattern`, or else those that it matches, where `*` stands for any text. There is one at least.
    pub fn matching(&self, pattern: &str) -> Result<Vec<Column<'_>>, InputError> {
        let mut matches: Vec<_> =
            self.columns().filter(|column| matches_pattern(pattern.trim(), column.name())).collect();
        if matches.is_empty() {
            matches =
                self.columns().filter(|column| matches_pattern(&folded(pattern), &folded(column.name()))).collect();
        }
        match self.column(pattern) {
            Err(error) if matches!(*error.fault, Fault::UnknownColumn { .. }) && !matches.is_empty() => {
                matches.iter().map(|column| self.column(column.name())).collect()
            }
            named => Ok(vec![named?]),
        }
    }
}

/// The same for names that differ in letter case or Unicode form.
pub(super) fn folded(name: &str) -> String {
    canonical(name).to_lowercase()
}

/// One column of a [`Table`].
#[derive(Clone, Copy)]
pub struct Column<'a> {
    pub(crate) table: &'a Table,
    index: usize,
}

impl<'a> Column<'a> {
    /// The name in the header.
    pub fn name(self) -> &'a str {
        &self.table.header[self.index]
    }

    /// Whether its source has types and calls it text, so that a cell such as `1` is no number there.
    pub fn is_typed_text(self) -> bool {
        self.table.is_typed_text[self.index]
    }

    /// The cells, exactly as written.
    pub fn cells(self) -> impl Iterator<Item = &'a str> {
        self.noting(Use::Read).cells_to_compare()
    }

    /// The cells, for a caller to whom it matters only which are equal or empty. A saved copy may rename them.
    pub fn cells_to_compare(self) -> impl Iterator<Item = &'a str> {
        let text = self.table.cells[self.index].text();
        self.table.rows.iter().map(move |row| row.stored.map_or("", |row| text.get(row)))
    }

    /// Tells a table in memory that a saved copy needs this much of the column.
    pub(super) fn noting(self, kind: Use) -> Self {
        if let Some(usage) = &self.table.usage {
            usage.note(self.index, kind);
        }
        self
    }

    pub(super) fn cell(self, row: &Row) -> &'a str {
        row.stored.map_or("", |row| self.table.cells[self.index].text().get(row))
    }

    /// The first place where it changes within a run of tokens.
    fn change_within_run(self) -> Option<Fault> {
        let tokens = self.table.tokens.as_ref()?;
        self.table.input_rows.iter().find_map(|&run| {
            let (first, rest) = tokens.of_run(run).split_first()?;
            let first_cell = self.cell(first);
            let other =
                rest.iter().find(|row| self.cell(row) != first_cell && !is_same_value(self.cell(row), first_cell))?;
            Some(Fault::ChangesInSequence {
                column: self.name().into(),
                sequence: tokens.names[run].clone(),
                cells: [first_cell.into(), self.cell(other).into()],
                lines: [first.line, other.line],
            })
        })
    }

    /// If the file stores floats: each row's, with a way to its text.
    pub(crate) fn floats(self) -> Option<impl Iterator<Item = (f64, impl Fn() -> String)>> {
        let Cells::Floats(floats) = &self.table.cells[self.index] else { return None };
        self.noting(Use::Read);
        Some(
            self.table
                .rows
                .iter()
                .filter_map(|row| row.stored)
                .map(move |row| (floats.values[row], move || floats.cell(row))),
        )
    }

    /// The line of the file that `row` starts on.
    pub(crate) fn line(self, row: usize) -> u64 {
        self.table.rows[row].line
    }
}
