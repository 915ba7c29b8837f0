//! `features.csv`, `conditional.csv` and `layer_transfer.csv`.

use analysis::{Figures, Jackknife, LabelSpace, Metric, Prevalence, Scale, widen_for_folds};
use data::stream;
use results::TableWriter;
use results::store::{SavedPredictions, TaskProbeResults, Unit};
use results::tables::{ConditionalRow, FeatureRow, LayerTransferRow};

use super::Run;
use crate::settings::TestMode;

pub(super) fn features(run: &Run, writer: &mut TableWriter<FeatureRow>) {
    for (task_probe, unit, results, layer) in run.all_results() {
        let task = task_probe.task;
        let outputs = task.output_names();
        for chosen in &results.features {
            let id = run.plan.fit_id(task_probe, unit, 0, [chosen.setting, 0]);
            let val =
                task_probe.primary_score(results.sets[0].validation(chosen.setting).and_then(|score| score.primary));
            for (rank, feature) in (1..).zip(&chosen.features) {
                writer.push(&FeatureRow {
                    id: id.clone(),
                    task: task.name.clone(),
                    layer: layer.into(),
                    probe: task_probe.probe.name.clone(),
                    k: task_probe.grid.settings[chosen.setting].sparsity.k(),
                    feature: feature.feature as usize,
                    rank,
                    weight: Some(feature.weight),
                    output: task.positive().or(outputs.get(feature.output)).cloned(),
                    frequency: feature.frequency,
                    fold: unit.fold,
                    val,
                });
            }
        }
    }
}

pub(super) fn conditional(run: &Run, writer: &mut TableWriter<ConditionalRow>) {
    let (plan, Some(given)) = (run.plan, run.plan.given()) else { return };
    let by_input: Vec<&[Unit]> = run.units.chunks(plan.folds.len()).collect();
    for (position, task_probe) in plan.task_probes().enumerate() {
        // Only probes of classes or tags that read one vector are fitted again.
        if run.units.iter().all(|unit| unit.task_probes[position].conditioned.is_empty()) {
            continue;
        }
        let groups = plan.test_groups(task_probe.task);
        let random = stream(plan.settings.seed, "jackknife", "", 0);
        let jackknife = Jackknife::new(&groups.codes, plan.settings.evaluate.bootstrap, random);
        // The given input is joined with itself, except for a k-sparse probe and in the first releases' units.
        let alone = losses(by_input[given], position, &task_probe.task.space, |results| match &results.tested {
            Some(tested) if results.conditioned.is_empty() => &tested.real,
            _ => &results.conditioned,
        });
        let choices: Vec<usize> =
            (0..plan.folds.len()).map(|fold| plan.chosen_layer(run.units, position, fold)).collect();
        let is_shown = |layer: usize| {
            layer != given && (plan.settings.evaluate.test != TestMode::Selected || choices.contains(&layer))
        };
        for (index, layer) in plan.layers().enumerate().filter(|&(index, _)| is_shown(index)) {
            let together = losses(by_input[index], position, &task_probe.task.space, |results| &results.conditioned);
            let gains: Vec<f64> = alone
                .iter()
                .zip(together)
                .map(|(alone, together)| (alone - together) / std::f64::consts::LN_2)
                .collect();
            let key = (Metric::Accuracy, Prevalence::Natural);
            let mut estimates = Figures::from([(key, jackknife.mean(&gains, Scale::Linear))]);
            if plan.folds.len() > 1 {
                widen_for_folds(&mut estimates);
            }
            let bits = Some(estimates[&key].measurement()).filter(|bits| bits.value.is_finite());
            writer.push(&ConditionalRow {
                task: task_probe.task.name.clone(),
                layer: layer.name.clone(),
                probe: task_probe.probe.name.clone(),
                given: plan.inputs[given].name.clone(),
                bits: bits.map(|bits| bits.value),
                interval: bits.and_then(|bits| bits.interval),
            });
        }
    }
}

/// Each test row's cross-entropy, fold after fold and averaged over the seeds.
fn losses(
    folds: &[Unit],
    position: usize,
    space: &LabelSpace,
    saved: fn(&TaskProbeResults) -> &[SavedPredictions],
) -> Vec<f64> {
    let of_fold = |unit: &Unit| {
        let (seeds, mut means) = (saved(&unit.task_probes[position]), Vec::new());
        for predictions in seeds.iter().map(|&seed| unit.blobs.predictions(seed)) {
            means.resize(predictions.labels.len(), 0.0);
            means
                .iter_mut()
                .zip(predictions.losses_in(space))
                .for_each(|(mean, loss)| *mean += loss / seeds.len() as f64);
        }
        means
    };
    folds.iter().flat_map(of_fold).collect()
}

pub(super) fn layer_transfer(run: &Run, writer: &mut TableWriter<LayerTransferRow>) {
    for (task_probe, _, results, layer) in run.all_results() {
        for (other, figures) in &results.across_layers {
            for (&(metric, _), &value) in figures {
                writer.push(&LayerTransferRow {
                    task: task_probe.task.name.clone(),
                    probe: task_probe.probe.name.clone(),
                    fitted_on: layer.into(),
                    scored_on: run.plan.inputs[*other].name.clone(),
                    metric,
                    value: Some(value),
                });
            }
        }
    }
}
