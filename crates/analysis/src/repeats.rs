//! Scores of a split that is drawn several times. `benches/coverage.py` measures how often their intervals hold.
//!
//! The repeats test some of the same groups, so their spread understates the error of their mean. Here each replicate
//! leaves a group out of every repeat at once, and so the mean gains only by the groups that are new.

use std::collections::BTreeSet;

use crate::{Estimate, Figures, Jackknife, MIN_GROUPS, Scale};

/// Repeats average away the luck of the deal. What is left comes more from the probes' shared training rows, which the
/// jackknife does not see. So the variance grows by this share where all groups recur. Simulation chose it.
const SHARED_TRAINING: f64 = 0.2;

/// The test rows of each repeat.
pub struct Repeats<'a> {
    jackknives: Vec<Jackknife<'a>>,
    /// The share of a repeat's groups that another one tests too.
    overlap: f64,
}

impl<'a> Repeats<'a> {
    /// The rows of `whole` are those of each repeat in turn, and `rows` says how many each has.
    pub fn new(whole: &Jackknife<'a>, rows: &[usize]) -> Self {
        Self::of_parts(whole, rows, MIN_GROUPS)
    }

    /// Folds test other groups each, so their mean has an interval even if each has few.
    pub fn of_folds(whole: &Jackknife<'a>, rows: &[usize]) -> Self {
        Self::of_parts(whole, rows, 2)
    }

    fn of_parts(whole: &Jackknife<'a>, rows: &[usize], least_groups: usize) -> Self {
        let mut jackknives = Vec::new();
        let mut start = 0;
        for &count in rows {
            jackknives.push(whole.of_rows(start..start + count, least_groups));
            start += count;
        }
        let sizes = Vec::from_iter(jackknives.iter().filter(|part| part.rows() > 0).map(Jackknife::effective_groups));
        let repeats = sizes.len() as f64;
        let tests_of_a_group = sizes.iter().sum::<f64>() / whole.effective_groups();
        let overlap = if sizes.len() > 1 { ((tests_of_a_group - 1.0) / (repeats - 1.0)).clamp(0.0, 1.0) } else { 1.0 };
        Self { jackknives, overlap }
    }

    /// There is one for each repeat. They leave out the same groups.
    pub fn jackknives(&self) -> &[Jackknife<'a>] {
        &self.jackknives
    }

    /// Averages each figure over the repeats that define it, by their rows. `each` has every repeat's estimates.
    pub fn averaged(&self, each: &[Figures<Estimate>]) -> Figures<Estimate> {
        let keys = BTreeSet::from_iter(each.iter().flat_map(Figures::keys));
        keys.into_iter().map(|key| (*key, self.mean_of(each.iter().map(|figures| figures.get(key))))).collect()
    }

    /// The mean of `column`, which has a value for every row of every repeat.
    pub fn mean(&self, mut column: &[f64], scale: Scale) -> Estimate {
        let mut each = Vec::new();
        for jackknife in &self.jackknives {
            let (of_repeat, rest) = column.split_at(jackknife.rows());
            each.push((!of_repeat.is_empty()).then(|| jackknife.mean(of_repeat, scale)));
            column = rest;
        }
        self.mean_of(each.iter().map(Option::as_ref))
    }

    /// At least one repeat has an estimate.
    fn mean_of<'e>(&self, each: impl Iterator<Item = Option<&'e Estimate>>) -> Estimate {
        let with_rows = each.zip(&self.jackknives).filter_map(|(estimate, part)| Some((estimate?, part.rows())));
        let parts = Vec::from_iter(with_rows);
        let repeats = parts.len() as f64;
        let mut mean = Estimate::mean_of(&parts, repeats / (1.0 + (repeats - 1.0) * self.overlap));
        mean.scale_variance(1.0 + SHARED_TRAINING * self.overlap);
        mean
    }
}
