//! Logistic regression against an `f64` reference.

use analysis::LabelSpace;
use burnprobe_train::{Fit, Grid, Status, Target};
use kernels::{Backend, Device, Matrix};

use crate::reference::Objective;
use crate::samples::*;

static SPACES: [[LabelSpace; 2]; 7] = {
    const fn both(count: usize) -> [LabelSpace; 2] {
        [LabelSpace::Classes { count, balance: false }, LabelSpace::Classes { count, balance: true }]
    }
    [both(0), both(1), both(2), both(3), both(4), both(5), both(6)]
};

fn target<'a>(labels: &'a Labels, classes: usize, grid: &'a Grid) -> Target<'a> {
    Target { labels, space: &SPACES[classes][0], grid }
}

/// The true gap to the optimum, over the smaller of the optimum and its gain.
fn relative_gap(x: &Matrix, target: &Target, l2: f64, fit: &Fit) -> f64 {
    let objective = Objective::new(x, target, l2);
    let ((reached, correct), best) = (objective.of_fit(target, fit), objective.minimum());
    assert!(
        (fit.objective.unwrap() / reached - 1.0).abs() < 2e-5,
        "reported {:?} but reached {reached}",
        fit.objective
    );
    assert_eq!(fit.primary, Some(correct as f64 / target.labels.iter().flatten().count() as f64));
    (reached - best) / best.min(objective.prior() - best)
}

fn assert_optimal(x: &Matrix, targets: &[Target]) {
    for device in crate::test_devices::all() {
        for (index, (target, fits)) in targets.iter().zip(fit(&device, x, targets)).enumerate() {
            assert_eq!(fits.len(), target.grid.settings.len());
            for (l2, fit) in target.grid.settings.iter().flat_map(|setting| setting.l2).zip(fits) {
                let gap = relative_gap(x, target, l2, &fit);
                let case = format!("{:?}, target {index}, l2 {l2}", device.backend);
                assert_eq!(fit.status, Status::Converged, "{case}");
                assert!(gap < 3e-4, "{case}: gap {gap:e}");
            }
        }
    }
}

#[test]
fn one_stack_of_unlike_targets_reaches_every_optimum() {
    let (x, four) = sample(400, 12, 0.5);
    let two = relabel(&four, |_, class| Some(u32::from(class == 3)));
    let noise = relabel(&four, |row, _| Some((row * 7 % 3) as u32));
    let gappy = relabel(&four, |row, class| (row % 3 != 0).then_some(class));
    let two_of_four = relabel(&four, |_, class| (class % 2 == 1).then_some(class));
    let (long, short) = (path(&[100.0, 1.0, 1e-2, 1e-4]), path(&[1e-3, 0.0]));
    assert_optimal(
        &x,
        &[
            target(&four, 4, &long),
            target(&two, 2, &long),
            target(&noise, 3, &long),
            target(&noise, 3, &short),
            target(&gappy, 4, &long),
            target(&four, 6, &long),
            target(&two_of_four, 4, &long),
            Target { space: &SPACES[4][1], ..target(&gappy, 4, &long) },
            Target { space: &SPACES[2][1], ..target(&two, 2, &long) },
        ],
    );
}

#[test]
fn fewer_rows_than_features_reach_the_optimum() {
    let (x, four) = sample(30, 45, 0.3);
    let (two, path) = (relabel(&four, |_, class| Some(class % 2)), path(&[10.0, 0.1, 1e-3, 1e-5]));
    assert_optimal(&x, &[target(&four, 4, &path), target(&two, 2, &path)]);
}

#[test]
fn separable_classes_reach_the_optimum_from_a_cold_start() {
    let (x, four) = sample(400, 12, 8.0);
    let (two, path) = (relabel(&four, |_, class| Some(class % 2)), path(&[1e-6]));
    assert_optimal(&x, &[target(&four, 4, &path), target(&two, 2, &path)]);
}

#[test]
fn copied_and_badly_scaled_features_reach_the_optimum() {
    let (x, four) = sample(400, 12, 0.5);
    let x = Matrix::from_fn(400, 12, |row, feature| x.row(row)[feature % 9] * [1e3, 1.0, 1e-2][feature % 3]);
    assert_optimal(&x, &[target(&four, 4, &path(&[1.0, 1e-4]))]);
}

