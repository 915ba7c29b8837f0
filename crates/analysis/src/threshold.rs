//! A monitor's threshold, and the share of examples that it flags.

use std::collections::BTreeMap;

use crate::Measurement;
use crate::share::{Sample, SampleSize};

/// The chance that a rate is higher than the one that is vouched for.
const DOUBT: f64 = 0.05;

/// The lowest of the `benign` scores that a further one exceeds with a chance of at most `rate` (split conformal
/// prediction). Too few for that give their largest. `None` if there are none, or one is not finite.
pub fn threshold(benign: &[f32], rate: f64) -> Option<f32> {
    let mut scores = benign.iter().all(|score| score.is_finite()).then(|| benign.to_vec())?;
    scores.sort_by(|a, b| b.total_cmp(a));
    let rank = (rate * (scores.len() + 1) as f64 + 1e-9) as usize;
    scores.get(rank.saturating_sub(1)).copied()
}

/// The lowest false positive rate that so many independent benign examples can vouch for, at 95% confidence.
pub fn vouched_rate(examples: usize) -> f64 {
    1.0 - libm::pow(DOUBT, 1.0 / examples as f64)
}

/// How many independent benign examples it takes to vouch for `rate`.
pub fn examples_to_vouch_for(rate: f64) -> usize {
    (libm::log(DOUBT) / libm::log1p(-rate)).ceil() as usize
}

/// The share of examples that are flagged, given each one's group and flag. `None` if there are none.
pub fn flagged_share(examples: impl IntoIterator<Item = (usize, bool)>) -> Option<Measurement> {
    let mut groups = BTreeMap::<usize, [f64; 2]>::new();
    for (group, is_flagged) in examples {
        let [size, flagged] = groups.entry(group).or_default();
        (*size, *flagged) = (*size + 1.0, *flagged + f64::from(is_flagged));
    }
    let total = |of: &dyn Fn(f64, f64) -> f64| groups.values().map(|&[size, flagged]| of(size, flagged)).sum::<f64>();
    let (count, rows) = (groups.len() as f64, total(&|size, _| size));
    let value = (count > 0.0).then(|| total(&|_, flagged| flagged) / rows)?;
    let squares = total(&|size, flagged| (flagged - value * size).powi(2)) / (rows * rows);
    let size = SampleSize { rows, groups: rows * rows / total(&|size, _| size * size), group_count: count };
    // Where none is flagged, nothing shows how far a group's examples go together, so they are taken to do so fully.
    let sample = Sample { trials_if_perfect: size.groups, ..Sample::new(size) };
    let interval = (count > 1.0).then(|| sample.interval(value, squares * count / (count - 1.0)));
    Some(Measurement { value, interval })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Interval;

    #[test]
    fn the_threshold_is_the_conformal_quantile() {
        let scores = |count: u16| Vec::from_iter((1..=count).map(f32::from));
        assert_eq!(
            [10, 99, 199, 999].map(|count| threshold(&scores(count), 0.01)),
            [10.0, 99.0, 198.0, 990.0].map(Some)
        );
        assert_eq!([threshold(&[], 0.01), threshold(&[1.0, f32::NAN], 0.01)], [None; 2]);
    }

    #[test]
    fn one_percent_takes_299_examples() {
        assert_eq!(examples_to_vouch_for(0.01), 299);
        assert!(vouched_rate(299) < 0.01 && vouched_rate(298) > 0.01);
    }

    #[test]
    fn independent_examples_get_clopper_and_pearsons_interval_and_copies_add_nothing() {
        let ends = |flagged: usize, copies: usize| {
            let examples = (0..100 * copies).map(|row| (row / copies, row / copies < flagged));
            let Interval { low, high } = flagged_share(examples).unwrap().interval.unwrap();
            [low, high]
        };
        // These are from SciPy's `binomtest(k, 100).proportion_ci()`.
        for (flagged, expected) in [(0, [0.0, 0.036_217]), (10, [0.049_005, 0.176_223])] {
            for (copies, tolerance) in [(1, 1e-5), (7, 1e-2)] {
                let found = ends(flagged, copies);
                assert!((0..2).all(|end| (found[end] - expected[end]).abs() < tolerance), "{found:?}");
            }
        }
    }
}
