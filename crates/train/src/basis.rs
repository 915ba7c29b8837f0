//! Rotating a layer onto its principal axes.
//!
//! Rotation leaves the objective as it is and makes the features orthogonal, so that a diagonal preconditioner serves
//! every probe and penalty. With fewer rows than features it also shrinks the problem.

use faer::{Mat, MatRef, Side};
use kernels::{Matrix, Packed, Rows, product};
use rayon::prelude::*;

use crate::TrainError;
use crate::probe::Dense;

/// Rows whose products are summed in `f32` before they join an `f64` total.
const ROW_BLOCK: usize = 2048;
/// An axis whose variance is below this share of its features' variance holds only rounding error.
const ROUNDING_VARIANCE: f64 = 1e-11;
/// Eigenvalues below this share of the largest are zero to an `f64` eigensolver.
const ZERO_EIGENVALUE: f64 = 1e-13;

/// Training rows, ready for a linear solver.
pub struct Design {
    /// `[rows, 1 + rank]`: a column of ones, then the centred coordinates on each axis.
    pub(crate) features: Rows,
    pub(crate) mean_squares: Vec<f32>,
    pub(crate) basis: Basis,
}

/// The way back from a [`Design`] to the features that it was made of.
pub(crate) struct Basis {
    means: Vec<f32>,
    /// `[rank, width]`, with orthonormal rows. Sparse features keep their own axes, as a rotation would fill them.
    axes: Option<Packed>,
}

impl Design {
    /// Decomposes at least one row. This needs no device.
    pub fn new(mut rows: Rows) -> Result<Self, TrainError> {
        let means = rows.centre();
        let (features, variances, axes) = match rows {
            Rows::Dense(centred) => rotate(centred)?,
            Rows::Sparse(sparse) => {
                let variances =
                    sparse.variances().into_iter().map(|variance| variance.max(ROUNDING_VARIANCE)).collect();
                (Rows::Sparse(sparse).with_ones(), variances, None)
            }
        };
        let mean_squares = [1.0].into_iter().chain(variances).map(|square| square as f32).collect();
        Ok(Self { features, mean_squares, basis: Basis { means, axes } })
    }
}

impl Basis {
    pub fn width(&self) -> usize {
        self.means.len()
    }

    /// The layer that gives on the features what each of `outputs`, at least one, gives on the design.
    pub fn restore(&self, outputs: &[&[f32]]) -> Dense {
        let coordinates: Vec<&[f32]> = outputs.iter().map(|output| &output[1..]).collect();
        let coordinates = Matrix::new(outputs.len(), coordinates[0].len(), coordinates.concat());
        let weight = if let Some(axes) = &self.axes { product(&coordinates, axes) } else { coordinates };
        Dense::uncentred(weight, outputs.iter().map(|output| output[0]).collect(), &self.means)
    }
}

/// A column of ones and the coordinates, their variances, and the axes.
fn rotate(centred: Matrix) -> Result<(Rows, Vec<f64>, Option<Packed>), TrainError> {
    let [rows, width] = centred.shape();
    let axes = if rows < width { axes_from_rows(&centred)? } else { axes_from_columns(&centred)? };
    let mean_squares = |matrix: &Matrix| matrix.column_means(|value| f64::from(value).powi(2));
    let variances = mean_squares(&centred);
    let rotated = product(&centred, &Packed::transposed(&axes));
    drop(centred);

    let spreads = mean_squares(&rotated);
    let is_signal = |&axis: &usize| {
        let terms = axes.row(axis).iter().zip(&variances);
        let mixed: f64 = terms.map(|(&share, variance)| f64::from(share).powi(2) * variance).sum();
        spreads[axis] > ROUNDING_VARIANCE * mixed && (spreads[axis] as f32).is_normal()
    };
    let kept: Vec<usize> = (0..spreads.len()).filter(is_signal).collect();

    let mut features = Matrix::zeros(rows, 1 + kept.len());
    features.par_rows_mut().enumerate().for_each(|(row, out)| {
        let coordinates = rotated.row(row);
        out[0] = 1.0;
        out[1..].iter_mut().zip(&kept).for_each(|(out, &axis)| *out = coordinates[axis]);
    });
    let axes = Matrix::from_fn(kept.len(), width, |axis, feature| axes.row(kept[axis])[feature]);
    Ok((Rows::Dense(features), kept.iter().map(|&axis| spreads[axis]).collect(), Some(Packed::new(&axes))))
}

/// The eigenvectors of XᵀX. Any complete rotation is exact, so `f32` products cost no accuracy here.
fn axes_from_columns(x: &Matrix) -> Result<Matrix, TrainError> {
    let width = x.shape()[1];
    let mut gram = Mat::<f64>::zeros(width, width);
    for values in x.values().chunks(ROW_BLOCK * width) {
        let block = Matrix::new(values.len() / width, width, values.to_vec());
        let part = product(&block.transposed(), &Packed::new(&block));
        for (column, part) in part.rows().enumerate() {
            gram.col_as_slice_mut(column).iter_mut().zip(part).for_each(|(sum, &term)| *sum += f64::from(term));
        }
    }
    let eigen = gram.self_adjoint_eigen(Side::Lower).map_err(|_| TrainError::Basis)?;
    let vectors = eigen.U();
    Ok(Matrix::from_fn(width, width, |axis, feature| vectors[(feature, axis)] as f32))
}

/// The axes that the rows span, XᵀU/√λ from the eigenvectors of XXᵀ. They are orthonormal only if that is in `f64`.
fn axes_from_rows(x: &Matrix) -> Result<Matrix, TrainError> {
    let [rows, width] = x.shape();
    let transposed = Mat::from_fn(width, rows, |feature, row| f64::from(x.row(row)[feature]));
    let gram = parallel_product(transposed.transpose(), transposed.as_ref());
    let eigen = gram.self_adjoint_eigen(Side::Lower).map_err(|_| TrainError::Basis)?;
    let (values, vectors) = (eigen.S().column_vector(), eigen.U());
    let kept: Vec<usize> = (0..rows).filter(|&axis| values[axis] > ZERO_EIGENVALUE * values[rows - 1]).collect();
    let mixing = Mat::from_fn(rows, kept.len(), |row, axis| vectors[(row, kept[axis])] / values[kept[axis]].sqrt());
    let axes = parallel_product(transposed.as_ref(), mixing.as_ref());
    Ok(Matrix::from_fn(kept.len(), width, |axis, feature| axes[(feature, axis)] as f32))
}

/// Multiplies in blocks of a fixed size, so that the bits do not depend on the thread count.
fn parallel_product(left: MatRef<f64>, right: MatRef<f64>) -> Mat<f64> {
    const BLOCK: usize = 128;
    let starts = (0..right.ncols()).into_par_iter().step_by(BLOCK);
    let blocks: Vec<_> = starts.map(|start| left * right.subcols(start, BLOCK.min(right.ncols() - start))).collect();
    Mat::from_fn(left.nrows(), right.ncols(), |row, column| blocks[column / BLOCK][(row, column % BLOCK)])
}
