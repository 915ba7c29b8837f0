//! What a fit costs, for sharing out work and for showing progress.

use analysis::LabelSpace;
use kernels::rough_iterations;

use crate::{Architecture, Target};

/// About how many epochs a network trains for.
const EPOCHS: f64 = 15.0;

/// A fit's rough cost, in thousands of multiplications of its forward products.
pub fn cost(target: Target, setting: usize, rows: usize, width: usize) -> u64 {
    let setting = &target.grid.settings[setting];
    let width = setting.sparsity.k().map_or(width, |k| k.min(width));
    let iterations = match (setting.sparsity.l1().or(setting.l2_for(rows as f64)), target.space) {
        (Some(l2), LabelSpace::Classes { .. } | LabelSpace::Tags(_)) => rough_iterations(l2),
        _ => 0.2,
    };
    let per_row = match (setting.network_units(target.space), &setting.architecture) {
        (Some(units), _) => EPOCHS * (units * width) as f64,
        (None, Architecture::RandomFeatures(features)) => iterations * (target.space.outputs() * features) as f64,
        // Its search belongs to scoring, and is shared.
        (None, Architecture::Knn(..)) => 1.0,
        (None, _) => iterations * (target.space.outputs() * width) as f64,
    };
    (per_row * rows as f64 / 1e3).ceil() as u64
}

/// The part of their cost that networks with so many first-layer `weights` have behind them after `epochs`.
///
/// Nobody knows when they will stop, so it nears the whole and never reaches it.
pub(crate) fn cost_so_far(weights: usize, rows: usize, epochs: u32) -> u64 {
    let share = f64::from(epochs) / (f64::from(epochs) + EPOCHS / 2.0);
    (share * EPOCHS * weights as f64 * rows as f64 / 1e3) as u64
}
