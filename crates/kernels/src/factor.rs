//! A plain matrix product on any device.

use crate::cpu::product::multiply;
use crate::{Device, DeviceError, Matrix, Packed};

/// The most rows, and the most terms, of one product on a GPU.
const GPU_BLOCK: usize = 4096;

/// A `[rows, depth]` matrix whose transpose others are multiplied by.
pub struct Factor<'a> {
    device: &'a Device,
    matrix: &'a Matrix,
    packed: Option<Packed>,
}

impl Device {
    /// Prepares `matrix` for several products.
    pub fn factor<'a>(&'a self, matrix: &'a Matrix) -> Factor<'a> {
        Factor { device: self, matrix, packed: (!self.is_gpu()).then(|| Packed::transposed(matrix)) }
    }
}

impl Factor<'_> {
    /// `left · matrixᵀ`
    pub fn apply(&self, left: &Matrix) -> Result<Matrix, DeviceError> {
        self.apply_first(left, self.matrix.shape()[0])
    }

    /// The same with only the first `count` rows of the matrix.
    pub fn apply_first(&self, left: &Matrix, count: usize) -> Result<Matrix, DeviceError> {
        let ([height, depth], mut out) = (left.shape(), Matrix::zeros(left.shape()[0], count));
        if let Some(packed) = self.packed.as_ref().filter(|_| count > 0) {
            multiply(left.rows().collect(), packed, out.rows_mut().collect());
            return Ok(out);
        }
        let side = GPU_BLOCK.min(self.device.buffer_len().isqrt());
        let blocks = |len: usize| (0..len).step_by(side).map(move |first| first..len.min(first + side));
        for (rows, columns) in blocks(height).flat_map(|rows| blocks(count).map(move |columns| (rows.clone(), columns)))
        {
            let term = |terms: std::ops::Range<usize>| {
                let [own, other] = [(left, &rows), (self.matrix, &columns)].map(|(matrix, rows)| {
                    let values: Vec<&[f32]> = rows.clone().map(|row| &matrix.row(row)[terms.clone()]).collect();
                    self.device.tensor(values.concat(), [rows.len(), terms.len()])
                });
                own.matmul(other.transpose())
            };
            let Some(sum) = blocks(depth).map(term).reduce(|sum, term| sum + term) else { continue };
            for (out, values) in out.rows_mut().skip(rows.start).zip(Device::read(sum)?.chunks(columns.len())) {
                out[columns.clone()].copy_from_slice(values);
            }
        }
        Ok(out)
    }
}
