//! An input as the solvers read it: scaled by one fold's training rows.

use data::{Counts, Layer, stream};
use kernels::{Device, Rows, Sparse};
use train::{Projection, Scaling, Source, TrainError, WithTokens};

use super::{Fold, Input, Origin, Plan, RawLayer, Scaled, ScaledTokens, Stored, Treatment};
use crate::Error;

pub(crate) struct Opened<'a> {
    pub source: Box<dyn Source + Send + 'a>,
    /// A baseline has none.
    pub scaling: Option<Scaling>,
    /// The layer's tokens have this scaling, if a probe reads them.
    pub token_scaling: Option<Scaling>,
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
            let treatment = match self {
                Self::Numbers(..) => Treatment::of_columns(data, false),
                _ => Treatment::of_activations(data, layer.is_sparse()),
            };
            #[cfg(feature = "gpu")]
            if let Some(gpu) = device.gpu().filter(|_| !layer.is_sparse()) {
                return super::resident::open(&gpu, RawLayer(layer), plan.rows.len(), &fold.train, treatment);
            }
            debug_assert!(layer.is_sparse() || !device.is_gpu());
            let layer = RawLayer(layer);
            let scaling = treatment.fit(&layer, &fold.train)?;
            Ok((Box::new(Scaled { layer, scaling: scaling.clone() }), scaling))
        };
        let subspace_stream = || stream(plan.settings.seed, "random subspace", "", 0);
        let (source, scaling): (Box<dyn Source + Send>, _) = match self {
            Self::Stored(stored) => {
                let (source, scaling) = scaled(stored.open(&plan.rows)?)?;
                (source, input.is_layer.then_some(scaling))
            }
            Self::Subspace(stored, dimensions) => (
                Box::new(Projection::subspace(
                    scaled(stored.open(&plan.rows)?)?.0,
                    *dimensions,
                    &mut subspace_stream(),
                )),
                None,
            ),
            Self::Numbers(values, width) => {
                (Box::new(Numbers(scaled(Layer::of_values(&data.labels, &input.name, values, *width))?.0)), None)
            }
            Self::Bags(bags) => (Box::new(Counted(bags.count(&fold.train, data.standardizes(true)))), None),
        };
        let (Self::Stored(Stored { sequences: Some(sequences), .. })
        | Self::Subspace(Stored { sequences: Some(sequences), .. }, _)) = self
        else {
            return Ok(Opened { source, scaling, token_scaling: None });
        };
        let mut tokens = ScaledTokens::open(sequences, &plan.rows)?;
        let treatment = Treatment::of_activations(data, sequences.tokens.is_sparse());
        tokens.scaled.scaling = treatment.fit(&tokens.scaled.layer, &tokens.of_rows(&fold.train))?;
        let token_scaling = Some(tokens.scaled.scaling.clone());
        let source: Box<dyn Source + Send> = match self {
            Self::Subspace(_, dimensions) => {
                let projected = Projection::subspace(tokens.scaled, *dimensions, &mut subspace_stream());
                Box::new(WithTokens { pooled: source, tokens: projected, spans: tokens.spans })
            }
            _ => Box::new(tokens.beside(source)),
        };
        Ok(Opened { source, scaling, token_scaling })
    }
}

/// A table's numbers have no common unit, so a k-NN probe too reads them scaled.
struct Numbers<'a>(Box<dyn Source + Send + 'a>);

impl Source for Numbers<'_> {
    fn width(&self) -> usize {
        self.0.width()
    }

    fn total_variance(&self) -> f64 {
        self.0.total_variance()
    }

    fn read(&self, rows: &[usize]) -> Result<Rows, TrainError> {
        self.0.read(rows)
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
