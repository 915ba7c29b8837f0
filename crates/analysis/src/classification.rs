//! The metrics of classes, under any row weights.

use crate::Predictions;
use crate::lanes::Lanes;
use crate::ranking::Ranking;
use crate::score::{all_logits, best, surprise_of_best};

const BINS: usize = 10;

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
    hit: f64,
    loss: f64,
    brier: f64,
    confidence: f64,
}

impl Row {
    fn bin(&self) -> usize {
        ((self.confidence * BINS as f64) as usize).min(BINS - 1)
    }
}

pub(crate) struct Classification {
    pub classes: usize,
    pub labels: Vec<u32>,
    rows: Vec<Row>,
    /// For the second of two classes, or for each of many.
    rankings: Vec<(u32, Ranking)>,
}

impl Classification {
    pub fn new(classes: usize, predictions: &Predictions) -> Self {
        let mut log_chances = Vec::with_capacity(predictions.outputs.len());
        let describe = |(label, logits): (u32, &[f32])| {
            let (logits, label) = (all_logits(logits), label as usize);
            let best = best(&logits);
            let surprise = surprise_of_best(&logits, best);
            let log_chance = |class: usize| (f64::from(logits[class]) - f64::from(logits[best])) - surprise;
            let miss = |class: usize| (libm::exp(log_chance(class)) - f64::from(class == label)).powi(2);
            // Two classes are ranked by their logit, which never saturates.
            let brier = if classes == 2 {
                log_chances.push(logits[1]);
                miss(1)
            } else {
                log_chances.extend((0..classes).map(|class| log_chance(class) as f32));
                (0..classes).map(miss).sum()
            };
            Row { hit: f64::from(best == label), loss: -log_chance(label), brier, confidence: libm::exp(-surprise) }
        };
        let rows = predictions.rows().map(describe).collect();

        let labels = predictions.labels.clone();
        let ranked = if classes == 2 { 1..2 } else { 0..classes as u32 };
        let rank = |(place, class)| {
            let scores = log_chances[place..].iter().step_by(ranked.len()).copied();
            (class, Ranking::new(scores).for_detection(|row| labels[row] == class))
        };
        let rankings = ranked.clone().enumerate().map(rank).collect();
        Self { classes, labels, rows, rankings }
    }

    fn class_totals<const N: usize>(&self, weights: impl Iterator<Item = Lanes<N>>) -> Vec<Lanes<N>> {
        let mut totals = vec![Lanes::ZERO; self.classes];
        weights.zip(&self.labels).for_each(|(weight, &label)| totals[label as usize] += weight);
        totals
    }

    /// `weights`, scaled so that each class that has any has a total of 1.
    pub fn balanced<const N: usize>(&self, weights: &[Lanes<N>]) -> Vec<Lanes<N>> {
        let totals = self.class_totals(weights.iter().copied());
        let shares: Vec<_> =
            totals.iter().map(|total| total.map(|total| if total > 0.0 { 1.0 / total } else { 0.0 })).collect();
        weights.iter().zip(&self.labels).map(|(&weight, &label)| weight * shares[label as usize]).collect()
    }

    /// In the order of [`crate::Metric::OF_CLASSES`]. Averages over classes leave out those without weight.
    pub fn measure<const N: usize>(&self, weights: &[Lanes<N>]) -> Vec<Lanes<N>> {
        let totals = self.class_totals(weights.iter().copied());
        let hits = self.class_totals(weights.iter().zip(&self.rows).map(|(&weight, row)| weight * row.hit));
        let (mut loss, mut brier, mut overconfidence) = (Lanes::ZERO, Lanes::ZERO, [Lanes::ZERO; BINS]);
        for (&weight, row) in weights.iter().zip(&self.rows) {
            loss += weight * row.loss;
            brier += weight * row.brier;
            overconfidence[row.bin()] += weight * (row.confidence - row.hit);
        }
        let total: Lanes<N> = totals.iter().copied().sum();
        let detect = |&(class, ref ranking): &(u32, Ranking)| {
            let positives = totals[class as usize];
            ranking.detection(|row| self.labels[row] == class, weights, [positives, total - positives])
        };
        let detections: Vec<_> = self.rankings.iter().map(detect).collect();
        let [auroc, auprc, recall] =
            [0, 1, 2].map(|which| Lanes::mean_of_defined(detections.iter().map(|each| each[which])));
        vec![
            hits.iter().copied().sum::<Lanes<N>>() / total,
            Lanes::mean_of_defined(hits.iter().zip(&totals).map(|(&hits, &total)| hits / total)),
            auroc,
            auprc,
            loss / total,
            brier / total,
            overconfidence.iter().map(|gap| gap.map(f64::abs)).sum::<Lanes<N>>() / total,
            recall,
        ]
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
                accuracy: bin.accuracy + row.hit,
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
