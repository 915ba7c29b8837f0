//! A matrix of `f64` that holds each vector as a column.

use std::ops::{AddAssign, Index, IndexMut, Mul, Range, Sub, SubAssign};

use rayon::prelude::*;

use crate::Matrix;
use crate::simd::vectorized;

/// A column-major matrix.
#[derive(Clone, Debug, PartialEq)]
pub struct Mat {
    rows: usize,
    columns: usize,
    pub(super) values: Vec<f64>,
}

impl Mat {
    /// A matrix of zeros.
    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self { rows, columns, values: vec![0.0; rows * columns] }
    }

    /// A matrix of `entry(row, column)`, which is called column after column.
    pub fn from_fn(rows: usize, columns: usize, mut entry: impl FnMut(usize, usize) -> f64) -> Self {
        let mut values = Vec::with_capacity(rows * columns);
        for column in 0..columns {
            values.extend((0..rows).map(|row| entry(row, column)));
        }
        Self { rows, columns, values }
    }

    /// A column for each of the `vectors`' rows.
    pub fn of_rows(vectors: &Matrix) -> Self {
        let [columns, rows] = vectors.shape();
        Self { rows, columns, values: vectors.values().iter().map(|&value| value.into()).collect() }
    }

    /// A row for each column.
    pub fn to_rows(&self) -> Matrix {
        Matrix::new(self.columns, self.rows, self.values.iter().map(|&value| value as f32).collect())
    }

    /// The number of rows.
    pub fn nrows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    pub fn ncols(&self) -> usize {
        self.columns
    }

    /// One column.
    pub fn column(&self, column: usize) -> &[f64] {
        &self.values[column * self.rows..][..self.rows]
    }

    /// One column, to write to.
    pub fn column_mut(&mut self, column: usize) -> &mut [f64] {
        &mut self.values[column * self.rows..][..self.rows]
    }

    /// A copy of some columns.
    pub fn columns(&self, columns: Range<usize>) -> Self {
        let values = self.values[columns.start * self.rows..columns.end * self.rows].to_vec();
        Self { rows: self.rows, columns: columns.len(), values }
    }

    /// The transpose.
    pub fn transposed(&self) -> Self {
        // A band of rows is two cache lines of each column.
        const BAND: usize = 16;
        let mut out = Self::zeros(self.columns, self.rows);
        out.values.par_chunks_mut(BAND * self.columns.max(1)).enumerate().for_each(|(band, out)| {
            for column in 0..self.columns {
                for (offset, &value) in self.column(column)[band * BAND..].iter().take(BAND).enumerate() {
                    out[offset * self.columns + column] = value;
                }
            }
        });
        out
    }

    /// The sum of the diagonal.
    pub fn trace(&self) -> f64 {
        self.values.iter().step_by(self.rows + 1).take(self.rows).sum()
    }

    /// The Frobenius norm.
    pub fn norm(&self) -> f64 {
        self.values.iter().map(|value| value * value).sum::<f64>().sqrt()
    }

    /// The largest magnitude, or 0 without entries.
    pub fn largest(&self) -> f64 {
        self.values.iter().map(|value| value.abs()).fold(0.0, f64::max)
    }

    /// The sum of the products of its entries with those of `other`.
    pub fn dot(&self, other: &Self) -> f64 {
        assert_eq!([self.rows, self.columns], [other.rows, other.columns]);
        vectorized(
            #[inline(always)]
            || dot(&self.values, &other.values),
        )
    }

    /// Its transpose times `vectors`, of which there are few.
    pub fn project(&self, vectors: &Self) -> Self {
        assert_eq!(self.rows, vectors.rows);
        let mut out = Self::zeros(self.columns, vectors.columns);
        vectorized(
            #[inline(always)]
            || {
                for column in 0..self.columns {
                    for vector in 0..vectors.columns {
                        out[(column, vector)] = dot(self.column(column), vectors.column(vector));
                    }
                }
            },
        );
        out
    }

    /// Itself times `shares`, which have few columns.
    pub fn combine(&self, shares: &Self) -> Self {
        assert_eq!(self.columns, shares.rows);
        let mut out = Self::zeros(self.rows, shares.columns);
        vectorized(
            #[inline(always)]
            || {
                for column in 0..self.columns {
                    for vector in 0..shares.columns {
                        add_scaled(out.column_mut(vector), shares[(column, vector)], self.column(column));
                    }
                }
            },
        );
        out
    }

    /// Adds the columns of `other` after its own.
    pub fn append(&mut self, other: &Self) {
        assert_eq!(self.rows, other.rows);
        self.values.extend_from_slice(&other.values);
        self.columns += other.columns;
    }

    /// Adds `scale` times `other`.
    pub fn add_scaled(&mut self, scale: f64, other: &Self) {
        assert_eq!([self.rows, self.columns], [other.rows, other.columns]);
        self.values.iter_mut().zip(&other.values).for_each(|(value, other)| *value += scale * other);
    }
}

impl Index<(usize, usize)> for Mat {
    type Output = f64;

    #[inline]
    fn index(&self, (row, column): (usize, usize)) -> &f64 {
        &self.values[column * self.rows..][..self.rows][row]
    }
}

impl IndexMut<(usize, usize)> for Mat {
    #[inline]
    fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut f64 {
        &mut self.values[column * self.rows..][..self.rows][row]
    }
}

impl AddAssign for Mat {
    fn add_assign(&mut self, other: Self) {
        self.add_scaled(1.0, &other);
    }
}

impl SubAssign for Mat {
    fn sub_assign(&mut self, other: Self) {
        self.add_scaled(-1.0, &other);
    }
}

impl Sub<Mat> for &Mat {
    type Output = Mat;

    fn sub(self, other: Mat) -> Mat {
        let mut difference = self.clone();
        difference -= other;
        difference
    }
}

impl Mul<f64> for Mat {
    type Output = Self;

    fn mul(mut self, factor: f64) -> Self {
        self.values.iter_mut().for_each(|value| *value *= factor);
        self
    }
}

/// `Σ aᵢ · bᵢ`, in an order that does not depend on the vector width.
#[inline(always)]
pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    const LANES: usize = 16;
    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut lanes = [0.0; LANES];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..LANES {
            lanes[lane] = a[lane].mul_add(b[lane], lanes[lane]);
        }
    }
    lanes.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

/// `target += scale · source`
#[inline(always)]
pub(super) fn add_scaled(target: &mut [f64], scale: f64, source: &[f64]) {
    for (target, source) in target.iter_mut().zip(source) {
        *target = scale.mul_add(*source, *target);
    }
}