#[test]
fn an_unfinished_fit_is_marked_and_is_not_at_the_optimum() {
    let (x, four) = sample(400, 12, 0.5);
    let (full, cut) = (path(&[1e-4]), Grid { max_iterations: 1, ..path(&[1e-4]) });
    let targets = [target(&four, 4, &cut), target(&four, 4, &full)];
    for device in crate::test_devices::all() {
        let fits = fit(&device, &x, &targets);
        assert_eq!((fits[0][0].status, fits[0][0].iterations), (Status::MaxIterations, 1));
        assert!(relative_gap(&x, &targets[0], 1e-4, &fits[0][0]) > 1e-2);
        assert_eq!(fits[1][0].status, Status::Converged);
    }
}

#[test]
fn constant_features_give_the_class_shares() {
    let labels: Labels = (0..40).map(|row| Some(u32::from(row < 10))).collect();
    for width in [3, 50] {
        let fits = fit(&cpu(), &Matrix::zeros(40, width), &[target(&labels, 2, &path(&[1.0, 0.0]))]);
        for fit in &fits[0] {
            assert_eq!((fit.status, &fit.probe.layers[0].weight), (Status::Converged, &Matrix::zeros(1, width)));
            assert!((fit.probe.layers[0].bias[0] - (1.0f32 / 3.0).ln()).abs() < 1e-6);
        }
    }
}

#[test]
fn a_single_class_is_always_predicted() {
    let (x, four) = sample(30, 5, 0.5);
    let (ones, path) = (relabel(&four, |_, _| Some(1)), path(&[1.0]));
    for classes in [2, 3] {
        let target = target(&ones, classes, &path);
        let fits = fit(&cpu(), &x, std::slice::from_ref(&target));
        let (objective, correct) = Objective::new(&x, &target, 1.0).of_fit(&target, &fits[0][0]);
        assert!(objective < 1e-8 && correct == 30);
    }
}

#[test]
fn a_cpu_fit_has_the_same_bits_in_any_stack_and_on_any_threads() {
    for (rows, width) in [(5000, 70), (150, 300)] {
        let (x, four) = sample(rows, width, 0.2);
        let (two, path) = (relabel(&four, |_, class| Some(class % 2)), path(&[0.1, 1e-3]));
        let last_weights = |threads, targets: &[Target]| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let fit = pool.install(|| fit(&cpu(), &x, targets)).pop().unwrap().pop().unwrap();
            (fit.probe, fit.objective)
        };
        let alone = last_weights(1, &[target(&four, 4, &path)]);
        assert!(alone == last_weights(5, &[target(&two, 2, &path), target(&two, 3, &path), target(&four, 4, &path)]));
    }
}

#[test]
fn a_sketched_basis_reaches_the_optimum_of_the_whole_problem() {
    let (x, four) = sample(2100, 2060, 0.1);
    let (two, l2) = (relabel(&four, |_, class| Some(class % 2)), 0.3);
    let (usual, strict) = (path(&[l2]), Grid { tolerance: 1e-7, ..path(&[l2]) });
    let fit_on = |device: Device, grid| fit(&device, &x, &[target(&two, 2, grid)]).remove(0).remove(0);
    let best = fit_on(cpu(), &strict);
    let found = [Backend::Cpu, Backend::Flex].map(|backend| fit_on(Device::open(backend, None).unwrap(), &usual));
    let (weight, bias) = (best.probe.layers[0].weight.row(0), f64::from(best.probe.layers[0].bias[0]));

    // The penalty's curvature bounds the strict fit's gap by its gradient, which is cheap to find in f64.
    let mut gradient: Vec<f64> = weight.iter().map(|&weight| l2 * f64::from(weight)).chain([0.0]).collect();
    for (row, label) in x.rows().zip(two.iter().flatten()) {
        let logit = bias + row.iter().zip(weight).map(|(&x, &weight)| f64::from(x) * f64::from(weight)).sum::<f64>();
        let error = (1.0 / (1.0 + (-logit).exp()) - f64::from(*label)) / 2100.0;
        gradient.iter_mut().zip(row.iter().chain(&[1.0])).for_each(|(sum, &x)| *sum += error * f64::from(x));
    }
    let target = target(&two, 2, &usual);
    for found in found {
        let [reached, lowest] = [&found, &best].map(|fit| Objective::new(&x, &target, l2).of_fit(&target, fit).0);
        let gap = reached - lowest + gradient.iter().map(|slope| slope * slope).sum::<f64>() / (2.0 * l2);
        assert!(found.status == Status::Converged && gap < 1e-4 * lowest, "{gap:e} of {lowest}");
    }
}

