//! From the scores of words to the metrics of a tree probe. Each is one sum over words divided by another.

use super::WordScore;
use crate::Metric;

/// The scores of some words, averaged over seeds.
pub(crate) struct WordScores(pub(super) Vec<WordScore>);

impl WordScore {
    /// Whether it has an edge or a root to be found.
    pub(super) fn is_sought(self) -> bool {
        self.chance > 0.0
    }

    /// What it adds above and below the line of `metric`.
    pub(super) fn terms(self, metric: Metric) -> [f64; 2] {
        let is_edge = self.span > 0.0;
        let (value, weight) = match metric {
            Metric::Uuas => (self.found, f32::from(is_edge)),
            Metric::RootAccuracy => (self.found, f32::from(self.is_sought() && !is_edge)),
            Metric::ChainUuas => (self.chained, f32::from(is_edge)),
            Metric::Chance => (self.chance, f32::from(self.is_sought())),
            Metric::Spearman => (self.correlation, self.share),
            _ => (0.0, 0.0),
        };
        [f64::from(value) * f64::from(weight), weight.into()]
    }
}

impl WordScores {
    /// Takes the scores of at least one seed, all of the same words.
    pub fn new(mut seeds: impl Iterator<Item = Vec<WordScore>>) -> Self {
        let mut words = seeds.next().unwrap_or_default();
        for (seed, count) in seeds.zip(2u16..) {
            for (mean, word) in words.iter_mut().zip(seed) {
                mean.found += (word.found - mean.found) / f32::from(count);
                mean.correlation += (word.correlation - mean.correlation) / f32::from(count);
            }
        }
        Self(words)
    }

    /// Each sentence's mean absolute error, averaged over sentences.
    pub fn loss(&self) -> f64 {
        let errors: f64 = self.0.iter().map(|word| f64::from(word.error) / f64::from(word.length)).sum();
        errors / self.sentences()
    }

    pub fn sentences(&self) -> f64 {
        self.0.iter().map(|word| f64::from(word.length).recip()).sum::<f64>().round()
    }

    /// What each word adds to the primary score, so that the score is their mean.
    pub fn credit(&self) -> Option<Vec<f64>> {
        let terms = self.terms(self.primary_metric());
        let value = self.value(self.primary_metric())?;
        let mean_weight = terms.iter().map(|[_, weight]| weight).sum::<f64>() / terms.len() as f64;
        Some(terms.iter().map(|[found, weight]| value + (found - value * weight) / mean_weight).collect())
    }

    pub fn primary_metric(&self) -> Metric {
        if self.0.iter().any(|word| word.span > 0.0) { Metric::Uuas } else { Metric::RootAccuracy }
    }

    pub fn terms(&self, metric: Metric) -> Vec<[f64; 2]> {
        self.0.iter().map(|word| word.terms(metric)).collect()
    }

    pub fn value(&self, metric: Metric) -> Option<f64> {
        let terms = self.0.iter().map(|word| word.terms(metric));
        let [sum, weight] = terms.fold([0.0; 2], |[sum, weight], term| [sum + term[0], weight + term[1]]);
        (weight > 0.0).then(|| sum / weight)
    }
}
