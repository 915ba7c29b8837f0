//! The entries of a trainer's sparse inputs.

use kernels::Sparse;
use rayon::prelude::*;

use crate::TrainError;
use crate::input::target::RowWeights;

/// Each row's `(feature, value)`, by feature and with none twice.
pub(super) struct Entries(pub Vec<Vec<(u32, f32)>>);

impl Entries {
    pub fn new(
        [rows, width]: [usize; 2],
        entries: impl IntoIterator<Item = (i64, i64, f32)>,
    ) -> Result<Self, TrainError> {
        let invalid = |cause| Err(TrainError::Invalid { argument: "inputs", cause });
        if rows == 0 || !(1..=u32::MAX as usize).contains(&width) {
            return invalid(format!("cannot have {rows} rows of {width} features"));
        }
        let (mut all, mut run, mut last) = (vec![Vec::new(); rows], Vec::new(), 0);
        for (row, feature, value) in entries {
            if !(0..rows as i64).contains(&row) || !(0..width as i64).contains(&feature) {
                let place = format!("row {row}, feature {feature} (counting from 0)");
                return invalid(format!("have an entry in {place}, but only {rows} rows of {width}"));
            }
            // A row's entries mostly come together, and then take one allocation.
            if row as usize != last {
                all[std::mem::replace(&mut last, row as usize)].append(&mut run);
            }
            run.push((feature as u32, value));
        }
        all[last].append(&mut run);
        all.par_iter_mut().for_each(|row| {
            row.sort_by_key(|&(feature, _)| feature);
            row.dedup_by(|next, kept| (next.0 == kept.0).then(|| kept.1 += next.1).is_some());
        });
        Ok(Self(all))
    }

    /// Over some rows: the total weight, and each feature's weighted sum and sum of squares about `origin`.
    pub fn moments(&self, rows: &[usize], weights: RowWeights, origin: &[f64]) -> (f64, [Vec<f64>; 2]) {
        let (mut sums, mut total) = (vec![[0.0; 3]; origin.len()], 0.0);
        for &row in rows {
            let weight = f64::from(weights.of(row));
            for &(feature, value) in &self.0[row] {
                let (offset, [covered, sum, square]) =
                    (f64::from(value) - origin[feature as usize], &mut sums[feature as usize]);
                (*covered, *sum, *square) =
                    (*covered + weight, *sum + weight * offset, *square + weight * offset * offset);
            }
            total += weight;
        }
        // The rows without an entry have 0 there.
        let whole = |([covered, sum, square], origin): ([f64; 3], &f64)| {
            (sum - (total - covered) * origin, square + (total - covered) * origin * origin)
        };
        let (sums, squares) = sums.into_iter().zip(origin).map(whole).unzip();
        (total, [sums, squares])
    }

    /// The first row, feature and value that `is_wrong`.
    pub fn first_where(&self, is_wrong: &(dyn Fn(usize, f64) -> bool + Sync)) -> Option<(usize, usize, f64)> {
        self.0.par_iter().enumerate().find_map_first(|(row, entries)| {
            let mut entries = entries.iter().map(|&(feature, value)| (row, feature as usize, f64::from(value)));
            entries.find(|&(_, feature, value)| is_wrong(feature, value))
        })
    }

    /// `(value − mean) · factor` of `rows`.
    pub fn scaled(&self, rows: &[usize], mean: &[f64], factor: impl Fn(usize) -> f64 + Sync) -> Sparse {
        let scaled = |&(feature, value): &(u32, f32)| (feature, (f64::from(value) * factor(feature as usize)) as f32);
        let entries = rows.par_iter().map(|&row| self.0[row].iter().map(scaled).collect()).collect();
        Sparse::new(entries, mean.iter().enumerate().map(|(feature, mean)| (mean * factor(feature)) as f32).collect())
    }
}
