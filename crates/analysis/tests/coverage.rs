//! How often intervals hold the truth, on few groups of unequal size. `benches/coverage.py` has the full simulation.

use std::collections::BTreeMap;

use burnprobe_analysis::{
    EpisodeScores, Evaluation, Interval, Jackknife, LabelSpace, Metric, Predictions, Prevalence, Scale, Values,
    flagged_share, widen_for_folds,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

/// A coverage of 95% is then measured to within half a point.
const TRIALS: u64 = 2000;
/// The share of the noise's variance that the rows of a group have in common.
const GROUP_SHARE: f64 = 0.3;

fn normal(random: &mut ChaCha8Rng) -> f64 {
    (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt() * (std::f64::consts::TAU * random.random::<f64>()).cos()
}

#[derive(Clone, Copy, Debug)]
enum Labels {
    ByRow,
    ByGroup,
    /// One row in twenty is positive.
    Rare,
    Values,
}

/// A probe whose outputs are `signal` times the label plus noise, and a weaker one with related noise.
#[derive(Clone, Copy, Debug)]
struct Case {
    groups: usize,
    labels: Labels,
    signal: f64,
}

impl Case {
    /// Each row's group, and the two probes. Group sizes are log-normal, with a mean of 12 and a sigma of 1.
    fn draw(self, seed: u64) -> (Vec<usize>, [Evaluation; 2]) {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let (mut groups, mut targets, mut outputs) = (Vec::new(), Vec::new(), [Vec::new(), Vec::new()]);
        for group in 0..self.groups {
            let shared = [(); 4].map(|()| normal(&mut random));
            for _ in 0..(12.0 * (normal(&mut random) - 0.5).exp()).ceil() as usize {
                let mut noise =
                    |shared: f64| GROUP_SHARE.sqrt() * shared + (1.0 - GROUP_SHARE).sqrt() * normal(&mut random);
                let [own, other, feature] = [0, 1, 2].map(|which| noise(shared[which]));
                let other = 0.8 * own + 0.6 * other;
                let target = match self.labels {
                    Labels::ByRow => normal(&mut random).signum(),
                    Labels::ByGroup => shared[3].signum(),
                    Labels::Rare => (normal(&mut random) - 1.645).signum(),
                    Labels::Values => self.signal * feature - own,
                };
                let centre = if let Labels::Values = self.labels { target } else { self.signal * target };
                groups.push(group);
                targets.push(target);
                outputs[0].push(centre + own);
                outputs[1].push(centre + 1.15 * other);
            }
        }
        let rows: Vec<u32> = (0..targets.len() as u32).collect();
        let (space, labels, [mean, scale]) = if let Labels::Values = self.labels {
            let values = Values::new(&targets, 1, &rows);
            let unit = [values.means[0], values.scales[0]];
            (LabelSpace::Values(values), rows, unit)
        } else {
            let labels = targets.iter().map(|&target| u32::from(target > 0.0)).collect();
            (LabelSpace::Classes { count: 2, balance: false }, labels, [0.0, 1.0])
        };
        let evaluation = |outputs: Vec<f64>| {
            let outputs = outputs.iter().map(|output| ((output - mean) / scale) as f32).collect();
            Evaluation::new(&space, &[Predictions { labels: labels.clone(), outputs }]).unwrap()
        };
        (groups, outputs.map(evaluation))
    }

    /// In percent, for each of `metrics`: of the first probe, and of its lead over the second.
    fn coverage(self, metrics: &[Metric]) -> BTreeMap<(Metric, &'static str), f64> {
        let truth = Self { groups: 40_000, ..self }.draw(u64::MAX).1.map(|probe| probe.figures());
        let trial = |seed| {
            let (groups, probes) = self.draw(seed);
            let jackknife = Jackknife::new(&groups, 1000, ChaCha8Rng::seed_from_u64(seed));
            let [first, second] = probes.map(|probe| jackknife.estimate(&probe));
            let mut outcomes = Vec::new();
            for key in metrics.iter().map(|&metric| (metric, Prevalence::Natural)) {
                let Some(own) = first.get(&key) else { continue };
                for (name, interval, truth) in [
                    ("score", own.interval(), truth[0][&key]),
                    ("lead", own.minus(&second[&key]).interval, truth[0][&key] - truth[1][&key]),
                ] {
                    let holds = interval.map(|Interval { low, high }| (low..=high).contains(&truth));
                    outcomes.extend(holds.map(|holds| ((key.0, name), holds)));
                }
            }
            outcomes
        };
        let mut counts = BTreeMap::<_, (f64, f64)>::new();
        for (key, holds) in (0..TRIALS).into_par_iter().flat_map_iter(trial).collect::<Vec<_>>() {
            let (held, total) = counts.entry(key).or_default();
            *held += f64::from(holds);
            *total += 1.0;
        }
        assert!(counts.len() == 2 * metrics.len() && counts.values().all(|&(_, total)| total > 0.8 * TRIALS as f64));
        counts.into_iter().map(|(key, (held, total))| (key, 100.0 * held / total)).collect()
    }

    #[track_caller]
    fn assert_covers(self, metrics: &[Metric], most: f64) {
        let coverage = self.coverage(metrics);
        assert!(coverage.values().all(|percent| (93.0..=most).contains(percent)), "{self:?}: {coverage:.1?}");
    }
}

/// Clopper and Pearson's interval itself holds about 98% of the time on a few dozen trials.
const MOST_FOR_SHARES: f64 = 99.0;
const OF_CLASSES: [Metric; 2] = [Metric::Accuracy, Metric::Auroc];

#[test]
fn classes_at_an_accuracy_of_60_and_79_percent() {
    // So few unequal groups are worth under ten trials, and there the allowance for a missed group is large.
    for (groups, labels, signal) in [(10, Labels::ByRow, 0.25), (12, Labels::ByGroup, 0.25), (15, Labels::ByRow, 0.8)] {
        Case { groups, labels, signal }.assert_covers(&OF_CLASSES, 100.0);
    }
    Case { groups: 30, labels: Labels::ByGroup, signal: 0.8 }.assert_covers(&OF_CLASSES, MOST_FOR_SHARES);
}

#[test]
fn classes_at_an_accuracy_of_96_and_99_5_percent() {
    for (groups, labels, signal) in [(12, Labels::ByRow, 2.58), (12, Labels::ByGroup, 1.75)] {
        Case { groups, labels, signal }.assert_covers(&OF_CLASSES, 100.0);
    }
}

/// A tenth of the groups are wrong throughout. Where those are small, the groups' spread hides how errors gather.
#[test]
fn unequal_groups_that_are_all_right_or_all_wrong() {
    let trial = |seed| {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut groups: Vec<usize> = Vec::new();
        let mut is_right: Vec<bool> = Vec::new();
        for group in 0..100 {
            let rows = groups.len() + (12.0 * (normal(&mut random) - 0.5).exp()).ceil() as usize;
            groups.resize(rows, group);
            is_right.resize(rows, random.random_bool(0.9));
        }
        let labels = (0..groups.len() as u32).map(|row| row % 2).collect();
        let output = |(row, &is_right): (usize, &bool)| if is_right == (row % 2 == 1) { 1.0f32 } else { -1.0 };
        let predictions = Predictions { labels, outputs: is_right.iter().enumerate().map(output).collect() };
        let evaluation = Evaluation::new(&LabelSpace::Classes { count: 2, balance: false }, &[predictions]).unwrap();
        let jackknife = Jackknife::new(&groups, 1000, random);
        let figures = jackknife.estimate(&evaluation);
        let credit: Vec<f64> = is_right.iter().copied().map(f64::from).collect();
        let intervals = [
            figures[&(Metric::Accuracy, Prevalence::Natural)].interval(),
            figures[&(Metric::Auroc, Prevalence::Natural)].interval(),
            jackknife.mean(&credit, Scale::Share).interval(),
            flagged_share(groups.iter().copied().zip(is_right.iter().copied())).unwrap().interval,
        ];
        intervals.map(|ends| ends.is_some_and(|Interval { low, high }| (low..=high).contains(&0.9)))
    };
    let trials: Vec<[bool; 4]> = (0..TRIALS).into_par_iter().map(trial).collect();
    for figure in 0..4 {
        let percent = 100.0 * trials.iter().filter(|holds| holds[figure]).count() as f64 / TRIALS as f64;
        assert!((93.0..=MOST_FOR_SHARES).contains(&percent), "figure {figure}: {percent}");
    }
}

#[test]
fn a_rare_class_from_chance_to_a_nearly_perfect_ranking() {
    for signal in [0.0, 0.6, 1.6] {
        Case { groups: 15, labels: Labels::Rare, signal }
            .assert_covers(&[Metric::Auroc, Metric::BalancedAccuracy], 100.0);
    }
}

#[test]
fn values_at_an_r2_of_a_third_and_nine_tenths() {
    for (groups, signal) in [(10, 0.7), (20, 3.0)] {
        Case { groups, labels: Labels::Values, signal }.assert_covers(&[Metric::R2], 98.0);
    }
}

#[test]
fn every_metric_that_is_not_called_rough() {
    use Metric::{Auprc, BalancedAccuracy, Brier, CrossEntropy, Rmse, Spearman};
    Case { groups: 20, labels: Labels::Values, signal: 1.0 }.assert_covers(&[Rmse, Spearman], 98.0);
    let of_classes = [BalancedAccuracy, Auprc, CrossEntropy, Brier];
    Case { groups: 20, labels: Labels::ByRow, signal: 0.6 }.assert_covers(&of_classes, MOST_FOR_SHARES);
}

/// Each fold is scored along the other folds' difference of class sums. Whatever that is, its AUROC on noise is a half.
#[test]
fn folds_of_pure_noise() {
    const FOLDS: usize = 5;
    let groups = Vec::from_iter(0..60);
    let trial = |seed| {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let rows: Vec<[f64; 20]> = groups.iter().map(|_| std::array::from_fn(|_| normal(&mut random))).collect();
        let sign = |row: usize| if row % 2 == 1 { 1.0 } else { -1.0 };
        let overlap = |a: usize, b: usize| rows[a].iter().zip(rows[b]).map(|(a, b)| a * b).sum::<f64>();
        let score = |&row: &usize| {
            let training = groups.iter().filter(|&&other| other % FOLDS != row % FOLDS);
            training.map(|&other| sign(other) * overlap(row, other)).sum::<f64>() as f32
        };
        let labels = groups.iter().map(|&row| row as u32 % 2).collect();
        let predictions = Predictions { labels, outputs: groups.iter().map(score).collect() };
        let evaluation = Evaluation::new(&LabelSpace::Classes { count: 2, balance: false }, &[predictions]).unwrap();
        let plain = Jackknife::new(&groups, 1000, random).estimate(&evaluation);
        let mut widened = plain.clone();
        widen_for_folds(&mut widened);
        [plain, widened].map(|figures| figures[&(Metric::Auroc, Prevalence::Natural)].interval().unwrap())
    };
    let trials: Vec<_> = (0..TRIALS).into_par_iter().map(trial).collect();
    let [plain, widened] = [0, 1].map(|which| {
        let held = trials.iter().filter(|both| (both[which].low..=both[which].high).contains(&0.5));
        100.0 * held.count() as f64 / TRIALS as f64
    });
    assert!(plain < 90.0 && (93.0..=98.0).contains(&widened), "{plain}, {widened}");
}

/// The probe is right on 80% of rows. Each control has an accuracy of its own, which averages 60%.
#[test]
fn selectivity_with_controls_that_differ() {
    let groups = Vec::from_iter(0..300);
    for (controls, most) in [(2, 100.0), (5, 98.0)] {
        let holds = |&seed: &u64| {
            let mut random = ChaCha8Rng::seed_from_u64(seed);
            let jackknife = Jackknife::new(&groups, 1000, random.clone());
            let accuracies: Vec<f64> = (0..controls).map(|_| random.random_range(0.45..0.75)).collect();
            let mut hits = |accuracy| groups.iter().map(|_| f64::from(random.random_bool(accuracy))).collect();
            let real: Vec<f64> = hits(0.8);
            let others: Vec<Vec<f64>> = accuracies.into_iter().map(hits).collect();
            let scores: Vec<f64> = others.iter().map(|hits| hits.iter().sum::<f64>() / 300.0).collect();
            let credit = |&row: &usize| others.iter().map(|hits| hits[row]).sum::<f64>() / f64::from(controls);
            let [real, others] =
                [real, groups.iter().map(credit).collect()].map(|own| jackknife.mean(&own, Scale::Share));
            let Interval { low, high } = real.selectivity(&others, &scores).interval.unwrap();
            (low..=high).contains(&0.2)
        };
        let percent = 100.0 * (0..TRIALS).filter(holds).count() as f64 / TRIALS as f64;
        assert!((93.0..=most).contains(&percent), "{controls} controls: {percent}");
    }
}

/// Each episode has a signal of its own, and all share most of a test row's noise. They are right 80% of the time.
#[test]
fn the_mean_of_episodes_that_differ() {
    let (groups, accuracy) = (Vec::from_iter(0..150), (Metric::Accuracy, Prevalence::Natural));
    for (episodes, spread, most) in [(3, 0.3, 100.0), (10, 0.3, MOST_FOR_SHARES), (10, 0.0, MOST_FOR_SHARES)] {
        let holds = |&seed: &u64| {
            let mut random = ChaCha8Rng::seed_from_u64(seed);
            let jackknife = Jackknife::new(&groups, 1000, random.clone());
            let shared: Vec<f64> = groups.iter().map(|_| normal(&mut random)).collect();
            let episode = |_| {
                let signal = 0.8416 * f64::hypot(1.0, spread) + spread * normal(&mut random);
                let credit = |shared: &f64| f64::from(signal + 0.8 * shared + 0.6 * normal(&mut random) > 0.0);
                BTreeMap::from([(accuracy, jackknife.mean(&Vec::from_iter(shared.iter().map(credit)), Scale::Share))])
            };
            let scores = EpisodeScores::new(&Vec::from_iter((0..episodes).map(episode)));
            let Interval { low, high } = scores.mean[&accuracy].interval.unwrap();
            (low..=high).contains(&0.8)
        };
        let percent = 100.0 * (0..TRIALS).into_par_iter().filter(holds).count() as f64 / TRIALS as f64;
        assert!((93.0..=most).contains(&percent), "{episodes} episodes of spread {spread}: {percent}");
    }
}
