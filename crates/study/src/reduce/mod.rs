//! The reduce step, which needs no activations: the choice of layer, and every figure that spans layers or folds.

mod breakdown;
mod classes;
mod comparisons;
mod discoveries;
mod evidence;
mod few_shot;
mod line;
mod many_outputs;
mod measure;
mod monitor;
mod repeats;
mod summary;

use rayon::prelude::*;
use results::Warning;
use results::store::Unit;
use results::tables::SummaryRow;

use crate::output::warnings::by_cause;
use crate::plan::Plan;
use crate::running::budget::TASKS_AT_ONCE;
pub(crate) use evidence::HeldOutTables;

/// The summary of the first task under the first probe, for a caller that keeps no tables.
pub(crate) fn first_summary(plan: &Plan, units: &[Unit]) -> Vec<SummaryRow> {
    summary::rows(plan, &measure::lines(plan, units, 0, 1)[0])
}

/// Fills `writers`, and returns the summary by task, then probe, then layer, and the warnings that follow from it.
///
/// At most `lines_at_once` of the summary's lines have their predictions in memory.
pub(crate) fn tables(
    plan: &Plan,
    units: &[Unit],
    lines_at_once: usize,
    writers: &mut HeldOutTables,
) -> (Vec<SummaryRow>, Vec<Warning>) {
    let (mut summary, mut causes) = (Vec::new(), Vec::new());
    for tasks in Vec::from_iter(0..plan.tasks.len()).chunks(TASKS_AT_ONCE.min(lines_at_once)) {
        let measure = |&task: &usize| (task, measure::lines(plan, units, task, lines_at_once / tasks.len()));
        for (task, probes) in tasks.par_iter().map(measure).collect::<Vec<_>>() {
            for lines in &probes {
                summary.extend(summary::rows(plan, lines));
                for line in lines {
                    evidence::add_metrics(plan, task, line, &mut writers.metrics);
                    evidence::add_bins(plan, line, &mut writers.reliability);
                    breakdown::add_transfers(plan, task, line, &mut writers.transfers);
                    line.repeats.iter().for_each(|row| writers.repeats.push(row));
                    breakdown::add_outputs(line, &mut writers.outputs);
                    breakdown::add_bands(line, &mut writers.tree_scores);
                    few_shot::add(plan, line, writers);
                    classes::add(plan, line, writers);
                    let failures = monitor::add(plan, task, line, &mut writers.monitor);
                    causes.extend(failures.into_iter().map(|cause| (&line.task_probe.task.name, cause)));
                }
                comparisons::add(plan, lines, &probes, &mut writers.comparisons);
                let failures = evidence::transfer_failures(plan, task, lines);
                let remarks = comparisons::rival_baselines(plan, lines, &probes).into_iter().chain(failures);
                causes.extend(remarks.map(|cause| (&lines[0].task_probe.task.name, cause)));
            }
        }
    }
    discoveries::add_q_values(plan, &mut summary);
    (summary, by_cause(causes))
}
