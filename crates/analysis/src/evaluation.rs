//! Every metric of one probe on some rows, averaged over its seeds.

use std::collections::BTreeMap;

use crate::classification::{Bin, Classification};
use crate::lanes::Lanes;
use crate::regression::Regression;
use crate::{LabelSpace, Metric, Predictions, Prevalence};

/// Something for each metric that is defined.
pub type Figures<T> = BTreeMap<(Metric, Prevalence), T>;

/// The weighted mean of each figure that is defined in all of the parts that have a weight.
pub fn pooled<'a>(parts: impl Iterator<Item = (&'a Figures<f64>, usize)>) -> Figures<f64> {
    let parts: Vec<_> = parts.filter(|&(_, weight)| weight > 0).collect();
    let total: usize = parts.iter().map(|(_, weight)| weight).sum();
    let mean = |key| {
        parts
            .iter()
            .map(|&(figures, weight)| Some(figures.get(key)? * (weight as f64 / total as f64)))
            .sum::<Option<f64>>()
    };
    parts.iter().take(1).flat_map(|(first, _)| first.keys()).filter_map(|key| Some((*key, mean(key)?))).collect()
}

/// Predictions, sorted and summarised so that they can be measured under many weightings.
pub struct Evaluation {
    metrics: &'static [Metric],
    rows: usize,
    seeds: Seeds,
}

enum Seeds {
    Classes(Vec<Classification>),
    Values(Vec<Regression>),
}

impl Evaluation {
    /// Takes the predictions of at least one seed, all on the same rows. `None` if any is not usable.
    pub fn new(space: &LabelSpace, seeds: &[Predictions]) -> Option<Self> {
        let each = seeds.iter().all(Predictions::is_usable).then(|| seeds.iter())?;
        let (metrics, rows) = (space.metrics(), seeds[0].labels.len());
        let seeds = match space {
            LabelSpace::Classes { count, .. } => {
                Seeds::Classes(each.map(|seed| Classification::new(*count, seed)).collect())
            }
            LabelSpace::Values(values) => Seeds::Values(each.map(|seed| Regression::new(values, seed)).collect()),
        };
        Some(Self { metrics, rows, seeds })
    }

    /// With each row counted once.
    pub fn figures(&self) -> Figures<f64> {
        let measured = self.measure(&vec![Lanes([1.0]); self.rows]);
        measured.into_iter().map(|(key, Lanes([value]))| (key, value)).filter(|(_, value)| value.is_finite()).collect()
    }

    /// One for each output of a regression that has several. Any other task gives none.
    pub fn into_outputs(self) -> Vec<Self> {
        let Self { metrics, rows, seeds: Seeds::Values(seeds) } = self else { return Vec::new() };
        let mut seeds: Vec<_> = seeds.into_iter().map(Regression::into_columns).collect();
        let next_output = || seeds.iter_mut().map(Iterator::next).collect::<Option<Vec<_>>>();
        let outputs = std::iter::from_fn(next_output).map(|seeds| Self { metrics, rows, seeds: Seeds::Values(seeds) });
        Some(outputs.collect::<Vec<_>>()).filter(|outputs| outputs.len() > 1).unwrap_or_default()
    }

    /// The reliability bins behind the calibration error; none for values.
    pub fn bins(&self) -> Vec<Bin> {
        match &self.seeds {
            Seeds::Classes(seeds) => Bin::pooled(seeds.iter()),
            Seeds::Values(_) => Vec::new(),
        }
    }

    /// The row weights that give each class the same total; `None` for values.
    pub(crate) fn balanced_weights(&self) -> Option<Vec<f64>> {
        let Seeds::Classes(seeds) = &self.seeds else { return None };
        Some(seeds[0].balanced(&vec![Lanes([1.0]); self.rows]).into_iter().map(|Lanes([weight])| weight).collect())
    }

    /// Each row's label, if there are two classes.
    pub(crate) fn two_classes(&self) -> Option<&[u32]> {
        let Seeds::Classes(seeds) = &self.seeds else { return None };
        (seeds[0].classes == 2).then_some(&seeds[0].labels)
    }

    pub(crate) fn measure<const N: usize>(&self, weights: &[Lanes<N>]) -> Figures<Lanes<N>> {
        let mut figures = Figures::new();
        let mut add = |prevalence, seeds: Vec<Vec<Lanes<N>>>| {
            for (place, &metric) in self.metrics.iter().enumerate() {
                figures.insert(
                    (metric, prevalence),
                    seeds.iter().map(|seed| seed[place]).sum::<Lanes<N>>() / seeds.len() as f64,
                );
            }
        };
        match &self.seeds {
            Seeds::Classes(seeds) => {
                let balanced = seeds[0].balanced(weights);
                add(Prevalence::Natural, seeds.iter().map(|seed| seed.measure(weights)).collect());
                add(Prevalence::Balanced, seeds.iter().map(|seed| seed.measure(&balanced)).collect());
            }
            Seeds::Values(seeds) => add(Prevalence::Natural, seeds.iter().map(|seed| seed.measure(weights)).collect()),
        }
        figures
    }
}
