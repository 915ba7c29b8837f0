//! Between the solvers' `f32` matrices and faer's `f64` ones, which hold each vector as a column.

use faer::{Mat, MatRef};
use kernels::{Matrix, Operator, Rows};
use rand::{Rng, RngExt};
use rayon::prelude::*;

/// A row for each column.
pub fn matrix_of(columns: MatRef<f64>) -> Matrix {
    Matrix::from_fn(columns.ncols(), columns.nrows(), |column, row| columns[(row, column)] as f32)
}

/// A column for each row.
pub fn columns_of(rows: &Matrix) -> Mat<f64> {
    Mat::from_fn(rows.shape()[1], rows.shape()[0], |column, row| rows.row(row)[column].into())
}

/// Multiplies in blocks of a fixed size, so that the bits do not depend on the thread count.
pub fn parallel_product(left: MatRef<f64>, right: MatRef<f64>) -> Mat<f64> {
    const BLOCK: usize = 128;
    let starts = (0..right.ncols()).into_par_iter().step_by(BLOCK);
    let blocks: Vec<_> = starts.map(|start| left * right.subcols(start, BLOCK.min(right.ncols() - start))).collect();
    Mat::from_fn(left.nrows(), right.ncols(), |row, column| blocks[column / BLOCK][(row, column % BLOCK)])
}

/// A standard normal number, by the Box–Muller transform.
pub fn normal(random: &mut impl Rng) -> f64 {
    let (radius, turn): (f64, f64) = (1.0 - random.random::<f64>(), random.random());
    (-2.0 * radius.ln()).sqrt() * (std::f64::consts::TAU * turn).cos()
}

/// A row for each column.
pub fn operator_of(columns: MatRef<f64>) -> Operator {
    Operator::new(&Rows::Dense(matrix_of(columns)))
}

/// At most `most` of `rows`, evenly spaced.
pub fn thinned(rows: &[usize], most: usize) -> Vec<usize> {
    let count = rows.len().min(most);
    (0..count).map(|place| rows[place * rows.len() / count]).collect()
}
