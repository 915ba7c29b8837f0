//! Where the rows lie that a softmax is still unsure of. Only they give its loss curvature.
//!
//! Those of one class lie near that class, far from the mean of all rows, which ties the class's weights to its
//! intercept. And they spread less along the leading axes, which part the classes. One more product finds both.

use cpu_kernels::product::multiply;
use cpu_kernels::simd::{add_scaled, dot};

use crate::problem::Weighting;
use crate::{Basis, Features, Matrix};

/// The spread is measured along so many axes. Along the others it is much like that of all rows.
const LEADING_AXES: usize = 32;
/// Axes whose coordinates are found by one product.
const AXES_AT_ONCE: usize = 8;
/// The most rows that the spread is measured on.
const MOST_ROWS: usize = 1 << 15;
/// A sample's noise cannot leave a spread below this share of its mean square.
const LEAST_SHARE: f32 = 0.02;

/// The coordinates that vary most, on evenly spaced rows.
pub(super) struct Leading {
    coordinates: Vec<usize>,
    stride: usize,
    /// Each one's squares on those rows.
    squares: Vec<Vec<f32>>,
}

impl Leading {
    pub fn new(features: &Features) -> Self {
        let Features { values, basis, mean_squares } = features;
        let first_axis = basis.as_ref().map_or(0, Basis::unresolved).max(1);
        let mut coordinates = Vec::from_iter(first_axis..mean_squares.len());
        coordinates.sort_by(|&a, &b| mean_squares[b].total_cmp(&mean_squares[a]));
        coordinates.truncate(LEADING_AXES);

        let stride = values.shape()[0].div_ceil(MOST_ROWS);
        let mut squares = Vec::new();
        for coordinates in coordinates.chunks(AXES_AT_ONCE) {
            let entry = |axis: usize, coordinate: usize| f32::from(coordinate == coordinates[axis]);
            let mut axes = Matrix::from_fn(coordinates.len(), mean_squares.len(), entry);
            if let Some(basis) = basis {
                let for_features = basis.to_features(&mut axes.rows_mut().collect::<Vec<_>>());
                axes = for_features;
            }
            let of_axis = |along: &[f32]| along.iter().step_by(stride).map(|value| value * value).collect();
            squares.extend(values.outputs(&axes).rows().map(of_axis));
        }
        Self { coordinates, stride, squares }
    }
}

impl Weighting {
    /// `curvatures` has each output's weighted p(1 − p) on each row.
    pub(super) fn new(features: &Features, leading: &Leading, curvatures: &Matrix) -> Self {
        let [outputs, rows] = curvatures.shape();
        let mut centres = Matrix::zeros(outputs, features.mean_squares.len());
        match &features.basis {
            Some(basis) => basis.to_coordinates(features.values.gradients(curvatures), centres.rows_mut().collect()),
            None => multiply(curvatures.rows().collect(), &features.values.to_gradients, centres.rows_mut().collect()),
        }
        let mut totals = Vec::new();
        for centre in centres.rows_mut() {
            let total = std::mem::take(&mut centre[0]).max(1e-30);
            centre.iter_mut().for_each(|sum| *sum /= total);
            totals.push(total);
        }

        let mut by_row = vec![0.0; rows];
        curvatures.rows().for_each(|curvatures| add_scaled(&mut by_row, 1.0, curvatures));
        let sampled: Vec<f32> = by_row.into_iter().step_by(leading.stride).collect();
        let sampled_total: f32 = sampled.iter().sum();
        let total: f32 = totals.iter().sum();
        let mut mean_squares = features.mean_squares.clone();
        for (&coordinate, squares) in leading.coordinates.iter().zip(&leading.squares) {
            let square = dot(squares, &sampled) / sampled_total;
            let between: f32 =
                centres.rows().zip(&totals).map(|(centre, total)| total * centre[coordinate].powi(2)).sum();
            // An empty coordinate keeps the mean square that it was given.
            if square.is_normal() {
                mean_squares[coordinate] = (square - between / total).max(LEAST_SHARE * square);
            }
        }
        Self { centres, mean_squares }
    }
}
