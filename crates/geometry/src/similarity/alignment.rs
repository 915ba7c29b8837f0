//! CCA and orthogonal Procrustes: the singular values of two layers' cross products, with and without whitening.

use faer::{Mat, Side};
use kernels::{Matrix, Packed, product};
use rayon::prelude::*;
use train::algebra::{columns_of, matrix_of, parallel_product};

use super::{Comparison, Likeness};
use crate::MethodError;
use crate::algebra::Spectrum;
use crate::moments::TILE_ROWS;

/// `[rank, rows]` coordinates on the principal axes, and their lengths.
fn coordinates(layer: &Matrix) -> Result<(Matrix, Vec<f64>), MethodError> {
    let [rows, width] = layer.shape();
    let (coordinates, spectrum) = if rows < width {
        let columns = columns_of(layer);
        let spectrum = Spectrum::of(parallel_product(columns.transpose(), columns.as_ref()).as_ref())?;
        (matrix_of(spectrum.scaled(0.5).as_ref()), spectrum)
    } else {
        let mut gram = Mat::zeros(width, width);
        for values in layer.values().chunks(TILE_ROWS * width) {
            let columns = columns_of(&Matrix::new(values.len() / width, width, values.to_vec()));
            gram += parallel_product(columns.as_ref(), columns.transpose());
        }
        let spectrum = Spectrum::of(gram.as_ref())?;
        (product(&matrix_of(spectrum.axes.as_ref()), &Packed::transposed(layer)), spectrum)
    };
    Ok((coordinates, spectrum.variances.iter().map(|variance| variance.sqrt()).collect()))
}

/// The sum of the singular values.
fn nuclear_norm(matrix: &Mat<f64>) -> f64 {
    let square =
        if matrix.nrows() < matrix.ncols() { matrix * matrix.transpose() } else { matrix.transpose() * matrix };
    let values = (square.nrows() > 0).then(|| square.self_adjoint_eigenvalues(Side::Lower).ok()).flatten();
    values.map_or(f64::NAN, |values| values.iter().map(|value| value.max(0.0).sqrt()).sum())
}

pub(super) fn measure(comparison: &Comparison, wants_cca: bool) -> Result<Vec<[Likeness; 2]>, MethodError> {
    let found: Vec<_> = comparison.layers.par_iter().map(coordinates).collect();
    let (columns, lengths): (Vec<Matrix>, Vec<Vec<f64>>) = found.into_iter().collect::<Result<_, _>>()?;
    let (rows, cut) = (comparison.rows(), comparison.components.unwrap_or(usize::MAX));
    comparison.crossed(&columns, comparison.pairs, |a, b, cross| {
        let entry = |row: usize, column: usize| f64::from(cross.row(row)[column]);
        let [own, other] = [a, b].map(|layer| lengths[layer].iter().map(|length| length * length).sum::<f64>().sqrt());
        let fit = nuclear_norm(&Mat::from_fn(lengths[a].len(), lengths[b].len(), entry)) / (own * other);
        let distance = if fit > 1.0 || a == b { 0.0 } else { (2.0 - 2.0 * fit).sqrt() };

        let widths: usize = [a, b].map(|layer| comparison.layers[layer].shape()[1].min(cut)).iter().sum();
        let [height, width] = [a, b].map(|layer| lengths[layer].len().min(cut));
        let whitened =
            || Mat::from_fn(height, width, |row, column| entry(row, column) / (lengths[a][row] * lengths[b][column]));
        let mean =
            if wants_cca && rows > widths { nuclear_norm(&whitened()) / height.min(width) as f64 } else { f64::NAN };
        let reason = format!(
            "it needs more than {widths} rows, both widths together, and there are {rows}; --components cuts the widths"
        );
        [Likeness::of(if mean > 1.0 { 1.0 } else { mean }, &reason), Likeness::of(distance, "a layer is constant")]
    })
}
