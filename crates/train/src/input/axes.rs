//! Finding all of a layer's principal axes, and choosing between that and a sketch.

use kernels::algebra::{Eigen, Mat, RoundedEigen};
use kernels::{Matrix, Operator, Precision, Stop, lower_gram};
use rayon::prelude::*;

use crate::algebra::operator_of;
use crate::input::sketch::{self, Sketch};
use crate::{Source, TrainError};

/// Rows that are read at a time. Their products are summed in `f32` before they join an `f64` total.
pub(crate) const TILE_ROWS: usize = 2048;
/// An eigendecomposition's time grows with the cube of this, and past it outweighs the iterations that it saves.
pub(crate) const LARGEST_WHOLE: usize = 2048;
/// About the operations of a symmetric eigendecomposition, over the cube of its size (Golub and Van Loan, 8.3).
pub(crate) const EIGEN_FLOPS: usize = 9;
/// Eigenvalues below this share of the largest are zero to an `f64` eigensolver.
const ZERO_EIGENVALUE: f64 = 1e-13;
/// Eigenvectors in `f32` would mix a feature whose variance is below this share of another's with that one's rounding.
const LEAST_EVEN_SHARE: f64 = 1e-3;
/// An axis whose variance is below this share of its features' variance holds only rounding error.
pub(crate) const ROUNDING_VARIANCE: f64 = 1e-11;

/// Whether an axis holds more than the rounding error of features whose `mixed` variance goes into it.
pub(crate) fn is_signal(variance: f64, mixed: f64) -> bool {
    variance > ROUNDING_VARIANCE * mixed && (variance as f32).is_normal()
}

/// How a layer's axes are found.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Method {
    /// The eigenvectors of XᵀX.
    Columns,
    /// The axes that the rows span, from the eigenvectors of XXᵀ.
    Rows,
    Sketch,
}

impl Method {
    pub fn new([rows, width]: [usize; 2], exact: bool) -> Self {
        match rows.min(width) {
            size if size > LARGEST_WHOLE && !exact => Self::Sketch,
            _ if rows < width => Self::Rows,
            _ => Self::Columns,
        }
    }

    pub fn rank(self, [rows, width]: [usize; 2]) -> usize {
        if self == Self::Rows { rows } else { width }
    }

    /// About the arithmetic of finding the axes and rotating the rows onto them.
    pub fn flops(self, shape @ [rows, width]: [usize; 2]) -> usize {
        match self {
            Self::Columns => 3 * rows * width * width + EIGEN_FLOPS * width.pow(3),
            Self::Rows => 6 * rows * rows * width + EIGEN_FLOPS * rows.pow(3),
            Self::Sketch => 2 * self.multiplications(shape) as usize,
        }
    }

    /// Estimates the method's time, in multiplications of a fast product. An eigensolver's are far slower, and count
    /// for more.
    pub fn multiplications(self, [rows, width]: [usize; 2]) -> u64 {
        let rows = rows as u64;
        let width = width as u64;
        match self {
            Self::Columns => 2 * rows * width * width + 15 * width.pow(3),
            Self::Rows => 5 * rows * rows * width + 15 * rows.pow(3),
            Self::Sketch => Sketch::multiplications([rows as usize, width as usize]) as u64,
        }
    }

    /// What finding and applying the axes takes, and what they take once found.
    pub fn bytes(self, [rows, width]: [usize; 2]) -> [usize; 2] {
        let tiles = 3 * 4 * rows.min(TILE_ROWS) * width;
        match self {
            Self::Columns => [tiles + 40 * width * width, 8 * width * width],
            Self::Rows => [28 * rows * width + 40 * rows * rows, 8 * rows * width],
            Self::Sketch => {
                [(8 * rows.min(sketch::SAMPLED_ROWS) + 24 * sketch::AXES) * width, 8 * sketch::AXES * width]
            }
        }
    }
}

/// Each column's mean and variance, from tiles of rows that are near their mean.
pub(crate) struct ColumnMoments {
    rows: f64,
    sums: Vec<f64>,
    squares: Vec<f64>,
}

impl ColumnMoments {
    pub fn new(width: usize) -> Self {
        Self { rows: 0.0, sums: vec![0.0; width], squares: vec![0.0; width] }
    }

    pub fn add(&mut self, tile: &Matrix) {
        let rows = tile.shape()[0] as f64;
        let means = [tile.column_means(f64::from), tile.column_means(|value| f64::from(value).powi(2))];
        for (totals, means) in [&mut self.sums, &mut self.squares].into_iter().zip(means) {
            totals.iter_mut().zip(means).for_each(|(total, mean)| *total += mean * rows);
        }
        self.rows += rows;
    }

