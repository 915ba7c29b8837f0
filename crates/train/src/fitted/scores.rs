//! The loss and the primary score of fitted probes, where nothing else of their outputs is wanted.

use analysis::Score;

use crate::fitted::labelled::Labelled;
use crate::fitted::predictions::from_outputs;
use crate::{Source, TrainError, Workspace, trees};

/// Each probe's score on those of `rows` that it has a label for. `None` without any, or if an output is not finite.
pub fn scores(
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
