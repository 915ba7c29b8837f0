//! Intervals that resample whole groups.

use rand::{Rng, RngExt};
use rayon::prelude::*;

use crate::lanes::Lanes;
use crate::{Evaluation, Figures, Prevalence};

/// With fewer groups, the resamples say too little about the spread to give an interval.
pub const MIN_GROUPS: usize = 10;
/// If a figure is undefined in more of the resamples than a tail holds, the others do not give its interval.
const TAIL: f64 = 0.025;
const LANES: usize = 8;

/// A subject's figures and its controls' score in some resamples.
type Measured = (Figures<Lanes<LANES>>, Lanes<LANES>);

/// A 95% interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    /// The 2.5th percentile of the resamples.
    pub low: f64,
    /// The 97.5th.
    pub high: f64,
}

/// A figure, and its value in each resample.
#[derive(Clone, Debug)]
pub struct Estimate {
    /// On the rows as they are.
    pub value: f64,
    resamples: Vec<f64>,
}

impl Estimate {
    /// `None` without resamples, or if too many leave the figure undefined.
    pub fn interval(&self) -> Option<Interval> {
        let mut sorted: Vec<f64> = self.resamples.iter().copied().filter(|value| value.is_finite()).collect();
        sorted.sort_unstable_by(f64::total_cmp);
        let is_enough = !sorted.is_empty() && sorted.len() as f64 >= (1.0 - TAIL) * self.resamples.len() as f64;
        is_enough.then(|| Interval { low: quantile(&sorted, TAIL), high: quantile(&sorted, 1.0 - TAIL) })
    }

    /// Turned so that its value is not below 0. Its resamples may still be.
    pub(crate) fn magnitude(&self) -> Self {
        let sign = self.value.signum();
        Self { value: sign * self.value, resamples: self.resamples.iter().map(|value| sign * value).collect() }
    }

    /// The paired difference from an estimate of the same bootstrap.
    pub fn minus(&self, other: &Self) -> Self {
        let resamples = self.resamples.iter().zip(&other.resamples).map(|(own, other)| own - other).collect();
        Self { value: self.value - other.value, resamples }
    }
}

/// A probe to measure.
pub struct Subject<'a> {
    /// Its predictions of the real labels.
    pub evaluation: &'a Evaluation,
    /// The mean over its controls of [`crate::Predictions::credit`], if it has any.
    pub control_credit: Option<&'a [f32]>,
}

/// All that the bootstrap says of one [`Subject`].
pub struct Estimates {
    /// Each metric.
    pub figures: Figures<Estimate>,
    /// The controls' headline score.
    control: Option<Estimate>,
}

impl Estimates {
    /// The headline score less the controls'.
    pub fn selectivity(&self, headline: crate::Metric) -> Option<Estimate> {
        Some(self.figures.get(&(headline, Prevalence::Natural))?.minus(self.control.as_ref()?))
    }
}

/// A percentile bootstrap.
pub struct Bootstrap<'a> {
    /// The group of each row, numbered from 0 without gaps.
    pub groups: &'a [usize],
    /// How many times to resample. With fewer than [`MIN_GROUPS`] groups there are no resamples.
    pub resamples: u64,
}

impl Bootstrap<'_> {
    /// Of the groups, and of the resamples to draw.
    fn counts(&self) -> [usize; 2] {
        let groups = self.groups.iter().max().map_or(0, |last| last + 1);
        [groups, if groups < MIN_GROUPS { 0 } else { self.resamples as usize }]
    }

    /// All subjects see the same resamples, the `n`th drawn from `random(n)`, so their differences are paired.
    pub fn estimate<R: Rng>(&self, subjects: &[Subject], random: impl Fn(u64) -> R + Sync) -> Vec<Estimates> {
        let [groups, resamples] = self.counts();
        let measure = |first: usize| {
            let mut copies = vec![Lanes::<LANES>::ZERO; groups];
            for lane in 0..LANES {
                drawn(groups, random((first + lane) as u64)).for_each(|group| copies[group].0[lane] += 1.0);
            }
            let weights: Vec<_> = self.groups.iter().map(|&group| copies[group]).collect();
            let both = |subject: &Subject| (subject.evaluation.measure(&weights), subject.control_score(&weights));
            subjects.iter().map(both).collect::<Vec<_>>()
        };
        let blocks: Vec<_> = (0..resamples).into_par_iter().step_by(LANES).map(measure).collect();

        let estimates = |(place, subject): (usize, &Subject)| {
            let estimate = |value, pick: &dyn Fn(&Measured) -> Lanes<LANES>| Estimate {
                value,
                resamples: blocks.iter().flat_map(|block| pick(&block[place]).0).take(resamples).collect(),
            };
            let figures = subject.evaluation.figures().into_iter();
            let Lanes([control]) = subject.control_score(&vec![Lanes([1.0]); self.groups.len()]);
            Estimates {
                figures: figures.map(|(key, value)| (key, estimate(value, &|(figures, _)| figures[&key]))).collect(),
                control: subject.control_credit.map(|_| estimate(control, &|(_, control)| *control)),
            }
        };
        subjects.par_iter().enumerate().map(estimates).collect()
    }

    /// The mean of each of `columns`, which have a value for every row.
    pub fn means<R: Rng>(&self, columns: &[&[f64]], random: impl Fn(u64) -> R + Sync) -> Vec<Estimate> {
        let [groups, resamples] = self.counts();
        let resample = |index: u64| {
            let mut copies = vec![0.0; groups];
            drawn(groups, random(index)).for_each(|group| copies[group] += 1.0);
            let total: f64 = self.groups.iter().map(|&group| copies[group]).sum();
            let mean = |column: &&[f64]| {
                self.groups.iter().zip(*column).map(|(&group, value)| copies[group] * value).sum::<f64>() / total
            };
            columns.iter().map(mean).collect::<Vec<_>>()
        };
        let resamples: Vec<_> = (0..resamples as u64).into_par_iter().map(resample).collect();
        let estimate = |(place, column): (usize, &&[f64])| Estimate {
            value: crate::mean(column).unwrap_or(f64::NAN),
            resamples: resamples.iter().map(|means| means[place]).collect(),
        };
        columns.iter().enumerate().map(estimate).collect()
    }
}

/// The groups of one resample: as many as there are, with replacement.
fn drawn(groups: usize, mut random: impl Rng) -> impl Iterator<Item = usize> {
    (0..groups).map(move |_| random.random_range(0..groups as u32) as usize)
}

impl Subject<'_> {
    fn control_score<const N: usize>(&self, weights: &[Lanes<N>]) -> Lanes<N> {
        let terms = weights.iter().zip(self.control_credit.unwrap_or_default());
        terms.map(|(&weight, &credit)| weight * f64::from(credit)).sum::<Lanes<N>>()
            / weights.iter().copied().sum::<Lanes<N>>()
    }
}

fn quantile(sorted: &[f64], share: f64) -> f64 {
    let place = share * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
    below + place.fract() * (above - below)
}
