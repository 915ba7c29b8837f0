//! Layers whose rows are pairs of another layer's rows, which are combined as they are read.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Combine, Entry};
use crate::{Column, Fault, InputError, Table};

/// What one stretch of a pair's vector holds.
#[derive(Clone, Copy, Debug)]
enum Term {
    First,
    Second,
    Difference,
    Product,
}

impl Term {
    /// Its value, given a feature's in the first row and in the second.
    fn of(self, first: f64, second: f64) -> f64 {
        match self {
            Self::First => first,
            Self::Second => second,
            Self::Difference => first - second,
            Self::Product => first * second,
        }
    }
}

/// The pairs that a table lists, and how each is combined.
#[derive(Debug)]
pub struct Pairs {
    /// The two rows of each of the table's pairs. One that the table does not keep names row 0 twice.
    rows: Vec<[usize; 2]>,
    /// Each stretch is as wide as a row.
    terms: Vec<Term>,
}

impl Pairs {
    /// Reads the pairs that `table` keeps, of the `count` that it had. Each must name two of so many `rows`.
    pub fn read(
        table: &Table,
        count: usize,
        columns: &[String; 2],
        ways: &[Combine],
        rows: usize,
    ) -> Result<Arc<Self>, InputError> {
        let mut named = vec![[0; 2]; count];
        for (side, name) in columns.iter().enumerate() {
            for (&pair, row) in table.input_rows().iter().zip(row_numbers(table.column(name)?, rows)?) {
                named[pair][side] = row;
            }
        }
        let terms_of = |way: &Combine| match way {
            Combine::Concatenate => vec![Term::First, Term::Second],
            Combine::Difference => vec![Term::Difference],
            Combine::Product => vec![Term::Product],
        };
        Ok(Arc::new(Self { rows: named, terms: ways.iter().flat_map(terms_of).collect() }))
    }

    /// The first and the second row of a pair.
    pub fn of(&self, pair: usize) -> [usize; 2] {
        self.rows[pair]
    }

    /// The rows that are in any of `pairs`, each once and in order.
    pub fn members(&self, pairs: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut rows: Vec<usize> = pairs.into_iter().flat_map(|pair| self.rows[pair]).collect();
        rows.sort_unstable();
        rows.dedup();
        rows
    }

    /// The shape of all pairs of rows of this `width`.
    pub(super) fn shape(&self, width: usize) -> [usize; 2] {
        [self.rows.len(), width * self.terms.len()]
    }

    /// Fills `out` with one pair. `read(row, out)` gives a row of this `width`.
    pub(super) fn read_row(&self, pair: usize, width: usize, read: impl Fn(usize, &mut [f64]), out: &mut [f64]) {
        let [first, second] = self.rows[pair].map(|row| {
            let mut values = vec![0.0; width];
            read(row, &mut values);
            values
        });
        for (stretch, &term) in out.chunks_mut(width).zip(&self.terms) {
            for (out, (&first, &second)) in stretch.iter_mut().zip(first.iter().zip(&second)) {
                *out = term.of(first, second);
            }
        }
    }

    /// Adds those values of one pair that are not 0. `read(row)` gives the entries of a row of this `width`.
    pub(super) fn add_entries(
        &self,
        pair: usize,
        width: usize,
        read: impl Fn(usize) -> Vec<Entry>,
        out: &mut Vec<Entry>,
    ) {
        let mut both = BTreeMap::<u32, [f64; 2]>::new();
        for (side, row) in self.rows[pair].into_iter().enumerate() {
            for (feature, value) in read(row) {
                both.entry(feature).or_default()[side] = value;
            }
        }
        for (start, term) in (0..).step_by(width).zip(&self.terms) {
            let entries = both.iter().map(|(&feature, &[first, second])| (start + feature, term.of(first, second)));
            out.extend(entries.filter(|&(_, value)| value != 0.0));
        }
    }

    /// About how many entries all pairs have, if a layer of so many `rows` has so many `entries`.
    pub(super) fn entry_count(&self, entries: usize, rows: usize) -> usize {
        2 * self.terms.len() * self.rows.len() * entries.div_ceil(rows)
    }
}

/// Each cell as the number of one of so many `rows`.
fn row_numbers(column: Column, rows: usize) -> Result<Vec<usize>, InputError> {
    let number = |(place, cell): (usize, &str)| match cell.trim().parse::<f64>() {
        Ok(row) if row.fract() == 0.0 && (0.0..rows as f64).contains(&row) => Ok(row as usize),
        _ => Err(column.table.error(Fault::UnknownRow {
            column: column.name().into(),
            line: column.line(place),
            pair: column.table.input_rows()[place],
            value: cell.into(),
            rows,
        })),
    };
    column.cells().enumerate().map(number).collect()
}
