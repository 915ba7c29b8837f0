//! A matrix of any size on the device, and the products that comparisons of layers need of such matrices.

use std::ops::Range;

use super::{DeviceMatrix, Gpu};
use crate::{DeviceError, Matrix};

const LARGEST_SIDE: usize = 2048;
/// Far above rounding, and far below what a wrong product does.
const RECHECK_TOLERANCE: f64 = 1e-3;

/// A matrix in square blocks, each of which fits a buffer.
pub struct Blocks {
    gpu: Gpu,
    side: usize,
    /// By row, then by column.
    blocks: Vec<Vec<DeviceMatrix>>,
    /// The first and the last row, with which the host checks each product.
    outer_rows: [Vec<f32>; 2],
    rows: usize,
}

fn spans(len: usize, side: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len).step_by(side).map(move |first| first..len.min(first + side))
}

impl Gpu {
    /// Uploads `matrix`.
    pub fn blocks(&self, matrix: &Matrix) -> Result<Blocks, DeviceError> {
        let ([rows, columns], side) = (matrix.shape(), LARGEST_SIDE.min(1 << self.buffer_len().isqrt().ilog2()));
        let block = |rows: &Range<usize>, columns: Range<usize>| {
            let values: Vec<&[f32]> = rows.clone().map(|row| &matrix.row(row)[columns.clone()]).collect();
            self.upload_matrix(&Matrix::new(rows.len(), columns.len(), values.concat()))
        };
        let band = |rows| spans(columns, side).map(|columns| block(&rows, columns)).collect();
        let blocks = spans(rows, side).map(band).collect::<Result<_, DeviceError>>()?;
        let outer_rows = [matrix.rows().next(), matrix.rows().last()].map(|row| row.unwrap_or_default().to_vec());
        Ok(Blocks { gpu: self.clone(), side, blocks, outer_rows, rows })
    }

    /// `out = Σ left · right` over `terms`, of which there is at least one.
    fn sum_of_products(
        &self,
        terms: impl Iterator<Item = (DeviceMatrix, DeviceMatrix)>,
        out: &DeviceMatrix,
    ) -> Result<(), DeviceError> {
        self.stop.check()?;
        terms.enumerate().try_for_each(|(index, (left, right))| match index {
            0 => self.multiply(&left, &right, out),
            _ => self.add_product(&left, &right, out, 1.0),
        })
    }

    /// `⟨XXᵀ, YYᵀ⟩` for every two of `layers`, which have the same rows, as a square matrix in row order.
    pub fn gram_overlaps(&self, layers: &[Blocks]) -> Result<Vec<f64>, DeviceError> {
        let (count, mut totals) = (layers.len(), vec![0.0; layers.len().pow(2)]);
        // The same piece of every layer's Gram matrix must fit one buffer.
        let side = layers[0].side.min(1 << (self.buffer_len() / count).isqrt().max(1).ilog2());
        let pieces: Vec<Range<usize>> = spans(layers[0].rows, side).collect();
        for (index, down) in pieces.iter().enumerate() {
            for across in &pieces[..=index] {
                let grams = self.matrix([count, down.len(), across.len()])?;
                for (place, layer) in layers.iter().enumerate() {
                    let terms = layer.band(down).zip(layer.band(across)).map(|(left, right)| (left, right.t()));
                    self.sum_of_products(terms, &grams.matrices(place..place + 1))?;
                }
                // A piece below the diagonal stands for its mirror image too.
                let (flat, copies) = (grams.flattened(), if down == across { 1.0 } else { 2.0 });
                let overlaps = self.download(&self.product(&flat, &flat.t())?)?;
                totals.iter_mut().zip(overlaps.values()).for_each(|(total, &term)| *total += copies * f64::from(term));
            }
        }
        Ok(totals)
    }
}

impl Blocks {
    /// The blocks of some rows that lie in one row of blocks.
    fn band(&self, rows: &Range<usize>) -> impl Iterator<Item = DeviceMatrix> {
        let within = rows.start % self.side..rows.start % self.side + rows.len();
        self.blocks[rows.start / self.side].iter().map(move |block| block.rows(within.clone()))
    }

    /// `‖selfᵀ · other‖²`, for a matrix with the same rows.
    pub fn cross_overlap(&self, other: &Self) -> Result<f64, DeviceError> {
        let mut total = 0.0;
        for (left, left_block) in self.blocks[0].iter().enumerate() {
            for (right, right_block) in other.blocks[0].iter().enumerate() {
                let out = self.gpu.matrix([1, left_block.shape()[1], right_block.shape()[1]])?;
                let terms = self.blocks.iter().zip(&other.blocks).map(|(a, b)| (a[left].t(), b[right].clone()));
                self.gpu.sum_of_products(terms, &out)?;
                total += self.gpu.sum_of_squares(&out)?;
            }
        }
        Ok(total)
    }

    /// Holds a product of these blocks to the host's. `matrix` is what they were made of.
    pub fn check(&self, matrix: &Matrix) -> Result<(), DeviceError> {
        let left = matrix.slice_rows(self.rows.saturating_sub(2)..self.rows);
        self.apply(&left, &mut Matrix::zeros(left.shape()[0], self.rows))
    }

    /// Fills `out` with `left` times the transpose of as many of the first rows as it has columns.
    pub(crate) fn apply(&self, left: &Matrix, out: &mut Matrix) -> Result<(), DeviceError> {
        let ([height, count], factors) = (out.shape(), self.gpu.blocks(left)?);
        for rows in spans(height, self.side) {
            for columns in spans(count, self.side) {
                let block = self.gpu.matrix([1, rows.len(), columns.len()])?;
                let terms = factors.band(&rows).zip(self.band(&columns)).map(|(left, right)| (left, right.t()));
                self.gpu.sum_of_products(terms, &block)?;
                for (out, values) in out.rows_mut().skip(rows.start).zip(self.gpu.download(&block)?.rows()) {
                    out[columns.clone()].copy_from_slice(values);
                }
            }
        }
        let corners = [(0, 0), (height.saturating_sub(1), self.rows - 1)].into_iter().zip(&self.outer_rows);
        corners
            .filter(|&((row, column), _)| row < height && column < count)
            .try_for_each(|((row, column), right)| recheck(left.row(row), right, out.row(row)[column]))
    }
}

fn recheck(left: &[f32], right: &[f32], found: f32) -> Result<(), DeviceError> {
    let terms = || left.iter().zip(right).map(|(&a, &b)| f64::from(a) * f64::from(b));
    let (expected, size): (f64, f64) = (terms().sum(), terms().map(f64::abs).sum());
    match (f64::from(found) - expected).abs() <= RECHECK_TOLERANCE * size + 1e-30 {
        true => Ok(()),
        false => Err(DeviceError::Mismatch(format!("an entry of a product is {found} there and {expected} here"))),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_recheck_refuses_an_entry_that_the_cpu_does_not_give() {
        let holds = |found| super::recheck(&[1.0, 2.0], &[3.0, 4.0], found).is_ok();
        assert_eq!([11.001, 5.5, f32::NAN].map(holds), [true, false, false]);
    }
}
