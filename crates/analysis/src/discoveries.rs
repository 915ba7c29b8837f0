//! Controlling false discoveries among many tasks (Benjamini and Hochberg 1995).

/// A task whose q-value is no higher counts as found.
pub const DISCOVERY_RATE: f64 = 0.05;

/// For each of `p_values`, the least false discovery rate at which it is among the discoveries.
pub fn q_values(p_values: &[f64]) -> Vec<f64> {
    let mut order = Vec::from_iter(0..p_values.len());
    order.sort_by(|&a, &b| p_values[a].total_cmp(&p_values[b]));
    let mut q_values = vec![1.0; p_values.len()];
    let mut least = 1f64;
    for (rank, &test) in order.iter().enumerate().rev() {
        least = least.min(p_values[test] * (p_values.len() as f64 / (rank + 1) as f64));
        q_values[test] = least;
    }
    q_values
}

/// The fewest permutations with which `unbeaten` tasks among so many `tasks` could be found, if none beats them still.
pub fn permutations_to_discover(tasks: usize, unbeaten: usize) -> usize {
    (tasks as f64 / unbeaten as f64 / DISCOVERY_RATE).ceil() as usize
}
