//! Each metric against its definition, written out row by row and pair by pair.

use burnprobe_analysis::{Evaluation, LabelSpace, Metric, Predictions, Prevalence, Values};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const ROWS: usize = 400;

/// Unequal classes, and coarse logits so that many rows tie.
fn sample(classes: usize) -> (LabelSpace, Predictions) {
    let (mut random, space) = (ChaCha8Rng::seed_from_u64(1), LabelSpace::Classes { count: classes, balance: false });
    let labels: Vec<u32> = (0..ROWS).map(|_| random.random_range(0..classes as u32 + 2).saturating_sub(2)).collect();
    let mut outputs = Vec::new();
    for &label in &labels {
        let ranked = if classes == 2 { 1..2 } else { 0..classes as u32 };
        // The first logit is never moved, so that rows tie only where all their logits do.
        let mut logit =
            |class| random.random_range(-2..=2) as f32 * (0.7 + 0.13 * class as f32) + 1.1 * f32::from(class == label);
        outputs.extend(ranked.map(|class| if class == 0 { 0.05 } else { logit(class) }));
    }
    (space, Predictions { labels, outputs: outputs.into() })
}

fn chances(logits: &[f32]) -> Vec<f64> {
    let odds: Vec<f64> =
        [0.0].iter().filter(|_| logits.len() == 1).chain(logits).map(|&logit| f64::from(logit).exp()).collect();
    odds.iter().map(|odd| odd / odds.iter().sum::<f64>()).collect()
}

fn by_definition(metric: Metric, classes: usize, predictions: &Predictions, weights: &[f64]) -> f64 {
    let (chances, labels): (Vec<_>, Vec<_>) =
        predictions.rows().map(|(label, logits)| (chances(logits), label as usize)).unzip();
    let weight = |test: &dyn Fn(usize) -> bool| (0..ROWS).filter(|&row| test(row)).map(|row| weights[row]).sum::<f64>();
    let mean = |test: &dyn Fn(usize) -> bool, term: &dyn Fn(usize) -> f64| {
        (0..ROWS).filter(|&row| test(row)).map(|row| weights[row] * term(row)).sum::<f64>() / weight(test)
    };
    let confidence = |row: usize| chances[row].iter().copied().fold(0.0, f64::max);
    let predicted = |row: usize| chances[row].iter().position(|&chance| chance == confidence(row)).unwrap();
    let hit = |row: usize| f64::from(predicted(row) == labels[row]);
    let ranked = if classes == 2 { 1..2 } else { 0..classes };
    let over_classes = |term: &dyn Fn(usize) -> f64| ranked.clone().map(term).sum::<f64>() / ranked.len() as f64;
    let at_least = |class: usize, row: usize, is_positive: bool| {
        weight(&|other| chances[other][class] >= chances[row][class] && (labels[other] == class) == is_positive)
    };
    match metric {
        Metric::Accuracy => mean(&|_| true, &hit),
        Metric::BalancedAccuracy => {
            (0..classes).map(|class| mean(&|row| labels[row] == class, &hit)).sum::<f64>() / classes as f64
        }
        Metric::CrossEntropy => mean(&|_| true, &|row| -chances[row][labels[row]].ln()),
        Metric::Brier => mean(&|_| true, &|row| {
            ranked.clone().map(|class| (chances[row][class] - f64::from(labels[row] == class)).powi(2)).sum()
        }),
        Metric::Ece => {
            let gap = |bin| {
                mean(&|_| true, &|row| {
                    f64::from((confidence(row) * 10.0) as usize == bin) * (confidence(row) - hit(row))
                })
            };
            (0..10).map(|bin| gap(bin).abs()).sum()
        }
        Metric::Auroc => over_classes(&|class| {
            let wins = |row: usize, other: usize| {
                0.5 + 0.5 * f64::from(chances[row][class].total_cmp(&chances[other][class]) as i8)
            };
            mean(&|row| labels[row] == class, &|row| mean(&|other| labels[other] != class, &|other| wins(row, other)))
        }),
        Metric::Auprc => over_classes(&|class| {
            mean(&|row| labels[row] == class, &|row| {
                at_least(class, row, true) / (at_least(class, row, true) + at_least(class, row, false))
            })
        }),
        Metric::F1Macro => {
            let f1 = |class| {
                let hits = weight(&|row| labels[row] == class && predicted(row) == class);
                2.0 * hits / (weight(&|row| labels[row] == class) + weight(&|row| predicted(row) == class))
            };
            (0..classes).map(f1).sum::<f64>() / classes as f64
        }
        Metric::Mcc => {
            let covariance = |a: &dyn Fn(usize) -> usize, b: &dyn Fn(usize) -> usize| {
                let share = |test: &dyn Fn(usize) -> bool| weight(test) / weight(&|_| true);
                let by_chance = |class| share(&|row| a(row) == class) * share(&|row| b(row) == class);
                share(&|row| a(row) == b(row)) - (0..classes).map(by_chance).sum::<f64>()
            };
            let label = |row: usize| labels[row];
            covariance(&label, &predicted) / (covariance(&label, &label) * covariance(&predicted, &predicted)).sqrt()
        }
        _ => mean(&|row| labels[row] == 1, &|row| {
            f64::from(at_least(1, row, false) <= 0.01 * weight(&|other| labels[other] == 0))
        }),
    }
}

