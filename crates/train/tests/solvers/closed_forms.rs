//! Ridge regression and mean differences.

use analysis::LabelSpace;
use burnprobe_train::{Architecture, Status, Target};
use kernels::Matrix;
use kernels::algebra::{Cholesky, Mat};

use crate::samples::*;

/// The weights, intercept last, that solve the normal equations of `wanted` in `f64`, and their objective.
fn normal_equations(x: &Matrix, rows: &[usize], wanted: impl Fn(usize) -> f64, l2: f64) -> (Mat, f64) {
    let (count, width) = (rows.len() as f64, x.shape()[1]);
    let x =
        Mat::from_fn(rows.len(), width + 1, |row, at| x.row(rows[row]).get(at).map_or(1.0, |&value| f64::from(value)));
    let y = Mat::from_fn(rows.len(), 1, |row, _| wanted(rows[row]));
    let mut gram = Mat::from_fn(width + 1, width + 1, |a, b| f64::from(a == b && a < width) * l2 * count);
    gram += x.transposed() * &x;
    let weights = Cholesky::new(&gram).unwrap().solve(x.transposed() * &y);
    let objective = (&y - &x * &weights).norm().powi(2) / count / 2.0
        + l2 / 2.0 * weights.transposed().columns(0..width).norm().powi(2);
    (weights, objective)
}

#[test]
fn ridge_solves_the_normal_equations_with_missing_rows_and_few_rows() {
    for (rows, width) in [(300, 12), (25, 40)] {
        let (x, jitter) = (sample(rows, width, 0.5).0, noise(rows, 2, 1));
        // Columns in very different units, one of them far from 0.
        let value = |row: usize, column: usize| {
            f64::from(x.row(row)[column] + jitter.row(row)[column]) * [1e4, 1e-2][column] + [1e9, 0.0][column]
        };
        let (all, space) = values(&(0..rows).flat_map(|row| [value(row, 0), value(row, 1)]).collect::<Vec<_>>(), 2);
        let (gappy, grid) = (relabel(&all, |row, label| (row % 3 != 0).then_some(label)), path(&[10.0, 0.1, 1e-3]));
        let targets = [&all, &gappy].map(|labels| Target { labels, space: &space, grid: &grid });
        let LabelSpace::Values(units) = &space else { unreachable!() };
        for (target, fits) in targets.iter().zip(fit(&cpu(), &x, &targets)) {
            let labelled: Vec<usize> = (0..rows).filter(|&row| target.labels[row].is_some()).collect();
            for (setting, fit) in grid.settings.iter().zip(fits) {
                let (layer, mut objective) = (&fit.probe.layers[0], 0.0);
                for (column, (mean, scale)) in units.means.iter().zip(&units.scales).enumerate() {
                    let (expected, own) =
                        normal_equations(&x, &labelled, |row| value(row, column) - mean, setting.l2.unwrap());
                    let expected: Vec<f32> = expected.column(0).iter().map(|weight| (weight / scale) as f32).collect();
                    assert!(
                        largest_difference(&[layer.weight.row(column), &[layer.bias[column]]].concat(), &expected)
                            < 2e-5
                    );
                    objective += own;
                }
                assert!(
                    (fit.objective.unwrap() / objective - 1.0).abs() < 1e-3,
                    "{:?} is not {objective}",
                    fit.objective
                );
                assert!((fit.primary.unwrap() - score(&x, 0..rows, *target, &fit).primary.unwrap()).abs() < 1e-5);
            }
        }
    }
}

/// Holds every fit of one column on every device to the normal equations.
fn assert_ridge_is_optimal(x: &Matrix, wanted: &[f64], has_label: impl Fn(usize) -> bool, l2: &[f64]) {
    let ((all, space), grid) = (values(wanted, 1), path(l2));
    let labels = relabel(&all, |row, label| has_label(row).then_some(label));
    let target = Target { labels: &labels, space: &space, grid: &grid };
    let labelled: Vec<usize> = (0..wanted.len()).filter(|&row| has_label(row)).collect();
    for device in crate::test_devices::all() {
        for (&l2, fit) in l2.iter().zip(&fit(&device, x, &[target])[0]) {
            let (_, optimum) = normal_equations(x, &labelled, |row| wanted[row], l2);
            let LabelSpace::Values(units) = &space else { unreachable!() };
            let squares: f64 =
                fit.probe.layers[0].weight.values().iter().map(|&weight| f64::from(weight).powi(2)).sum();
            let reached = score(x, 0..wanted.len(), target, fit).loss + 0.5 * l2 * squares * units.scales[0].powi(2);
            let case = format!("{:?}, l2 {l2}: {:?} and {reached} for {optimum}", device.backend, fit.objective);
            assert_eq!(fit.status, Status::Converged, "{case}");
            assert!([reached, fit.objective.unwrap()].iter().all(|own| (own / optimum - 1.0).abs() < 2e-3), "{case}");
        }
    }
}

fn linear_in(x: &Matrix) -> Vec<f64> {
    let jitter = noise(x.shape()[0], 1, 9);
    x.rows()
        .zip(jitter.values())
        .map(|(row, jitter)| f64::from(row.iter().step_by(3).sum::<f32>() / 4.0 + 0.3 * jitter))
        .collect()
}

