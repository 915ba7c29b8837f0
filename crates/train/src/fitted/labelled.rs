//! A fitted probe with the labels that it is held to, and its score as the host finds it.

use analysis::{LabelSpace, Predictions, Score};

use crate::{Probe, Source, TrainError, Workspace, predict};

/// A probe, and what it is held to.
#[derive(Clone, Copy)]
pub struct Labelled<'a> {
    /// The probe.
    pub probe: &'a Probe,
    /// Each row of the source has one entry.
    pub labels: &'a [Option<u32>],
    /// What the labels stand for.
    pub space: &'a LabelSpace,
}

/// Each probe's score on `rows`, from all of its outputs.
pub(crate) fn from_outputs(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    probes: &[Labelled],
) -> Result<Vec<Option<Score>>, TrainError> {
    predict(workspace, source, rows, &Vec::from_iter(probes.iter().map(|labelled| labelled.probe)), |index, outputs| {
        let Labelled { labels, space, .. } = probes[index];
        Predictions::new(space, rows.iter().map(|&row| labels[row]), outputs).score(space)
    })
}
