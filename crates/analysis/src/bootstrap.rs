//! Intervals that resample whole groups.

use rand::{Rng, RngExt};
use rayon::prelude::*;

/// With fewer groups, the resamples say too little about the spread to give an interval.
pub const MIN_GROUPS: usize = 10;

/// A 95% interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    /// The 2.5th percentile of the resamples.
    pub low: f64,
    /// The 97.5th.
    pub high: f64,
}

/// A percentile bootstrap of means over rows, such as accuracy.
pub struct Bootstrap<'a> {
    /// How many rows each group has; none has 0.
    pub group_rows: &'a [f64],
    /// How many times to resample.
    pub resamples: u64,
}

impl Bootstrap<'_> {
    /// An interval for each series of per-group sums. All see the same resamples, the `n`th drawn from `random(n)`.
    ///
    /// `None` without resamples or with fewer than [`MIN_GROUPS`] groups.
    pub fn intervals<R: Rng>(&self, series: &[&[f64]], random: impl Fn(u64) -> R + Sync) -> Option<Vec<Interval>> {
        let groups = self.group_rows.len();
        if groups < MIN_GROUPS || self.resamples == 0 {
            return None;
        }
        let resample = |index| {
            let (mut random, mut copies) = (random(index), vec![0.0; groups]);
            (0..groups).for_each(|_| copies[random.random_range(0..groups)] += 1.0);
            let total = |sums: &[f64]| sums.iter().zip(&copies).map(|(sum, copies)| sum * copies).sum::<f64>();
            let rows = total(self.group_rows);
            series.iter().map(|sums| total(sums) / rows).collect()
        };
        let means: Vec<Vec<f64>> = (0..self.resamples).into_par_iter().map(resample).collect();
        let interval = |index: usize| {
            let mut values: Vec<f64> = means.iter().map(|means| means[index]).collect();
            values.sort_by(f64::total_cmp);
            Interval { low: quantile(&values, 0.025), high: quantile(&values, 0.975) }
        };
        Some((0..series.len()).map(interval).collect())
    }
}

fn quantile(sorted: &[f64], share: f64) -> f64 {
    let place = share * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
    below + place.fract() * (above - below)
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_chacha::ChaCha8Rng;

    use super::*;

    fn interval(group_rows: &[f64], hits: &[f64]) -> Option<Interval> {
        Some(Bootstrap { group_rows, resamples: 1000 }.intervals(&[hits], ChaCha8Rng::seed_from_u64)?[0])
    }

    #[test]
    fn the_width_is_binomial_and_copies_within_groups_do_not_narrow_it() {
        let hits: Vec<f64> = (0..400).map(|group| f64::from(group % 4 != 0)).collect();
        let single = interval(&[1.0; 400], &hits).unwrap();
        assert!(((single.high - single.low) / (3.92 * (0.75 * 0.25 / 400f64).sqrt()) - 1.0).abs() < 0.1);
        let copied: Vec<f64> = hits.iter().map(|hit| hit * 8.0).collect();
        assert_eq!(interval(&[8.0; 400], &copied), Some(single));
    }

    #[test]
    fn intervals_cover_the_truth_on_grouped_data() {
        let mut random = ChaCha8Rng::seed_from_u64(7);
        let mut covers = || {
            let rows: Vec<u32> = (0..80).map(|_| random.random_range(1..12)).collect();
            let mut hits_of = |&rows: &u32| {
                let ease = random.random_range(0.4..1.0);
                (0..rows).filter(|_| random.random_bool(ease)).count() as f64
            };
            let hits: Vec<f64> = rows.iter().map(&mut hits_of).collect();
            let found = interval(&rows.into_iter().map(f64::from).collect::<Vec<_>>(), &hits).unwrap();
            (found.low..found.high).contains(&0.7)
        };
        let covered = (0..500).filter(|_| covers()).count();
        assert!((460..=490).contains(&covered), "{covered} of 500");
    }

    #[test]
    fn nine_groups_give_no_interval() {
        assert_eq!(interval(&[5.0; 9], &[3.0; 9]), None);
    }
}
