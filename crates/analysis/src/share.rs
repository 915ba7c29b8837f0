//! The interval of a share whose rows come in groups. `benches/coverage.py` measures how often it holds.
//!
//! Each end is a point of the beta distribution that has the share's mean and variance, once one more trial has gone
//! against it (as in Fay and Feuer 1997). For independent rows, that is exactly Clopper and Pearson's interval. Korn and
//! Graubard's lets that trial's weight follow the variance, so a further error can raise its lower end.

use crate::Interval;
use crate::beta::{TAIL, lower_point};
use crate::statistics::t_quantile;

/// A group that the sample missed is taken to be at chance, so half of its rows are wrong.
const TRIALS_PER_GROUP: f64 = 2.0;
/// The further trial has half of its weight once the sample's errors weigh as much as this many. Simulation chose it.
const HALF_WEIGHT_AT: f64 = 6.0;
/// The allowance for missed groups shrinks by this part of the share of errors. It is under 1, so that a further error
/// still lowers the lower end.
const FADE: f64 = 0.9;

/// The size of a sample. As many equal rows, or equal groups, would give a mean the same variance (Kish 1965).
#[derive(Clone, Copy, Debug)]
pub(crate) struct SampleSize {
    pub rows: f64,
    pub groups: f64,
    /// The plain number of groups that have any weight.
    pub group_count: f64,
}

impl SampleSize {
    /// The size of `group_count` groups, given each row's group and weight.
    pub fn of(group_count: usize, rows: impl Iterator<Item = (usize, f64)>) -> Self {
        let mut of_group = vec![0.0; group_count];
        let mut total = 0.0;
        let mut squares = 0.0;
        for (group, weight) in rows {
            of_group[group] += weight;
            total += weight;
            squares += weight * weight;
        }
        let group_squares: f64 = of_group.iter().map(|weight| weight * weight).sum();
        let group_count = of_group.iter().filter(|&&weight| weight > 0.0).count() as f64;
        Self { rows: total * total / squares, groups: total * total / group_squares, group_count }
    }

    /// This size, or `times` the `other` where that is less.
    pub fn at_most(self, times: f64, other: Self) -> Self {
        Self {
            rows: self.rows.min(times * other.rows),
            groups: self.groups.min(times * other.groups),
            group_count: self.group_count.min(times * other.group_count),
        }
    }

    /// The most trials that `share` is worth, given the variance `between` its groups' shares, weighted by their sizes.
    ///
    /// Where errors happen to fall in small groups, the estimated variance is far too low. How far a group's rows agree
    /// shows whatever its size, so this divides the groups by that correlation, as an analysis of variance finds it.
    pub fn most_trials(self, share: f64, between: f64) -> f64 {
        let within = 1.0 - between / (share * (1.0 - share));
        let correlation = 1.0 - within * self.rows / (self.rows - self.group_count);
        let do_rows_agree = self.rows > self.group_count && correlation > 0.0;
        if do_rows_agree { self.groups / correlation.min(1.0) } else { f64::INFINITY }
    }
}

/// What a sample is worth to a share, in independent trials.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    pub size: SampleSize,
    /// A share of 0 or 1 counts as this many trials, since it does not show how errors gather in groups.
    pub trials_if_perfect: f64,
    /// Any share varies at most as much as one of this many trials.
    pub fewest_trials: f64,
    /// It varies at least as much as one of this many.
    pub most_trials: f64,
}

impl Sample {
    /// The sample of a share of rows.
    pub fn new(size: SampleSize) -> Self {
        let trials_if_perfect = size.rows.min(TRIALS_PER_GROUP * size.groups);
        Self { size, trials_if_perfect, fewest_trials: size.groups, most_trials: size.rows }
    }

    /// The sample of a mean of shares, given each one's sample and weight. It is worth `gain` times a typical one.
    pub fn mean_of(parts: &[(Self, f64)], gain: f64) -> Self {
        let trials = |of: fn(&Self) -> f64| gain / parts.iter().map(|(part, weight)| weight / of(part)).sum::<f64>();
        Self {
            size: SampleSize {
                rows: trials(|part| part.size.rows),
                groups: trials(|part| part.size.groups),
                group_count: trials(|part| part.size.group_count),
            },
            trials_if_perfect: trials(|part| part.trials_if_perfect),
            fewest_trials: trials(|part| part.fewest_trials),
            most_trials: trials(|part| part.most_trials),
        }
    }

    /// This sample, worth no more than `trials`.
    pub fn worth_at_most(self, trials: f64) -> Self {
        Self { most_trials: self.most_trials.min(trials), ..self }
    }

    /// The interval of `share`, whose `variance` was estimated from the spread of the groups.
    pub fn interval(self, share: f64, variance: f64) -> Interval {
        // Simulation chose these degrees of freedom. Those that follow the errors would let one narrow the interval.
        let freedom = (self.size.groups * self.size.group_count).sqrt() - 1.0;
        let widened = variance * (t_quantile(freedom) / t_quantile(f64::INFINITY)).powi(2);
        let share = share.clamp(0.0, 1.0);
        let of_one_trial = share * (1.0 - share);
        let variance = widened.max(of_one_trial / self.most_trials).min(of_one_trial / self.fewest_trials.max(1.0));
        let lower_end =
            |share: f64| lower_end(share, variance, self.further_weight(share)).min(share - self.allowance(share));
        Interval { low: lower_end(share), high: 1.0 - lower_end(1.0 - share) }
    }

    /// The least margin below `share`. Near 1 the sample has too few errors to show how they gather in groups, so this
    /// allows for a kind of group that it missed.
    pub fn allowance(self, share: f64) -> f64 {
        (unseen_share(self.trials_if_perfect) - FADE * (1.0 - share)).clamp(0.0, share.max(0.0))
    }

    /// The weight of the trial that goes against `share`. It stands for a missed group near 1, and else for one row.
    fn further_weight(self, share: f64) -> f64 {
        let lead_over_chance = 2.0 * share - 1.0;
        let errors = (1.0 - share) * self.trials_if_perfect;
        (lead_over_chance / self.trials_if_perfect / (1.0 + errors / HALF_WEIGHT_AT)).max(1.0 / self.size.rows)
    }
}

/// The lower end for `share`, once a failed trial of this `weight` has been added.
fn lower_end(share: f64, variance: f64, weight: f64) -> f64 {
    if share < 1e-12 {
        return 0.0;
    }
    let mean = share / (1.0 + weight);
    let trials = share * (1.0 - share + weight) * (1.0 + 2.0 * weight) / (variance + share * weight * weight) - 1.0;
    lower_point(trials * mean, trials * (1.0 - mean))
}

/// Clopper and Pearson's interval, for a number of `trials` that need not be whole.
pub(crate) fn clopper_pearson(share: f64, trials: f64) -> Interval {
    let share = share.clamp(0.0, 1.0);
    let trials = trials.max(1.0);
    let lower_end = |share: f64| lower_end(share, share * (1.0 - share) / trials, 1.0 / trials);
    Interval { low: lower_end(share), high: 1.0 - lower_end(1.0 - share) }
}

/// The largest share of which `trials` may well show no case.
pub(crate) fn unseen_share(trials: f64) -> f64 {
    1.0 - libm::pow(TAIL, 1.0 / trials)
}
