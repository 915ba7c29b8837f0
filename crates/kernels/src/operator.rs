//! A matrix that is multiplied from both sides, and so is packed twice.

use std::io;
use std::path::Path;

use crate::{Matrix, Packed, Rows, product};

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

    /// Zeros to [`Self::fill`]: in memory, or in files in `scratch` that vanish with it.
    pub fn blank([rows, width]: [usize; 2], scratch: Option<&Path>) -> io::Result<Self> {
        Ok(Self {
            to_outputs: Packed::blank(width, rows, scratch)?,
            to_gradients: Packed::blank(rows, width, scratch)?,
        })
    }

    /// The bytes that a dense one takes.
    pub fn bytes([rows, width]: [usize; 2]) -> usize {
        2 * size_of::<f32>() * rows.next_multiple_of(16) * width.next_multiple_of(16)
    }

    /// Writes `tile` from row `first` on, which is a multiple of 16.
    pub fn fill(&mut self, first: usize, tile: &Matrix) {
        let rows: Vec<&[f32]> = tile.rows().collect();
        self.to_outputs.set_columns(first, &rows);
        self.to_gradients.set_rows(first, &rows);
    }

    /// Sets a column of a dense one to 0.
    pub fn clear_column(&mut self, column: usize) {
        self.to_outputs.clear_row(column);
        self.to_gradients.clear_column(column);
    }

    /// `[rows, width]`
    pub fn shape(&self) -> [usize; 2] {
        self.to_gradients.shape()
    }

    /// A copy of one row of a dense one.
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
            let mut tiled = Operator::blank([75, 21], scratch).unwrap();
            tiled.fill(0, &Matrix::from_fn(48, 21, entry));
            tiled.fill(48, &Matrix::from_fn(27, 21, |row, column| entry(48 + row, column)));
            tiled.clear_column(17);
            assert_eq!(both(&tiled), both(&Operator::new(&Rows::Dense(cleared.clone()))));
        }
    }
}
