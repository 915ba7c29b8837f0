//! Tables whose rows are tokens, of which each run is one example.

use std::collections::HashSet;
use std::sync::Arc;

use super::Table;
use super::cells::Cells;
use super::storage::TokenRows;
use super::usage::Use;
use crate::spelling::canonical;
use crate::{Fault, InputError};

impl Table {
    /// Makes one row of each run of rows that have one value in `column`, and returns the runs' offsets.
    ///
    /// Call it after [`Self::align`]. A column that changes within a run is refused from then on.
    pub fn join_runs(&mut self, column: &str) -> Result<Arc<[usize]>, InputError> {
        let sequence_column = self.column(column)?;
        let (mut offsets, mut names) = (Vec::new(), Vec::<String>::new());
        for (row, cell) in sequence_column.cells_to_compare().enumerate() {
            let name = canonical(cell);
            if name.is_empty() {
                return Err(self.error(Fault::NoSequence { column: column.into(), line: sequence_column.line(row) }));
            }
            if names.last() != Some(&name) {
                offsets.push(row);
                names.push(name);
            }
        }
        let firsts = offsets.iter().map(|&row| self.rows[row]).collect();
        self.input_rows = (0..offsets.len()).collect();
        offsets.push(self.rows.len());
        let (rows, offsets) = (std::mem::replace(&mut self.rows, firsts), Arc::<[usize]>::from(offsets));
        self.tokens = Some(TokenRows { rows, offsets: offsets.clone(), names });
        Ok(offsets)
    }

    /// Fails if two of the runs that [`Self::join_runs`] made of `column` have one value.
    ///
    /// They may be one sequence or two, and as two examples the pieces of one would leak across the split.
    pub fn require_whole_runs(&self, column: &str) -> Result<(), InputError> {
        let Some(tokens) = &self.tokens else { return Ok(()) };
        let mut seen = HashSet::new();
        let Some(run) = tokens.names.iter().position(|name| !seen.insert(name)) else { return Ok(()) };
        let (sequence, line) = (tokens.names[run].clone(), tokens.of_run(run)[0].line);
        Err(self.error(Fault::SequenceComesBack { column: column.into(), sequence, line }))
    }

    /// The cells of each row's tokens, if its rows are runs of tokens. They may differ within a run.
    pub fn token_cells(&self, name: &str) -> Result<Option<Vec<Vec<&str>>>, InputError> {
        let Some(tokens) = &self.tokens else { return Ok(None) };
        let column = self.find(name)?.noting(Use::Read);
        let of_run = |&run: &usize| tokens.of_run(run).iter().map(|row| column.cell(row)).collect();
        Ok(Some(self.input_rows.iter().map(of_run).collect()))
    }

    /// If its rows are runs of tokens, a table whose only column has each run's cells in `name`, joined by spaces.
    pub fn joined_cells(&self, name: &str) -> Result<Option<Self>, InputError> {
        let table = |runs: Vec<Vec<&str>>| {
            let cells = Cells::Text(runs.iter().map(|cells| cells.join(" ")).collect());
            Self::with_header(&self.path, vec![name.into()])?.with_columns(vec![cells])
        };
        self.token_cells(name)?.map(table).transpose().map_err(|fault| self.error(fault))
    }
}
