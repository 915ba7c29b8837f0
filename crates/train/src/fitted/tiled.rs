//! Applying a probe of many classes a tile of rows at a time, so that its logits are never all in memory.

use std::io::Write;
use std::sync::Arc;

use analysis::{LabelSpace, Outputs, Predictions, Score};
use memmap2::Mmap;
use rayon::prelude::*;

use crate::neighbours::Ballot;
use crate::{Labelled, Source, TrainError, Workspace, predict};

/// A tile has about this many logits, and at least this many rows.
const TILE_LOGITS: usize = 1 << 19;
const LEAST_TILE_ROWS: usize = 128;
const MOST_STACKED_LOGITS: usize = 4 * TILE_LOGITS;
/// The logits of fewer classes are small beside the rest of a row, and their probes gain from a stack.
const LEAST_CLASSES: usize = 32;

/// The most outputs that one probe has in memory, when it is applied to up to `rows` rows.
pub fn most_outputs_held(space: &LabelSpace, rows: usize) -> usize {
    let at_once = rows_at_once(space, rows) * space.outputs();
    at_once.max(MOST_STACKED_LOGITS.min(rows * space.outputs()))
}

/// The rows of a tile, or all `rows` for a probe that is not applied by tiles.
pub(super) fn rows_at_once(space: &LabelSpace, rows: usize) -> usize {
    match *space {
        LabelSpace::Classes { count, .. } if count >= LEAST_CLASSES && rows * count > MOST_STACKED_LOGITS => {
            (TILE_LOGITS / count).max(LEAST_TILE_ROWS).min(rows)
        }
        _ => rows,
    }
}

/// One probe, and the rows that it is applied to.
#[derive(Clone, Copy)]
pub(super) struct Tiles<'a> {
    pub workspace: Workspace<'a>,
    pub source: &'a dyn Source,
    pub rows: &'a [usize],
    pub labelled: Labelled<'a>,
    /// A k-NN probe's votes on those rows, so that no tile is searched again.
    pub ballot: Option<Ballot<'a>>,
}

/// How a probe of classes does on the rows that have a label.
pub(super) struct Losses {
    pub of_rows: Vec<f64>,
    pub accuracy: f64,
}

impl Tiles<'_> {
    /// The losses on all rows. They are `None` without labels, or if a logit is not finite.
    pub fn losses(self) -> Result<Option<Losses>, TrainError> {
        let mut of_rows = Vec::new();
        let mut hits = 0;
        let mut is_finite = true;
        let judge =
            |tile: Predictions| (tile.labels.is_empty() || tile.is_usable()).then(|| Vec::from_iter(tile.judged()));
        self.visit(judge, |judged| {
            is_finite &= judged.is_some();
            for (is_right, loss) in judged.into_iter().flatten() {
                hits += usize::from(is_right);
                of_rows.push(loss);
            }
            Ok(())
        })?;
        let accuracy = hits as f64 / of_rows.len() as f64;
        Ok((is_finite && !of_rows.is_empty()).then_some(Losses { of_rows, accuracy }))
    }

    /// The score that those losses give.
    pub fn score(self) -> Result<Option<Score>, TrainError> {
        Ok(self.losses()?.map(|Losses { of_rows, accuracy }| Score {
            loss: of_rows.iter().sum::<f64>() / of_rows.len() as f64,
            primary: Some(accuracy),
        }))
    }

    /// The predictions on all rows, with their logits in a nameless file that vanishes with them.
    pub fn predictions(self) -> Result<Predictions, TrainError> {
        let bytes = size_of::<f32>() * self.rows.len() * self.labelled.space.outputs();
        let no_room = |cause| TrainError::Scratch { bytes, cause };
        let mut file = tempfile::tempfile_in(self.workspace.scratch).map_err(no_room)?;
        let mut labels = Vec::new();
        let write = |tile: Predictions| {
            labels.extend(&tile.labels);
            tile.outputs.slices().try_for_each(|logits| file.write_all(bytemuck::cast_slice(logits))).map_err(no_room)
        };
        self.visit(|tile| tile, write)?;
        // SAFETY: the file has no name, so nothing else can change it.
        let logits = MappedLogits(unsafe { Mmap::map(&file) }.map_err(no_room)?);
        Ok(Predictions { labels, outputs: Outputs::of_parts(vec![Arc::new(logits)]) })
    }

    /// Gives `take` what `reduce` makes of each tile, in their order.
    fn visit<T: Send>(
        self,
        reduce: impl Fn(Predictions) -> T + Sync,
        mut take: impl FnMut(T) -> Result<(), TrainError>,
    ) -> Result<(), TrainError> {
        let Self { workspace, source, rows, labelled: Labelled { probe, labels, space }, ballot } = self;
        let tile_rows = rows_at_once(space, rows.len());
        let weights: usize = probe.layers.iter().map(|layer| layer.weight.values().len()).sum();
        let weights = if ballot.is_some() { 0 } else { weights };
        let tile_values = tile_rows * (space.outputs() + source.width()) + weights;
        let at_once = (workspace.buffer_len(6) / tile_values).clamp(1, rayon::current_num_threads());
        let of_tile = |&first: &usize| {
            let places = first..rows.len().min(first + tile_rows);
            let rows = &rows[places.clone()];
            let finish = |_, outputs| reduce(Predictions::new(space, rows.iter().map(|&row| labels[row]), outputs));
            match ballot {
                Some(ballot) => Ok(vec![finish(0, ballot.outputs(places))]),
                None => predict(workspace, source, rows, &[probe], finish),
            }
        };
        for firsts in Vec::from_iter((0..rows.len()).step_by(tile_rows)).chunks(at_once) {
            for tile in firsts.par_iter().map(of_tile).collect::<Vec<_>>() {
                tile?.into_iter().try_for_each(&mut take)?;
            }
        }
        Ok(())
    }
}

