//! `weights.safetensors`

use std::collections::HashMap;
use std::io;
use std::path::Path;

use results::files::{
    deviations_name, rows_number_name, scaling_name, stream_threshold_names, threshold_names, training_rows_prefix,
};
use safetensors::Dtype;
use safetensors::tensor::TensorView;

use super::Run;
use crate::settings::Kind;

/// Writes a tensor at a time, straight from the units' files.
pub(super) fn write(path: &Path, run: &Run) -> io::Result<()> {
    let mut tensors = Vec::new();
    for (unit, scaling) in run.units.iter().filter_map(|unit| Some((unit, unit.scaling?))) {
        for (name, blob) in ["mean", "scale"].into_iter().zip(scaling) {
            tensors.push((
                scaling_name(&run.plan.inputs[unit.input].name, name, unit.fold),
                vec![blob.len],
                unit.blobs.bytes(blob),
            ));
        }
    }
    let mut scalars = thresholds(run);
    // The number of each set of training rows, by where it lies.
    let mut training_rows = HashMap::new();
    for (task_probe, unit, results, _) in run.all_results() {
        if let Some(blob) = results.deviations {
            let id = run.plan.fit_id(task_probe, unit, 0, [results.chosen(), 0]);
            tensors.push((deviations_name(&id), vec![blob.len], unit.blobs.bytes(blob)));
        }
        for (set, set_fits) in results.sets.iter().enumerate() {
            let outcomes = set_fits.outcomes.iter().enumerate().flat_map(|(setting, seeds)| {
                seeds.iter().enumerate().map(move |(seed, outcome)| (setting, seed, outcome))
            });
            for (setting, seed, outcome) in outcomes.filter(|(.., outcome)| !outcome.saved.is_empty()) {
                let id = run.plan.fit_id(task_probe, unit, set, [setting, seed]);
                let prefixes = task_probe.grid.settings[setting].architecture.prefixes();
                for (depth, (prefix, &[weight, bias])) in prefixes.iter().zip(&outcome.saved).enumerate() {
                    let mut prefix = format!("{id}.{prefix}");
                    if depth == 0 && task_probe.probe.kind == Kind::Knn {
                        let next = training_rows.len();
                        let number = *training_rows.entry(unit.blobs.bytes(weight).as_ptr()).or_insert(next);
                        scalars.push((rows_number_name(&id), (number as f32).to_le_bytes()));
                        if number < next {
                            continue;
                        }
                        prefix = training_rows_prefix(number);
                    }
                    tensors.push((
                        format!("{prefix}weight"),
                        vec![bias.len, weight.len / bias.len],
                        unit.blobs.bytes(weight),
                    ));
                    tensors.push((format!("{prefix}bias"), vec![bias.len], unit.blobs.bytes(bias)));
                }
            }
        }
    }
    save_tensors(
        path,
        tensors.into_iter().chain(scalars.iter().map(|(name, bytes)| (name.clone(), vec![1], &bytes[..]))),
    )
}

/// The name and the bytes of each threshold, and of each rate that one holds.
fn thresholds(run: &Run) -> Vec<(String, [u8; 4])> {
    let mut found = Vec::new();
    let mut add = |[threshold_name, rate_name]: [String; 2], logit: Option<f32>, rate: Option<f32>| {
        found.extend(logit.map(|logit| (threshold_name, logit.to_le_bytes())));
        found.extend(logit.and(rate).map(|rate| (rate_name, rate.to_le_bytes())));
    };
    for (task_probe, unit, results, _) in run.all_results() {
        let Some(thresholds) = &results.thresholds else { continue };
        for (seed, &logit) in thresholds.seeds.iter().enumerate() {
            let id = run.plan.fit_id(task_probe, unit, 0, [results.chosen(), seed]);
            add(threshold_names(&id), logit, thresholds.rate);
            if let Some(streams) = &thresholds.of_streams {
                add(stream_threshold_names(&id), streams.seeds[seed], Some(streams.rate));
            }
        }
    }
    found
}

/// Each tensor has its name, its shape and the bytes of its `f32` values.
pub(super) fn save_tensors<'a>(
    path: &Path,
    tensors: impl Iterator<Item = (String, Vec<usize>, &'a [u8])>,
) -> io::Result<()> {
    let views = tensors.map(|(name, shape, bytes)| Ok((name, TensorView::new(Dtype::F32, shape, bytes)?)));
    views
        .collect::<Result<Vec<_>, _>>()
        .and_then(|views| safetensors::serialize_to_file(views, None, path))
        .map_err(io::Error::other)
}
