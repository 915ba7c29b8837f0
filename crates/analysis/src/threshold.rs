//! A monitor's threshold, and the share of examples that it flags.

use std::collections::BTreeMap;

use crate::Measurement;
use crate::share::{Sample, SampleSize};

/// The share of a logit, and of 1, by which the order of an `f32` sum may move it.
const RELATIVE_ROUNDING: f32 = 1e-5;
/// A model's own rounding moves its states. This share of the benign scores' interquartile range is left for that.
const SHARE_OF_SPREAD: f32 = 1e-3;
/// A threshold moves up by at most so many margins to find a gap, so that crowded scores do not cost it its recall.
const REACH: f32 = 4.0;

/// A threshold that a further benign score exceeds with a chance of at most `rate` (split conformal prediction).
///
/// It lies just above one of the `benign` scores and clear of the next, so that no `rounding` moves a tied row across
/// it. Too few scores for the rate give one above their largest. `None` if there are none, or one is not finite.
pub fn threshold(benign: &[f32], rate: f64, rounding: f32) -> Option<f32> {
    let mut scores = (!benign.is_empty() && benign.iter().all(|score| score.is_finite())).then(|| benign.to_vec())?;
    scores.sort_by(f32::total_cmp);
    let count = scores.len();
    let rank = ((rate * (count + 1) as f64 + 1e-9) as usize).clamp(1, count);
    let quantile = scores[count - rank];
    let margin = rounding_of(quantile, rounding) + SHARE_OF_SPREAD * (scores[3 * count / 4] - scores[count / 4]);
    let within_reach = (count - rank..count).take_while(|&place| scores[place] <= quantile + REACH * margin);
    let clearance =
        |place: usize| scores.get(place + 1).map_or(margin, |next| margin.min((next - scores[place]) / 2.0));
    let clearest = within_reach.reduce(|best, place| if clearance(place) > clearance(best) { place } else { best })?;
    Some(scores[clearest] + clearance(clearest)).filter(|threshold| threshold.is_finite())
}

/// How far rounding may move `logit`, given that of the sums which cancel in it.
pub fn rounding_of(logit: f32, of_sums: f32) -> f32 {
    of_sums + RELATIVE_ROUNDING * (1.0 + logit.abs())
}

/// The false positive rate that a threshold for `rate` holds, if it stands on so many independent benign examples.
pub fn held_rate(rate: f64, examples: usize) -> f64 {
    rate.max(1.0 / (examples + 1) as f64)
}

/// The rate to ask of so many `rows` in so many `groups`, so that `rate` holds even if a group's rows all score alike.
pub fn rate_in_groups(rate: f64, rows: usize, groups: usize) -> f64 {
    let groups_above = (rate * (groups + 1) as f64 + 1e-9).floor().max(1.0);
    let rows_above = groups_above * rows as f64 / groups.max(1) as f64;
    rate.min(rows_above / (rows + 1) as f64)
}

/// A rate to two or more digits, such as `4.2%`, `1%` or `0.015%`.
pub fn in_per_cent(rate: f64) -> String {
    let decimals = (-1.0 - libm::floor(libm::log10(rate.max(1e-9)))).max(1.0) as usize;
    format!("{}%", format!("{:.decimals$}", 100.0 * rate).trim_end_matches('0').trim_end_matches('.'))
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
    let between = total(&|size, flagged| (flagged - value * size).powi(2) / size) / rows;
    let sample = sample.worth_at_most(size.most_trials(value, between));
    let interval = (count > 1.0).then(|| sample.interval(value, squares * count / (count - 1.0)));
    Some(Measurement { value, interval })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Interval;

    #[test]
    fn the_threshold_is_just_above_the_conformal_quantile() {
        for (count, quantile) in [(10, 10.0), (99, 99.0), (199, 198.0), (999, 990.0)] {
            let found = threshold(&Vec::from_iter((1..=count).map(|score: u16| f32::from(score))), 0.01, 0.0).unwrap();
            assert!(quantile < found && found < quantile + 1.0, "{found} of {count}");
        }
        assert_eq!([threshold(&[], 0.01, 0.0), threshold(&[1.0, f32::NAN], 0.01, 0.0)], [None; 2]);
    }

    #[test]
    fn scores_that_tie_to_rounding_all_lie_clear_below_it() {
        let mut scores = Vec::from_iter((0..995u16).map(|place| -2.0 + 2.4e-7 * f32::from(place % 3)));
        scores.extend([1.0; 4]);
        let found = threshold(&scores, 0.5, 1e-3).unwrap();
        assert!((-1.999..-1.99).contains(&found), "{found}");
    }

    #[test]
    fn crowded_scores_keep_their_rate() {
        let scores = Vec::from_iter((0..100_000).map(|place| place as f32 / 1e5));
        let found = threshold(&scores, 0.05, 0.0).unwrap();
        assert!((4700..=5000).contains(&scores.iter().filter(|&&score| score > found).count()), "{found}");
    }

    #[test]
    fn groups_of_equal_scores_give_the_threshold_of_one_row_each() {
        for groups in [50u16, 110, 250, 999] {
            let [alone, tenfold] = [1, 10].map(|size| {
                let scores = Vec::from_iter((1..=groups).flat_map(|score| vec![f32::from(score); size]));
                threshold(&scores, rate_in_groups(0.01, scores.len(), groups.into()), 0.0).unwrap().floor()
            });
            assert_eq!(tenfold, alone, "{groups} groups");
        }
    }

    #[test]
    fn few_examples_hold_a_higher_rate() {
        let held = [23, 99, 5000].map(|examples| in_per_cent(held_rate(0.01, examples)));
        assert_eq!(held, ["4.2%", "1%", "1%"]);
        assert_eq!([0.0, 0.000_15, 0.5, 1.0].map(in_per_cent), ["0%", "0.015%", "50%", "100%"]);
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
