//! A layer as the solvers read it.

use data::{Layer, Scaling};
use kernels::{Matrix, Rows};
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

    fn read(&self, rows: &[usize]) -> Result<Rows, TrainError> {
        let values = self.scaling.apply(&self.layer, rows).map_err(|cause| TrainError::Source(cause.into()))?;
        Ok(Rows::Dense(Matrix::new(rows.len(), self.width(), values)))
    }
}
