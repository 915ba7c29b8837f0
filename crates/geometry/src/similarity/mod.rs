//! How alike two layers of the same rows are. Every measure works on the smaller of rows² and width².

mod alignment;
mod cka;
mod rsa;

use kernels::{Device, Matrix};
use serde::Deserialize;

use crate::MethodError;

/// A measure of similarity. `docs/geometry.md` gives each one's invariances.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the manual defines each once")]
pub enum Measure {
    Cka,
    CkaUnbiased,
    Cca,
    Procrustes,
    Rsa,
}

impl Measure {
    /// Every one.
    pub const ALL: [Self; 5] = [Self::Cka, Self::CkaUnbiased, Self::Cca, Self::Procrustes, Self::Rsa];

    /// Its name in results.
    pub fn name(self) -> &'static str {
        ["cka", "cka_unbiased", "cca", "procrustes", "rsa"][self as usize]
    }
}

/// A value and what to know about it, or no value and the reason.
#[derive(Clone, Debug)]
pub struct Likeness {
    /// `None` if it is undefined.
    pub value: Option<f64>,
    /// Often empty.
    pub note: String,
}

impl Likeness {
    fn of(value: f64, otherwise: &str) -> Self {
        Self { value: value.is_finite().then_some(value), note: if value.is_finite() { "" } else { otherwise }.into() }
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
    fn rows(&self) -> usize {
        self.layers[0].shape()[0]
    }

    /// For each pair, each of `measures`.
    pub fn measure(&self, measures: &[Measure]) -> Result<Vec<Vec<Likeness>>, MethodError> {
        let wants = |some: &[Measure]| self.rows() > 1 && some.iter().any(|measure| measures.contains(measure));
        let kernels = wants(&[Measure::Cka, Measure::CkaUnbiased]).then(|| cka::measure(self)).transpose()?;
        let aligned = wants(&[Measure::Cca, Measure::Procrustes])
            .then(|| alignment::measure(self, wants(&[Measure::Cca])))
            .transpose()?;
        let ranked = wants(&[Measure::Rsa]).then(|| rsa::measure(self));
        let is_constant: Vec<bool> =
            self.layers.iter().map(|layer| layer.values().iter().all(|&value| value == 0.0)).collect();

        let of_pair = |(place, &(a, b)): (usize, &(usize, usize))| {
            let found = |measure: &Measure| match measure {
                _ if is_constant[a] || is_constant[b] => None,
                Measure::Cka | Measure::CkaUnbiased => Some(kernels.as_ref()?[place][*measure as usize].clone()),
                Measure::Cca | Measure::Procrustes => Some(aligned.as_ref()?[place][*measure as usize - 2].clone()),
                Measure::Rsa => Some(ranked.as_ref()?[place].clone()),
            };
            let reason = if self.rows() > 1 { "a layer is constant" } else { "there is only one row" };
            measures.iter().map(|measure| found(measure).unwrap_or_else(|| Likeness::of(f64::NAN, reason))).collect()
        };
        Ok(self.pairs.iter().enumerate().map(of_pair).collect())
    }

    /// `finish(b, a, columns[b] · columns[a]ᵀ)` for each of the `(a, b)` in `pairs`, several at a time on the host.
    fn crossed<T: Send>(
        &self,
        columns: &[Matrix],
        pairs: &[(usize, usize)],
        finish: impl Fn(usize, usize, Matrix) -> T + Sync,
    ) -> Result<Vec<T>, MethodError> {
        use rayon::prelude::*;
        let mut results = Vec::new();
        for alike in pairs.chunk_by(|one, next| one.0 == next.0) {
            let factor = self.device.factor(&columns[alike[0].0])?;
            for pairs in alike.chunks(rayon::current_num_threads()) {
                self.device.stop.check()?;
                let products = pairs.iter().map(|&(_, b)| factor.apply(&columns[b])).collect::<Result<Vec<_>, _>>()?;
                results.par_extend(products.into_par_iter().zip(pairs).map(|(product, &(a, b))| finish(b, a, product)));
            }
        }
        Ok(results)
    }
}
