//! The cluster jackknife: each figure again without each group in turn.
//!
//! Unlike the bootstrap, it does not understate the spread when a few large groups carry the figure (MacKinnon, Nielsen
//! and Webb 2023, "Fast and reliable jackknife and bootstrap methods for cluster-robust inference").

use std::collections::HashSet;
use std::ops::Range;

use rand::Rng;
use rand::seq::SliceRandom;

use crate::lanes::Lanes;
use crate::share::{Sample, SampleSize};
use crate::{Estimate, Evaluation, Figures, Metric, Prevalence, Scale};

/// With fewer groups, their spread says too little to give an interval.
pub const MIN_GROUPS: usize = 10;
/// Each of two classes must be in this many groups for an interval of a figure that weighs them equally.
pub const MIN_CLASS_GROUPS: usize = 3;
const LANES: usize = 8;

/// Which rows each replicate leaves out. All that one jackknife estimates is paired.
pub struct Jackknife<'a> {
    groups: &'a [usize],
    group_count: usize,
    /// For each row, the replicate that leaves it out.
    left_out_by: Vec<usize>,
    replicates: usize,
}

/// What one weighting of the rows makes of the groups.
struct Weighting {
    size: SampleSize,
    /// The share of the weight that each replicate leaves out.
    left_out: Vec<f64>,
}

impl Weighting {
    /// The most trials that a share's `value` is worth. Each of its `shifts` shows how far the rows left out lie from it.
    fn most_trials(&self, value: f64, scale: Scale, shifts: &[f32]) -> f64 {
        let squares = shifts
            .iter()
            .zip(&self.left_out)
            .filter(|&(_, &part)| part > 0.0)
            .map(|(&shift, &part)| (f64::from(shift) * (1.0 - part)).powi(2) / part);
        let between: f64 = squares.sum();
        match scale {
            Scale::SignedShare => self.size.most_trials((1.0 + value) / 2.0, between / 4.0),
            _ => self.size.most_trials(value, between),
        }
    }
}

impl<'a> Jackknife<'a> {
    /// `groups` has the group of each row, numbered from 0 without gaps.
    ///
    /// More groups than `max_replicates` are left out in as many random sets. With 0, or with fewer than
    /// [`MIN_GROUPS`] groups, nothing gets an interval.
    pub fn new(groups: &'a [usize], max_replicates: u64, mut random: impl Rng) -> Self {
        let group_count = groups.iter().max().map_or(0, |last| last + 1);
        let replicates = if group_count < MIN_GROUPS { 0 } else { group_count.min(max_replicates as usize) };
        let mut of_group: Vec<usize> = (0..replicates).cycle().take(group_count).collect();
        if replicates < group_count {
            of_group.shuffle(&mut random);
        }
        let left_out_by = groups.iter().filter_map(|&group| of_group.get(group).copied()).collect();
        Self { groups, group_count, left_out_by, replicates }
    }

    /// The same replicates of some `rows` alone, if those have `least_groups`.
    pub(crate) fn of_rows(&self, rows: Range<usize>, least_groups: usize) -> Self {
        let groups = &self.groups[rows.clone()];
        let replicates = if HashSet::<&usize>::from_iter(groups).len() < least_groups { 0 } else { self.replicates };
        let left_out_by = if replicates == 0 { Vec::new() } else { self.left_out_by[rows].to_vec() };
        Self { groups, group_count: self.group_count, left_out_by, replicates }
    }

    pub(crate) fn rows(&self) -> usize {
        self.groups.len()
    }

    /// So many equal groups would give a mean the same variance.
    pub(crate) fn effective_groups(&self) -> f64 {
        self.size(std::iter::repeat(1.0)).groups
    }

    /// Every metric that is defined.
    pub fn estimate(&self, evaluation: &Evaluation) -> Figures<Estimate> {
        if let Some(words) = evaluation.words() {
            let estimate = |metric| Some(((metric, Prevalence::Natural), self.ratio(&words.terms(metric), metric)?));
            return Metric::OF_TREES.into_iter().filter_map(estimate).collect();
        }
        let values = evaluation.figures();
        let weights_of = |block: usize| {
            let first = block * LANES;
            let kept = |&replicate: &usize| Lanes(std::array::from_fn(|lane| f64::from(replicate != first + lane)));
            self.left_out_by.iter().map(kept).collect()
        };
        let shifts = |measured: Figures<Lanes<LANES>>| {
            values.iter().map(|(key, &value)| (measured[key] - value).0.map(|shift| shift as f32)).collect()
        };
        let blocks: Vec<Vec<_>> = evaluation.measure_each(self.replicates.div_ceil(LANES), weights_of, shifts);

        let natural = self.weighting(&vec![1.0; self.groups.len()]);
        let by_class = evaluation.balanced_weights().map(|weights| self.weighting(&weights));
        let balanced = by_class.as_ref().unwrap_or(&natural);
        let classes = evaluation.two_classes().map(|labels| self.class_sizes(labels));
        let is_rare = classes.iter().flatten().any(|class| class.group_count < MIN_CLASS_GROUPS as f64);
        let estimate = |(place, (&(metric, prevalence), &value)): (usize, (&(Metric, Prevalence), &f64))| {
            let weighs_classes = metric.rests_on_rare_classes() || prevalence == Prevalence::Balanced;
            let count = if weighs_classes && is_rare { 0 } else { self.replicates };
            let mut shifts: Vec<f32> = Vec::with_capacity(count);
            shifts.extend(blocks.iter().flat_map(|block| block[place]).take(count));
            let weighting = if weighs_classes { balanced } else { &natural };
            let size = weighting.size;
            let mut sample = if weighs_classes { sample_by_class(metric, size, classes) } else { Sample::new(size) };
            // The other shares are no means over rows, so a small group can move them far.
            if is_like_a_mean(metric) && !evaluation.has_tags() {
                sample = sample.worth_at_most(weighting.most_trials(value, metric.scale(), &shifts));
            }
            let estimate = Estimate::new(value, metric.scale(), sample, shifts);
            let averages_ratios = matches!(metric, Metric::F1Macro | Metric::Pearson)
                || (metric == Metric::Auprc && evaluation.has_tags());
            ((metric, prevalence), if averages_ratios { estimate.allowing_for_bias() } else { estimate })
        };
        values.iter().enumerate().map(estimate).collect()
    }

