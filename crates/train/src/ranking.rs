//! The rules by which every solver ranks the features of a k-sparse probe.

use kernels::newton::Limits;

/// The L1 ranking's penalties fall by this factor, from the weakest that leaves no weight down to this share of it.
pub(crate) const PATH_FACTOR: f64 = 0.8;
pub(crate) const PATH_END: f64 = 1e-3;
pub(crate) const PATH_LIMITS: Limits = Limits { tolerance: 1e-2, max_iterations: 200 };

/// The `count` columns with the highest scores above 0, the best first. A tie goes to the earlier column.
pub(crate) fn best(scores: &[f32], count: usize) -> Vec<u32> {
    let order = |&a: &u32, &b: &u32| scores[b as usize].total_cmp(&scores[a as usize]).then(a.cmp(&b));
    let mut columns: Vec<u32> = (0..scores.len() as u32).filter(|&column| scores[column as usize] > 0.0).collect();
    if columns.len() > count {
        columns.select_nth_unstable_by(count, order);
        columns.truncate(count);
    }
    columns.sort_unstable_by(order);
    columns
}
