//! Small helpers for the linear algebra of fits.

use kernels::algebra::Mat;
use kernels::{Operator, Precision};
use rand::{Rng, RngExt};

/// A standard normal number, by the Box–Muller transform.
pub fn normal(random: &mut impl Rng) -> f64 {
    let (radius, turn): (f64, f64) = (1.0 - random.random::<f64>(), random.random());
    (-2.0 * libm::log(radius)).sqrt() * libm::cos(std::f64::consts::TAU * turn)
}

/// A row for each column.
pub fn operator_of(columns: &Mat) -> Operator {
    Operator::dense(&columns.to_rows(), Precision::Full)
}

/// At most `most` of `rows`, evenly spaced.
pub fn thinned(rows: &[usize], most: usize) -> Vec<usize> {
    let count = rows.len().min(most);
    (0..count).map(|place| rows[place * rows.len() / count]).collect()
}
