//! Applying probes that each read a few of a layer's features.

use crate::fitted::predict::{OnOutputs, predict_rows};
use crate::input::gathered::Gathered;
use crate::{Probe, Source, TrainError, Workspace};

/// Applies each of `probes` to `rows`. Many are stacked on the features that any of them reads.
pub(crate) fn predict(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    probes: &[&Probe],
    on_outputs: OnOutputs,
) -> Result<(), TrainError> {
    let read_by = |probes: &[&Probe]| {
        let mut features: Vec<u32> = probes
            .iter()
            .flat_map(|probe| probe.features.iter().flat_map(|features| features.iter()))
            .copied()
            .collect();
        features.sort_unstable();
        features.dedup();
        features
    };
    let widest = probes.iter().map(|probe| probe.outputs()).fold(1, usize::max) * read_by(probes).len().max(1);
    let at_once = (workspace.buffer_len(8).min(1 << 22) / widest).max(1);
    for (first, probes) in (0..).step_by(at_once).zip(probes.chunks(at_once)) {
        let gathered = Gathered { source, features: read_by(probes) };
        let place = |feature: u32| gathered.features.partition_point(|&other| other < feature);
        let spread: Vec<Probe> = probes.iter().map(|probe| probe.spread(gathered.features.len(), place)).collect();
        let renumbered = |place, outputs| on_outputs(first + place, outputs);
        predict_rows(workspace, &gathered, rows, &Vec::from_iter(&spread), &renumbered)?;
    }
    Ok(())
}
