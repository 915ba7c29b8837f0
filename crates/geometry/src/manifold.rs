//! Whether edited rows lie further out than natural ones do, by Mahalanobis distance.

use kernels::Matrix;
use kernels::algebra::Mat;
use train::algebra::thinned;

use crate::MethodError;
use crate::algebra::{BARELY, Spectrum};

/// This share of the natural rows lies within the limit.
const WITHIN: f64 = 0.99;
/// A covariance is estimated from at most so many rows.
const MAX_ROWS: usize = 2000;
/// This much shrinkage keeps any covariance invertible.
const LEAST_SHRINKAGE: f64 = 1e-6;

/// Where some natural rows lie. Each is judged by the other folds, since a row is always near a cloud that it is in.
pub struct Manifold {
    /// Each fold has its rows, and the cloud of all other rows.
    folds: Vec<(Vec<usize>, Cloud)>,
    /// This is a squared distance.
    limit: f64,
}

/// A mean, and a covariance of standardised features that is shrunk towards a sphere (Ledoit and Wolf 2004).
struct Cloud {
    mean: Vec<f64>,
    scale: Vec<f64>,
    /// The axes that the rows span, with their variances after shrinking.
    spectrum: Spectrum,
    /// The variance in every other direction.
    floor: f64,
}

impl Manifold {
    /// `folds` numbers the fold of each of the `natural` rows from 0. There must be at least two.
    pub fn new(natural: &Matrix, folds: &[usize]) -> Result<Self, MethodError> {
        let fold = |fold: usize| {
            let (rows, others): (Vec<usize>, Vec<usize>) = (0..folds.len()).partition(|&row| folds[row] == fold);
            Ok((rows, Cloud::new(natural, &thinned(&others, MAX_ROWS))?))
        };
        let count = folds.iter().max().map_or(0, |last| last + 1);
        let mut manifold = Self { folds: (0..count).map(fold).collect::<Result<_, MethodError>>()?, limit: 0.0 };
        let mut squares = manifold.squares(natural);
        squares.sort_by(f64::total_cmp);
        manifold.limit = squares[(WITHIN * squares.len() as f64).ceil() as usize - 1];
        Ok(manifold)
    }

    /// Whether each of the natural rows lies beyond the limit once it is `edited`.
    pub fn is_beyond(&self, edited: &Matrix) -> Vec<bool> {
        self.squares(edited).into_iter().map(|square| square > self.limit || square.is_nan()).collect()
    }

    fn squares(&self, values: &Matrix) -> Vec<f64> {
        let mut squares = vec![0.0; values.shape()[0]];
        for (rows, cloud) in &self.folds {
            rows.iter().zip(cloud.squares(values, rows)).for_each(|(&row, square)| squares[row] = square);
        }
        squares
    }
}

impl Cloud {
    fn new(values: &Matrix, rows: &[usize]) -> Result<Self, MethodError> {
        let width = values.shape()[1];
        let count = rows.len() as f64;
        let feature = |at: usize| rows.iter().map(move |&row| f64::from(values.row(row)[at]));
        let mean: Vec<f64> = (0..width).map(|at| feature(at).sum::<f64>() / count).collect();
        let variance = |at: usize| feature(at).map(|value| (value - mean[at]).powi(2)).sum::<f64>() / count;
        let variances: Vec<f64> = (0..width).map(variance).collect();
        // A feature that is constant in these rows need not be so in others.
        let least = Some(BARELY * variances.iter().sum::<f64>() / width as f64).filter(|&least| least > 0.0);
        let scale: Vec<f64> = variances.iter().map(|variance| variance.max(least.unwrap_or(1.0)).sqrt()).collect();

        let columns = standardised(values, rows, &mean, &scale);
        let mut spectrum = principal(&columns)?;
        let sphere = spectrum.variances.iter().sum::<f64>() / width as f64;
        let squared_norm: f64 = spectrum.variances.iter().map(|variance| variance * variance).sum();
        let fourths: f64 = (0..rows.len()).map(|row| square(columns.column(row)).powi(2)).sum();
        let noise = (fourths / count - squared_norm) / count;
        let distance = squared_norm - width as f64 * sphere * sphere;
        // Two rows show no noise, although they say nothing of any other direction.
        let shrinkage = if rows.len() > 2 && distance > noise { (noise / distance).max(LEAST_SHRINKAGE) } else { 1.0 };
        let floor = if sphere > 0.0 { shrinkage * sphere } else { 1.0 };
        spectrum.variances.iter_mut().for_each(|variance| *variance = (1.0 - shrinkage) * *variance + floor);
        Ok(Self { mean, scale, spectrum, floor })
    }

    /// The squared distance of each of `rows` from the mean.
    fn squares(&self, values: &Matrix, rows: &[usize]) -> Vec<f64> {
        let columns = standardised(values, rows, &self.mean, &self.scale);
        let along = columns.transposed() * &self.spectrum.axes;
        let of_row = |row: usize| {
            let axes = self.spectrum.variances.iter().enumerate();
            let spared =
                axes.map(|(axis, variance)| along[(row, axis)].powi(2) * (self.floor.recip() - variance.recip()));
            square(columns.column(row)) / self.floor - spared.sum::<f64>()
        };
        (0..rows.len()).map(of_row).collect()
    }
}

/// A column for each of `rows`.
fn standardised(values: &Matrix, rows: &[usize], mean: &[f64], scale: &[f64]) -> Mat {
    Mat::from_fn(mean.len(), rows.len(), |at, place| (f64::from(values.row(rows[place])[at]) - mean[at]) / scale[at])
}

/// The principal axes of centred `columns`, from the smaller of their two Gram matrices.
fn principal(columns: &Mat) -> Result<Spectrum, MethodError> {
    let share = (columns.ncols() as f64).recip();
    if columns.nrows() <= columns.ncols() {
        return Spectrum::of(&(columns * &columns.transposed() * share));
    }
    let dual = Spectrum::of(&(columns.transposed() * columns * share))?;
    Ok(Spectrum { axes: columns * &dual.scaled(-0.5) * share.sqrt(), variances: dual.variances })
}

fn square(values: &[f64]) -> f64 {
    values.iter().map(|value| value * value).sum()
}
