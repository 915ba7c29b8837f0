//! An input as the solvers read it: scaled by one fold's training rows.

use data::{Counts, Layer, Scaling, stream};
use kernels::{Device, Rows, Sparse};
use train::{Projection, Source, TrainError};

use super::{Fold, Input, Origin, Plan, Scaled};
use crate::Error;

pub(crate) struct Opened<'a> {
    pub source: Box<dyn Source + Send + 'a>,
    /// A baseline has none.
    pub scaling: Option<Scaling>,
}

impl Origin {
    /// `input` is the one that it is the origin of.
    pub fn open<'a>(
        &'a self,
        plan: &'a Plan,
        input: &'a Input,
        fold: &Fold,
        device: &Device,
    ) -> Result<Opened<'a>, Error> {
        let data = &plan.settings.data;
        let scaled = |layer: Layer<'a>| -> Result<(Box<dyn Source + Send>, Scaling), Error> {
            #[cfg(feature = "gpu")]
            if let Some(gpu) = device.gpu() {
                return super::resident::open(&gpu, layer, plan.rows.len(), &fold.train, data.standardize);
            }
            debug_assert!(!device.is_gpu());
            let scaling = Scaling::fit(&layer, &fold.train, data.standardize)?;
            Ok((Box::new(Scaled { layer, scaling: scaling.clone() }), scaling))
        };
        let (source, scaling): (Box<dyn Source + Send>, _) = match self {
            Self::Stored(stored) => {
                let (source, scaling) = scaled(stored.open(&plan.rows)?)?;
                (source, input.is_layer.then_some(scaling))
            }
            Self::Subspace(stored, dimensions) => {
                let mut random = stream(plan.settings.seed, "random subspace", "", 0);
                (Box::new(Projection::subspace(scaled(stored.open(&plan.rows)?)?.0, *dimensions, &mut random)), None)
            }
            Self::Numbers(values, width) => {
                (scaled(Layer::of_values(&data.labels, &input.name, values, *width))?.0, None)
            }
            Self::Bags(bags) => (Box::new(Counted(bags.count(&fold.train, data.standardize))), None),
        };
        Ok(Opened { source, scaling })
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
