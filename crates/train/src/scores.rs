//! The loss and the primary score of fitted probes, where nothing else of their outputs is wanted.

use analysis::{LabelSpace, Predictions, Score};

use crate::{Probe, Source, TrainError, Workspace, predict};

/// A probe, and what it is held to.
#[derive(Clone, Copy)]
pub struct Labelled<'a> {
    /// The probe.
    pub probe: &'a Probe,
    /// One for each row of the source.
    pub labels: &'a [Option<u32>],
    /// What the labels stand for.
    pub space: &'a LabelSpace,
}

/// Each probe's score on those of `rows` that it has a label for. `None` without any, or if an output is not finite.
pub fn scores(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    probes: &[Labelled],
) -> Result<Vec<Option<Score>>, TrainError> {
    #[cfg(feature = "gpu")]
    if let Some(gpu) = workspace.device.gpu().filter(|_| !source.is_sparse()) {
        return crate::gpu::scores::of_all(workspace, &gpu, source, rows, probes);
    }
    from_outputs(workspace, source, rows, probes)
}

/// The same by the host, from each probe's outputs.
pub(crate) fn from_outputs(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    probes: &[Labelled],
) -> Result<Vec<Option<Score>>, TrainError> {
    predict(workspace, source, rows, &Vec::from_iter(probes.iter().map(|own| own.probe)), |index, outputs| {
        let Labelled { labels, space, .. } = probes[index];
        Predictions::new(space, rows.iter().map(|&row| labels[row]), outputs).score(space)
    })
}
