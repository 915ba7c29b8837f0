//! How hard a property is to read: every probe again on subsets of the training rows, each subset a stack of its own.

use analysis::OnlineCode;
use results::store::{Code, CurvePoint, LabelSetFits, Unit};
use train::Workspace;

use super::batch::{Batch, OnFit};
use super::scoring::{Candidate, Scorer, UnitFits, statuses};
use super::search::Found;
use crate::Error;
use crate::plan::{Fold, LabelSet, Purpose, Subset, TaskProbe};

pub(super) fn measure(batch: &Batch, workspace: Workspace, units: &mut [Unit], on_fit: OnFit) -> Result<(), Error> {
    let plan = batch.context.plan;
    let fold = &plan.folds[batch.fold];
    if plan.settings.mdl.is_some() {
        for unit in units.iter_mut() {
            for (results, task_probe) in unit.task_probes.iter_mut().zip(plan.task_probes()) {
                results.codes = begin_codes(task_probe, fold);
            }
        }
    }
    for subset in &fold.subsets {
        let (positions, task_probes): (Vec<usize>, Vec<TaskProbe>) = plan
            .task_probes()
            .enumerate()
            .filter(|(_, task_probe)| fold.refits(subset, task_probe.task.has_classes()))
            .unzip();
        if positions.is_empty() {
            for unit in units.iter_mut() {
                for (results, task_probe) in unit.task_probes.iter_mut().zip(plan.task_probes()) {
                    results.curve.extend(curve_point(task_probe, subset, &results.sets));
                }
            }
            continue;
        }
        let found = batch.fit(workspace, &task_probes, Some(subset), Vec::new(), on_fit)?;
        for (index, (unit, Found { fits, validated })) in units.iter_mut().zip(found).enumerate() {
            let scorer = batch.scorer(workspace, index);
            unit.statuses.extend(statuses(&fits));
            for ((&position, &task_probe), sets) in positions.iter().zip(&task_probes).zip(&validated) {
                unit.task_probes[position].curve.extend(curve_point(task_probe, subset, sets));
            }
            if let Purpose::Code { next } = &subset.purpose {
                let codes = unit.task_probes.iter_mut().flat_map(|results| &mut results.codes);
                send_block(&scorer, next, &task_probes, &fits, &validated, codes.collect())?;
            }
        }
    }
    Ok(())
}

fn curve_point(task_probe: TaskProbe, subset: &Subset, sets: &[LabelSetFits]) -> Option<CurvePoint> {
    let (Purpose::Curve { size, repeat }, setting) = (&subset.purpose, sets[0].chosen) else { return None };
    let matched = &sets[..task_probe.matched];
    let sets = matched.iter().map(|set_fits| (set_fits.validation(setting), set_fits.status(setting))).collect();
    Some(CurvePoint {
        size: *size,
        repeat: *repeat,
        rows: task_probe.task.labelled(&subset.rows).count(),
        setting,
        sets,
    })
}

fn begin_codes(task_probe: TaskProbe, fold: &Fold) -> Vec<Code> {
    let begin = |set: &LabelSet| {
        let first: Vec<u32> = fold.first_block.iter().filter_map(|&row| set.labels[row]).collect();
        let seeds = vec![OnlineCode::new(task_probe.task.classes.len(), &first); task_probe.grid.seeds];
        Code { seeds, choices: Vec::new(), is_finished: true }
    };
    task_probe.task.label_sets.iter().filter(|_| task_probe.task.has_classes()).map(begin).collect()
}

/// A code is a sum of losses, so each label set takes the setting with its own lowest validation loss.
fn send_block(
    scorer: &Scorer,
    rows: &[usize],
    task_probes: &[TaskProbe],
    fits: &UnitFits,
    validated: &[Vec<LabelSetFits>],
    mut codes: Vec<&mut Code>,
) -> Result<(), Error> {
    let mut candidates = Vec::new();
    for ((&task_probe, fits), sets) in task_probes.iter().zip(fits).zip(validated) {
        for (set, set_fits) in sets.iter().enumerate() {
            let setting = set_fits.lowest_loss();
            let code = &mut codes[candidates.len()];
            code.choices.push(setting);
            code.is_finished &= set_fits.status(setting).is_finished();
            candidates.push(Candidate::new(task_probe, fits, set, setting));
        }
    }
    let blocks = scorer.apply(&candidates, rows, |index, predictions| codes[index].seeds[0].cost(&predictions))?;
    for (code, seeds) in codes.iter_mut().zip(blocks) {
        // A fit that no seed changes stands for them all.
        for (code, block) in code.seeds.iter_mut().zip(seeds.iter().cycle()) {
            code.add(block);
        }
    }
    Ok(())
}
