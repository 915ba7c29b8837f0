//! The layers that are compared, and the form of an answer.

use kernels::{Device, Matrix, Precision};
use rayon::prelude::*;

use crate::MethodError;

/// A value and what to know about it, or no value and the reason.
#[derive(Clone, Debug)]
pub struct Likeness {
    /// `None` if it is undefined.
    pub value: Option<f64>,
    /// Often empty.
    pub note: String,
    /// Whether there are too few rows for the layers' widths, which keeping fewer `components` would mend.
    pub is_too_wide: bool,
}

impl Likeness {
    pub(super) fn of(value: f64, otherwise: &str) -> Self {
        let note = if value.is_finite() { "" } else { otherwise }.into();
        Self { value: value.is_finite().then_some(value), note, is_too_wide: false }
    }
}

/// Pairs of layers to compare.
pub struct Comparison<'a> {
    /// Where the products run.
    pub device: &'a Device,
    /// Each `[rows, width]`, centred, and of a size whose squares an `f32` holds.
    pub layers: &'a [Matrix],
    /// Places in `layers`.
    pub pairs: &'a [(usize, usize)],
    /// The principal components that CCA keeps, if not all.
    pub components: Option<usize>,
}

impl Comparison<'_> {
    pub(super) fn rows(&self) -> usize {
        self.layers[0].shape()[0]
    }

    /// `finish(b, a, columns[b] · columns[a]ᵀ)` for each of the `(a, b)` in `pairs`, several at a time on the host.
    pub(super) fn crossed<T: Send>(
        &self,
        columns: &[Matrix],
        pairs: &[(usize, usize)],
        precision: Precision,
        finish: impl Fn(usize, usize, Matrix) -> T + Sync,
    ) -> Result<Vec<T>, MethodError> {
        let mut results = Vec::new();
        for alike in pairs.chunk_by(|one, next| one.0 == next.0) {
            let factor = self.device.factor(&columns[alike[0].0], precision)?;
            for pairs in alike.chunks(rayon::current_num_threads()) {
                self.device.stop.check()?;
                let products = pairs.iter().map(|&(_, b)| factor.apply(&columns[b])).collect::<Result<Vec<_>, _>>()?;
                results.par_extend(products.into_par_iter().zip(pairs).map(|(product, &(a, b))| finish(b, a, product)));
            }
        }
        Ok(results)
    }
}
