//! Rows at length 1, whose products are their cosines.

use kernels::{Matrix, Rows, Sparse};
use rayon::prelude::*;

use super::raw_rows::RawRows;
use super::unit_rows::{UnitRows, normalize};

/// `rows` of `layer` at length 1. One that has no such form is refused.
pub(super) fn of_layer<R: RawRows>(layer: &R, rows: &[usize]) -> Result<Matrix, R::Error> {
    let width = layer.width();
    let mut directions = Matrix::zeros(rows.len(), width);
    let read = |values: &mut Vec<f64>, (out, &row): (&mut [f32], &usize)| {
        UnitRows(layer).read_row(row, values);
        narrow(values, out).then_some(row)
    };
    let failed = directions.par_rows_mut().zip(rows).map_init(|| vec![0.0; width], read).flatten().min();
    let Some(row) = failed else { return Ok(directions) };
    let mut values = vec![0.0; width];
    layer.read_row(row, &mut values);
    let extreme = values.iter().position(|value| !value.is_finite());
    Err(extreme.map_or_else(|| layer.without_length(row), |feature| layer.too_extreme(feature)))
}

/// `rows` at length 1, and without their centring if they are sparse. One of length 0 stays, and is as near to all.
pub(super) fn of_rows(rows: Rows) -> Matrix {
    let mut matrix = match rows {
        Rows::Dense(matrix) => matrix,
        Rows::Sparse(sparse) => Sparse::new(sparse.entries().to_vec(), vec![0.0; sparse.shape()[1]]).to_dense(),
    };
    matrix.par_rows_mut().for_each(|row| {
        let mut values = Vec::from_iter(row.iter().copied().map(f64::from));
        normalize(&mut values);
        if narrow(&values, row) {
            row.fill(0.0);
        }
    });
    matrix
}

/// Writes `values` to `out`, and says whether any is NaN.
fn narrow(values: &[f64], out: &mut [f32]) -> bool {
    out.iter_mut().zip(values).for_each(|(out, &value)| *out = value as f32);
    out.iter().fold(false, |so_far, value| so_far | value.is_nan())
}
