//! Where a solver reads its rows from.

use kernels::Rows;
#[cfg(feature = "gpu")]
use kernels::gpu::{DeviceMatrix, Gpu};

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

    /// The features of `rows`, in that order.
    fn read(&self, rows: &[usize]) -> Result<Rows, TrainError>;

    /// Writes the same to the single matrix `out` on a GPU. A source that is there already need not upload them.
    #[cfg(feature = "gpu")]
    fn write(&self, gpu: &Gpu, rows: &[usize], out: &DeviceMatrix) -> Result<(), TrainError> {
        upload(self, gpu, rows, out)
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

    fn read(&self, rows: &[usize]) -> Result<Rows, TrainError> {
        (**self).read(rows)
    }

    #[cfg(feature = "gpu")]
    fn write(&self, gpu: &Gpu, rows: &[usize], out: &DeviceMatrix) -> Result<(), TrainError> {
        (**self).write(gpu, rows, out)
    }
}