    /// The means and the variances.
    pub fn finish(self) -> (Vec<f64>, Vec<f64>) {
        let means: Vec<f64> = self.sums.iter().map(|sum| sum / self.rows).collect();
        let variances =
            self.squares.iter().zip(&means).map(|(square, mean)| square / self.rows - mean * mean).collect();
        (means, variances)
    }
}

/// All axes of some rows, with what was measured on the way.
pub(crate) struct Axes {
    /// `[rank, width]`. Each row has length 1, or is 0.
    pub vectors: Operator,
    /// Each feature's mean.
    pub means: Vec<f32>,
    variances: Vec<f64>,
}

impl Axes {
    /// A closed form needs them `exact`. A preconditioner can do with eigenvectors in `f32`.
    pub fn find(source: &dyn Source, rows: &[usize], exact: bool, stop: &Stop) -> Result<Self, TrainError> {
        let width = source.width();
        let count = rows.len() as f64;
        let mut gram = (rows.len() >= width).then(|| Mat::zeros(width, width));
        // Sums are taken about the first tile's mean, so that a large mean does not swamp a small spread.
        let mut origin = Vec::new();
        let mut moments = ColumnMoments::new(width);
        for tile in rows.chunks(TILE_ROWS) {
            stop.check()?;
            let mut values = source.read(tile)?.dense()?;
            if origin.is_empty() {
                origin = values.centre();
            } else {
                values.subtract(&origin);
            }
            moments.add(&values);
            gram.iter_mut().for_each(|gram| add_gram(gram, &values, Precision::Full));
        }
        let (offsets, variances) = moments.finish();
        let means: Vec<f32> =
            origin.iter().zip(&offsets).map(|(&at, offset)| (f64::from(at) + offset) as f32).collect();

        let Some(mut gram) = gram else {
            let mut centred = source.read(rows)?.dense()?;
            centred.subtract(&means);
            return Ok(Self { vectors: span_of(centred, stop)?, means, variances });
        };
        for (column, offset) in offsets.iter().enumerate() {
            gram.column_mut(column)
                .iter_mut()
                .zip(&offsets)
                .for_each(|(entry, other)| *entry -= count * offset * other);
        }
        // Any complete rotation is exact, so `f32` products in the Gram matrix cost no accuracy.
        let gram = gram.transposed();
        let largest = variances.iter().copied().fold(0.0, f64::max);
        let is_even = variances.iter().all(|&variance| variance == 0.0 || variance > LEAST_EVEN_SHARE * largest);
        let is_stopped = || stop.is_requested();
        let vectors = match is_even && !exact {
            true => RoundedEigen::unless(&gram, &is_stopped).map(|eigen| eigen.vectors),
            false => Eigen::unless(&gram, &is_stopped).map(|eigen| eigen.vectors.to_rows()),
        };
        let vectors = vectors.ok_or_else(|| TrainError::of_basis(stop))?;
        Ok(Self { vectors: Operator::dense(&vectors, Precision::Full), means, variances })
    }

    /// What each coordinate's variance would be if the features were uncorrelated. Its rounding error follows that.
    pub fn mixed_variances(&self) -> Vec<f64> {
        let mixed = |axis| {
            let shares = self.vectors.row(axis).into_iter().map(|entry| f64::from(entry).powi(2));
            shares.zip(&self.variances).map(|(share, variance)| share * variance).sum()
        };
        (0..self.vectors.shape()[0]).into_par_iter().map(mixed).collect()
    }
}

/// Adds to the upper triangle.
pub(crate) fn add_gram(gram: &mut Mat, x: &Matrix, precision: Precision) {
    for (column, terms) in lower_gram(x, precision).rows().enumerate() {
        gram.column_mut(column).iter_mut().zip(&terms[..=column]).for_each(|(sum, &term)| *sum += f64::from(term));
    }
}

/// XᵀU/√λ, which is orthonormal only if XXᵀ is in `f64`.
fn span_of(x: Matrix, stop: &Stop) -> Result<Operator, TrainError> {
    let rows = x.shape()[0];
    let transposed = Mat::of_rows(&x);
    drop(x);
    let eigen = Eigen::unless(&(transposed.transposed() * &transposed), &|| stop.is_requested());
    let Eigen { values, vectors } = eigen.ok_or_else(|| TrainError::of_basis(stop))?;
    let scale = |&value: &f64| if value > ZERO_EIGENVALUE * values[rows - 1] { value.sqrt().recip() } else { 0.0 };
    let scales: Vec<f64> = values.iter().map(scale).collect();
    Ok(operator_of(&(transposed * &Mat::from_fn(rows, rows, |row, axis| vectors[(row, axis)] * scales[axis]))))
}
