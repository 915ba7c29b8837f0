//! The predictions and scores of labelled probes as the host finds them, in a stack or by tiles.

use analysis::{Predictions, Score};

use crate::fitted::tiled::{Tiles, rows_at_once};
use crate::{Labelled, Probe, Source, TrainError, Workspace, predict};

/// `finish(probe, predictions)` for each of `probes`, on those of `rows` that it has a label for.
///
/// The logits of many classes on many rows lie in a scratch file.
pub fn predictions<T: Send>(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    probes: &[Labelled],
    finish: impl Fn(usize, Predictions) -> T + Sync,
) -> Result<Vec<T>, TrainError> {
    stacked_or_tiled(workspace, source, rows, probes, &finish, |index, tiles| Ok(finish(index, tiles.predictions()?)))
}

/// Each probe's score on `rows`, from all of its outputs.
pub(crate) fn from_outputs(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    probes: &[Labelled],
) -> Result<Vec<Option<Score>>, TrainError> {
    let score = |index: usize, predictions: Predictions| predictions.score(probes[index].space);
    stacked_or_tiled(workspace, source, rows, probes, score, |_, tiles| tiles.score())
}

/// What `of_whole` makes of each probe whose outputs are few enough for a stack, and `of_tiles` of each other one.
fn stacked_or_tiled<T: Send>(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    probes: &[Labelled],
    of_whole: impl Fn(usize, Predictions) -> T + Sync,
    of_tiles: impl Fn(usize, Tiles) -> Result<T, TrainError>,
) -> Result<Vec<T>, TrainError> {
    let is_stacked = |index: usize| rows_at_once(probes[index].space, rows.len()) == rows.len();
    let stacked: Vec<usize> = (0..probes.len()).filter(|&index| is_stacked(index)).collect();
    let finish = |place: usize, outputs| {
        let Labelled { labels, space, .. } = probes[stacked[place]];
        of_whole(stacked[place], Predictions::new(space, rows.iter().map(|&row| labels[row]), outputs))
    };
    let stack: Vec<&Probe> = stacked.iter().map(|&index| probes[index].probe).collect();
    let mut found = predict(workspace, source, rows, &stack, finish)?.into_iter();
    let of_probe = |(index, &labelled): (usize, &Labelled)| match is_stacked(index) {
        true => Ok(found.next().expect("every stacked probe has been applied")),
        false => of_tiles(index, Tiles { workspace, source, rows, labelled }),
    };
    probes.iter().enumerate().map(of_probe).collect()
}
