//! The order of the work, and how much of it there is.

use kernels::Device;
use results::store::UnitKey;
use train::{Design, cost};

use crate::Error;
use crate::plan::{Input, Plan, TaskProbe, episode_fits};
use crate::running::budget::{Budget, MemoryLimits};

/// Networks with fewer first-layer units than this, all together, leave a device idle.
const FULL_STACK_UNITS: usize = 4096;
/// A linear stack with fewer label sets than this, over all its layers, leaves a GPU idle.
const FULL_GPU_SETS: usize = 1024;
/// The most inputs of a batch, on the CPU and on a GPU. It takes many attention heads to fill the latter.
const MAX_BATCH_INPUTS: [usize; 2] = [16, 64];
/// The most features of a batch. More would only put off the saving of its units.
const MAX_BATCH_VALUES: [usize; 2] = [30 << 20, 1 << 30];

/// A layer keeps about one thread busy for so many values of its training rows.
const VALUES_PER_THREAD: usize = 1 << 21;

/// How the `keys` share the `memory`. Layers that are too small to keep the CPU busy are fitted side by side.
pub(crate) fn budget(plan: &Plan, memory: Option<usize>, devices: &[Device], keys: usize) -> Result<Budget, Error> {
    let budget = Budget::new(plan, memory, devices)?;
    if devices[0].shares_host_memory {
        return Ok(budget.shared_with_gpu());
    }
    if devices.len() > 1 || devices[0].is_gpu() {
        return Ok(budget);
    }
    let values = plan.inputs.iter().map(|input| input.cost_width() * plan.folds[0].train.len()).max().unwrap_or(0);
    let wanted = rayon::current_num_threads() / (values / VALUES_PER_THREAD).max(1);
    Ok(budget.shared(plan, wanted.min(keys)))
}

/// Inputs of one width that are fitted together in one fold.
pub(crate) struct Assignment {
    pub fold: usize,
    pub inputs: Vec<usize>,
    pub limits: MemoryLimits,
}

/// Neighbours of one width go together while their probes make a narrow stack, and all workers still get some.
pub(crate) fn assignments(plan: &Plan, budget: &Budget, keys: &[UnitKey], on_gpu: bool) -> Vec<Assignment> {
    let total = |of: &dyn Fn(TaskProbe) -> usize| {
        plan.task_probes().map(|task_probe| task_probe.task.label_sets.len() * of(task_probe)).sum::<usize>()
    };
    let units = total(&|TaskProbe { task, listed, .. }| {
        listed.seeds * listed.settings.iter().filter_map(|setting| setting.network_units(&task.space)).sum::<usize>()
    });
    let sets = total(&|task_probe| usize::from(on_gpu && task_probe.needs_design()));
    let kind = |input: usize| Some(&plan.inputs[input]).filter(|input| !input.is_sparse).map(|input| input.width);

    let mut assignments = Vec::new();
    for (index, fold) in plan.folds.iter().enumerate() {
        let to_fill = [FULL_STACK_UNITS.checked_div(units), FULL_GPU_SETS.checked_div(sets)];
        let wanted = to_fill
            .into_iter()
            .flatten()
            .max()
            .unwrap_or(1)
            .min(MAX_BATCH_INPUTS[usize::from(on_gpu)])
            .min(keys.len().div_ceil(budget.workers));
        let inputs: Vec<usize> = keys.iter().filter(|key| key.1 == index).map(|key| key.0).collect();
        for alike in inputs.chunk_by(|&a, &b| kind(a).is_some() && kind(a) == kind(b)) {
            let input = &plan.inputs[alike[0]];
            let fitting =
                MAX_BATCH_VALUES[usize::from(on_gpu)] / ((fold.train.len() + fold.val.len()) * (1 + input.width));
            let limits = budget.allow(plan, input, wanted.min(fitting).min(alike.len()));
            assignments.extend(alike.chunks(limits.inputs).map(|inputs| Assignment {
                fold: index,
                inputs: inputs.to_vec(),
                limits,
            }));
        }
    }
    assignments
}

impl Input {
    /// The multiplications for a row and an output.
    pub(crate) fn cost_width(&self) -> usize {
        kernels::cost_width(self.width, self.is_sparse)
    }
}

