//! The tables with a row for each fit or family of fits: `probes.csv`, `capacity.csv`, `curves.csv` and `mdl.csv`.

use analysis::mean;
use results::TableWriter;
use results::store::{Code, ValidationScore};
use results::tables::{Added, CapacityRow, CodeRow, CurveRow, FitRow};

use super::Run;
use crate::plan::Grids;

pub(super) fn probes(run: &Run, writer: &mut TableWriter<FitRow>) {
    for (task_probe, unit, results, layer) in run.all_results() {
        let task = task_probe.task;
        let n_train = task.labelled(&run.plan.folds[unit.fold].train).count();
        let final_n_train = n_train + task.labelled(&run.plan.folds[unit.fold].val).count();
        for (set, fits) in results.sets.iter().enumerate() {
            for (setting, seeds) in fits.outcomes.iter().enumerate() {
                for (seed, outcome) in seeds.iter().enumerate() {
                    writer.push(&FitRow {
                        id: run.plan.fit_id(task_probe, unit, set, [setting, seed]),
                        task: task.name.clone(),
                        layer: layer.into(),
                        probe: task_probe.probe.name.clone(),
                        setting: task_probe.setting(setting),
                        fold: unit.fold,
                        seed: task_probe.seed(setting, seed),
                        labels: task.label_sets[set].kind,
                        labels_seed: task.label_sets[set].seed,
                        n_train,
                        objective: outcome.objective,
                        iterations: outcome.iterations,
                        status: outcome.status,
                        train: task_probe.primary_score(outcome.train_primary),
                        val: task_probe.primary_score(outcome.val.and_then(|score| score.primary)),
                        val_loss: outcome.val.map(|score| score.loss),
                        note: note(outcome.val).into(),
                        nonzero: Added(outcome.nonzero),
                        final_n_train: Added(outcome.final_fit.map(|_| final_n_train)),
                        final_objective: Added(outcome.final_fit.and_then(|last| last.objective)),
                        final_status: Added(outcome.final_fit.map(|last| last.status)),
                    });
                }
            }
        }
    }
}

fn note(score: Option<ValidationScore>) -> &'static str {
    match score {
        None => "the fit diverged, or its outputs are not finite",
        Some(ValidationScore { primary: None, .. }) => "a column is constant on the validation rows",
        Some(_) => "",
    }
}

/// For each size of each probe, the setting that validation prefers. A study of one size has no rows.
pub(super) fn capacity(run: &Run, writer: &mut TableWriter<CapacityRow>) {
    if run.plan.grids.iter().map(Grids::sizes).sum::<usize>() == 1 {
        return;
    }
    for (task_probe, unit, results, layer) in run.all_results() {
        let task = task_probe.task;
        for size in task_probe.grid.sizes() {
            let chosen = results.sets[0].best_among(size);
            let score = results.sets[0].validation(chosen);
            let controls: Option<Vec<f64>> =
                task_probe.controls().map(|set| results.sets[set].validation(chosen)?.primary).collect();
            writer.push(&CapacityRow {
                id: run.plan.fit_id(task_probe, unit, 0, [chosen, 0]),
                task: task.name.clone(),
                layer: layer.into(),
                probe: task_probe.probe.name.clone(),
                setting: task_probe.setting(chosen),
                fold: unit.fold,
                val: task_probe.primary_score(score.and_then(|score| score.primary)),
                val_control: task_probe.primary_score(controls.and_then(|scores| mean(&scores))),
                note: note(score).into(),
            });
        }
    }
}

pub(super) fn curves(run: &Run, writer: &mut TableWriter<CurveRow>) {
    for (task_probe, unit, results, layer) in run.all_results() {
        for (set, labels) in task_probe.task.label_sets.iter().enumerate().take(task_probe.matched) {
            for point in &results.curve {
                let (score, status) = point.sets[set];
                writer.push(&CurveRow {
                    task: task_probe.task.name.clone(),
                    layer: layer.into(),
                    probe: task_probe.probe.name.clone(),
                    setting: task_probe.setting(point.setting),
                    fold: unit.fold,
                    labels: labels.kind,
                    labels_seed: labels.seed,
                    size: point.size,
                    n_train: point.rows,
                    repeat: point.repeat,
                    status,
                    score: task_probe.primary_score(score.and_then(|score| score.primary)),
                    loss: score.map(|score| score.loss),
                    note: note(score).into(),
                });
            }
        }
    }
}

pub(super) fn codes(run: &Run, writer: &mut TableWriter<CodeRow>) {
    for (task_probe, unit, results, layer) in run.all_results() {
        for (labels, Code { seeds, choices, is_finished }) in task_probe.task.label_sets.iter().zip(&results.codes) {
            // The receiver has to be told which setting each part of the code uses.
            let side_bits = choices.len() as f64 * libm::log2(task_probe.grid.settings.len() as f64);
            let bits = mean(&seeds.iter().map(|seed| seed.bits).collect::<Vec<_>>()).map(|bits| bits + side_bits);
            let settings: Vec<String> = choices.iter().map(|&choice| task_probe.setting(choice).described()).collect();
            writer.push(&CodeRow {
                task: task_probe.task.name.clone(),
                layer: layer.into(),
                probe: task_probe.probe.name.clone(),
                fold: unit.fold,
                labels: labels.kind,
                labels_seed: labels.seed,
                n: seeds[0].labels(),
                bits,
                uniform_bits: Some(seeds[0].uniform_bits()),
                prior_bits: Some(seeds[0].prior_bits),
                side_bits: Some(side_bits),
                compression: bits.map(|bits| seeds[0].uniform_bits() / bits),
                settings: settings.join("; "),
                note: if *is_finished { "" } else { "a block's probe did not converge" }.into(),
            });
        }
    }
}
