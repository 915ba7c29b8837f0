//! Intervals against textbook formulas, and where they are left out.

use burnprobe_analysis::{
    Estimate, Evaluation, Figures, Interval, Jackknife, LabelSpace, Metric, Predictions, Prevalence, Scale,
};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

const ACCURACY: (Metric, Prevalence) = (Metric::Accuracy, Prevalence::Natural);
const AUROC: (Metric, Prevalence) = (Metric::Auroc, Prevalence::Natural);

fn jackknife(groups: &[usize]) -> Jackknife<'_> {
    Jackknife::new(groups, 1000, ChaCha8Rng::seed_from_u64(0))
}

/// Odd groups are positive.
fn estimate(groups: &[usize], is_right: impl Fn(usize) -> bool) -> Figures<Estimate> {
    let outputs = groups.iter().map(|&group| if is_right(group) == (group % 2 == 1) { 1.0 } else { -1.0 }).collect();
    let predictions = Predictions { labels: groups.iter().map(|&group| group as u32 % 2).collect(), outputs };
    let space = LabelSpace::Classes { count: 2, balance: false };
    jackknife(groups).estimate(&Evaluation::new(&space, &[predictions]).unwrap())
}

fn groups_of(size: usize, count: usize) -> Vec<usize> {
    (0..size * count).map(|row| row / size).collect()
}

#[track_caller]
fn assert_near(found: Option<Interval>, [low, high]: [f64; 2], tolerance: f64) {
    let found = found.unwrap();
    assert!((found.low - low).abs() < tolerance && (found.high - high).abs() < tolerance, "{found:?}");
}

#[test]
fn the_width_is_binomial_and_copies_within_groups_do_not_narrow_it() {
    for copies in [1, 8] {
        // Wilson's interval for 300 of 400.
        let found = estimate(&groups_of(copies, 400), |group| group % 4 != 0)[&ACCURACY].interval();
        assert_near(found, [0.7053, 0.7899], 5e-4);
    }
}

#[test]
fn many_sorted_groups_are_left_out_in_random_sets() {
    let found = estimate(&groups_of(1, 10_000), |group| group < 7500)[&ACCURACY].interval();
    assert_near(found, [0.7414, 0.7584], 6e-4);
}

#[test]
fn a_mean_of_equal_groups_has_students_interval() {
    // Five groups of 1 and five of 3 have a standard error of 1/3, and t is 2.262 at 9 degrees of freedom.
    let groups = groups_of(3, 10);
    let column: Vec<f64> = groups.iter().map(|&group| if group < 5 { 1.0 } else { 3.0 }).collect();
    assert_near(jackknife(&groups).mean(&column, Scale::Linear).interval(), [2.0 - 0.754, 2.0 + 0.754], 1e-3);
}

#[test]
fn a_perfect_score_has_clopper_and_pearsons_bound() {
    for key in [ACCURACY, AUROC] {
        assert_near(estimate(&groups_of(1, 36), |_| true)[&key].interval(), [0.9026, 1.0], 1e-4);
        assert_near(estimate(&groups_of(1, 36), |_| false)[&key].interval(), [0.0, 0.0974], 1e-4);
        // Twelve groups count as 24 trials, however many rows they have.
        assert_near(estimate(&groups_of(50, 12), |_| true)[&key].interval(), [0.8575, 1.0], 1e-4);
    }
}

#[test]
fn differences_are_paired_and_never_certain() {
    let groups = groups_of(1, 100);
    let [mostly, perfect] = [4, 101].map(|every| estimate(&groups, |group| (group + 1) % every != 0));
    for twin in [mostly, perfect] {
        assert_near(twin[&ACCURACY].minus(&twin[&ACCURACY]).interval, [-0.0362, 0.0362], 1e-4);
    }
}

#[test]
fn selectivity_includes_the_draw_of_the_controls() {
    let groups = groups_of(1, 100);
    let real = &estimate(&groups, |group| group % 4 != 0)[&ACCURACY];
    let credit: Vec<f64> = groups.iter().map(|group| f64::from(group % 4 != 0) - 0.25).collect();
    let controls = jackknife(&groups).mean(&credit, Scale::Share);
    // The rows add no variance to the difference, so it has the controls' own: 0.1 / √3, with t = 4.303.
    assert_near(real.selectivity(&controls, &[0.4, 0.5, 0.6]).interval, [0.25 - 0.2484, 0.25 + 0.2484], 1e-3);
    assert_eq!(real.selectivity(&controls, &[0.5]).interval, None);
}

#[test]
fn a_control_below_an_r2_of_zero_adds_nothing_to_selectivity() {
    let groups = groups_of(1, 40);
    let around = |centre: f64| {
        let column: Vec<f64> = groups.iter().map(|&group| centre + (group % 2) as f64 / 10.0 - 0.05).collect();
        jackknife(&groups).mean(&column, Scale::Explained)
    };
    let real = around(0.9);
    assert_eq!(real.selectivity(&around(-0.6), &[-0.61, -0.59, -0.6]), real.measurement());
    assert!((real.selectivity(&around(0.2), &[0.19, 0.21]).value - 0.7).abs() < 1e-9);
}

#[test]
fn too_few_groups_or_too_rare_a_class_give_no_interval() {
    assert_eq!(estimate(&groups_of(10, 9), |group| group != 0)[&ACCURACY].interval(), None);

    let (groups, space) = (groups_of(1, 50), LabelSpace::Classes { count: 2, balance: false });
    for (negatives, has_interval) in [(1, false), (2, false), (3, true)] {
        let labels = (0..50).map(|row| u32::from(row >= negatives)).collect();
        let predictions = Predictions { labels, outputs: (0..50).map(|row| (row % 7) as f32).collect() };
        let figures = jackknife(&groups).estimate(&Evaluation::new(&space, &[predictions]).unwrap());
        assert!(figures[&ACCURACY].interval().is_some());
        assert_eq!(figures[&AUROC].interval().is_some(), has_interval);
    }
}
