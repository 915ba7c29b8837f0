//! How far the training rows spread along each chosen probe's directions, which is the unit of a step along one.

use data::stream;
use rand::seq::IndexedRandom;
use results::store::{BlobBuffer, TaskProbeResults};
use train::{Workspace, predict};

use super::scoring::{Candidate, Scorer, UnitFits};
use crate::Error;

/// So many rows give a deviation to about 1%.
const MAX_ROWS: usize = 4096;
/// Outputs are held for so many rows at a time, since there may be very many classes.
const TILE_ROWS: usize = 256;

/// Measures the first seed of each chosen probe that is linear in a row, if its weights have been kept.
///
/// For an array's outputs, that would cost about as much as fitting them.
pub(super) fn measure(
    scorer: &Scorer,
    fits: &UnitFits,
    all_results: &mut [TaskProbeResults],
    blobs: &mut BlobBuffer,
) -> Result<(), Error> {
    let (mut wanted, mut probes) = (Vec::new(), Vec::new());
    for (position, task_probe) in scorer.plan.task_probes().enumerate() {
        let results = &all_results[position];
        let is_saved = !results.sets[0].outcomes[results.chosen()][0].saved.is_empty();
        if is_saved
            && task_probe.task.array_of.is_none()
            && task_probe.probe.kind.is_linear()
            && !task_probe.probe.kind.reads_tokens()
        {
            wanted.push((position, task_probe.task));
            probes.push(&Candidate::new(task_probe, &fits[position], 0, results.chosen()).seeds[0].probe);
        }
    }
    if probes.is_empty() {
        return Ok(());
    }
    let mut random = stream(scorer.plan.settings.seed, "deviations", "", 0);
    let mut rows: Vec<usize> = scorer.fold.train.sample(&mut random, MAX_ROWS).copied().collect();
    rows.sort_unstable();
    // One small product is not worth sending these rows to a GPU again.
    let workspace = Workspace { device: &scorer.workspace.device.host(), ..scorer.workspace };
    let mut spreads: Vec<Spread> = wanted.iter().map(|(_, task)| Spread::new(task.space.outputs())).collect();
    for tile in rows.chunks(TILE_ROWS) {
        let found = predict(workspace, scorer.source, tile, &probes, |_, outputs| outputs);
        for (place, outputs) in found.map_err(Error::in_layer(scorer.name))?.iter().enumerate() {
            spreads[place].add(outputs, wanted[place].1.has_classes());
        }
    }
    for (&(position, task), spread) in wanted.iter().zip(spreads) {
        let in_units = spread.deviations(rows.len()).enumerate().map(|(output, each)| each * task.space.unit(output));
        all_results[position].deviations = Some(blobs.put(&Vec::from_iter(in_units.map(|each| each as f32))));
    }
    Ok(())
}

/// The sum of each output, and of its square.
struct Spread(Vec<[f64; 2]>);

impl Spread {
    fn new(outputs: usize) -> Self {
        Self(vec![[0.0; 2]; outputs])
    }

    /// What all of a softmax's logits share is left out, since it changes no prediction.
    fn add(&mut self, outputs: &[f32], has_classes: bool) {
        let width = self.0.len();
        for row in outputs.chunks_exact(width) {
            let is_softmax = has_classes && width > 1;
            let shared = if is_softmax { row.iter().copied().map(f64::from).sum::<f64>() / width as f64 } else { 0.0 };
            for ([sum, squares], &output) in self.0.iter_mut().zip(row) {
                let value = f64::from(output) - shared;
                *sum += value;
                *squares += value * value;
            }
        }
    }

    fn deviations(self, rows: usize) -> impl Iterator<Item = f64> {
        let count = rows as f64;
        self.0.into_iter().map(move |[sum, squares]| (squares / count - (sum / count).powi(2)).max(0.0).sqrt())
    }
}
