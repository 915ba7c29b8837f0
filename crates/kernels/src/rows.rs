//! Rows of features in host memory, dense or sparse, and the two products that every solver needs of them.

use rayon::prelude::*;

use crate::{DeviceError, Matrix, Packed, Precision, Sparse};

/// `[rows, width]` features.
#[derive(Clone, Debug)]
pub enum Rows {
    /// Activations and other numbers.
    Dense(Matrix),
    /// Words, categories and an autoencoder's features. These are multiplied on the CPU only.
    Sparse(Sparse),
}

impl Rows {
    /// `[rows, width]`
    pub fn shape(&self) -> [usize; 2] {
        match self {
            Self::Dense(matrix) => matrix.shape(),
            Self::Sparse(sparse) => sparse.shape(),
        }
    }

    /// With a first column of ones, whose weights are then biases.
    pub fn with_ones(self) -> Self {
        match self {
            Self::Dense(matrix) => {
                let [rows, width] = matrix.shape();
                let mut wider = Matrix::zeros(rows, 1 + width);
                wider.par_rows_mut().enumerate().for_each(|(row, out)| {
                    out[0] = 1.0;
                    out[1..].copy_from_slice(matrix.row(row));
                });
                Self::Dense(wider)
            }
            Self::Sparse(sparse) => Self::Sparse(sparse.with_ones()),
        }
    }

    /// The factor that takes `[k, width]` weights to `[k, rows]` outputs.
    pub fn to_outputs(&self) -> Packed {
        match self {
            Self::Dense(matrix) => Packed::transposed(matrix),
            Self::Sparse(sparse) => Packed::from_transpose(sparse.clone()),
        }
    }

    /// The factor that takes `[k, rows]` residuals to `[k, width]` gradients.
    pub(crate) fn to_gradients(&self) -> Packed {
        match self {
            Self::Dense(matrix) => Packed::new(matrix),
            Self::Sparse(sparse) => Packed::from_transpose(sparse.transposed()),
        }
    }

    /// [`Self::to_outputs`] of the rows at `places`, and the factor that gives gradients if that is wanted too.
    pub fn pack(&self, places: &[usize], with_gradients: bool, precision: Precision) -> Vec<Packed> {
        match self {
            Self::Dense(matrix) => {
                let rows: Vec<&[f32]> = places.iter().map(|&place| matrix.row(place)).collect();
                [precision.pack_columns(&rows)]
                    .into_iter()
                    .chain(with_gradients.then(|| precision.pack_rows(&rows)))
                    .collect()
            }
            Self::Sparse(sparse) => {
                let rows = Self::Sparse(sparse.select(places));
                [rows.to_outputs()].into_iter().chain(with_gradients.then(|| rows.to_gradients())).collect()
            }
        }
    }

    /// All values, those that sparse rows leave out included.
    pub fn filled(self) -> Matrix {
        match self {
            Self::Dense(matrix) => matrix,
            Self::Sparse(sparse) => sparse.to_dense(),
        }
    }

    /// The rows as entries, of which dense ones have one for every value.
    pub fn into_sparse(self) -> Sparse {
        match self {
            Self::Dense(matrix) => Sparse::of_dense(&matrix),
            Self::Sparse(sparse) => sparse,
        }
    }

    /// The values, which only dense rows have all of.
    pub fn dense(self) -> Result<Matrix, DeviceError> {
        match self {
            Self::Dense(matrix) => Ok(matrix),
            Self::Sparse(_) => Err(DeviceError::sparse()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::product;

    #[test]
    fn sparse_rows_multiply_as_their_dense_form_does() {
        let entries: Vec<Vec<(u32, f32)>> =
            (0..9).map(|row| (row % 3..7).step_by(3).map(|column| (column, (row + column) as f32)).collect()).collect();
        let centre: Vec<f32> = (0..7).map(|column| column as f32 / 2.0).collect();
        let entry = |row: usize, column| {
            entries[row].iter().find(|entry| entry.0 as usize == column).map_or(0.0, |entry| entry.1)
        };
        let dense = Rows::Dense(Matrix::from_fn(9, 7, |row, column| entry(row, column) - centre[column]));
        let results = [dense, Rows::Sparse(Sparse::new(entries.clone(), centre.clone()))].map(|mut rows| {
            let means = match &mut rows {
                Rows::Dense(matrix) => matrix.centre(),
                Rows::Sparse(sparse) => sparse.centre(),
            };
            let [outputs, gradients] = &rows.with_ones().pack(&[8, 0, 4], true, Precision::Full)[..] else {
                unreachable!()
            };
            let wavy = |width| Matrix::from_fn(2, width, |row, column| ((row + 3 * column) as f32).cos());
            [means, product(&wavy(8), outputs).into_values(), product(&wavy(3), gradients).into_values()].concat()
        });
        assert_eq!(results[1].len(), 7 + 2 * 3 + 2 * 8);
        assert!(results[0].iter().zip(&results[1]).all(|(a, b)| (a - b).abs() < 1e-5), "{results:?}");
    }
}
