//! Every metric of one probe on some rows, averaged over its seeds.

use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;

use crate::classification::{Bin, Classification, Detections};
use crate::lanes::Lanes;
use crate::regression::{Regression, held_outputs};
use crate::tagging::Tagging;
use crate::tally::ClassOutcome;
use crate::trees::WordScores;
use crate::{ClassScores, Confusion, LabelSpace, Metric, Predictions, Prevalence, Values};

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
    Tags(Vec<Tagging>),
    Trees(WordScores),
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
            LabelSpace::Tags(sets) => Seeds::Tags(each.map(|seed| Tagging::new(sets, seed)).collect()),
            LabelSpace::Trees(_) => Seeds::Trees(Predictions::words(seeds)),
        };
        Some(Self { metrics, rows, seeds })
    }

    /// Each of these `outputs` of usable predictions, as a regression of its own.
    pub(crate) fn of_outputs(values: &Values, seeds: &[Predictions], outputs: Range<usize>) -> Vec<Self> {
        let each = seeds.iter().map(|seed| Regression::of_columns(values, seed, outputs.clone()));
        Self::of_each_column(each.collect(), seeds[0].labels.len())
    }

    fn of_each_column(seeds: Vec<Regression>, rows: usize) -> Vec<Self> {
        let mut seeds: Vec<_> = seeds.into_iter().map(Regression::into_columns).collect();
        let next_output = || seeds.iter_mut().map(Iterator::next).collect::<Option<Vec<_>>>();
        let of_output = |seeds| Self { metrics: &Metric::OF_VALUES, rows, seeds: Seeds::Values(seeds) };
        std::iter::from_fn(next_output).map(of_output).collect()
    }

    /// The most bytes that one seed's predictions of so many rows take here, beside the predictions themselves.
    pub fn bytes(space: &LabelSpace, rows: usize) -> usize {
        match space {
            LabelSpace::Classes { .. } => Classification::bytes(rows, space.outputs()),
            LabelSpace::Tags(sets) => Tagging::bytes(rows, sets.count),
            LabelSpace::Trees(_) => rows * 128,
            LabelSpace::Values(_) => rows * (48 + 40 * held_outputs(space.outputs())),
        }
    }

    /// With each row counted once.
    pub fn figures(&self) -> Figures<f64> {
        if let Some(words) = self.words() {
            let figure = |metric| Some(((metric, Prevalence::Natural), words.value(metric)?));
            return Metric::OF_TREES.into_iter().filter_map(figure).collect();
        }
        let measured = self.measure_each(1, |_| vec![Lanes([1.0]); self.rows], |figures| figures).remove(0);
        measured.into_iter().map(|(key, Lanes([value]))| (key, value)).filter(|(_, value)| value.is_finite()).collect()
    }

    /// One for each output of a regression that has several. Any other task gives none.
    pub fn into_outputs(self) -> Vec<Self> {
        let Self { rows, seeds: Seeds::Values(seeds), .. } = self else { return Vec::new() };
        Some(Self::of_each_column(seeds, rows)).filter(|outputs| outputs.len() > 1).unwrap_or_default()
    }

    /// The reliability bins behind the calibration error. Only classes have any.
    pub fn bins(&self) -> Vec<Bin> {
        match &self.seeds {
            Seeds::Classes(seeds) => Bin::pooled(seeds.iter()),
            _ => Vec::new(),
        }
    }

    /// The scores of each class or tag. Any other task gives none.
    pub fn by_class(&self) -> Vec<ClassScores> {
        let seeds: Vec<Vec<ClassOutcome>> = match &self.seeds {
            Seeds::Classes(seeds) => seeds.iter().map(Classification::outcomes).collect(),
            Seeds::Tags(seeds) => seeds.iter().map(Tagging::outcomes).collect(),
            _ => return Vec::new(),
        };
        (0..seeds[0].len())
            .map(|class| ClassScores::mean(&Vec::from_iter(seeds.iter().map(|seed| seed[class]))))
            .collect()
    }

    /// The confusion matrix of the first seed, without its empty cells. Only classes have one.
    pub fn confusions(&self) -> Vec<Confusion> {
        if let Seeds::Classes(seeds) = &self.seeds { seeds[0].confusions() } else { Vec::new() }
    }

    /// The scores of its words, if it is of trees. Their metrics are ratios of sums, and need no weightings.
    pub(crate) fn words(&self) -> Option<&WordScores> {
        if let Seeds::Trees(words) = &self.seeds { Some(words) } else { None }
    }

    pub(crate) fn has_tags(&self) -> bool {
        matches!(self.seeds, Seeds::Tags(_))
    }

    /// The row weights that give each class or tag the same total; `None` for values.
    pub(crate) fn balanced_weights(&self) -> Option<Vec<f64>> {
        match &self.seeds {
            Seeds::Classes(seeds) => Some(
                seeds[0].balanced(&vec![Lanes([1.0]); self.rows]).into_iter().map(|Lanes([weight])| weight).collect(),
            ),
            Seeds::Tags(seeds) => Some(seeds[0].balanced()),
            _ => None,
        }
    }

    /// Each row's label, if there are two classes.
    pub(crate) fn two_classes(&self) -> Option<&[u32]> {
        let Seeds::Classes(seeds) = &self.seeds else { return None };
        (seeds[0].classes == 2).then_some(seeds[0].labels())
    }

    /// What `finish` makes of the figures under each of `count` weightings of the rows.
    ///
    /// A batch of rankings serves all weightings before the next is made, so many classes are never all in memory.
    pub(crate) fn measure_each<const N: usize, T: Send>(
        &self,
        count: usize,
        weights_of: impl Fn(usize) -> Vec<Lanes<N>> + Sync,
        finish: impl Fn(Figures<Lanes<N>>) -> T + Sync,
    ) -> Vec<T> {
        let seeds: &[Classification] = if let Seeds::Classes(seeds) = &self.seeds { seeds } else { &[] };
        let mut detections = vec![vec![[Detections::NONE; 2]; seeds.len()]; count];
        for (place, seed) in seeds.iter().enumerate().filter(|_| count > 0) {
            for rankings in seed.further_rankings() {
                detections.par_iter_mut().enumerate().for_each(|(weighting, detections)| {
                    let weights = weights_of(weighting);
                    let [natural, balanced] = &mut detections[place];
                    seed.detect(&rankings, &weights, natural);
                    seed.detect(&rankings, &seed.balanced(&weights), balanced);
                });
            }
        }
        let measure =
            |(weighting, detections): (usize, &Vec<_>)| finish(self.measure(&weights_of(weighting), detections));
        detections.par_iter().enumerate().map(measure).collect()
    }

    /// `detections` has each seed's at either prevalence, over the classes whose rankings it does not keep.
    fn measure<const N: usize>(&self, weights: &[Lanes<N>], detections: &[[Detections<N>; 2]]) -> Figures<Lanes<N>> {
        let mut figures = Figures::new();
        let mut add = |prevalence, seeds: Vec<Vec<(Metric, Lanes<N>)>>| {
            for (place, &(metric, _)) in seeds[0].iter().enumerate().filter(|(_, pair)| self.metrics.contains(&pair.0))
            {
                figures.insert(
                    (metric, prevalence),
                    seeds.iter().map(|seed| seed[place].1).sum::<Lanes<N>>() / seeds.len() as f64,
                );
            }
        };
        match &self.seeds {
            Seeds::Classes(seeds) => {
                let balanced = seeds[0].balanced(weights);
                for (prevalence, weights) in [(Prevalence::Natural, weights), (Prevalence::Balanced, &balanced)] {
                    let each = seeds.iter().zip(detections);
                    add(
                        prevalence,
                        each.map(|(seed, found)| seed.measure(weights, found[prevalence as usize])).collect(),
                    );
                }
            }
            Seeds::Trees(_) => {}
            Seeds::Tags(seeds) => add(Prevalence::Natural, seeds.iter().map(|seed| seed.measure(weights)).collect()),
            Seeds::Values(seeds) => add(Prevalence::Natural, seeds.iter().map(|seed| seed.measure(weights)).collect()),
        }
        figures
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    const CLASSES: usize = 500;
    const ROWS: usize = 3500;

    /// The means over classes of AUROC and average precision, from every pair of rows.
    fn by_pairs(chances: &[Vec<f64>], labels: &[u32], weights: &[f64]) -> [f64; 2] {
        let mut means = [0.0; 2];
        for class in 0..CLASSES {
            let positives = Vec::from_iter((0..ROWS).filter(|&row| labels[row] as usize == class));
            let positive_weight: f64 = positives.iter().map(|&row| weights[row]).sum();
            let negative_weight = weights.iter().sum::<f64>() - positive_weight;
            let scores = Vec::from_iter(chances.iter().map(|chances| chances[class]));
            for &row in positives.iter().filter(|&&row| weights[row] > 0.0) {
                let weight_if_above = |other: usize| if scores[other] >= scores[row] { weights[other] } else { 0.0 };
                let above: f64 = (0..ROWS).map(weight_if_above).sum();
                let found: f64 = positives.iter().copied().map(weight_if_above).sum();
                let share = weights[row] / positive_weight / CLASSES as f64;
                means[0] += share * (1.0 - (above - found) / negative_weight);
                means[1] += share * found / above;
            }
        }
        means
    }

    #[test]
    fn classes_that_are_ranked_in_several_batches_count_under_every_weighting() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        // The first classes have one row more than the others.
        let labels = Vec::from_iter((0..ROWS).map(|row| (row % (ROWS - 100) % CLASSES) as u32));
        let logit = |at: usize| random.random::<f32>() + 0.1 * f32::from(labels[at / CLASSES] as usize == at % CLASSES);
        let predictions = Predictions { outputs: (0..ROWS * CLASSES).map(logit).collect(), labels: labels.clone() };
        let chances = Vec::from_iter(predictions.rows().map(|(_, logits)| crate::chances(logits).1));
        let evaluation =
            Evaluation::new(&LabelSpace::Classes { count: CLASSES, balance: false }, &[predictions]).unwrap();
        let Seeds::Classes(seeds) = &evaluation.seeds else { unreachable!() };
        assert!(seeds[0].further_rankings().count() > 0);

        let weights_of = |weighting: usize| Vec::from_iter((0..ROWS).map(|row| f64::from(row % 3 != weighting)));
        let lanes_of = |weighting| weights_of(weighting).into_iter().map(|weight| Lanes([weight])).collect();
        for (weighting, figures) in evaluation.measure_each(2, lanes_of, |figures| figures).into_iter().enumerate() {
            let natural = weights_of(weighting);
            let mut totals = [0.0; CLASSES];
            labels.iter().zip(&natural).for_each(|(&label, weight)| totals[label as usize] += weight);
            let balanced =
                labels.iter().zip(&natural).map(|(&label, weight)| weight / totals[label as usize]).collect();
            for (prevalence, weights) in [(Prevalence::Natural, natural), (Prevalence::Balanced, balanced)] {
                let expected = by_pairs(&chances, &labels, &weights);
                for (metric, expected) in [Metric::Auroc, Metric::Auprc].into_iter().zip(expected) {
                    let Lanes([found]) = figures[&(metric, prevalence)];
                    assert!((found / expected - 1.0).abs() < 1e-5, "{metric:?}: {found} is not {expected}");
                }
            }
        }
    }
}
