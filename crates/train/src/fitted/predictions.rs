//! The predictions and scores of labelled probes as the host finds them, in a stack or by tiles.

use analysis::{Predictions, Score};

use crate::fitted::tiled::{Tiles, rows_at_once};
use crate::input::examples::{Examples, Figures};
use crate::{Labelled, Probe, Source, Target, TrainError, Workspace, neighbours, predict, trees};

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
    if trees::are_of_trees(probes) {
        return trees::judge(workspace, source, rows, probes, finish);
    }
    let of_whole = |index: usize, outputs| finish(index, of_outputs(probes[index], rows, outputs));
    stacked_or_tiled(workspace, source, rows, probes, of_whole, |index, tiles| Ok(finish(index, tiles.predictions()?)))
}

/// Each probe's score on `rows`, from all of its outputs.
pub(crate) fn from_outputs(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    probes: &[Labelled],
) -> Result<Vec<Option<Score>>, TrainError> {
    let score = |index: usize, outputs| of_outputs(probes[index], rows, outputs).score(probes[index].space);
    stacked_or_tiled(workspace, source, rows, probes, score, |_, tiles| tiles.score())
}

/// The [`Examples::figures`] of each probe on its examples, all of which have these training `rows`.
pub(crate) fn figures(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    fits: &[(&Probe, &Examples)],
) -> Result<Vec<Figures>, TrainError> {
    let probes = fits.iter().map(|&(probe, examples)| {
        let Target { labels, space, .. } = examples.target;
        Labelled { probe, labels, space }
    });
    let of_whole = |index: usize, outputs| fits[index].1.figures(outputs);
    let of_tiles = |index: usize, tiles: Tiles| {
        let Some(losses) = tiles.losses()? else { return Ok((None, None)) };
        Ok((Some(fits[index].1.weighted_mean(0..rows.len(), &losses.of_rows)), Some(losses.accuracy)))
    };
    stacked_or_tiled(workspace, source, rows, &Vec::from_iter(probes), of_whole, of_tiles)
}

fn of_outputs(Labelled { labels, space, .. }: Labelled, rows: &[usize], outputs: Vec<f32>) -> Predictions {
    Predictions::new(space, rows.iter().map(|&row| labels[row]), outputs)
}

/// What `of_whole` makes of each probe whose outputs are few enough for a stack, and `of_tiles` of each other one.
fn stacked_or_tiled<T: Send>(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    probes: &[Labelled],
    of_whole: impl Fn(usize, Vec<f32>) -> T + Sync,
    of_tiles: impl Fn(usize, Tiles) -> Result<T, TrainError> + Sync,
) -> Result<Vec<T>, TrainError> {
    let is_stacked = |index: usize| rows_at_once(probes[index].space, rows.len()) == rows.len();
    let tiles = |index: usize| Tiles { workspace, source, rows, labelled: probes[index], ballot: None };
    let all = Vec::from_iter(probes.iter().map(|labelled| labelled.probe));
    let polled = neighbours::poll(workspace, source, rows, &all, |index, ballot| match is_stacked(index) {
        true => Ok(of_whole(index, ballot.outputs(0..rows.len()))),
        false => of_tiles(index, Tiles { ballot: Some(ballot), ..tiles(index) }),
    })?;
    let stacked = Vec::from_iter((0..probes.len()).filter(|&index| polled[index].is_none() && is_stacked(index)));
    let finish = |place: usize, outputs| of_whole(stacked[place], outputs);
    let stack: Vec<&Probe> = stacked.iter().map(|&index| probes[index].probe).collect();
    let mut found = predict(workspace, source, rows, &stack, finish)?.into_iter();
    let of_probe = |(index, polled): (usize, Option<T>)| match polled {
        Some(result) => Ok(result),
        None if is_stacked(index) => Ok(found.next().expect("every stacked probe has been applied")),
        None => of_tiles(index, tiles(index)),
    };
    polled.into_iter().enumerate().map(of_probe).collect()
}
