//! Between a layer's features and the coordinates in which a diagonal preconditioner works, on the CPU.
//!
//! The basis is applied to directions and gradients, which are small, so no rotated copy of a layer is made.

use cpu_kernels::simd::{add_scaled, dot, vectorized};
use rayon::prelude::*;

use crate::{Matrix, Operator};

/// Orthonormal axes of a layer whose first feature is constant.
pub struct Basis {
    /// `[count, width]`. If there are as many as features, the first is the constant one and they are the coordinates.
    ///
    /// If there are fewer, the coordinates are what is left of each feature outside of them, and then the axes. That
    /// keeps lengths too, so the penalty is the same.
    pub axes: Operator,
    /// Each feature's mean, which the coordinates are without. That of the constant one is 0.
    pub means: Vec<f32>,
}

impl Basis {
    /// How many of the first coordinates lie outside of the axes.
    pub fn unresolved(&self) -> usize {
        let [count, width] = self.axes.shape();
        if count < width { width } else { 0 }
    }

    /// Weights for the features. What any of `coordinates` has along the axes, where it should have none, is removed.
    pub(crate) fn to_features(&self, coordinates: &mut [&mut [f32]]) -> Matrix {
        let (rest, [count, _]) = (self.unresolved(), self.axes.shape());
        let part = |coordinates: &[&mut [f32]], range: std::ops::Range<usize>| {
            let rows: Vec<&[f32]> = coordinates.iter().map(|row| &row[range.clone()]).collect();
            Matrix::new(rows.len(), range.len(), rows.concat())
        };
        let mut features = self.axes.gradients(&part(coordinates, rest..rest + count));
        if rest > 0 {
            let mut outside = part(coordinates, 0..rest);
            self.project_out(&mut outside);
            for ((row, features), outside) in coordinates.iter_mut().zip(features.rows_mut()).zip(outside.rows()) {
                row[..rest].copy_from_slice(outside);
                add_scaled(features, 1.0, outside);
            }
        }
        each_row(&mut features, |row| row[0] -= dot(row, &self.means));
        features
    }

    /// Fills `coordinates` from `gradients` for the features.
    pub(crate) fn to_coordinates(&self, mut gradients: Matrix, coordinates: Vec<&mut [f32]>) {
        each_row(&mut gradients, |row| add_scaled(row, -row[0], &self.means));
        let rest = self.unresolved();
        let along = if rest > 0 { self.project_out(&mut gradients) } else { self.axes.outputs(&gradients) };
        for ((row, outside), along) in coordinates.into_iter().zip(gradients.rows()).zip(along.rows()) {
            row[..rest].copy_from_slice(&outside[..rest]);
            row[rest..].copy_from_slice(along);
        }
    }

    /// Takes from `vectors` their parts along the axes, and returns the coordinates of those.
    fn project_out(&self, vectors: &mut Matrix) -> Matrix {
        let along = self.axes.outputs(vectors);
        let within = self.axes.gradients(&along);
        vectors.rows_mut().zip(within.rows()).for_each(|(vector, within)| add_scaled(vector, -1.0, within));
        along
    }
}

fn each_row(matrix: &mut Matrix, work: impl Fn(&mut [f32]) + Sync) {
    matrix.par_rows_mut().with_min_len(64).for_each(|row| vectorized(|| work(row)));
}
