//! A stored layer as the trainer's standardiser reads it.

use data::{InputError, Layer};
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
}

/// A layer that only the default leaves unscaled may have tiny units. Its features then grow, all alike.
pub(crate) fn within_reach(scaling: Scaling, data: &Data) -> Scaling {
    let is_tiny = data.standardize.is_none() && scaling.total_variance < LEAST_VARIANCE;
    if is_tiny { scaling.with_unit_variance() } else { scaling }
}