#[test]
fn ridge_is_at_its_optimum_despite_massive_rows() {
    let (plain, shift) = (noise(900, 40, 0), noise(1, 40, 1));
    for size in [3e3, 3e4] {
        let x =
            Matrix::from_fn(900, 40, |row, at| plain.row(row)[at] + f32::from(row % 33 == 0) * size * shift.row(0)[at]);
        assert_ridge_is_optimal(&x, &linear_in(&plain), |_| true, &[0.01, 0.0]);
    }
}

#[test]
fn ridge_with_a_few_labels_missing_shares_the_basis_of_all_rows() {
    let (mut x, _) = sample(600, 200, 0.5);
    // One feature varies only on rows without a label, so the shared basis misjudges its curvature.
    x.rows_mut().enumerate().for_each(|(row, values)| values[7] = if row % 50 == 0 { row as f32 } else { 1.0 });
    let wanted = linear_in(&x);
    assert_ridge_is_optimal(&x, &wanted, |row| row % 50 != 0, &[1.0, 1e-3]);

    let ((all, space), grid) = (values(&wanted, 1), path(&[1.0, 1e-3]));
    let flops = |missing: usize| {
        let sets: Vec<Labels> = (0..8)
            .map(|set| relabel(&all, |row, label| (row % 100 != set * missing + 100 * (1 - missing)).then_some(label)))
            .collect();
        let device = cpu();
        fit(&device, &x, &sets.iter().map(|labels| Target { labels, space: &space, grid: &grid }).collect::<Vec<_>>());
        device.meter.read().flops
    };
    assert!(flops(1) < 2 * flops(0), "{} and {}", flops(1), flops(0));
}

#[test]
fn a_mean_difference_probe_points_along_the_difference_and_splits_it_by_the_pooled_variance() {
    let (x, four) = sample(400, 6, 0.8);
    let (two, grid) =
        (relabel(&four, |row, class| (row % 7 != 0).then_some(class / 2)), grid([convex(Architecture::Linear, None)]));
    let rows_of = |class| x.rows().zip(&two).filter(move |(_, label)| **label == Some(class)).map(|(row, _)| row);
    let [few, many] = [1, 0].map(|class| rows_of(class).count() as f32);
    let mean = |class, at: usize| rows_of(class).map(|row| row[at]).sum::<f32>() / rows_of(class).count() as f32;
    let along = |row: &[f32]| (0..6).map(|at| row[at] * (mean(1, at) - mean(0, at))).sum::<f32>();
    let centres = [0, 1].map(|class| along(&(0..6).map(|at| mean(class, at)).collect::<Vec<_>>()));
    let squares = |class: u32| rows_of(class).map(|row| (along(row) - centres[class as usize]).powi(2)).sum::<f32>();
    let slope = (centres[1] - centres[0]) / ((squares(0) + squares(1)) / (few + many));
    let expected: Vec<f32> =
        x.rows().map(|row| slope * (along(row) - (centres[0] + centres[1]) / 2.0) + (few / many).ln()).collect();

    let found = &fit(&cpu(), &x, &[Target { labels: &two, space: &classes(2), grid: &grid }])[0][0];
    // The one added row moves the variance by less than a part in the number of rows.
    assert!(largest_difference(&outputs(&Held(&x), 0..400, found), &expected) < 0.02);
}

#[test]
fn with_many_balanced_classes_it_picks_the_nearest_mean() {
    let ((x, four), grid) = (sample(300, 6, 1.0), grid([convex(Architecture::Linear, None)]));
    let found = &fit(
        &cpu(),
        &x,
        &[Target { labels: &four, space: &LabelSpace::Classes { count: 4, balance: true }, grid: &grid }],
    )[0][0];
    let rows_of = |class| x.rows().zip(&four).filter(move |(_, label)| **label == Some(class)).map(|(row, _)| row);
    let means = Matrix::from_fn(4, 6, |class, at| {
        rows_of(class as u32).map(|row| row[at]).sum::<f32>() / rows_of(class as u32).count() as f32
    });
    for (row, logits) in x.rows().zip(outputs(&Held(&x), 0..300, found).chunks(4)) {
        let distance = |class: usize| row.iter().zip(means.row(class)).map(|(a, b)| (a - b).powi(2)).sum::<f32>();
        assert_eq!(
            (0..4).max_by(|&a, &b| logits[a].total_cmp(&logits[b])),
            (0..4).min_by(|&a, &b| distance(a).total_cmp(&distance(b)))
        );
    }
}

#[test]
fn on_one_feature_it_is_least_squares_for_values() {
    let (x, jitter) = (noise(50, 1, 0), noise(50, 1, 1));
    let (labels, space) =
        values(&(0..50).map(|row| f64::from(3.0 - 2.0 * x.row(row)[0] + jitter.row(row)[0])).collect::<Vec<_>>(), 1);
    let grids = [grid([convex(Architecture::Linear, None)]), path(&[0.0])];
    let fits = fit(&cpu(), &x, &grids.each_ref().map(|grid| Target { labels: &labels, space: &space, grid }));
    assert!(
        largest_difference(&outputs(&Held(&x), 0..50, &fits[0][0]), &outputs(&Held(&x), 0..50, &fits[1][0])) < 1e-5
    );
}
