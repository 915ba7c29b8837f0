//! A stored layer as the trainer's standardiser reads it.

use data::{InputError, Layer, Normalize};
use train::{RawRows, Scaling};

use crate::settings::Data;

/// A layer with less variance than this in all would need penalties near the weakest that a search reaches, or beyond.
const LEAST_VARIANCE: f64 = 1e-4;

/// A stored layer, read through a scaling.
pub(crate) type Scaled<'a> = train::Scaled<RawLayer<'a>>;

pub(crate) struct RawLayer<'a>(pub Layer<'a>);

impl RawRows for RawLayer<'_> {
    type Error = InputError;

    fn width(&self) -> usize {
        self.0.width()
    }

    fn epsilon(&self) -> f64 {
        self.0.epsilon
    }

    fn is_sparse(&self) -> bool {
        self.0.is_sparse()
    }

    fn read_row(&self, row: usize, out: &mut [f64]) {
        self.0.read_row(row, out);
    }

    fn entries(&self, row: usize) -> Vec<(u32, f64)> {
        self.0.entries(row)
    }

    fn too_extreme(&self, feature: usize) -> InputError {
        self.0.too_extreme(feature)
    }

    fn without_length(&self, row: usize) -> InputError {
        self.0.without_length(row)
    }
}

/// How a study scales one input.
#[derive(Clone, Copy)]
pub(crate) struct Treatment {
    /// Whether each feature is divided by its deviation.
    pub standardize: bool,
    /// Whether each row is divided by its length.
    pub is_unit: bool,
    /// A layer that only the default leaves unscaled may have tiny units. Its features then grow, all alike.
    may_grow: bool,
}

impl Treatment {
    pub fn of_activations(data: &Data, is_sparse: bool) -> Self {
        match data.normalize {
            Some(Normalize::Unit) => Self { standardize: false, is_unit: true, may_grow: false },
            None => Self::of_columns(data, is_sparse),
        }
    }

    /// The treatment without `normalize`, which would leave nothing of a lone column of numbers.
    pub fn of_columns(data: &Data, is_sparse: bool) -> Self {
        Self { standardize: data.standardizes(is_sparse), is_unit: false, may_grow: data.standardize.is_none() }
    }

    /// The scaling by these `rows`.
    pub fn fit(self, layer: &RawLayer, rows: &[usize]) -> Result<Scaling, InputError> {
        if self.is_unit {
            return Scaling::fit_unit(layer, rows);
        }
        let scaling = Scaling::fit(layer, rows, self.standardize)?;
        let is_tiny = self.may_grow && scaling.total_variance < LEAST_VARIANCE;
        Ok(if is_tiny { scaling.with_unit_variance() } else { scaling })
    }
}
