//! The score of a tree probe by distance and by sentence length.

use std::ops::RangeInclusive;

use super::WordScore;
use crate::{Evaluation, Jackknife, Measurement, Prevalence, widen_for_folds};

/// The least value of each band of a breakdown.
const SPANS: [usize; 8] = [1, 2, 3, 4, 5, 7, 10, 15];
const LENGTHS: [usize; 7] = [2, 5, 10, 15, 20, 30, 50];

/// What the words are sorted into bands by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Breakdown {
    /// How many places lie between a word and its head.
    Distance,
    /// The words of the sentence.
    Length,
}

impl Breakdown {
    /// Both of them.
    pub const ALL: [Self; 2] = [Self::Distance, Self::Length];

    /// The name in results.
    pub fn name(self) -> &'static str {
        ["distance", "length"][self as usize]
    }
}

/// The share of edges or of roots that were found, among those of some distances or sentence lengths.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the fields that have no comment are what their types say")]
pub struct Band {
    pub by: Breakdown,
    /// The least and the greatest that occur in the band.
    pub values: RangeInclusive<usize>,
    /// The number of its edges or roots.
    pub count: usize,
    pub score: Measurement,
}

impl Jackknife<'_> {
    /// The primary score of a probe of trees, in each band that has anything to be found. Any other probe has none.
    ///
    /// Its intervals are wider if the evaluation `has_folds`.
    pub fn bands(&self, evaluation: &Evaluation, has_folds: bool) -> Vec<Band> {
        let Some(words) = evaluation.words() else { return Vec::new() };
        let metric = words.primary_metric();
        let key = (metric, Prevalence::Natural);
        let overall = self.estimate(evaluation);
        let band = |by: Breakdown, from: usize, below: usize| {
            let value = |word: &WordScore| if by == Breakdown::Distance { word.span } else { word.length } as usize;
            let is_within = |word: &WordScore| word.is_sought() && (from..below).contains(&value(word));
            let terms = words.0.iter().map(|word| if is_within(word) { word.terms(metric) } else { [0.0; 2] });
            let mut estimates = overall.clone();
            estimates.insert(key, self.ratio(&Vec::from_iter(terms), metric)?);
            if has_folds {
                widen_for_folds(&mut estimates);
            }
            let values = || words.0.iter().filter(|word| is_within(word)).map(value);
            let score = estimates[&key].measurement();
            Some(Band { by, values: values().min()?..=values().max()?, count: values().count(), score })
        };
        let mut bands = Vec::new();
        for (by, starts) in [(Breakdown::Distance, &SPANS[..]), (Breakdown::Length, &LENGTHS[..])] {
            let ends = starts[1..].iter().chain([&usize::MAX]);
            bands.extend(starts.iter().zip(ends).filter_map(|(&from, &below)| band(by, from, below)));
        }
        bands
    }
}
