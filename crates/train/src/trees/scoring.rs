//! Scoring probes of trees. Each word is projected once, and the pairs of a sentence last only while it is judged.

use std::ops::Range;

use analysis::{LabelSpace, Predictions, Score, Trees, WordScore};
use probe_core::TreeMeasure;
use rayon::prelude::*;

use crate::{Labelled, Probe, Source, TrainError, Workspace, predict};

/// The words that are projected at a time.
const TILE_WORDS: usize = 2048;

/// Whether these are probes of trees, which never come together with others.
pub(crate) fn are_of_trees(probes: &[Labelled]) -> bool {
    probes.first().is_some_and(|first| matches!(first.space, LabelSpace::Trees(_)))
}

/// As [`crate::scores`].
pub(crate) fn scores(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    probes: &[Labelled],
) -> Result<Vec<Option<Score>>, TrainError> {
    let judging = Judging { workspace, source, rows, with_correlations: false };
    judging.all(probes, |index, predictions| predictions.score(probes[index].space))
}

/// As [`crate::predictions`]. The `rows` are whole sentences, in order, and the outputs are their [`WordScore`]s.
pub(crate) fn judge<T: Send>(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    probes: &[Labelled],
    finish: impl Fn(usize, Predictions) -> T + Sync,
) -> Result<Vec<T>, TrainError> {
    Judging { workspace, source, rows, with_correlations: true }.all(probes, finish)
}

#[derive(Clone, Copy)]
struct Judging<'a> {
    workspace: Workspace<'a>,
    source: &'a dyn Source,
    rows: &'a [usize],
    with_correlations: bool,
}

impl Judging<'_> {
    fn all<T: Send>(
        self,
        probes: &[Labelled],
        finish: impl Fn(usize, Predictions) -> T + Sync,
    ) -> Result<Vec<T>, TrainError> {
        let capacity = self.workspace.buffer_len(6) / (self.rows.len() * WordScore::LEN).max(1);
        let of_one_task = probes.chunk_by(|a, b| std::ptr::eq(a.space, b.space));
        let mut finished = Vec::new();
        for stack in of_one_task.flat_map(|alike| alike.chunks(capacity.max(1))) {
            let first = finished.len();
            let found = self.stack(stack)?.into_par_iter().enumerate();
            finished.par_extend(found.map(|(place, predictions)| finish(first + place, predictions)));
        }
        Ok(finished)
    }

    /// The probes of a `stack` have the same sentences.
    fn stack(self, stack: &[Labelled]) -> Result<Vec<Predictions>, TrainError> {
        let LabelSpace::Trees(trees) = stack[0].space else { return Err(TrainError::without_trees()) };
        let sentences = trees.sentences(self.rows, stack[0].labels);
        let words: usize = sentences.iter().map(Range::len).sum();
        let probes: Vec<&Probe> = stack.iter().map(|labelled| labelled.probe).collect();
        let mut outputs = Vec::from_iter(stack.iter().map(|_| Vec::with_capacity(words * WordScore::LEN)));
        for tile in kernels::runs(Vec::from_iter(0..sentences.len()), TILE_WORDS, |index| sentences[index].len()) {
            let tile = &sentences[tile[0]..][..tile.len()];
            let rows = Vec::from_iter(tile.iter().cloned().flatten());
            let judge = |index: usize, points: Vec<f32>| self.tile(trees, stack[index], tile, &points);
            let judged = predict(self.workspace, self.source, &rows, &probes, judge)?;
            outputs.iter_mut().zip(judged).for_each(|(outputs, more)| outputs.extend(more));
        }
        let predictions = |(labelled, outputs): (&Labelled, Vec<f32>)| {
            let labels = sentences.iter().flat_map(|sentence| &labelled.labels[sentence.clone()]).flatten();
            Predictions { labels: labels.copied().collect(), outputs: outputs.into() }
        };
        Ok(stack.iter().zip(outputs).map(predictions).collect())
    }

    /// The outputs of the words of some `sentences`, given their `[words, rank]` points.
    fn tile(self, trees: &Trees, labelled: Labelled, sentences: &[Range<usize>], mut points: &[f32]) -> Vec<f32> {
        let mut outputs = Vec::new();
        for sentence in sentences {
            let of_sentence = points.split_off(..sentence.len() * labelled.probe.outputs()).unwrap_or_default();
            let tree = trees.tree(sentence.clone(), labelled.labels);
            let words = match labelled.probe.architecture.tree_measure() {
                Some(TreeMeasure::Depths) => tree.judge_depths(of_sentence, self.with_correlations),
                _ => tree.judge_distances(of_sentence, self.with_correlations),
            };
            outputs.extend(words.into_iter().flat_map(WordScore::to_outputs));
        }
        outputs
    }
}
