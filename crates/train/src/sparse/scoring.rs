//! Applying probes that each read a few of a layer's features.

use crate::gathered::Gathered;
use crate::predict::predict_rows;
use crate::{Probe, Source, TrainError, Workspace};

/// `finish(probe, outputs)` for each of `probes`. Many are stacked on the features that any of them reads.
pub(crate) fn predict<T: Send>(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    probes: &[&Probe],
    finish: impl Fn(usize, Vec<f32>) -> T + Sync,
) -> Result<Vec<T>, TrainError> {
    let read_by = |probes: &[&Probe]| {
        let mut features: Vec<u32> =
            probes.iter().flat_map(|probe| probe.features.iter().flat_map(|own| own.iter())).copied().collect();
        features.sort_unstable();
        features.dedup();
        features
    };
    let widest = probes.iter().map(|probe| probe.outputs()).fold(1, usize::max) * read_by(probes).len().max(1);
    let mut results = Vec::with_capacity(probes.len());
    for probes in probes.chunks((workspace.buffer_len(8).min(1 << 22) / widest).max(1)) {
        let gathered = Gathered { source, features: read_by(probes) };
        let place = |feature: u32| gathered.features.partition_point(|&other| other < feature);
        let spread: Vec<Probe> = probes.iter().map(|probe| probe.spread(gathered.features.len(), place)).collect();
        let (spread, first) = (Vec::from_iter(&spread), results.len());
        results.extend(predict_rows(workspace, &gathered, rows, &spread, |index, outputs| {
            finish(first + index, outputs)
        })?);
    }
    Ok(results)
}
