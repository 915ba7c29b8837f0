//! Meeting a table's rows with the activations', and keeping some.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use super::Table;
use crate::error::FILES_OF_A_FOLDER;
use crate::names::suggestion;
use crate::spelling::{canonical, is_same_value};
use crate::{Fault, InputError};

impl Table {
    /// Gives each of the activations' `ids` the row that has it in `column`, in place of [`Self::align`].
    pub fn join(&mut self, column: &str, ids: &[String]) -> Result<(), InputError> {
        let (id_column, mut places) = (self.column(column)?, HashMap::new());
        for (row, id) in id_column.cells().enumerate().filter(|&(row, _)| self.rows[row].stored.is_some()) {
            if let Some(earlier) = places.insert(canonical(id), row) {
                let lines = [earlier, row].map(|row| id_column.line(row));
                return Err(self.error(Fault::RepeatedId { column: column.into(), id: id.into(), lines }));
            }
        }
        let found: Vec<Option<usize>> = ids.iter().map(|id| places.get(&canonical(id)).copied()).collect();
        if let Some(row) = found.iter().position(Option::is_none) {
            let count = found.iter().filter(|place| place.is_none()).count();
            return Err(self.error(Fault::UnknownId { column: column.into(), id: ids[row].clone(), row, count }));
        }
        let unused = places.len() - found.iter().collect::<BTreeSet<_>>().len();
        let notice = format!("{}: rows whose id the activations lack were left out: {unused}", self.path.display());
        self.notices.extend((unused > 0).then_some(notice));
        self.rows = found.into_iter().flatten().map(|place| self.rows[place]).collect();
        self.input_rows = (0..ids.len()).collect();
        Ok(())
    }

    /// Requires one row for each of the `expected` rows of `activations`.
    ///
    /// A row of empty cells may be a spreadsheet's spacer or a row without labels; only the count can tell.
    pub fn align(&mut self, expected: usize, activations: &Path) -> Result<(), InputError> {
        let before = self.rows.len();
        if self.rows.iter().filter(|row| row.stored.is_some()).count() == expected {
            self.rows.retain(|row| row.stored.is_some());
        } else if self.rows.iter().skip(expected).all(|row| row.stored.is_none()) {
            self.rows.truncate(expected);
        }
        if self.rows.len() != expected {
            let hint = if activations.is_dir() { format!(". {FILES_OF_A_FOLDER}") } else { String::new() };
            let activations = activations.display().to_string();
            return Err(self.error(Fault::RowCount { rows: before, activations, expected, hint }));
        }
        self.input_rows.truncate(expected);
        if before > expected {
            self.notices.push(format!(
                "{}: rows with only empty cells were left out: {}",
                self.path.display(),
                before - expected
            ));
        }
        Ok(())
    }

    /// Takes each row for a pair, in place of [`Self::align`]. A row of empty cells is none.
    pub fn align_as_pairs(&mut self, activations: &Path) -> Result<(), InputError> {
        match self.rows.iter().filter(|row| row.stored.is_some()).count() {
            0 => Err(self.error(Fault::NoPairs)),
            pairs => self.align(pairs, activations),
        }
    }

    /// Keeps the rows that have, in each named column, one of its values. Call it after [`Self::align`].
    pub fn keep_where<'a>(
        &mut self,
        conditions: impl Iterator<Item = (&'a str, &'a [String])>,
    ) -> Result<(), InputError> {
        let mut is_kept = vec![true; self.rows.len()];
        for (name, values) in conditions {
            is_kept
                .iter_mut()
                .zip(self.rows_with(name, values)?)
                .for_each(|(is_kept, has_value)| *is_kept &= has_value);
        }
        self.retain(&is_kept);
        if self.rows.is_empty() { Err(self.error(Fault::NoRowsKept)) } else { Ok(()) }
    }

    /// Whether each row has one of `values` in the column called `name`. Each value must occur there.
    pub fn rows_with(&self, name: &str, values: &[String]) -> Result<Vec<bool>, InputError> {
        let column = self.column(name)?;
        let mut cells: BTreeSet<&str> = column.cells().collect();
        if let Some(value) = values.iter().find(|value| !cells.iter().any(|cell| is_same_value(cell, value))) {
            let hint = suggestion(value, &Vec::from_iter(cells));
            return Err(self.error(Fault::UnknownValue { column: name.into(), value: value.clone(), hint }));
        }
        cells.retain(|cell| values.iter().any(|value| is_same_value(cell, value)));
        Ok(column.cells().map(|cell| cells.contains(cell)).collect())
    }

    /// Keeps each row whose flag is set, unless it is of a marked sentence that loses another.
    pub fn retain(&mut self, is_kept: &[bool]) {
        let is_kept = &self.in_whole_sentences(is_kept);
        let rows = self.rows.drain(..).zip(self.input_rows.drain(..)).zip(is_kept);
        (self.rows, self.input_rows) = rows.filter(|(_, is_kept)| **is_kept).map(|(row, _)| row).unzip();
    }
}
