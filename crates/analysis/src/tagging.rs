//! The metrics of a multilabel task, under any row weights.

use rayon::prelude::*;

use crate::lanes::Lanes;
use crate::ranking::Ranking;
use crate::tally::{ClassOutcome, Tally};
use crate::{Metric, Predictions, TagSets};

/// Tags whose logits are read together. Those are one cache line of each row.
const STRIP: usize = 16;

/// A ranking in which a row may stand several times. Each entry is twice its row, plus 1 if it is positive.
struct MarkedRanking(Ranking);

impl MarkedRanking {
    /// Each row has `per_row` of the `logits`, and as many of the flags in `is_positive`.
    fn new(logits: &[f32], is_positive: &[bool], per_row: usize) -> Self {
        let ranking = Ranking::for_detection(logits, |place| is_positive[place]);
        Self(ranking.renumbered(|place| 2 * (place / per_row) + usize::from(is_positive[place])))
    }

    /// AUROC and average precision, given the weight of the positive entries and that of all.
    fn measure<const N: usize>(&self, weights: &[Lanes<N>], positives: Lanes<N>, total: Lanes<N>) -> [Lanes<N>; 2] {
        let sides = [positives, total - positives];
        let [auroc, auprc, _] = self.0.detection(|entry| entry % 2 == 1, |entry| weights[entry / 2], sides);
        [auroc, auprc]
    }
}

/// The rows that matter to one tag.
struct TagRows {
    actual: Vec<u32>,
    hits: Vec<u32>,
    false_alarms: Vec<u32>,
    ranking: MarkedRanking,
}

impl TagRows {
    fn new(logits: &[f32], is_positive: &[bool]) -> Self {
        let rows_where =
            |test: &dyn Fn(usize) -> bool| (0..logits.len() as u32).filter(|&row| test(row as usize)).collect();
        Self {
            actual: rows_where(&|row| is_positive[row]),
            hits: rows_where(&|row| is_positive[row] && logits[row] > 0.0),
            false_alarms: rows_where(&|row| !is_positive[row] && logits[row] > 0.0),
            ranking: MarkedRanking::new(logits, is_positive, 1),
        }
    }

    fn tally<const N: usize>(&self, weights: &[Lanes<N>]) -> Tally<N> {
        let sum = |rows: &[u32]| rows.iter().map(|&row| weights[row as usize]).sum::<Lanes<N>>();
        let hits = sum(&self.hits);
        Tally { actual: sum(&self.actual), predicted: hits + sum(&self.false_alarms), hits }
    }

    /// AUROC, average precision and F1. None is defined if all rows have the tag, or none has.
    fn scores<const N: usize>(&self, weights: &[Lanes<N>], tally: Tally<N>, total: Lanes<N>) -> [Lanes<N>; 3] {
        let [auroc, auprc] = self.ranking.measure(weights, tally.actual, total);
        [auroc, auprc, tally.f1().zip(auprc, |f1, auprc| if auprc.is_nan() { f64::NAN } else { f1 })]
    }
}

/// What `finish` makes of each tag's logits, and of whether each row has that tag.
fn by_tag<T: Send>(sets: &TagSets, predictions: &Predictions, finish: fn(&[f32], &[bool]) -> T) -> Vec<T> {
    let mut found = Vec::with_capacity(sets.count);
    for first in (0..sets.count).step_by(STRIP) {
        let strip = first..sets.count.min(first + STRIP);
        let mut columns = vec![Vec::new(); strip.len()];
        for (_, logits) in predictions.rows() {
            columns.iter_mut().zip(&logits[strip.clone()]).for_each(|(column, &logit)| column.push(logit));
        }
        let of_tag = |(logits, tag): (Vec<f32>, usize)| {
            finish(&logits, &Vec::from_iter(predictions.labels.iter().map(|&label| sets.has(label, tag))))
        };
        found.par_extend(columns.into_par_iter().zip(strip).map(of_tag));
    }
    found
}

fn average_precision(logits: &[f32], is_positive: &[bool]) -> Lanes<1> {
    let positives = is_positive.iter().filter(|&&is_positive| is_positive).count();
    let sides = [positives, logits.len() - positives].map(|rows| Lanes([rows as f64]));
    let ranking = Ranking::for_detection(logits, |row| is_positive[row]);
    ranking.detection(|row| is_positive[row], |_| Lanes([1.0]), sides)[1]
}

