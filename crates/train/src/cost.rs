//! What a fit costs, for sharing out work and for showing progress.

use analysis::LabelSpace;
use kernels::rough_iterations;

use crate::{Architecture, Target};

/// A fit's rough cost, in thousands of multiplications of its forward products.
pub fn cost(target: Target, setting: usize, rows: usize, width: usize) -> u64 {
    let setting = &target.grid.settings[setting];
    let width = setting.sparsity.k().map_or(width, |k| k.min(width));
    let iterations = match (setting.sparsity.l1().or(setting.l2), target.space) {
        (Some(l2), LabelSpace::Classes { .. }) => rough_iterations(l2),
        _ => 0.2,
    };
    let per_row = match (setting.network_units(target.space), &setting.architecture) {
        (Some(units), _) => 15.0 * (units * width) as f64,
        (None, Architecture::RandomFeatures(features)) => iterations * (target.space.outputs() * features) as f64,
        (None, _) => iterations * (target.space.outputs() * width) as f64,
    };
    (per_row * rows as f64 / 1e3).ceil() as u64
}
