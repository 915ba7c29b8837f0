//! The metrics of classes, under any row weights.

use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;

use crate::lanes::{Lanes, MeanOfDefined};
use crate::ranking::Ranking;
use crate::score::{all_logits, best, surprise_of_best};
use crate::tally::{ClassOutcome, Tally};
use crate::{Confusion, Metric, Predictions};

const BINS: usize = 10;
/// Classes whose scores are read together. Their logits are one cache line of each row.
const STRIP: usize = 16;
/// A batch of rankings is full with this many rows in all, or with those of one strip if that has more.
const BATCH_ROWS: usize = 1 << 20;
/// A thread takes rows with this many logits at once, so that handing them out costs little.
const TASK_LOGITS: usize = 1 << 15;

/// The rows whose confidence, the chance given to the predicted class, lies in one range.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bin {
    /// The range.
    pub span: (f64, f64),
    /// How many rows there are.
    pub rows: usize,
    /// Their mean confidence.
    pub confidence: f64,
    /// The share of them that is right.
    pub accuracy: f64,
}

struct Row {
    predicted: u32,
    is_hit: bool,
    /// Whether its class is among the [`Metric::TOP`] likeliest.
    is_in_top: bool,
    loss: f64,
    brier: f64,
    confidence: f64,
    /// The logit of the predicted class, and its surprise.
    top: f32,
    surprise: f64,
}

impl Row {
    fn new(label: usize, logits: &[f32]) -> Self {
        let logits = all_logits(logits);
        let best = best(&logits);
        let surprise = surprise_of_best(&logits, best);
        // A tie goes to the earlier class here too.
        let ahead = logits[..label].iter().filter(|&&logit| logit >= logits[label]).count()
            + logits[label..].iter().filter(|&&logit| logit > logits[label]).count();
        let row = Self {
            predicted: best as u32,
            is_hit: best == label,
            is_in_top: ahead < Metric::TOP,
            loss: 0.0,
            brier: 0.0,
            confidence: libm::exp(-surprise),
            top: logits[best],
            surprise,
        };
        let miss = |class: usize| (libm::exp(row.log_chance(logits[class])) - f64::from(class == label)).powi(2);
        let brier = if logits.len() == 2 { miss(1) } else { (0..logits.len()).map(miss).sum() };
        Self { loss: -row.log_chance(logits[label]), brier, ..row }
    }

    fn log_chance(&self, logit: f32) -> f64 {
        (f64::from(logit) - f64::from(self.top)) - self.surprise
    }

    fn bin(&self) -> usize {
        ((self.confidence * BINS as f64) as usize).min(BINS - 1)
    }
}

/// The rankings of neighbouring classes, each against the rest.
#[derive(Default)]
pub(crate) struct Rankings {
    classes: Range<usize>,
    each: Vec<Ranking>,
}

/// AUROC, average precision and recall at a low rate of false positives, over the classes that have been measured.
#[derive(Clone, Copy)]
pub(crate) struct Detections<const N: usize>([MeanOfDefined<N>; 3]);

impl<const N: usize> Detections<N> {
    pub const NONE: Self = Self([MeanOfDefined::EMPTY; 3]);
}

pub(crate) struct Classification {
    pub classes: usize,
    predictions: Predictions,
    rows: Vec<Row>,
    /// The second of two classes, or the first of many. All rankings of many would be as large as their logits.
    kept: Rankings,
}

impl Classification {
    pub fn new(classes: usize, predictions: &Predictions) -> Self {
        let rows: Vec<(u32, &[f32])> = predictions.rows().collect();
        let rows = rows.into_par_iter().with_min_len(TASK_LOGITS.div_ceil(classes));
        let rows = rows.map(|(label, logits)| Row::new(label as usize, logits)).collect();
        let unranked = Self { classes, predictions: predictions.clone(), rows, kept: Rankings::default() };
        Self { kept: unranked.rank_from(usize::from(classes == 2)), ..unranked }
    }

    /// The most bytes that one takes while it is measured, beside the predictions.
    pub fn bytes(rows: usize, outputs: usize) -> usize {
        // Two batches of rankings can each be a strip past full, and the scores and keys of another strip are at hand.
        let rankings = size_of::<u32>() * (2 * BATCH_ROWS + 6 * STRIP * rows);
        (size_of::<Row>() + 32) * rows + rankings.min(20 * rows * outputs)
    }

    pub fn labels(&self) -> &[u32] {
        &self.predictions.labels
    }

