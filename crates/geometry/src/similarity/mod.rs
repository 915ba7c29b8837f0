//! How alike two layers of the same rows are. Every measure works on the smaller of rows² and width².

mod alignment;
mod cka;
mod comparison;
mod rsa;

use serde::Deserialize;

use crate::MethodError;
pub use comparison::{Comparison, Likeness};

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

impl Comparison<'_> {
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
}