struct MappedLogits(Mmap);

impl AsRef<[f32]> for MappedLogits {
    fn as_ref(&self) -> &[f32] {
        bytemuck::cast_slice(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use kernels::{Backend, Device, Matrix, Rows};

    use super::*;
    use crate::{Dense, Probe, predictions, scores};

    const CLASSES: usize = 300;
    const ROWS: usize = 7100;

    struct Wavy;

    impl Source for Wavy {
        fn width(&self) -> usize {
            3
        }

        fn total_variance(&self) -> f64 {
            1.5
        }

        fn read(&self, rows: &[usize]) -> Result<Rows, TrainError> {
            Ok(Rows::Dense(Matrix::from_fn(rows.len(), 3, |row, column| ((rows[row] * (column + 1)) as f32).sin())))
        }
    }

    #[test]
    fn tiles_give_the_predictions_and_the_score_of_the_whole_in_any_room() {
        let space = &LabelSpace::Classes { count: CLASSES, balance: false };
        let tile_rows = rows_at_once(space, ROWS);
        assert!(4 * tile_rows < ROWS);
        // The second tile has no label at all.
        let label = |row: usize| (row / tile_rows != 1 && !row.is_multiple_of(7)).then_some((row % CLASSES) as u32);
        let labels = &Vec::from_iter((0..ROWS).map(label));
        let linear = |bias: f32| {
            let weight = Matrix::from_fn(CLASSES, 3, |class, feature| ((3 * class + feature) as f32).cos());
            Probe::linear(Dense { weight, bias: vec![bias; CLASSES] })
        };
        let [sound, diverged] = [0.5, f32::NAN].map(linear);
        let probes = [&sound, &diverged].map(|probe| Labelled { probe, labels, space });
        let rows = Vec::from_iter(0..ROWS);
        let device = Device::open(Backend::Cpu, None).unwrap();
        let ample = Workspace { scratch: &std::env::temp_dir(), ..Workspace::ample(&device) };
        let whole = |_, outputs| Predictions::new(space, labels.iter().copied(), outputs);
        let whole = predict(ample, &Wavy, &rows, &[&sound], whole).unwrap().remove(0);
        let expected = whole.score(space).unwrap();

        let losses = [ample, Workspace { stack_bytes: 0, ..ample }].map(|workspace| {
            let tiled = predictions(workspace, &Wavy, &rows, &probes[..1], |_, tiled| tiled).unwrap().remove(0);
            assert!(tiled.labels == whole.labels && tiled.outputs.to_vec() == whole.outputs.to_vec());
            let [Some(score), None] = scores(workspace, &Wavy, &rows, &probes).unwrap()[..] else { panic!() };
            assert_eq!(score.primary, expected.primary);
            score.loss
        });
        assert!(losses[0] == losses[1] && (losses[0] / expected.loss - 1.0).abs() < 1e-12);
    }
}