    /// The rankings that are not kept. Each batch is made when it is asked for.
    pub fn further_rankings(&self) -> impl Iterator<Item = Rankings> {
        let mut next = self.kept.classes.end;
        std::iter::from_fn(move || {
            (next < self.classes).then(|| self.rank_from(next)).inspect(|batch| next = batch.classes.end)
        })
    }

    fn rank_from(&self, first: usize) -> Rankings {
        let capacity = BATCH_ROWS.max(STRIP * self.rows.len());
        let mut batch = Rankings { classes: first..first, each: Vec::new() };
        while batch.classes.end < self.classes && batch.each.iter().map(Ranking::rows).sum::<usize>() < capacity {
            let strip = batch.classes.end..self.classes.min(batch.classes.end + STRIP);
            batch.classes.end = strip.end;
            let rank = |(scores, class): (Vec<f32>, usize)| {
                Ranking::for_detection(&scores, |row| self.labels()[row] as usize == class)
            };
            batch.each.par_extend(self.scores(strip.clone()).into_par_iter().zip(strip).map(rank));
        }
        batch
    }

    /// What each of `classes` ranks the rows by. Two classes are ranked by their logit, which never saturates.
    fn scores(&self, classes: Range<usize>) -> Vec<Vec<f32>> {
        if self.classes == 2 {
            return vec![self.predictions.outputs.to_vec()];
        }
        let mut scores: Vec<Vec<f32>> = classes.clone().map(|_| Vec::with_capacity(self.rows.len())).collect();
        for ((_, logits), row) in self.predictions.rows().zip(&self.rows) {
            for (scores, &logit) in scores.iter_mut().zip(&logits[classes.clone()]) {
                scores.push(row.log_chance(logit) as f32);
            }
        }
        scores
    }

    /// Adds the classes of `rankings` to `detections`.
    pub fn detect<const N: usize>(&self, rankings: &Rankings, weights: &[Lanes<N>], detections: &mut Detections<N>) {
        self.detect_with(rankings, weights, &self.class_totals(weights.iter().copied()), detections);
    }

    /// `totals` has each class's weight.
    fn detect_with<const N: usize>(
        &self,
        rankings: &Rankings,
        weights: &[Lanes<N>],
        totals: &[Lanes<N>],
        Detections(means): &mut Detections<N>,
    ) {
        let total: Lanes<N> = totals.iter().copied().sum();
        let labels = self.labels();
        for (class, ranking) in rankings.classes.clone().zip(&rankings.each) {
            let sides = [totals[class], total - totals[class]];
            let figures = ranking.detection(|row| labels[row] as usize == class, |row| weights[row], sides);
            means.iter_mut().zip(figures).for_each(|(mean, figure)| mean.add(figure));
        }
    }

    fn class_totals<const N: usize>(&self, weights: impl Iterator<Item = Lanes<N>>) -> Vec<Lanes<N>> {
        let mut totals = vec![Lanes::ZERO; self.classes];
        weights.zip(self.labels()).for_each(|(weight, &label)| totals[label as usize] += weight);
        totals
    }

    /// `weights`, scaled so that each class that has any has a total of 1.
    pub fn balanced<const N: usize>(&self, weights: &[Lanes<N>]) -> Vec<Lanes<N>> {
        let totals = self.class_totals(weights.iter().copied());
        let shares: Vec<_> =
            totals.iter().map(|total| total.map(|total| if total > 0.0 { 1.0 / total } else { 0.0 })).collect();
        weights.iter().zip(self.labels()).map(|(&weight, &label)| weight * shares[label as usize]).collect()
    }

    fn tallies<const N: usize>(&self, weights: &[Lanes<N>]) -> Vec<Tally<N>> {
        let mut totals = vec![Lanes::ZERO; self.classes];
        // Each predicted class has its false alarms, and then its hits.
        let mut outcomes = vec![[Lanes::ZERO; 2]; self.classes];
        for ((&weight, row), &label) in weights.iter().zip(&self.rows).zip(self.labels()) {
            totals[label as usize] += weight;
            outcomes[row.predicted as usize][usize::from(row.is_hit)] += weight;
        }
        let tally = |(actual, [false_alarms, hits]): (Lanes<N>, [Lanes<N>; 2])| Tally {
            actual,
            predicted: hits + false_alarms,
            hits,
        };
        totals.into_iter().zip(outcomes).map(tally).collect()
    }

