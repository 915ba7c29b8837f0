//! Intervals against textbook formulas, and where they are left out.

use burnprobe_analysis::{
    Estimate, Evaluation, Figures, Interval, Jackknife, LabelSpace, Metric, Predictions, Prevalence, Scale, Values,
    flagged_share,
};
use rand::{RngExt, SeedableRng};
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
    for (copies, tolerance) in [(1, 1e-5), (8, 2e-3)] {
        // Clopper and Pearson's interval for 300 of 400.
        let found = estimate(&groups_of(copies, 400), |group| group % 4 != 0)[&ACCURACY].interval();
        assert_near(found, [0.704_56, 0.791_70], tolerance);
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

/// Odd rows are positive. Rows go wrong in the order of `errors`, and each count of them gets its estimates.
fn with_growing_errors(groups: &[usize], errors: &[usize]) -> Vec<Figures<Estimate>> {
    let space = LabelSpace::Classes { count: 2, balance: false };
    let estimate = |wrong: &[usize]| {
        let output = |row: usize| if wrong.contains(&row) == (row % 2 == 1) { -1.0 } else { 1.0 };
        let labels = (0..groups.len() as u32).map(|row| row % 2).collect();
        let predictions = Predictions { labels, outputs: (0..groups.len()).map(output).collect() };
        jackknife(groups).estimate(&Evaluation::new(&space, &[predictions]).unwrap())
    };
    (0..=errors.len()).map(|count| estimate(&errors[..count])).collect()
}

#[test]
fn near_a_perfect_score_each_error_lowers_the_lower_end_and_a_group_is_worth_a_trial() {
    for (size, count) in [(4, 15), (2, 100), (50, 12)] {
        let groups = groups_of(size, count);
        let scattered: Vec<usize> = (0..10).map(|error| error * size + error % 2).collect();
        for errors in [scattered, Vec::from_iter(0..10)] {
            let estimates = with_growing_errors(&groups, &errors);
            for metric in [Metric::Accuracy, Metric::BalancedAccuracy, Metric::Auroc] {
                let key = (metric, Prevalence::Natural);
                let perfect = &estimates[0][&key];
                let mut before = [f64::MAX; 2];
                for estimate in estimates.iter().map(|figures| &figures[&key]) {
                    let lows = [estimate.interval(), estimate.minus(perfect).interval].map(|ends| ends.unwrap().low);
                    assert!(lows[0] < before[0] && lows[1] < before[1], "{size}, {metric:?}: {before:?}, {lows:?}");
                    before = lows;

                    // Single rows have Clopper and Pearson's interval, as the first test shows.
                    let singles = groups_of(1, count);
                    let mut credit = vec![estimate.value; count];
                    let spread = estimate.value.min(1.0 - estimate.value) / 2.0;
                    credit[0] += spread;
                    credit[1] -= spread;
                    let widest = jackknife(&singles).mean(&credit, Scale::Share).interval().unwrap().low;
                    assert!(lows[0] > widest - 1e-9 && lows[1] > widest - 1.0 - 1e-9, "{size}, {metric:?}: {lows:?}");
                }
            }
        }
    }
}

#[test]
fn each_false_alarm_raises_the_upper_end_of_the_rate() {
    let high = |flagged: usize| {
        let examples = (0..600).map(|row| (row % 12, row < flagged));
        flagged_share(examples).unwrap().interval.unwrap().high
    };
    assert!((0..60).all(|flagged| high(flagged) < high(flagged + 1)));
}

#[test]
fn a_perfect_ranking_of_few_positives_counts_as_few_trials() {
    let groups = groups_of(1, 205);
    let labels: Vec<u32> = (0..205).map(|row| u32::from(row >= 200)).collect();
    let predictions = Predictions { outputs: labels.iter().map(|&label| label as f32).collect(), labels };
    let space = LabelSpace::Classes { count: 2, balance: false };
    let figures = jackknife(&groups).estimate(&Evaluation::new(&space, &[predictions]).unwrap());
    assert_near(figures[&AUROC].interval(), [0.025f64.powf(0.1), 1.0], 1e-6);
    assert_near(figures[&(Metric::RecallAtLowFpr, Prevalence::Natural)].interval(), [0.025f64.powf(0.2), 1.0], 1e-6);
}

#[test]
fn the_r2_of_many_outputs_has_room_on_both_sides() {
    const OUTPUTS: usize = 500;
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let groups = groups_of(5, 18);
    let labels = Vec::from_iter(0..groups.len() as u32);
    let table: Vec<f64> = (0..labels.len() * OUTPUTS).map(|_| random.random()).collect();
    let space = LabelSpace::Values(Values::new(&table, OUTPUTS, &labels));
    let outputs = (0..table.len()).map(|_| random.random_range(-0.2..0.2)).collect();
    let figures = jackknife(&groups).estimate(&Evaluation::new(&space, &[Predictions { labels, outputs }]).unwrap());
    let r2 = &figures[&(Metric::R2, Prevalence::Natural)];
    let Interval { low, high } = r2.interval().unwrap();
    assert!(low < r2.value - 1e-3 && r2.value + 1e-3 < high, "{low}, {}, {high}", r2.value);
}

#[test]
fn a_lead_over_unpaired_controls_adds_both_margins() {
    let perfect = &estimate(&groups_of(1, 36), |_| true)[&AUROC];
    // The controls' margin is 4.303 × 0.1 / √3, and the score's is 0.0974 below and 0 above.
    let expected = [0.5 - f64::hypot(0.2484, 0.0974), 0.5 + 0.2484];
    assert_near(perfect.lead_over(&[0.4, 0.5, 0.6]).unwrap().interval, expected, 1e-3);
    assert_eq!(perfect.lead_over(&[0.5]).unwrap().interval, None);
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
