//! CCA and orthogonal Procrustes: the singular values of two layers' cross products, with and without whitening.

use kernels::algebra::{Mat, eigenvalues};
use kernels::{Matrix, Packed, product};
use rayon::prelude::*;

use super::{Comparison, Likeness};
use crate::MethodError;
use crate::algebra::Spectrum;
use crate::moments::TILE_ROWS;

/// `[rank, rows]` coordinates on the principal axes, and their lengths.
fn coordinates(layer: &Matrix) -> Result<(Matrix, Vec<f64>), MethodError> {
    let [rows, width] = layer.shape();
    let (coordinates, spectrum) = if rows < width {
        let columns = Mat::of_rows(layer);
        let spectrum = Spectrum::of(&(columns.transposed() * &columns))?;
        (spectrum.scaled(0.5).to_rows(), spectrum)
    } else {
        let mut gram = Mat::zeros(width, width);
        for values in layer.values().chunks(TILE_ROWS * width) {
            let columns = Mat::of_rows(&Matrix::new(values.len() / width, width, values.to_vec()));
            gram += &columns * &columns.transposed();
        }
        let spectrum = Spectrum::of(&gram)?;
        (product(&spectrum.axes.to_rows(), &Packed::transposed(layer)), spectrum)
    };
    Ok((coordinates, spectrum.variances.iter().map(|variance| variance.sqrt()).collect()))
}

/// The sum of the singular values.
fn nuclear_norm(matrix: &Mat) -> f64 {
    let square =
        if matrix.nrows() < matrix.ncols() { matrix * &matrix.transposed() } else { matrix.transposed() * matrix };
    let values = eigenvalues(&square).filter(|values| !values.is_empty());
    values.map_or(f64::NAN, |values| values.iter().map(|value| value.max(0.0).sqrt()).sum())
}

/// Features whose lengths differ by more than this factor lose the short ones to the cut-off or to rounding.
const LOPSIDED: f64 = 1e3;

/// Each feature's length, or 1 for a constant one, and whether they are lopsided.
fn feature_lengths(layer: &Matrix) -> (Vec<f64>, bool) {
    let mut squares = vec![0.0; layer.shape()[1]];
    layer.rows().for_each(|row| squares.iter_mut().zip(row).for_each(|(sum, &value)| *sum += f64::from(value).powi(2)));
    let most = squares.iter().copied().fold(0.0, f64::max);
    let is_lopsided = squares.iter().any(|&square| square > 0.0 && square * LOPSIDED.powi(2) < most);
    (squares.iter().map(|&square| if square > 0.0 { square.sqrt() } else { 1.0 }).collect(), is_lopsided)
}

/// CCA of whole layers is blind to each feature's unit, so lopsided layers are measured again with even features.
pub(super) fn measure(comparison: &Comparison, wants_cca: bool) -> Result<Vec<[Likeness; 2]>, MethodError> {
    let mut found = as_given(comparison, wants_cca)?;
    let lengths: Vec<_> = comparison.layers.par_iter().map(feature_lengths).collect();
    let has_whole_cca = comparison.components.is_none() && found.iter().any(|[cca, _]| cca.value.is_some());
    if has_whole_cca && lengths.iter().any(|&(_, is_lopsided)| is_lopsided) {
        let even = |(layer, (lengths, _)): (&Matrix, &(Vec<f64>, bool))| {
            Matrix::from_fn(layer.shape()[0], lengths.len(), |row, at| {
                (f64::from(layer.row(row)[at]) / lengths[at]) as f32
            })
        };
        let layers: Vec<Matrix> = comparison.layers.iter().zip(&lengths).map(even).collect();
        let again = as_given(&Comparison { layers: &layers, ..*comparison }, true)?;
        found.iter_mut().zip(again).for_each(|(pair, [cca, _])| pair[0] = cca);
    }
    Ok(found)
}

fn as_given(comparison: &Comparison, wants_cca: bool) -> Result<Vec<[Likeness; 2]>, MethodError> {
    let found: Vec<_> = comparison.layers.par_iter().map(coordinates).collect();
    let (columns, lengths): (Vec<Matrix>, Vec<Vec<f64>>) = found.into_iter().collect::<Result<_, _>>()?;
    let (rows, cut) = (comparison.rows(), comparison.components.unwrap_or(usize::MAX));
    comparison.crossed(&columns, comparison.pairs, kernels::Precision::Full, |a, b, cross| {
        let entry = |row: usize, column: usize| f64::from(cross.row(row)[column]);
        let [a_norm, b_norm] =
            [a, b].map(|layer| lengths[layer].iter().map(|length| length * length).sum::<f64>().sqrt());
        let fit = nuclear_norm(&Mat::from_fn(lengths[a].len(), lengths[b].len(), entry)) / (a_norm * b_norm);
        let distance = if fit > 1.0 || a == b { 0.0 } else { (2.0 - 2.0 * fit).sqrt() };

        let widths: usize = [a, b].map(|layer| comparison.layers[layer].shape()[1].min(cut)).iter().sum();
        let [height, width] = [a, b].map(|layer| lengths[layer].len().min(cut));
        let whitened =
            || Mat::from_fn(height, width, |row, column| entry(row, column) / (lengths[a][row] * lengths[b][column]));
        let mean =
            if wants_cca && rows > widths { nuclear_norm(&whitened()) / height.min(width) as f64 } else { f64::NAN };
        let reason = format!("it needs more than {widths} rows, both widths together, and there are {rows}");
        let cca = Likeness::of(if mean > 1.0 { 1.0 } else { mean }, &reason);
        [Likeness { is_too_wide: rows <= widths, ..cca }, Likeness::of(distance, "a layer is constant")]
    })
}