#[test]
fn class_metrics_match_their_definitions_under_both_prevalences() {
    for classes in [2, 4] {
        let (space, predictions) = sample(classes);
        let figures = Evaluation::new(&space, std::slice::from_ref(&predictions)).unwrap().figures();
        assert_eq!(figures.len(), if classes == 2 { 20 } else { 18 });
        for (&(metric, prevalence), found) in &figures {
            let count = |label: &u32| predictions.labels.iter().filter(|other| *other == label).count() as f64;
            let weight = |label| if prevalence == Prevalence::Natural { 1.0 } else { 1.0 / count(label) };
            let expected = by_definition(
                metric,
                classes,
                &predictions,
                &predictions.labels.iter().map(weight).collect::<Vec<_>>(),
            );
            assert!(
                expected > 0.0 && (found - expected).abs() < 1e-9,
                "{classes}, {metric:?}, {prevalence:?}: {found} is not {expected}"
            );
        }
    }
}

#[test]
fn reliability_bins_add_up_to_the_calibration_error() {
    let (space, predictions) = sample(4);
    let evaluation = Evaluation::new(&space, &[predictions]).unwrap();
    let error: f64 = evaluation.bins().iter().map(|bin| bin.rows as f64 * (bin.confidence - bin.accuracy).abs()).sum();
    assert!((error / ROWS as f64 - evaluation.figures()[&(Metric::Ece, Prevalence::Natural)]).abs() < 1e-12);
    assert!(evaluation.bins().iter().all(|bin| (bin.span.0..=bin.span.1).contains(&bin.confidence)));
}

#[test]
fn a_lone_class_has_no_auroc() {
    let predictions = Predictions { labels: vec![1; 3], outputs: vec![1.0, -1.0, 2.0].into() };
    let figures = Evaluation::new(&LabelSpace::Classes { count: 2, balance: false }, &[predictions]).unwrap().figures();
    assert!(
        figures.keys().all(|(metric, _)| !matches!(metric, Metric::Auroc | Metric::Auprc | Metric::RecallAtLowFpr))
    );
}

#[test]
fn value_metrics_match_a_worked_example_and_seeds_are_averaged() {
    // Mean 10 and deviation 4 in training; the rows scored are 6, 14, 14 and 18.
    let space = LabelSpace::Values(Values::new(&[6.0, 14.0, 18.0], 1, &[0, 1]));
    let seed = |outputs: [f32; 4]| Predictions { labels: vec![0, 1, 1, 2], outputs: outputs.into_iter().collect() };
    let (rough, exact) = (seed([-1.0, 0.0, 2.0, 1.0]), seed([-1.0, 1.0, 1.0, 2.0]));
    let expected = [1.0 - 48.0 / 76.0, 12f64.sqrt(), 3.0 / (4.5f64 * 5.0).sqrt(), 3.5 / (4.75f64 * 5.0).sqrt()];
    let figures = |seeds: &[Predictions]| Evaluation::new(&space, seeds).unwrap().figures().into_values();
    assert!(
        figures(std::slice::from_ref(&rough)).zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-12)
    );
    let halfway = expected.iter().zip([1.0, 0.0, 1.0, 1.0]).map(|(rough, exact)| (rough + exact) / 2.0);
    assert!(figures(&[rough, exact]).zip(halfway).all(|(found, expected)| (found - expected).abs() < 1e-12));
    assert_eq!(figures(&[seed([0.5; 4])]).count(), 2, "constant outputs have no correlation");
}
