//! The order of the work, and how much of it there is.

use analysis::Space;
use train::{Architecture, Target};

use crate::plan::{Input, Pairing, Plan};

/// Networks with fewer first-layer units than this, all together, leave a device idle.
const FULL_STACK_UNITS: usize = 4096;
const MAX_BATCH_INPUTS: usize = 8;
/// The most features of a batch, which are all resident at once. They also fit the smallest GPU's binding limit.
const MAX_BATCH_VALUES: usize = 30 << 20;

/// Each batch's fold and inputs. Neighbours of one width go together while their networks make a narrow stack.
pub(crate) fn batches(plan: &Plan) -> Vec<(usize, Vec<usize>)> {
    let units = |Pairing { task, grid, .. }| {
        grid.settings.iter().filter_map(|setting| setting.network_units(&task.space)).sum::<usize>()
            * grid.seeds
            * task.label_sets.len()
    };
    let wanted = FULL_STACK_UNITS.checked_div(plan.pairings().map(units).sum()).unwrap_or(1).min(MAX_BATCH_INPUTS);
    let kinds: Vec<_> = plan.inputs.iter().map(|input: &Input| (!input.is_sparse()).then(|| input.width())).collect();
    let all: Vec<usize> = (0..kinds.len()).collect();

    let mut batches = Vec::new();
    for (index, fold) in plan.folds.iter().enumerate() {
        for alike in all.chunk_by(|&a, &b| kinds[a].is_some() && kinds[a] == kinds[b]) {
            let values = (fold.train.len() + fold.val.len()) * (1 + kinds[alike[0]].unwrap_or(0));
            batches.extend(
                alike.chunks(wanted.min(MAX_BATCH_VALUES / values).max(1)).map(|inputs| (index, inputs.to_vec())),
            );
        }
    }
    batches
}

/// A fit's rough cost, in thousands of multiplications.
pub(crate) fn cost(target: Target, setting: usize, rows: usize, width: usize) -> u64 {
    let setting = &target.grid.settings[setting];
    // Each tenth of a penalty takes about twice the iterations.
    let iterations = match (setting.l2, target.space) {
        (Some(l2), Space::Classes { .. }) => 3.0 * l2.clamp(1e-6, 1.0).powf(-0.3),
        _ => 1.0,
    };
    let per_row = match (setting.network_units(target.space), &setting.architecture) {
        (Some(units), _) => 15.0 * (units * width) as f64,
        (None, Architecture::RandomFeatures(features)) => iterations * (target.space.outputs() * features) as f64,
        (None, _) => iterations * (target.space.outputs() * width) as f64,
    };
    (per_row * rows as f64 / 1e3).ceil() as u64
}

/// The number of fits, and the sum of their costs.
pub(crate) fn totals(plan: &Plan) -> (usize, u64) {
    let widths: Vec<usize> = plan.inputs.iter().map(Input::width).collect();
    let (mut fits, mut work) = (0, 0);
    for (fold, pairing) in plan.folds.iter().flat_map(|fold| plan.pairings().map(move |pairing| (fold, pairing))) {
        let subsets = fold.subsets.iter().filter(|subset| fold.refits(subset, pairing.task));
        let (Some(target), copies) = (pairing.targets().next(), pairing.task.label_sets.len() * pairing.grid.seeds)
        else {
            continue;
        };
        for rows in subsets.map(|subset| subset.rows.len()).chain([fold.train.len()]) {
            for setting in 0..pairing.grid.settings.len() {
                fits += copies * widths.len();
                work += copies as u64 * widths.iter().map(|&width| cost(target, setting, rows, width)).sum::<u64>();
            }
        }
    }
    (fits, work)
}
