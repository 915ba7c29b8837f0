//! Some neighbouring outputs of one label set, and their fits.

use std::ops::Range;

use analysis::Values;
use kernels::{Matrix, Status};
use rayon::prelude::*;

use crate::Dense;

/// The outputs that are fitted together. Within it they are numbered from 0.
pub(super) struct Block<'a> {
    pub labels: &'a [Option<u32>],
    pub values: &'a Values,
    pub outputs: Range<usize>,
}

/// The fits of some outputs of a block, in standardised units.
pub(super) struct Part {
    pub outputs: Vec<Solved>,
    /// It has a row for each of those, unless the weights are not wanted.
    pub layer: Option<Dense>,
    pub iterations: u32,
    pub status: Status,
}

/// What one output of a block reached on the training rows.
pub(super) struct Solved {
    pub output: usize,
    pub objective: f64,
    pub r2: f64,
}

impl Block<'_> {
    /// The standardised values of one row, which has a label.
    pub fn row(&self, row: usize) -> &[f32] {
        &self.values.of(self.labels[row].expect("only rows that have a label are fitted"))[self.outputs.clone()]
    }

    /// The `[outputs, rows]` values.
    pub fn by_output(&self, rows: &[usize]) -> Matrix {
        let mut by_row = Matrix::zeros(rows.len(), self.outputs.len());
        by_row.par_rows_mut().zip(rows).for_each(|(out, &row)| out.copy_from_slice(self.row(row)));
        by_row.transposed()
    }

    /// Each output's variance over `rows`.
    pub fn variances(&self, rows: &[usize]) -> Vec<f64> {
        self.weighted_variances(rows, |_| 1.0)
    }

    /// Each output's variance over `rows`, of which each counts as much as its `weight`.
    pub fn weighted_variances(&self, rows: &[usize], weight: impl Fn(usize) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; self.outputs.len()];
        let mut squares = sums.clone();
        for &row in rows {
            let weight = weight(row);
            // Sums are taken about the first row, so that a constant output has a variance of exactly 0.
            let offsets = self.row(row).iter().zip(self.row(rows[0])).map(|(&value, &first)| f64::from(value - first));
            for ((sum, square), offset) in sums.iter_mut().zip(&mut squares).zip(offsets) {
                *sum += weight * offset;
                *square += weight * offset * offset;
            }
        }
        let total: f64 = rows.iter().map(|&row| weight(row)).sum();
        sums.iter().zip(squares).map(|(sum, square)| square / total - (sum / total).powi(2)).collect()
    }
}
