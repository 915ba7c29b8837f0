//! Where a solver reads its rows from.

use std::ops::Range;

#[cfg(feature = "gpu")]
use kernels::gpu::{DeviceMatrix, Gpu};
use kernels::{Matrix, Rows};

use crate::TrainError;

/// Features that can be read a few rows at a time.
pub trait Source: Sync {
    /// The number of features.
    fn width(&self) -> usize;

    /// The sum of their variances, which sets the scale of random weights.
    fn total_variance(&self) -> f64;

    /// Whether it gives [`Rows::Sparse`].
    fn is_sparse(&self) -> bool {
        false
    }

    /// The tokens that its rows are pooled from, if it has them.
    fn tokens(&self) -> Option<Tokens<'_>> {
        None
    }

    /// The features of `rows`, in that order.
    fn read(&self, rows: &[usize]) -> Result<Rows, TrainError>;

    /// The same rows at length 1. A layer gives them as they were before it was centred and scaled.
    fn directions(&self, rows: &[usize]) -> Result<Matrix, TrainError> {
        self.read(rows).map(super::directions::of_rows)
    }

    /// Writes what [`Self::read`] gives to the single matrix `out` on a GPU. A source that is there already need not upload them.
    #[cfg(feature = "gpu")]
    fn write(&self, gpu: &Gpu, rows: &[usize], out: &DeviceMatrix) -> Result<(), TrainError> {
        upload(self, gpu, rows, out)
    }
}

/// A source's rows as sequences.
#[derive(Clone, Copy)]
pub struct Tokens<'a> {
    /// A row for each token.
    pub source: &'a dyn Source,
    /// The tokens of each sequence, of which there is at least one. `None` makes each token a sequence.
    pub spans: Option<&'a [Range<usize>]>,
}

impl<'a> Tokens<'a> {
    /// Returns the tokens of `source`. Without any, as in most baselines, each row is a sequence of one token.
    pub fn of(source: &'a dyn Source) -> Self {
        source.tokens().unwrap_or(Self { source, spans: None })
    }

    /// The tokens of one sequence.
    pub fn span(self, sequence: usize) -> Range<usize> {
        self.spans.map_or(sequence..sequence + 1, |spans| spans[sequence].clone())
    }

    /// The tokens of `sequences`, one after another.
    pub(crate) fn rows(self, sequences: &[usize]) -> Vec<usize> {
        sequences.iter().flat_map(|&sequence| self.span(sequence)).collect()
    }

    /// 0, and then where each of `sequences` ends among those.
    pub(crate) fn offsets(self, sequences: &[usize]) -> Vec<usize> {
        let mut offsets = vec![0];
        for (place, &sequence) in sequences.iter().enumerate() {
            offsets.push(offsets[place] + self.span(sequence).len());
        }
        offsets
    }
}

/// Reads `rows` on the host, and writes them to `out`.
#[cfg(feature = "gpu")]
pub(crate) fn upload(
    source: &(impl Source + ?Sized),
    gpu: &Gpu,
    rows: &[usize],
    out: &DeviceMatrix,
) -> Result<(), TrainError> {
    let tile_rows = gpu.tile_rows(source.width());
    for (index, tile) in rows.chunks(tile_rows).enumerate() {
        let values = gpu.upload_matrix(&source.read(tile)?.dense()?)?;
        gpu.copy(&values, &out.rows(index * tile_rows..index * tile_rows + tile.len()));
    }
    Ok(())
}

impl<S: std::ops::Deref<Target: Source> + Sync> Source for S {
    fn width(&self) -> usize {
        (**self).width()
    }

    fn total_variance(&self) -> f64 {
        (**self).total_variance()
    }

    fn is_sparse(&self) -> bool {
        (**self).is_sparse()
    }

    fn tokens(&self) -> Option<Tokens<'_>> {
        (**self).tokens()
    }

    fn read(&self, rows: &[usize]) -> Result<Rows, TrainError> {
        (**self).read(rows)
    }

    fn directions(&self, rows: &[usize]) -> Result<Matrix, TrainError> {
        (**self).directions(rows)
    }

    #[cfg(feature = "gpu")]
    fn write(&self, gpu: &Gpu, rows: &[usize], out: &DeviceMatrix) -> Result<(), TrainError> {
        (**self).write(gpu, rows, out)
    }
}