    /// Averages over classes leave out those for which a score is undefined.
    ///
    /// `detections` are those of all [`Self::further_rankings`].
    pub fn measure<const N: usize>(
        &self,
        weights: &[Lanes<N>],
        mut detections: Detections<N>,
    ) -> Vec<(Metric, Lanes<N>)> {
        let tallies = self.tallies(weights);
        let [mut loss, mut brier, mut in_top] = [Lanes::ZERO; 3];
        let mut overconfidence = [Lanes::ZERO; BINS];
        for (&weight, row) in weights.iter().zip(&self.rows) {
            loss += weight * row.loss;
            brier += weight * row.brier;
            in_top += weight * f64::from(row.is_in_top);
            overconfidence[row.bin()] += weight * (row.confidence - f64::from(row.is_hit));
        }
        let all = Tally::total(&tallies);
        let total = all.actual;
        let totals: Vec<Lanes<N>> = tallies.iter().map(|tally| tally.actual).collect();
        self.detect_with(&self.kept, weights, &totals, &mut detections);
        let [auroc, auprc, recall] = detections.0.map(MeanOfDefined::value);
        vec![
            (Metric::Accuracy, all.recall()),
            (Metric::BalancedAccuracy, Lanes::mean_of_defined(tallies.iter().map(Tally::recall))),
            (Metric::Auroc, auroc),
            (Metric::Auprc, auprc),
            (Metric::CrossEntropy, loss / total),
            (Metric::Brier, brier / total),
            (Metric::Ece, overconfidence.iter().map(|gap| gap.map(f64::abs)).sum::<Lanes<N>>() / total),
            (Metric::RecallAtLowFpr, recall),
            (Metric::F1Macro, Lanes::mean_of_defined(tallies.iter().map(Tally::f1))),
            (Metric::Mcc, Tally::correlation(&tallies)),
            // The two sums run in different orders, so rounding could lift their ratio above 1.
            (Metric::Top5Accuracy, (in_top / total).map(|share| share.clamp(0.0, 1.0))),
        ]
    }

    /// The results of each class against the rest, with each row counted once.
    pub fn outcomes(&self) -> Vec<ClassOutcome> {
        let tallies = self.tallies(&vec![Lanes([1.0]); self.rows.len()]);
        let mut outcomes = Vec::new();
        let mut add = |ranking: &Ranking| {
            let class = outcomes.len();
            let tally = tallies[class];
            let sides = [tally.actual, Lanes([self.rows.len() as f64]) - tally.actual];
            let [_, auprc, _] = ranking.detection(|row| self.labels()[row] as usize == class, |_| Lanes([1.0]), sides);
            outcomes.push(ClassOutcome { tally, f1: tally.f1(), auprc });
        };
        if self.classes == 2 {
            let scores: Vec<f32> = self.predictions.rows().map(|(_, logits)| -logits[0]).collect();
            add(&Ranking::for_detection(&scores, |row| self.labels()[row] == 0));
        }
        self.kept.each.iter().for_each(&mut add);
        self.further_rankings().for_each(|batch| batch.each.iter().for_each(&mut add));
        outcomes
    }

    /// The cells that have rows, by label and then by predicted class.
    pub fn confusions(&self) -> Vec<Confusion> {
        let mut cells = BTreeMap::<[usize; 2], usize>::new();
        for (row, &label) in self.rows.iter().zip(self.labels()) {
            *cells.entry([label as usize, row.predicted as usize]).or_default() += 1;
        }
        cells.into_iter().map(|([label, predicted], rows)| Confusion { label, predicted, rows }).collect()
    }
}

impl Bin {
    /// The bins that have rows, with the rows of all of `seeds` pooled.
    pub(crate) fn pooled<'a>(seeds: impl Iterator<Item = &'a Classification>) -> Vec<Self> {
        let mut bins = [Self::default(); BINS];
        for row in seeds.flat_map(|seed| &seed.rows) {
            let bin = &mut bins[row.bin()];
            *bin = Self {
                rows: bin.rows + 1,
                confidence: bin.confidence + row.confidence,
                accuracy: bin.accuracy + f64::from(row.is_hit),
                ..*bin
            };
        }
        let finish = |(index, Self { rows, confidence, accuracy, .. }): (usize, Self)| {
            let span = (index as f64 / BINS as f64, (index + 1) as f64 / BINS as f64);
            Self { span, rows, confidence: confidence / rows as f64, accuracy: accuracy / rows as f64 }
        };
        bins.into_iter().enumerate().filter(|(_, bin)| bin.rows > 0).map(finish).collect()
    }
}
