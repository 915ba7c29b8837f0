//! The scores that follow from counting a class's rows, its hits and its false alarms.

use crate::lanes::Lanes;

/// The weight of some rows, by what they have to do with one class or tag.
#[derive(Clone, Copy)]
pub(crate) struct Tally<const N: usize> {
    /// The rows that have it.
    pub actual: Lanes<N>,
    /// The rows that are predicted to have it.
    pub predicted: Lanes<N>,
    /// The rows that are both.
    pub hits: Lanes<N>,
}

impl<const N: usize> Tally<N> {
    /// The tally of all `tallies` together.
    pub fn total(tallies: &[Self]) -> Self {
        let sum = |field: fn(&Self) -> Lanes<N>| tallies.iter().map(field).sum();
        Self {
            actual: sum(|tally| tally.actual),
            predicted: sum(|tally| tally.predicted),
            hits: sum(|tally| tally.hits),
        }
    }

    pub fn recall(&self) -> Lanes<N> {
        self.hits / self.actual
    }

    /// It is undefined only for a class that neither occurs nor is predicted.
    pub fn f1(&self) -> Lanes<N> {
        self.hits * 2.0 / (self.actual + self.predicted)
    }

    /// Matthews's correlation over all `classes` (Gorodkin 2004). Constant predictions get 0, and constant labels none.
    pub fn correlation(classes: &[Self]) -> Lanes<N> {
        let all = Self::total(classes);
        let sum = |term: &dyn Fn(&Self) -> Lanes<N>| classes.iter().map(term).sum::<Lanes<N>>();
        let covariance = all.hits * all.actual - sum(&|class| class.actual * class.predicted);
        // In this form, a variance is exactly 0 if one class has all of the weight.
        let of_labels = sum(&|class| class.actual * (all.actual - class.actual));
        let of_predictions = sum(&|class| class.predicted * (all.predicted - class.predicted));
        let slope = covariance
            .zip(of_predictions, |shared, variance| if variance > 0.0 { shared / variance.sqrt() } else { 0.0 });
        slope.zip(
            of_labels,
            |slope, variance| if variance > 0.0 { (slope / variance.sqrt()).clamp(-1.0, 1.0) } else { f64::NAN },
        )
    }
}

/// What a probe scored on one class or tag against the rest. An undefined score is `None`.
#[derive(Clone, Copy, Debug)]
pub struct ClassScores {
    /// The number of rows that have it.
    pub rows: usize,
    /// The share of the rows that are predicted to have it that do.
    pub precision: Option<f64>,
    /// The share of its rows that are predicted to have it.
    pub recall: Option<f64>,
    /// The harmonic mean of those two.
    pub f1: Option<f64>,
    /// The average precision of its ranking.
    pub auprc: Option<f64>,
}

/// One seed's results for one class or tag.
#[derive(Clone, Copy)]
pub(crate) struct ClassOutcome {
    pub tally: Tally<1>,
    pub f1: Lanes<1>,
    pub auprc: Lanes<1>,
}

impl ClassScores {
    /// Averages each score over the `seeds` that have it.
    pub(crate) fn mean(seeds: &[ClassOutcome]) -> Self {
        let mean = |score: fn(&ClassOutcome) -> Lanes<1>| Lanes::mean_of_defined(seeds.iter().map(score)).defined();
        Self {
            rows: seeds[0].tally.actual.0[0] as usize,
            precision: mean(|seed| seed.tally.hits / seed.tally.predicted),
            recall: mean(|seed| seed.tally.recall()),
            f1: mean(|seed| seed.f1),
            auprc: mean(|seed| seed.auprc),
        }
    }
}

/// A cell of the confusion matrix that is not empty.
#[derive(Clone, Copy, Debug)]
pub struct Confusion {
    /// The class that its rows have.
    pub label: usize,
    /// The class that is predicted for them.
    pub predicted: usize,
    /// The number of its rows.
    pub rows: usize,
}
