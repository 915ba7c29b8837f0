//! The leading axes of a wide layer, by the randomised Nyström method (Tropp, Yurtsever, Udell and Cevher 2017).
//!
//! Poor axes slow the solver and leave its optimum where it is, as long as they are orthonormal.

use kernels::algebra::{Cholesky, Mat, RoundedEigen};
use kernels::{Matrix, Operator, Precision, Stop, lower_gram, product};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::algebra::thinned;
use crate::{Source, TrainError};

pub(crate) const AXES: usize = 768;
pub(crate) const SAMPLED_ROWS: usize = 5120;
/// Rows that are read at a time, and that measure what the axes leave.
const TILE_ROWS: usize = 256;
/// A Gram matrix in `f32` resolves no eigenvalue below this share of the largest.
const RESOLUTION: f64 = 1e-6;

pub(crate) struct Sketch {
    /// `[count, width]`. Each row has length 1, or is 0.
    pub axes: Matrix,
    /// The variance along each axis.
    pub variances: Vec<f64>,
    /// The share of its variance that a typical feature has outside of them.
    pub share_left: f64,
}

impl Sketch {
    /// About how many multiplications it takes.
    pub fn multiplications([rows, width]: [usize; 2]) -> usize {
        AXES * (2 * rows.min(SAMPLED_ROWS) * width + 6 * AXES * width + 15 * AXES * AXES)
    }

    /// There are more `rows` and more features than [`AXES`]. `origin` is near their mean.
    pub fn new(
        source: &dyn Source,
        rows: &[usize],
        origin: &[f32],
        precision: Precision,
        stop: &Stop,
    ) -> Result<Self, TrainError> {
        let sample = thinned(rows, SAMPLED_ROWS);
        let width = source.width();
        let centred = |rows: &[usize]| {
            let mut values = source.read(rows)?.dense()?;
            values.subtract(origin);
            Ok::<_, TrainError>(values)
        };
        let blank = Operator::blank([sample.len(), width], precision, None);
        let mut x = blank.map_err(TrainError::scratch([sample.len(), width], precision))?;
        // Sums of rows with random signs lean towards the leading axes already, and take no product.
        let mut sums = Matrix::zeros(AXES, width);
        let mut random = ChaCha8Rng::seed_from_u64(0);
        for (index, rows) in sample.chunks(2 * TILE_ROWS).enumerate() {
            stop.check()?;
            let tile = centred(rows)?;
            let mut sums = sums.rows_mut().collect::<Vec<_>>();
            for (place, row) in (index * 2 * TILE_ROWS..).zip(tile.rows()) {
                kernels::add_scaled(sums[place % AXES], if random.random() { 1.0 } else { -1.0 }, row);
            }
            x.fill(index * 2 * TILE_ROWS, &tile);
        }

        let rough = mixed(&whitening(&sums, precision)?, &sums, precision);
        drop(sums);
        let mut projections = x.outputs(&rough);
        drop(rough);
        stop.check()?;
        for row in projections.rows_mut() {
            let mean = (row.iter().copied().map(f64::from).sum::<f64>() / row.len() as f64) as f32;
            row.iter_mut().for_each(|value| *value -= mean);
        }
        // The factor's Gram matrix is the Nyström approximation of the sample's.
        let whitening = whitening(&projections, precision)?;
        let images = x.gradients(&projections);
        drop((x, projections));
        let factor = mixed(&whitening, &images, precision);
        drop(images);
        stop.check()?;
        let (axes, squares) = principal_axes(&factor, precision)?;
        let share_left = share_left(&axes, centred(&thinned(&rows[1..], TILE_ROWS))?, precision);
        Ok(Self { variances: squares.iter().map(|square| square / sample.len() as f64).collect(), axes, share_left })
    }
}

/// The lower triangle of the inner products of `vectors`.
fn gram(vectors: &Matrix, precision: Precision) -> Mat {
    Mat::of_rows(&lower_gram(&vectors.transposed(), precision)).transposed()
}

fn mixed(mixing: &Matrix, vectors: &Matrix, precision: Precision) -> Matrix {
    product(mixing, &precision.pack_rows(&vectors.rows().collect::<Vec<_>>()))
}

/// What mixes `vectors` into orthonormal ones, or into shorter ones where they are too nearly dependent.
fn whitening(vectors: &Matrix, precision: Precision) -> Result<Matrix, TrainError> {
    let mut gram = gram(vectors, precision);
    let count = gram.nrows();
    let shift = (RESOLUTION * gram.trace()).max(1e-30);
    (0..count).for_each(|at| gram[(at, at)] += shift);
    let identity = Mat::from_fn(count, count, |row, column| f64::from(row == column));
    Ok(Cholesky::new(&gram).ok_or(TrainError::Basis)?.whiten(identity).transposed().to_rows())
}

/// The right singular vectors of `factor`, and the squares of their values.
fn principal_axes(factor: &Matrix, precision: Precision) -> Result<(Matrix, Vec<f64>), TrainError> {
    let RoundedEigen { mut values, mut vectors } =
        RoundedEigen::new(&gram(factor, precision)).ok_or(TrainError::Basis)?;
    let least = (10.0 * RESOLUTION * values[values.len() - 1]).max(1e-30);
    for (vector, square) in vectors.rows_mut().zip(&mut values) {
        let scale = if *square > least { square.sqrt().recip() } else { 0.0 };
        vector.iter_mut().for_each(|entry| *entry *= scale as f32);
        *square = if scale > 0.0 { *square } else { 0.0 };
    }
    let mut axes = mixed(&vectors, factor, precision);
    // Each Newton–Schulz step squares what rounding has left of their overlaps.
    for _ in 0..3 {
        let gram = gram(&axes, precision);
        let entry = |a: usize, b: usize| f64::from(a == b && values[a] > 0.0) - gram[(a.max(b), a.min(b))];
        let errors = Matrix::from_fn(values.len(), values.len(), |a, b| 0.5 * entry(a, b) as f32);
        let corrections = mixed(&errors, &axes, precision);
        axes.rows_mut()
            .zip(corrections.rows())
            .for_each(|(axis, correction)| kernels::add_scaled(axis, 1.0, correction));
        if errors.rows().all(|row| row.iter().map(|error| error * error).sum::<f32>() < 1e-6) {
            break;
        }
    }
    Ok((axes, values))
}

fn share_left(axes: &Matrix, mut rows: Matrix, precision: Precision) -> f64 {
    rows.centre();
    let whole = rows.column_means(|value| f64::from(value).powi(2));
    let along = product(&rows, &precision.pack_columns(&axes.rows().collect::<Vec<_>>()));
    let within = mixed(&along, axes, precision);
    rows.rows_mut().zip(within.rows()).for_each(|(row, within)| kernels::add_scaled(row, -1.0, within));
    let left = rows.column_means(|value| f64::from(value).powi(2));
    let mut shares: Vec<f64> = left.iter().zip(&whole).filter(|(_, whole)| **whole > 0.0).map(|(a, b)| a / b).collect();
    shares.sort_by(f64::total_cmp);
    shares.get(shares.len() / 2).map_or(1.0, |share| share.min(1.0))
}
