//! Reading each row at length 1.

use rayon::prelude::*;

use super::raw_rows::RawRows;

/// Squares go to so many sums, whatever the processor, so that a length has the same bits everywhere.
const LANES: usize = 8;

/// A layer whose rows are divided by their lengths as they are read. A dense row of length 0 becomes NaN.
pub struct UnitRows<'a, R>(pub &'a R);

impl<R: RawRows> UnitRows<'_, R> {
    /// Refuses the first of `rows` that has length 0.
    pub fn require_lengths(&self, rows: &[usize]) -> Result<(), R::Error> {
        let Self(layer) = *self;
        let is_zero = |values: &mut Vec<f64>, &row: &usize| {
            if layer.is_sparse() {
                return layer.entries(row).iter().all(|&(_, value)| value == 0.0);
            }
            values.resize(layer.width(), 0.0);
            layer.read_row(row, values);
            values.iter().all(|&value| value == 0.0)
        };
        let flags: Vec<bool> = rows.par_iter().map_init(Vec::new, is_zero).collect();
        flags.iter().position(|&is_zero| is_zero).map_or(Ok(()), |place| Err(layer.without_length(rows[place])))
    }
}

impl<R: RawRows> RawRows for UnitRows<'_, R> {
    type Error = R::Error;

    fn width(&self) -> usize {
        self.0.width()
    }

    fn epsilon(&self) -> f64 {
        self.0.epsilon()
    }

    fn is_sparse(&self) -> bool {
        self.0.is_sparse()
    }

    fn read_row(&self, row: usize, out: &mut [f64]) {
        self.0.read_row(row, out);
        normalize(out);
    }

    fn entries(&self, row: usize) -> Vec<(u32, f64)> {
        let (features, mut values): (Vec<u32>, Vec<f64>) = self.0.entries(row).into_iter().unzip();
        normalize(&mut values);
        features.into_iter().zip(values).collect()
    }

    fn too_extreme(&self, feature: usize) -> R::Error {
        self.0.too_extreme(feature)
    }

    fn without_length(&self, row: usize) -> R::Error {
        self.0.without_length(row)
    }
}

pub(super) fn normalize(values: &mut [f64]) {
    // The squares of values far from 1 may overflow or vanish, unless the largest is first brought to 1.
    let mut squares = sum_of_squares(values);
    if !(1e-200..1e200).contains(&squares) {
        let largest = values.iter().map(|value| value.abs()).fold(0.0, f64::max);
        values.iter_mut().for_each(|value| *value /= largest);
        squares = sum_of_squares(values);
    }
    let factor = 1.0 / squares.sqrt();
    values.iter_mut().for_each(|value| *value *= factor);
}

fn sum_of_squares(values: &[f64]) -> f64 {
    let (whole, rest) = values.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for chunk in whole {
        sums.iter_mut().zip(chunk).for_each(|(sum, value)| *sum += value * value);
    }
    sums.into_iter().chain(rest.iter().map(|value| value * value)).sum()
}
