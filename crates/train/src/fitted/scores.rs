//! The loss and the primary score of fitted probes, where nothing else of their outputs is wanted.

use analysis::Score;

use crate::fitted::labelled::Labelled;
use crate::fitted::predictions::from_outputs;
use crate::{Source, TrainError, Workspace, neighbours, trees};

/// Each probe's score on those of `rows` that it has a label for. `None` without any, or if an output is not finite.
pub fn scores(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    probes: &[Labelled],
) -> Result<Vec<Option<Score>>, TrainError> {
    let all = Vec::from_iter(probes.iter().map(|labelled| labelled.probe));
    let polled =
        neighbours::poll(workspace, source, rows, &all, |index, ballot| Ok(ballot.score(probes[index], rows)))?;
    let others = Vec::from_iter(probes.iter().copied().filter(|labelled| labelled.probe.training_rows().is_none()));
    Ok(neighbours::fill_in(polled, of_weights(workspace, source, rows, &others)?))
}

/// The same for probes that have weights for the features.
fn of_weights(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    probes: &[Labelled],
) -> Result<Vec<Option<Score>>, TrainError> {
    if trees::are_of_trees(probes) {
        return trees::scores(workspace, source, rows, probes);
    }
    #[cfg(feature = "gpu")]
    if let Some(gpu) =
        workspace.device.gpu().filter(|_| !source.is_sparse() && !crate::uses_reference(workspace.device))
    {
        return crate::fast::linear::gpu::scores::of_all(workspace, &gpu, source, rows, probes);
    }
    from_outputs(workspace, source, rows, probes)
}