impl Predictions {
    /// The average precision of the second of two classes, if both have rows and all logits are finite.
    pub fn average_precision(&self) -> Option<f64> {
        let is_positive: Vec<bool> = self.is_usable().then(|| self.labels.iter().map(|&label| label == 1).collect())?;
        average_precision(&self.outputs.to_vec(), &is_positive).defined()
    }

    /// The mean of that over the tags that have one.
    pub(crate) fn macro_average_precision(&self, sets: &TagSets) -> Option<f64> {
        Lanes::mean_of_defined(by_tag(sets, self, average_precision).into_iter()).defined()
    }
}

/// One seed's predictions.
pub(crate) struct Tagging {
    tags: Vec<TagRows>,
    /// Every pair of a row and a tag, for the micro average.
    pairs: MarkedRanking,
    losses: Vec<f64>,
}

impl Tagging {
    pub fn new(sets: &TagSets, predictions: &Predictions) -> Self {
        let mut is_positive = vec![false; predictions.outputs.count()];
        for (flags, &label) in is_positive.chunks_mut(sets.count).zip(&predictions.labels) {
            sets.of(label).iter().for_each(|&tag| flags[tag as usize] = true);
        }
        Self {
            pairs: MarkedRanking::new(&predictions.outputs.to_vec(), &is_positive, sets.count),
            tags: by_tag(sets, predictions, TagRows::new),
            losses: predictions.rows().map(|(label, logits)| sets.loss(label, logits)).collect(),
        }
    }

    /// The most bytes that one takes while it is made, beside the predictions.
    pub fn bytes(rows: usize, tags: usize) -> usize {
        rows * (64 + 32 * tags)
    }

    /// Row weights that give each tag the same total, on the rarer of its two sides. Those rows make its score uncertain.
    pub fn balanced(&self) -> Vec<f64> {
        let rows = self.losses.len();
        let mut weights = vec![0.0; rows];
        for TagRows { actual, .. } in &self.tags {
            if 2 * actual.len() <= rows {
                actual.iter().for_each(|&row| weights[row as usize] += 1.0 / actual.len() as f64);
            } else {
                let lacking = (0..rows).filter(|&row| actual.binary_search(&(row as u32)).is_err());
                lacking.for_each(|row| weights[row] += 1.0 / (rows - actual.len()) as f64);
            }
        }
        weights
    }

    pub fn measure<const N: usize>(&self, weights: &[Lanes<N>]) -> Vec<(Metric, Lanes<N>)> {
        let total: Lanes<N> = weights.iter().copied().sum();
        let tallies: Vec<Tally<N>> = self.tags.iter().map(|tag| tag.tally(weights)).collect();
        let scores: Vec<_> =
            self.tags.iter().zip(&tallies).map(|(tag, &tally)| tag.scores(weights, tally, total)).collect();
        let [auroc, auprc, f1] = [0, 1, 2].map(|place| Lanes::mean_of_defined(scores.iter().map(|tag| tag[place])));
        let all = Tally::total(&tallies);
        let [_, auprc_micro] = self.pairs.measure(weights, all.actual, total * self.tags.len() as f64);
        let loss: Lanes<N> = weights.iter().zip(&self.losses).map(|(&weight, &loss)| weight * loss).sum();
        vec![
            (Metric::Auprc, auprc),
            (Metric::Auroc, auroc),
            (Metric::CrossEntropy, loss / total),
            (Metric::F1Macro, f1),
            (Metric::AuprcMicro, auprc_micro),
            (Metric::F1Micro, all.f1()),
        ]
    }

    pub fn outcomes(&self) -> Vec<ClassOutcome> {
        let weights = vec![Lanes([1.0]); self.losses.len()];
        let outcome = |tag: &TagRows| {
            let tally = tag.tally(&weights);
            let [_, auprc, f1] = tag.scores(&weights, tally, Lanes([weights.len() as f64]));
            ClassOutcome { tally, f1, auprc }
        };
        self.tags.iter().map(outcome).collect()
    }
}
