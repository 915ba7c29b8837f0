//! Singular vectors, and the Cholesky factor.

use rayon::prelude::*;

use super::mat::{add_scaled, dot};
use super::{Eigen, Mat};
use crate::simd::vectorized;

/// The left half of a thin singular value decomposition.
pub struct Svd {
    /// From the largest down. Each is right to about 1e-8 of the largest.
    pub values: Vec<f64>,
    /// Each left vector times its value.
    scaled: Mat,
}

impl Svd {
    /// By the eigenvectors of the smaller Gram matrix. `None` if the matrix is not finite.
    pub fn new(matrix: &Mat) -> Option<Self> {
        let largest = matrix.largest().max(f64::MIN_POSITIVE);
        let even = matrix.clone() * largest.recip();
        let scaled = if even.ncols() <= even.nrows() {
            &even * &Eigen::new(&(even.transposed() * &even))?.vectors
        } else {
            let Eigen { values, vectors } = Eigen::new(&(&even * &even.transposed()))?;
            Mat::from_fn(values.len(), values.len(), |row, column| {
                vectors[(row, column)] * values[column].max(0.0).sqrt()
            })
        };
        let length = |column: usize| dot(scaled.column(column), scaled.column(column)).sqrt();
        let mut order: Vec<(f64, usize)> = (0..scaled.ncols()).map(|column| (length(column), column)).collect();
        order.sort_by(|a, b| b.0.total_cmp(&a.0));
        Some(Self {
            values: order.iter().map(|(length, _)| length * largest).collect(),
            scaled: Mat::from_fn(scaled.nrows(), order.len(), |row, column| scaled[(row, order[column].1)]),
        })
    }

    /// The first `count` left vectors, whose values must be above 1e-7 of the largest.
    pub fn vectors(&self, count: usize) -> Mat {
        // Those of small values are not quite orthogonal until Gram–Schmidt has passed over them.
        let (mut vectors, rows) = (self.scaled.columns(0..count), self.scaled.nrows());
        for column in 0..count {
            let (vector, later) = vectors.values[column * rows..].split_at_mut(rows);
            let length = dot(vector, vector).sqrt();
            vector.iter_mut().for_each(|value| *value /= length);
            each_column(
                later,
                rows,
                #[inline(always)]
                |other| add_scaled(other, -dot(other, vector), vector),
            );
        }
        vectors
    }
}

/// The lower triangular `L` of a matrix `L · Lᵀ`.
pub struct Cholesky(Mat);

impl Cholesky {
    /// Reads the lower triangle. `None` unless the matrix is positive definite.
    pub fn new(matrix: &Mat) -> Option<Self> {
        let (size, mut factor) = (matrix.nrows(), matrix.clone());
        vectorized(
            #[inline(always)]
            || {
                for column in 0..size {
                    let (done, rest) = factor.values.split_at_mut(column * size);
                    let current = &mut rest[column..size];
                    for earlier in done.chunks(size) {
                        add_scaled(current, -earlier[column], &earlier[column..]);
                    }
                    let pivot = (current[0] > 0.0).then(|| current[0].sqrt())?;
                    current.iter_mut().for_each(|value| *value /= pivot);
                }
                Some(())
            },
        )?;
        Some(Self(factor))
    }

    /// `L⁻¹ · right`
    pub fn whiten(&self, mut right: Mat) -> Mat {
        each_column(
            &mut right.values,
            self.0.nrows(),
            #[inline(always)]
            |values| {
                for at in 0..values.len() {
                    let (solved, column) = (values[at] / self.0[(at, at)], &self.0.column(at)[at + 1..]);
                    values[at] = solved;
                    if solved != 0.0 {
                        add_scaled(&mut values[at + 1..], -solved, column);
                    }
                }
            },
        );
        right
    }

    /// `matrix⁻¹ · right`
    pub fn solve(&self, right: Mat) -> Mat {
        let mut solved = self.whiten(right);
        each_column(
            &mut solved.values,
            self.0.nrows(),
            #[inline(always)]
            |values| {
                for at in (0..values.len()).rev() {
                    values[at] = (values[at] - dot(&values[at + 1..], &self.0.column(at)[at + 1..])) / self.0[(at, at)];
                }
            },
        );
        solved
    }
}

fn each_column(values: &mut [f64], rows: usize, work: impl Fn(&mut [f64]) + Sync) {
    values.par_chunks_mut(rows.max(1)).with_min_len(16).for_each(|column| {
        vectorized(
            #[inline(always)]
            || work(column),
        );
    });
}
