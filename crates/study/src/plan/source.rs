//! An input as the solvers read it: scaled by one fold's training rows.

use data::{Counts, InputError, Layer, Scaling, stream};
use kernels::{Matrix, Rows, Sparse};
use train::{Projection, Source, TrainError};

use super::{Fold, Input, Origin, Plan};

pub(crate) struct Opened<'a> {
    pub source: Box<dyn Source + Send + 'a>,
    /// Only a layer's.
    pub scaling: Option<Scaling>,
}

impl Origin {
    /// `input` is the one that it is the origin of.
    pub fn open<'a>(&'a self, plan: &'a Plan, input: &'a Input, fold: &Fold) -> Result<Opened<'a>, InputError> {
        let data = &plan.settings.data;
        let scaled = |layer: Layer<'a>| {
            Scaling::fit(&layer, &fold.train, data.standardize).map(|scaling| Scaled { layer, scaling })
        };
        let (source, scaling): (Box<dyn Source + Send>, _) = match self {
            Self::Stored(stored) => {
                let scaled = scaled(stored.open(&plan.rows)?)?;
                let scaling = input.is_layer.then(|| scaled.scaling.clone());
                (Box::new(scaled), scaling)
            }
            Self::Subspace(stored, dimensions) => {
                let mut random = stream(plan.settings.seed, "random subspace", "", 0);
                (Box::new(Projection::subspace(scaled(stored.open(&plan.rows)?)?, *dimensions, &mut random)), None)
            }
            Self::Numbers(values, width) => {
                (Box::new(scaled(Layer::of_values(&data.labels, &input.name, values, *width))?), None)
            }
            Self::Bags(bags) => (Box::new(Counted(bags.count(&fold.train, data.standardize))), None),
        };
        Ok(Opened { source, scaling })
    }
}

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

struct Counted(Counts);

impl Source for Counted {
    fn width(&self) -> usize {
        self.0.centre.len()
    }

    fn total_variance(&self) -> f64 {
        self.0.total_variance
    }

    fn is_sparse(&self) -> bool {
        true
    }

    fn read(&self, rows: &[usize]) -> Result<Rows, TrainError> {
        Ok(Rows::Sparse(Sparse::new(
            rows.iter().map(|&row| self.0.entries[row].clone()).collect(),
            self.0.centre.clone(),
        )))
    }
}