#[test]
fn sixteen_bit_products_reach_the_optimum_that_full_precision_does() {
    // So many values are rounded, unless the tolerance is as strict as that of `best`.
    let (rows, width) = (44_000, 96);
    let (plain, four) = sample(rows, width, 0.1);
    let spoiled =
        |entry: &dyn Fn(&[f32], usize) -> f32| Matrix::from_fn(rows, width, |row, at| entry(plain.row(row), at));
    let layers = [
        ("massive features", spoiled(&|row, at| if at < 2 { 300.0 * row[at] + 5000.0 } else { row[at] })),
        ("near copies", spoiled(&|row, at| row[at % 8] + 1e-3 * row[at])),
        ("one outlying row", spoiled(&|row, at| if row[0] == plain.row(9)[0] { 200.0 * row[at] } else { row[at] })),
    ];
    let separable = relabel(&four, |row, _| Some(u32::from(plain.row(row)[3] > 0.0)));
    for (case, x) in layers.iter().chain([&("plain", plain.clone())]) {
        let (usual, strict) = (path(&[1.0, 1e-4]), Grid { tolerance: 1e-6, ..path(&[1.0, 1e-4]) });
        let [found, best] =
            [&usual, &strict].map(|grid| fit(&cpu(), x, &[target(&four, 4, grid), target(&separable, 2, grid)]));
        for (index, target) in [target(&four, 4, &usual), target(&separable, 2, &usual)].iter().enumerate() {
            for ((l2, found), best) in [1.0, 1e-4].into_iter().zip(&found[index]).zip(&best[index]) {
                let objective = Objective::new(x, target, l2);
                let [reached, best] = [found, best].map(|fit| objective.of_fit(target, fit).0);
                let gap = (reached - best) / best.min(objective.prior() - best);
                assert!(found.status == Status::Converged && gap < 3e-4, "{case}, {index}, {l2}: {gap:e}");
                assert!((found.objective.unwrap() / reached - 1.0).abs() < 2e-5, "{case}, {index}, {l2}");
            }
        }
    }
}

#[test]
fn a_gpu_sketches_a_wide_layer_with_massive_features_and_leaves_an_uneven_one_to_the_cpu() {
    let Some(device) = crate::test_devices::gpu() else { return };
    for (rows, scale, is_on_host) in [(420, 1e3, false), (30, 1.0, false), (420, 1e-3, true)] {
        let (mut x, four) = sample(rows, 2050, 0.1);
        x.rows_mut().for_each(|row| row[..3].iter_mut().for_each(|value| *value *= scale));
        let (two, l2) = (relabel(&four, |_, class| Some(class % 2)), 0.03);
        let (grid, before) = (path(&[l2]), device.meter.read().host_flops);
        let found = fit(&device, &x, &[target(&two, 2, &grid)]).remove(0).remove(0);
        // The CPU's decomposition of so few rows is exact, and is more work than the whole sketch's.
        assert_eq!(device.meter.read().host_flops - before > 4_000_000_000, is_on_host);
        let best = fit(&cpu(), &x, &[target(&two, 2, &Grid { tolerance: 1e-6, ..path(&[l2]) })]).remove(0).remove(0);
        let target = target(&two, 2, &grid);
        let [reached, best] = [&found, &best].map(|fit| Objective::new(&x, &target, l2).of_fit(&target, fit).0);
        assert_eq!(found.status, Status::Converged, "{rows} rows, after {} iterations", found.iterations);
        assert!(reached / best - 1.0 < 1e-4, "{rows} rows: {reached} for {best}");
    }
}
