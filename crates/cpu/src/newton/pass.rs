//! One pass over the working set's columns: a step's change of the outputs, the loss after it, and the gradient there.

use rayon::prelude::*;

use super::loss::{Loss, Point};
use crate::columns::Column;
use crate::simd::{sum, vectorized};
use crate::{Columns, Matrix, column_blocks};

/// So many rows of dense columns are still in cache when the gradient needs them again.
const BLOCK_ROWS: usize = 2048;

/// The point that `step` leads to from `outputs`, and the loss's gradient there.
///
/// `working` has each output's columns. Both vectors have, for each output in turn, its intercept and then those.
pub(super) fn advance(
    (columns, working): (&Columns, &[Vec<u32>]),
    loss: &Loss,
    mut outputs: Matrix,
    step: &[f64],
) -> (Point, Vec<f64>) {
    let [count, rows] = outputs.shape();
    let (mut residuals, len) = (Matrix::zeros(count, rows), if columns.is_dense() { BLOCK_ROWS } else { rows });
    let blocks = column_blocks(outputs.rows_mut(), len).into_par_iter().zip(column_blocks(residuals.rows_mut(), len));
    let shares: Vec<([f64; 2], Vec<f64>)> = (blocks.enumerate())
        .map(|(index, (mut outputs, mut work))| {
            let span = index * len..index * len + outputs[0].len();
            let of_output =
                |chosen: &Vec<u32>| chosen.iter().map(|&column| columns.column(column).within(&span)).collect();
            let columns: Vec<Vec<Column>> = working.iter().map(of_output).collect();
            let mut first = 0;
            for (changes, columns) in work.iter_mut().zip(&columns) {
                combine(columns, &step[first..][..1 + columns.len()], changes);
                first += 1 + columns.len();
            }
            let sums = loss.step(span.start, &mut outputs, &mut work);
            let mut slopes = Vec::with_capacity(step.len());
            work.iter().zip(&columns).for_each(|(residuals, columns)| push_slopes(columns, residuals, &mut slopes));
            (sums, slopes)
        })
        .collect();

    let (mut point, mut gradient) = (Point { outputs, residuals, loss: 0.0, correct: 0.0 }, vec![0.0; step.len()]);
    for ([loss, correct], slopes) in shares {
        point.loss += loss;
        point.correct += correct;
        gradient.iter_mut().zip(slopes).for_each(|(total, slope)| *total += slope);
    }
    (point, gradient)
}

/// Fills `out` with the first of `factors`, plus each column times one of the others.
fn combine(columns: &[Column], factors: &[f64], out: &mut [f32]) {
    let terms = columns.iter().zip(&factors[1..]).map(|(&column, &factor)| (factor as f32, column));
    let terms: Vec<(f32, Column)> = terms.filter(|&(factor, _)| factor != 0.0).collect();
    vectorized(
        #[inline(always)]
        || {
            use Column::Dense;
            out.fill(factors[0] as f32);
            // Several streams at once hide the wait for memory.
            for group in terms.chunks(4) {
                if let [(p, Dense(a)), (q, Dense(b)), (r, Dense(c)), (s, Dense(d))] = *group {
                    let (a, b, c, d) = (&a[..out.len()], &b[..out.len()], &c[..out.len()], &d[..out.len()]);
                    for row in 0..out.len() {
                        out[row] += (p * a[row] + q * b[row]) + (r * c[row] + s * d[row]);
                    }
                    continue;
                }
                for &(factor, column) in group {
                    column.add_to(out, factor);
                }
            }
        },
    );
}

/// Appends the slope along the intercept, and then along each column.
fn push_slopes(columns: &[Column], residuals: &[f32], slopes: &mut Vec<f64>) {
    vectorized(
        #[inline(always)]
        || {
            let mut total = 0.0;
            for stretch in residuals.chunks(512) {
                total += f64::from(sum(stretch));
            }
            slopes.push(total);
            for column in columns {
                slopes.push(column.dot(residuals));
            }
        },
    );
}
