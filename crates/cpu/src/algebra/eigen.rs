//! Eigenvalues and eigenvectors of a symmetric matrix, of which only the lower triangle is read.
//!
//! The reduction is in `f64`. Its reflections and rotations are then applied to strips of the identity's rows, which
//! stay in cache and are independent, so threads share them.

use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

use super::Mat;
use super::line::{Line, Real};
use super::tridiagonal::Tridiagonal;
use crate::{IsStopped, Matrix, column_blocks};

/// An eigendecomposition.
pub struct Eigen {
    /// From the smallest up.
    pub values: Vec<f64>,
    /// A column for each.
    pub vectors: Mat,
}

impl Eigen {
    /// `None` if the matrix is not finite.
    pub fn new(matrix: &Mat) -> Option<Self> {
        Self::unless(matrix, &|| false)
    }

    /// As [`Self::new`], but `None` too once it `is_stopped`.
    pub fn unless(matrix: &Mat, is_stopped: IsStopped) -> Option<Self> {
        let mut vectors = Mat::zeros(matrix.nrows(), matrix.nrows());
        let values = decompose::<f64, 32>(matrix, &mut vectors.values, is_stopped)?;
        Some(Self { values, vectors })
    }
}

/// The same with its vectors found in `f32`, which takes about half the time.
pub struct RoundedEigen {
    /// From the smallest up.
    pub values: Vec<f64>,
    /// A row for each.
    pub vectors: Matrix,
}

impl RoundedEigen {
    /// `None` if the matrix is not finite.
    pub fn new(matrix: &Mat) -> Option<Self> {
        Self::unless(matrix, &|| false)
    }

    /// As [`Self::new`], but `None` too once it `is_stopped`.
    pub fn unless(matrix: &Mat, is_stopped: IsStopped) -> Option<Self> {
        let (size, mut vectors) = (matrix.nrows(), vec![0.0; matrix.nrows().pow(2)]);
        let values = decompose::<f32, 64>(matrix, &mut vectors, is_stopped)?;
        Some(Self { values, vectors: Matrix::new(size, size, vectors) })
    }
}

/// In no order. `None` if the matrix is not finite.
pub fn eigenvalues(matrix: &Mat) -> Option<Vec<f64>> {
    let mut reduced = Tridiagonal::new(matrix, &|| false)?;
    reduced.diagonalize(|_, _| ())?;
    Some(reduced.diagonal.iter().map(|value| value * reduced.scale).collect())
}

/// Returns the eigenvalues, and writes their vectors one after another.
fn decompose<T: Real, const ROWS: usize>(matrix: &Mat, vectors: &mut [T], is_stopped: IsStopped) -> Option<Vec<f64>> {
    let (size, mut reduced) = (matrix.nrows(), Tridiagonal::new(matrix, is_stopped)?);
    let mut sweeps: Vec<(usize, Vec<[T; 2]>)> = Vec::new();
    reduced
        .diagonalize(|first, rotations| sweeps.push((first, rotations.iter().map(|pair| pair.map(T::of)).collect())))?;
    let mut order: Vec<usize> = (0..size).collect();
    order.sort_by(|&a, &b| reduced.diagonal[a].total_cmp(&reduced.diagonal[b]));
    let narrowed = |reflection: Vec<f64>| reflection.into_iter().map(T::of).collect();
    let reflections: Vec<Vec<T>> = reduced.reflections.into_iter().map(narrowed).collect();

    let strips = column_blocks(vectors.chunks_mut(size.max(1)), ROWS);
    strips.into_par_iter().enumerate().with_max_len(1).try_for_each(|(index, out)| {
        let identity = |column| Line(std::array::from_fn(|row| T::of(f64::from(index * ROWS + row == column))));
        let mut lines: Vec<Line<T, ROWS>> = (0..size).map(identity).collect();
        Arch::new().dispatch(Strip { lines: &mut lines, reflections: &reflections, sweeps: &sweeps });
        for (out, &column) in out.into_iter().zip(&order) {
            out.copy_from_slice(&lines[column].0[..out.len()]);
        }
        (!is_stopped()).then_some(())
    })?;
    Some(order.iter().map(|&at| reduced.diagonal[at] * reduced.scale).collect())
}

/// Some rows, with a line for each column, and all that is done to them.
struct Strip<'a, T, const ROWS: usize> {
    lines: &'a mut [Line<T, ROWS>],
    reflections: &'a [Vec<T>],
    sweeps: &'a [(usize, Vec<[T; 2]>)],
}

impl<T: Real, const ROWS: usize> WithSimd for Strip<'_, T, ROWS> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        for (step, reflection) in self.reflections.iter().enumerate() {
            let (lines, mut along) = (&mut self.lines[step + 1..], Line::zero());
            for (&line, &entry) in lines.iter().zip(reflection) {
                along = along.plus_scaled(simd, line, entry);
            }
            // Backwards, since the last lines are still in the nearest cache.
            for (line, &entry) in lines.iter_mut().zip(reflection).rev() {
                *line = line.plus_scaled(simd, along, -entry);
            }
        }
        for (first, rotations) in self.sweeps {
            let lines = &mut self.lines[*first..=first + rotations.len()];
            let mut carried = lines[0];
            for (at, &[cosine, sine]) in rotations.iter().enumerate() {
                let next = lines[at + 1];
                lines[at] = next.scaled(simd, sine).plus_scaled(simd, carried, cosine);
                carried = next.scaled(simd, cosine).plus_scaled(simd, carried, -sine);
            }
            lines[rotations.len()] = carried;
        }
    }
}