/// How much there is to one unit, in the terms of [`cost`].
#[derive(Clone, Copy, Default)]
pub(crate) struct Load {
    pub fits: usize,
    pub fitting: u64,
    /// What all fits share: decompositions, and searches for neighbours.
    pub decomposing: u64,
}

impl Load {
    pub fn of(plan: &Plan, (input, fold): UnitKey) -> Self {
        let (input, fold, mut load) = (&plan.inputs[input], &plan.folds[fold], Self::default());
        for task_probe in plan.task_probes() {
            let subsets = fold.subsets.iter().filter(|subset| fold.refits(subset, task_probe.task.has_classes()));
            let mut add = |copies: usize, setting: usize, rows: usize| {
                load.fits += copies;
                load.fitting += copies as u64 * cost(task_probe.target(0), setting, rows, input.cost_width());
            };
            let grid = task_probe.fitted;
            let copies = Vec::from_iter(
                grid.settings.iter().map(|setting| task_probe.expected_sets(setting) * task_probe.seeds_at(setting)),
            );
            for rows in subsets.map(|subset| &subset.rows).chain([&fold.train]) {
                let rows = plan.rows_read(task_probe, rows);
                for (setting, &copies) in copies.iter().enumerate() {
                    add(copies, setting, rows);
                }
            }
            if plan.settings.evaluate.final_fit {
                let rows = plan.rows_read(task_probe, &fold.train) + plan.rows_read(task_probe, &fold.val);
                add(task_probe.final_fits(), task_probe.middle_setting(), rows);
            }
            let Some(episodes) = plan.episodes_of(task_probe.task) else { continue };
            for &shots in episodes.shots.iter() {
                for setting in episode_fits(task_probe, shots) {
                    add(episodes.repeats as usize * grid.seeds, setting, shots * task_probe.task.classes.len());
                }
            }
        }
        if !input.is_sparse && plan.task_probes().any(TaskProbe::needs_design) {
            let sizes = fold.subsets.iter().map(|subset| subset.rows.len()).chain([fold.train.len()]);
            let sizes = sizes.chain(plan.settings.evaluate.final_fit.then_some(fold.train.len() + fold.val.len()));
            let each =
                sizes.map(|rows| Design::footprint([rows, input.width], plan.needs_exact_basis()).multiplications);
            load.decomposing = each.sum::<u64>() / 2000;
        }
        load.decomposing += super::neighbours::search_cost(plan, input, fold);
        load
    }

    pub fn total(self) -> u64 {
        self.fitting + self.decomposing
    }

    pub fn of_all(plan: &Plan, keys: &[UnitKey]) -> Self {
        keys.iter().map(|&key| Self::of(plan, key)).fold(Self::default(), |sum, load| Self {
            fits: sum.fits + load.fits,
            fitting: sum.fitting + load.fitting,
            decomposing: sum.decomposing + load.decomposing,
        })
    }
}

/// The shard of each of [`Plan::keys`].
pub(crate) fn owners(plan: &Plan, shards: usize) -> Vec<usize> {
    let costs: Vec<u64> = plan.keys().map(|key| Load::of(plan, key).total()).collect();
    deal(&costs, shards)
}

/// Each unit's shard: the costliest unit goes first, to the shard that has the least.
fn deal(costs: &[u64], shards: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..costs.len()).collect();
    order.sort_by_key(|&unit| std::cmp::Reverse(costs[unit]));
    let mut loads = vec![0; shards.clamp(1, costs.len().max(1))];
    let mut owners = vec![0; costs.len()];
    for unit in order {
        owners[unit] = (0..loads.len()).min_by_key(|&shard| loads[shard]).unwrap_or(0);
        loads[owners[unit]] += costs[unit];
    }
    owners
}

#[cfg(test)]
mod tests {
    #[test]
    fn shards_are_balanced_by_cost_and_not_by_count() {
        assert_eq!(super::deal(&[1, 1, 6, 1, 3], 2), [1, 1, 0, 1, 1]);
        assert_eq!(super::deal(&[2, 2], 5), [0, 1]);
    }
}
