//! The entries of a trainer's sparse inputs.

use rayon::prelude::*;

use crate::TrainError;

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
}