    /// The mean of `column`, which has a value for every row.
    pub fn mean(&self, column: &[f64], scale: Scale) -> Estimate {
        let value = crate::mean(column).unwrap_or(f64::NAN);
        let mut left_out = vec![(0.0, 0); self.replicates];
        for (&replicate, term) in self.left_out_by.iter().zip(column) {
            let (excess, rows) = &mut left_out[replicate];
            *excess += term - value;
            *rows += 1;
        }
        let shifts = left_out.iter().map(|(excess, rows)| (-excess / (column.len() - rows) as f64) as f32);
        let shifts: Vec<f32> = shifts.collect();
        let weighting = self.weighting(&vec![1.0; column.len()]);
        let sample = Sample::new(weighting.size).worth_at_most(weighting.most_trials(value, scale, &shifts));
        Estimate::new(value, scale, sample, shifts)
    }

    /// The sum of the rows' first `terms` over that of their second, which are weights. `None` if those are all 0.
    pub(crate) fn ratio(&self, terms: &[[f64; 2]], metric: Metric) -> Option<Estimate> {
        let weights = Vec::from_iter(terms.iter().map(|&[_, weight]| weight));
        let total = Some(weights.iter().sum::<f64>()).filter(|&total| total > 0.0)?;
        let value = terms.iter().map(|[term, _]| term).sum::<f64>() / total;
        let weighting = self.weighting(&weights);
        let mut excesses = vec![0.0; self.replicates];
        for (&replicate, [term, weight]) in self.left_out_by.iter().zip(terms) {
            excesses[replicate] += (term - value * weight) / total;
        }
        let has_interval = weighting.size.group_count >= MIN_GROUPS as f64 && !metric.is_reference();
        let shifts = excesses.iter().zip(&weighting.left_out).map(|(excess, part)| (-excess / (1.0 - part)) as f32);
        let shifts = Vec::from_iter(shifts.filter(|_| has_interval));
        let mut sample = Sample::new(weighting.size);
        if metric.scale() == Scale::Share {
            sample = sample.worth_at_most(weighting.most_trials(value, Scale::Share, &shifts));
        }
        Some(Estimate::new(value, metric.scale(), sample, shifts))
    }

    fn weighting(&self, weights: &[f64]) -> Weighting {
        let total: f64 = weights.iter().sum();
        let mut left_out = vec![0.0; self.replicates];
        for (&replicate, &weight) in self.left_out_by.iter().zip(weights) {
            left_out[replicate] += weight / total;
        }
        Weighting { size: self.size(weights.iter().copied()), left_out }
    }

    fn size(&self, weights: impl Iterator<Item = f64>) -> SampleSize {
        SampleSize::of(self.group_count, self.groups.iter().copied().zip(weights))
    }

    /// The size of each of two classes.
    fn class_sizes(&self, labels: &[u32]) -> [SampleSize; 2] {
        [0, 1].map(|class| self.size(labels.iter().map(|&label| f64::from(label == class))))
    }
}

/// Whether `metric` is a share that varies much as a mean over rows does.
fn is_like_a_mean(metric: Metric) -> bool {
    use Metric::*;
    matches!(metric, Accuracy | BalancedAccuracy | Auroc | Top5Accuracy | F1Macro | Mcc)
}

/// The sample of a `metric` that gives each class an equal say. Of two `classes`, the rarer can have all the errors.
fn sample_by_class(metric: Metric, balanced: SampleSize, classes: Option<[SampleSize; 2]>) -> Sample {
    let mut sample = Sample::new(balanced);
    // A share of pairs of rows, or a ratio of counts, may vary less than any share of the rows does, or more.
    let is_unbounded = metric.rests_on_rare_classes() && metric != Metric::BalancedAccuracy;
    if let Some([first, second]) = classes {
        // An error in the rarer class costs that row's share of its class, divided by this.
        let dilution = match metric {
            Metric::RecallAtLowFpr => 1.0,
            Metric::Auprc => (first.rows + second.rows) / first.rows.max(second.rows),
            _ => 2.0,
        };
        sample = Sample::new(balanced.at_most(dilution, first).at_most(dilution, second));
        if is_unbounded {
            sample.fewest_trials = sample.fewest_trials.min(first.groups).min(second.groups);
        }
    }
    if is_unbounded {
        sample.most_trials = f64::INFINITY;
    }
    sample
}
