//! Sums down the columns of a matrix.

use cubecl::prelude::*;

use super::matrix::{Layout, place};
use super::{DeviceMatrix, Gpu};
use crate::DeviceError;

/// Rows that a thread sums in `f32`, before they join a total in `f64`.
const BLOCK: usize = 256;

/// For each column, over all rows so far.
#[derive(Clone, Debug)]
pub struct ColumnSums {
    /// The sum.
    pub sums: Vec<f64>,
    /// The sum of squares.
    pub squares: Vec<f64>,
    /// The largest magnitude.
    pub largest: Vec<f32>,
}

impl ColumnSums {
    /// Of no rows.
    pub fn new(columns: usize) -> Self {
        Self { sums: vec![0.0; columns], squares: vec![0.0; columns], largest: vec![0.0; columns] }
    }
}

impl Gpu {
    /// Adds the rows of a single `matrix` to `totals`.
    pub fn add_columns(&self, matrix: &DeviceMatrix, totals: &mut ColumnSums) -> Result<(), DeviceError> {
        let [rows, columns] = matrix.shape();
        let len = rows.div_ceil(BLOCK) * columns;
        let (parts, (count, cube)) = (self.unwritten(3 * len)?, self.threads(len));
        sum_blocks::launch(self.launcher(), count, cube, matrix.buffer.arg(), parts.arg(), matrix.layout.arg(), len);
        for block in self.read(&parts)?.chunks(3 * columns) {
            for (column, &[sum, square, largest]) in block.as_chunks().0.iter().enumerate() {
                totals.sums[column] += f64::from(sum);
                totals.squares[column] += f64::from(square);
                totals.largest[column] = totals.largest[column].max(largest);
            }
        }
        Ok(())
    }

    /// The sum of the squares of a single `matrix`.
    pub fn sum_of_squares(&self, matrix: &DeviceMatrix) -> Result<f64, DeviceError> {
        let mut totals = ColumnSums::new(matrix.shape()[1]);
        self.add_columns(matrix, &mut totals)?;
        Ok(totals.squares.iter().sum())
    }
}

#[cube(launch)]
fn sum_blocks(values: &[f32], parts: &mut [f32], layout: &Layout, len: usize) {
    if ABSOLUTE_POS < len {
        let first = ABSOLUTE_POS / layout.columns * BLOCK;
        let mut sum = 0.0f32;
        let mut square = 0.0f32;
        let mut largest = 0.0f32;
        for row in first..usize::min(first + BLOCK, layout.rows) {
            let value = values[place(layout, 0, row, ABSOLUTE_POS % layout.columns)];
            sum += value;
            square += value * value;
            largest = f32::max(largest, f32::abs(value));
        }
        parts[3 * ABSOLUTE_POS] = sum;
        parts[3 * ABSOLUTE_POS + 1] = square;
        parts[3 * ABSOLUTE_POS + 2] = largest;
    }
}

#[cfg(test)]
crate::gpu::metal::test_metal_source!(sum_blocks::SumBlocks);
