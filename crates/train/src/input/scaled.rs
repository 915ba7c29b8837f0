//! A layer as the solvers read it.

#[cfg(feature = "gpu")]
use kernels::gpu::{DeviceMatrix, Gpu, Standardizer, Stored};
use kernels::{Matrix, Rows, Sparse};

use crate::{RawRows, Scaling, Source, TrainError};

/// A layer, read through a scaling.
pub struct Scaled<R> {
    /// The values as they were given.
    pub layer: R,
    /// What is done to them as they are read.
    pub scaling: Scaling,
}

impl<R: RawRows> Source for Scaled<R> {
    fn width(&self) -> usize {
        self.layer.width()
    }

    fn total_variance(&self) -> f64 {
        self.scaling.total_variance
    }

    fn is_sparse(&self) -> bool {
        self.layer.is_sparse()
    }

    fn read(&self, rows: &[usize]) -> Result<Rows, TrainError> {
        let failed = |cause: R::Error| TrainError::Source(cause.into());
        if self.is_sparse() {
            let entries = self.scaling.entries(&self.layer, rows).map_err(failed)?;
            return Ok(Rows::Sparse(Sparse::new(entries, self.scaling.centres())));
        }
        let values = self.scaling.apply(&self.layer, rows).map_err(failed)?;
        Ok(Rows::Dense(Matrix::new(rows.len(), self.width(), values)))
    }

    fn directions(&self, rows: &[usize]) -> Result<Matrix, TrainError> {
        super::directions::of_layer(&self.layer, rows).map_err(|cause| TrainError::Source(cause.into()))
    }
}

/// A dense layer that a GPU keeps.
#[cfg(feature = "gpu")]
pub struct Resident<R> {
    /// The host reads the same rows for its rechecks, and for the probes that it fits itself.
    pub scaled: Scaled<R>,
    /// The rows on the GPU.
    pub stored: Stored,
    /// What makes those the scaled rows.
    pub standardizer: Standardizer,
}

#[cfg(feature = "gpu")]
impl<R: RawRows> Source for Resident<R> {
    fn width(&self) -> usize {
        self.scaled.width()
    }

    fn total_variance(&self) -> f64 {
        self.scaled.total_variance()
    }

    fn read(&self, rows: &[usize]) -> Result<Rows, TrainError> {
        self.scaled.read(rows)
    }

    fn directions(&self, rows: &[usize]) -> Result<Matrix, TrainError> {
        self.scaled.directions(rows)
    }

    fn write(&self, _: &Gpu, rows: &[usize], out: &DeviceMatrix) -> Result<(), TrainError> {
        Ok(self.stored.write(rows, &self.standardizer, out)?)
    }
}
