//! A layer as the solvers read it.

use data::{Layer, Scaling};
use kernels::{Matrix, Rows, Sparse};
use train::{Source, TrainError};

/// A layer, read through a scaling.
pub(crate) struct Scaled<'a> {
    pub layer: Layer<'a>,
    pub scaling: Scaling,
}

impl Source for Scaled<'_> {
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
        if self.is_sparse() {
            let entries = self.scaling.entries(&self.layer, rows).map_err(|cause| TrainError::Source(cause.into()))?;
            return Ok(Rows::Sparse(Sparse::new(entries, self.scaling.centres())));
        }
        let values = self.scaling.apply(&self.layer, rows).map_err(|cause| TrainError::Source(cause.into()))?;
        Ok(Rows::Dense(Matrix::new(rows.len(), self.width(), values)))
    }
}
