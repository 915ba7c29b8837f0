//! Small pieces of linear algebra in `f64`. Vectors are columns.

use faer::{Mat, MatRef, Side};
use train::TrainError;

use crate::MethodError;

/// A variance below this share of the largest is the rounding of `f32` activations.
const NEGLIGIBLE_VARIANCE: f64 = 1e-10;
/// A singular value below this share of the largest adds no dimension.
const NEGLIGIBLE_LENGTH: f64 = 1e-6;

/// The axes along which a covariance varies, the widest first.
pub(crate) struct Spectrum {
    pub variances: Vec<f64>,
    pub axes: Mat<f64>,
}

impl Spectrum {
    /// The cut-off is relative, since an absolute one would depend on the activations' unit.
    pub fn of(covariance: MatRef<f64>) -> Result<Self, MethodError> {
        let eigen = covariance.self_adjoint_eigen(Side::Lower).map_err(|_| TrainError::Basis)?;
        let (values, last) = (eigen.S().column_vector(), covariance.nrows() - 1);
        let variances: Vec<f64> = (0..=last)
            .rev()
            .map(|axis| values[axis])
            .take_while(|&value| value > NEGLIGIBLE_VARIANCE * values[last].abs())
            .collect();
        Ok(Self { axes: Mat::from_fn(last + 1, variances.len(), |row, axis| eigen.U()[(row, last - axis)]), variances })
    }

    /// The axes, each times its variance to this power.
    pub fn scaled(&self, power: f64) -> Mat<f64> {
        let factors: Vec<f64> = self.variances.iter().map(|variance| variance.powf(power)).collect();
        Mat::from_fn(self.axes.nrows(), self.axes.ncols(), |row, axis| self.axes[(row, axis)] * factors[axis])
    }
}

/// At most `most` orthonormal columns that span `vectors`, the one that they lie along most first.
pub(crate) fn span(vectors: MatRef<f64>, most: usize) -> Result<Mat<f64>, MethodError> {
    if vectors.norm_max() == 0.0 {
        return Ok(Mat::zeros(vectors.nrows(), 0));
    }
    let svd = vectors.thin_svd().map_err(|_| TrainError::Basis)?;
    let lengths = svd.S().column_vector();
    let rank = lengths.iter().take(most).take_while(|&&length| length > NEGLIGIBLE_LENGTH * lengths[0]).count();
    Ok(svd.U().subcols(0, rank).to_owned())
}

/// Each row times `factor(row)`.
pub(crate) fn scale_rows(matrix: MatRef<f64>, factor: impl Fn(usize) -> f64) -> Mat<f64> {
    Mat::from_fn(matrix.nrows(), matrix.ncols(), |row, column| matrix[(row, column)] * factor(row))
}

pub(crate) fn side_by_side(left: MatRef<f64>, right: MatRef<f64>) -> Mat<f64> {
    let entry = |row, column: usize| {
        column.checked_sub(left.ncols()).map_or_else(|| left[(row, column)], |column| right[(row, column)])
    };
    Mat::from_fn(left.nrows(), left.ncols() + right.ncols(), entry)
}

/// `f32` is enough for each entry of a distance, once the rows are centred.
pub(crate) fn distances(a: &kernels::Matrix, b: &kernels::Matrix) -> kernels::Matrix {
    let [own, other] = [a, b].map(|rows| rows.rows().map(square).collect::<Vec<_>>());
    let mut entries = kernels::product(a, &kernels::Packed::transposed(b));
    for (row, own) in entries.rows_mut().zip(own) {
        row.iter_mut()
            .zip(&other)
            .for_each(|(entry, other)| *entry = (own + other - 2.0 * f64::from(*entry)).max(0.0).sqrt() as f32);
    }
    entries
}

pub(crate) fn square(values: &[f32]) -> f64 {
    values.iter().map(|&value| f64::from(value).powi(2)).sum()
}

/// Pearson's; NaN if either is constant.
pub(crate) fn correlation(pairs: impl Iterator<Item = (f64, f64)> + Clone) -> f64 {
    let (count, a, b) =
        pairs.clone().fold((0.0, 0.0, 0.0), |(count, a, b), pair| (count + 1.0, a + pair.0, b + pair.1));
    let centred = pairs.map(|pair| (pair.0 - a / count, pair.1 - b / count));
    let (both, a, b) = centred.fold((0.0, 0.0, 0.0), |(both, a, b), (x, y)| (both + x * y, a + x * x, b + y * y));
    both / f64::sqrt(a * b)
}
