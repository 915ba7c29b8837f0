//! Subspaces of raw activation space, and the angles between them.

use kernels::algebra::{Mat, Svd};

use crate::MethodError;
use crate::algebra::span;
use crate::error::undefined;

/// At least one orthonormal direction.
#[derive(Clone, Debug)]
pub struct Subspace(pub(crate) Mat);

impl Subspace {
    pub(crate) fn spanning(vectors: &Mat, most: usize) -> Result<Self, MethodError> {
        let basis = span(vectors, most)?;
        if basis.ncols() == 0 {
            Err(undefined("the layer is constant, or does not vary with the labels"))
        } else {
            Ok(Self(basis))
        }
    }

    /// The span of row-major `values`.
    pub fn of_rows(values: &[f32], width: usize) -> Result<Self, MethodError> {
        Self::spanning(
            &Mat::from_fn(width, values.len() / width, |at, row| values[row * width + at].into()),
            usize::MAX,
        )
    }

    /// Its dimensions.
    pub(crate) fn rank(&self) -> usize {
        self.0.ncols()
    }

    /// The width of its layer.
    pub(crate) fn width(&self) -> usize {
        self.0.nrows()
    }

    /// Each of unit length.
    pub fn directions(&self) -> Vec<Vec<f64>> {
        (0..self.rank()).map(|column| self.0.column(column).to_vec()).collect()
    }

    /// The principal angles to a subspace of the same width, in degrees, the smallest first.
    pub fn angles(&self, other: &Self) -> Vec<f64> {
        let (small, large) = if self.rank() <= other.rank() { (&self.0, &other.0) } else { (&other.0, &self.0) };
        let along = large.transposed() * small;
        // Cosines alone lose small angles to rounding, and sines alone lose right ones.
        let [cosines, sines] =
            [&along, &(small - large * &along)].map(|part| Svd::new(part).map_or_else(Vec::new, |svd| svd.values));
        cosines.iter().zip(sines.iter().rev()).map(|(&cosine, &sine)| libm::atan2(sine, cosine).to_degrees()).collect()
    }

    pub(crate) fn mean_angle(&self, other: &Self) -> f64 {
        analysis::mean(&self.angles(other)).unwrap_or(f64::NAN)
    }
}
