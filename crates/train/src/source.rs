//! Where a solver reads its rows from.

use kernels::Rows;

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
}

impl Source for &dyn Source {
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
}
