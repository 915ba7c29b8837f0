//! A matrix that is multiplied from both sides, and so is packed twice.

use std::io;
use std::ops::Range;
use std::path::Path;

use crate::{Matrix, Packed, Precision, Rows, product};

/// The multiplications for a row and an output. A sparse row has few entries, each as slow as a vector's worth.
pub fn cost_width(width: usize, is_sparse: bool) -> usize {
    if is_sparse { width.min(1024) } else { width }
}

/// `[rows, width]` values, ready for both products.
pub struct Operator {
    pub(crate) to_outputs: Packed,
    pub(crate) to_gradients: Packed,
}

impl Operator {
    /// Packs `rows`.
    pub fn new(rows: &Rows) -> Self {
        Self { to_outputs: rows.to_outputs(), to_gradients: rows.to_gradients() }
    }

    /// Packs dense rows.
    pub fn dense(matrix: &Matrix, precision: Precision) -> Self {
        let rows: Vec<&[f32]> = matrix.rows().collect();
        Self { to_outputs: precision.pack_columns(&rows), to_gradients: precision.pack_rows(&rows) }
    }

    /// Zeros to [`Self::fill`]: in memory, or in files in `scratch` that vanish with it.
    pub fn blank([rows, width]: [usize; 2], precision: Precision, scratch: Option<&Path>) -> io::Result<Self> {
        Ok(Self {
            to_outputs: precision.blank(width, rows, scratch)?,
            to_gradients: precision.blank(rows, width, scratch)?,
        })
    }

    /// The bytes that a dense one takes.
    pub fn bytes([rows, width]: [usize; 2], precision: Precision) -> usize {
        precision.bytes(width, rows) + precision.bytes(rows, width)
    }

    /// Writes `tile` from row `first` on, which is a multiple of 16, or at half precision of 256.
    pub fn fill(&mut self, first: usize, tile: &Matrix) {
        let rows: Vec<&[f32]> = tile.rows().collect();
        self.to_outputs.set_columns(first, &rows);
        self.to_gradients.set_rows(first, &rows);
    }

    /// Sets a column of a dense `f32` one to 0.
    pub fn clear_column(&mut self, column: usize) {
        self.to_outputs.clear_row(column);
        self.to_gradients.clear_column(column);
    }

    /// `[rows, width]`
    pub fn shape(&self) -> [usize; 2] {
        self.to_gradients.shape()
    }

    pub(crate) fn is_sparse(&self) -> bool {
        self.to_outputs.is_sparse()
    }

    pub(crate) fn cost_width(&self) -> usize {
        cost_width(self.shape()[1], self.is_sparse())
    }

    /// A copy of one row of a dense `f32` one.
    pub fn row(&self, row: usize) -> Vec<f32> {
        let mut values = vec![0.0; self.shape()[1]];
        self.to_gradients.copy_row(row, &mut values);
        values
    }

    /// `[k, width]` weights times its transpose: `[k, rows]`.
    pub fn outputs(&self, weights: &Matrix) -> Matrix {
        product(weights, &self.to_outputs)
    }

    /// `[k, rows]` residuals times it: `[k, width]`.
    pub fn gradients(&self, residuals: &Matrix) -> Matrix {
        product(residuals, &self.to_gradients)
    }

    /// [`Self::outputs`] on some `rows`, which begin and end at a multiple of 256, or at the last row.
    pub fn outputs_on(&self, rows: &Range<usize>, weights: &Matrix) -> Matrix {
        if rows.len() == self.shape()[0] {
            return self.outputs(weights);
        }
        product(weights, &self.to_outputs.columns(std::slice::from_ref(rows)))
    }

    /// [`Self::gradients`] of the residuals of such `rows`.
    pub fn gradients_on(&self, rows: &Range<usize>, residuals: &Matrix) -> Matrix {
        if rows.len() == self.shape()[0] {
            return self.gradients(residuals);
        }
        product(residuals, &self.to_gradients.rows(rows.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiles_in_memory_or_on_disk_give_the_bits_of_the_whole() {
        let entry = |row: usize, column: usize| ((row * 31 + column * 17) as f32).sin();
        let cleared = Matrix::from_fn(75, 21, |row, column| if column == 17 { 0.0 } else { entry(row, column) });
        let both = |operator: &Operator| {
            [operator.outputs(&Matrix::from_fn(3, 21, entry)), operator.gradients(&Matrix::from_fn(3, 75, entry))]
        };
        for scratch in [None, Some(&*std::env::temp_dir())] {
            let mut tiled = Operator::blank([75, 21], Precision::Full, scratch).unwrap();
            tiled.fill(0, &Matrix::from_fn(48, 21, entry));
            tiled.fill(48, &Matrix::from_fn(27, 21, |row, column| entry(48 + row, column)));
            tiled.clear_column(17);
            assert_eq!(both(&tiled), both(&Operator::new(&Rows::Dense(cleared.clone()))));
        }
    }
}
