//! Small pieces of linear algebra in `f64`. Vectors are columns.

use kernels::algebra::{Eigen, Mat, Svd};
use train::TrainError;

use crate::MethodError;

/// A variance below this share of the largest is the rounding of `f32` activations.
const NEGLIGIBLE_VARIANCE: f64 = 1e-10;
/// A singular value below this share of the largest adds no dimension.
const NEGLIGIBLE_LENGTH: f64 = 1e-6;
/// Data barely vary along an axis whose variance is below this share of the mean.
pub(crate) const BARELY: f64 = 1e-3;

/// The axes along which a covariance varies, the widest first.
pub(crate) struct Spectrum {
    pub variances: Vec<f64>,
    pub axes: Mat,
}

impl Spectrum {
    /// The cut-off is relative, since an absolute one would depend on the activations' unit.
    pub fn of(covariance: &Mat) -> Result<Self, MethodError> {
        let Eigen { values, vectors } = Eigen::new(covariance).ok_or(TrainError::Basis)?;
        let last = covariance.nrows() - 1;
        let least = NEGLIGIBLE_VARIANCE * values[last].abs();
        let variances: Vec<f64> = values.into_iter().rev().take_while(|&value| value > least).collect();
        Ok(Self { axes: Mat::from_fn(last + 1, variances.len(), |row, axis| vectors[(row, last - axis)]), variances })
    }

    /// The axes, each times its variance to this power.
    pub fn scaled(&self, power: f64) -> Mat {
        let factors: Vec<f64> = self.variances.iter().map(|&variance| libm::pow(variance, power)).collect();
        Mat::from_fn(self.axes.nrows(), self.axes.ncols(), |row, axis| self.axes[(row, axis)] * factors[axis])
    }
}

/// At most `most` orthonormal columns that span `vectors`, the one that they lie along most first.
pub(crate) fn span(vectors: &Mat, most: usize) -> Result<Mat, MethodError> {
    if vectors.largest() == 0.0 {
        return Ok(Mat::zeros(vectors.nrows(), 0));
    }
    let svd = Svd::new(vectors).ok_or(TrainError::Basis)?;
    let lengths = &svd.values;
    let rank = lengths.iter().take(most).take_while(|&&length| length > NEGLIGIBLE_LENGTH * lengths[0]).count();
    Ok(svd.vectors(rank))
}

/// Each row times `factor(row)`.
pub(crate) fn scale_rows(matrix: &Mat, factor: impl Fn(usize) -> f64) -> Mat {
    Mat::from_fn(matrix.nrows(), matrix.ncols(), |row, column| matrix[(row, column)] * factor(row))
}

pub(crate) fn side_by_side(left: &Mat, right: &Mat) -> Mat {
    let entry = |row, column: usize| {
        column.checked_sub(left.ncols()).map_or_else(|| left[(row, column)], |column| right[(row, column)])
    };
    Mat::from_fn(left.nrows(), left.ncols() + right.ncols(), entry)
}

/// `f32` is enough for each entry of a distance, once the rows are centred.
pub(crate) fn distances(a: &kernels::Matrix, b: &kernels::Matrix) -> kernels::Matrix {
    let [a_squares, other] = [a, b].map(|rows| rows.rows().map(square).collect::<Vec<_>>());
    let mut entries = kernels::product(a, &kernels::Packed::transposed(b));
    for (row, a_square) in entries.rows_mut().zip(a_squares) {
        row.iter_mut()
            .zip(&other)
            .for_each(|(entry, other)| *entry = (a_square + other - 2.0 * f64::from(*entry)).max(0.0).sqrt() as f32);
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
