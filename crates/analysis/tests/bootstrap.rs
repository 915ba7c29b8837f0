//! Intervals, against the binomial formula and by simulation.

use burnprobe_analysis::{Bootstrap, Estimates, Evaluation, Metric, Predictions, Prevalence, Space, Subject};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

const ACCURACY: (Metric, Prevalence) = (Metric::Accuracy, Prevalence::Natural);

fn estimate(groups: &[usize], probes: &[Predictions], control_credit: Option<&[f32]>) -> Vec<Estimates> {
    let space = Space::Classes { count: 2, balance: false };
    let evaluations: Vec<_> = probes.chunks(1).map(|seeds| Evaluation::new(&space, seeds).unwrap()).collect();
    let subjects: Vec<_> = evaluations.iter().map(|evaluation| Subject { evaluation, control_credit }).collect();
    Bootstrap { groups, resamples: 1000 }.estimate(&subjects, ChaCha8Rng::seed_from_u64)
}

/// Right on three groups of every four.
fn mostly_right(groups: &[usize]) -> Predictions {
    let outputs = groups.iter().map(|group| if group % 4 == 0 { -1.0 } else { 1.0 }).collect();
    Predictions { labels: vec![1; groups.len()], outputs }
}

#[test]
fn the_width_is_binomial_and_copies_within_groups_do_not_narrow_it() {
    let [single, copied] = [1, 8].map(|copies| {
        let groups: Vec<usize> = (0..400 * copies).map(|row| row / copies).collect();
        estimate(&groups, &[mostly_right(&groups)], None)[0].figures[&ACCURACY].interval().unwrap()
    });
    assert!(((single.high - single.low) / (3.92 * (0.75 * 0.25 / 400f64).sqrt()) - 1.0).abs() < 0.1);
    assert_eq!(copied, single);
}

#[test]
fn differences_are_paired() {
    let groups: Vec<usize> = (0..100).collect();
    let credit: Vec<f32> = groups.iter().map(|group| f32::from(group % 4 != 0) - 0.25).collect();
    let twins = estimate(&groups, &[mostly_right(&groups), mostly_right(&groups)], Some(&credit));
    let difference = twins[0].figures[&ACCURACY].minus(&twins[1].figures[&ACCURACY]).interval().unwrap();
    let selectivity = twins[0].selectivity(Metric::Accuracy).unwrap().interval().unwrap();
    assert_eq!((difference.low, difference.high), (0.0, 0.0));
    assert!((selectivity.low - 0.25).abs() < 1e-9 && (selectivity.high - 0.25).abs() < 1e-9);
}

#[test]
fn too_few_groups_or_too_rare_a_class_give_no_interval() {
    let groups: Vec<usize> = (0..90).map(|row| row / 10).collect();
    assert_eq!(estimate(&groups, &[mostly_right(&groups)], None)[0].figures[&ACCURACY].interval(), None);

    let groups: Vec<usize> = (0..50).collect();
    let mut one_negative = mostly_right(&groups);
    one_negative.labels[0] = 0;
    let figures = &estimate(&groups, &[one_negative], None)[0].figures;
    assert!(
        figures[&ACCURACY].interval().is_some() && figures[&(Metric::Auroc, Prevalence::Natural)].interval().is_none()
    );
}

/// Groups of unequal size, each with its own difficulty and its own share of the rarer class.
fn grouped(groups: usize, seed: u64) -> (Vec<usize>, Predictions) {
    let (mut random, mut codes, mut predictions) =
        (ChaCha8Rng::seed_from_u64(seed), Vec::new(), Predictions::default());
    for group in 0..groups {
        let (ease, share) = (random.random_range(-0.3..1.8), random.random_range(0.1..0.6));
        for _ in 0..random.random_range(1..10) {
            let is_positive = random.random_bool(share);
            codes.push(group);
            predictions.labels.push(is_positive.into());
            predictions.outputs.push(random.random_range(-2.0..2.0) + if is_positive { ease } else { -ease });
        }
    }
    (codes, predictions)
}

#[test]
fn intervals_cover_the_truth_on_grouped_data() {
    let space = Space::Classes { count: 2, balance: false };
    let truth = Evaluation::new(&space, &[grouped(200_000, u64::MAX).1]).unwrap().figures();
    let trial = |seed| {
        let (groups, predictions) = grouped(150, seed);
        estimate(&groups, &[predictions], None).remove(0).figures
    };
    let trials: Vec<_> = (0..600).into_par_iter().map(trial).collect();
    // The other two are not means of rows, and the manual says that their intervals are rough.
    for (key, truth) in truth.iter().filter(|((metric, _), _)| !matches!(metric, Metric::Ece | Metric::RecallAtLowFpr))
    {
        let intervals = trials.iter().map(|figures| figures[key].interval().unwrap());
        let covered = intervals.filter(|interval| (interval.low..=interval.high).contains(truth)).count();
        assert!((552..=588).contains(&covered), "{key:?}: {covered} of 600");
    }
}
