//! Each measure against its definition in `f64`, and what it does and does not notice.

#[path = "../../../tests/support/devices.rs"]
mod test_devices;

use burnprobe_geometry::{Comparison, Measure, Subspace};
use kernels::algebra::{Mat, Svd};
use kernels::{Backend, Device, Matrix};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use train::algebra::normal;

fn noise(rows: usize, width: usize, seed: u64) -> Mat {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    Mat::from_fn(rows, width, |_, _| normal(&mut random))
}

fn total(x: &Mat) -> f64 {
    (0..x.ncols()).flat_map(|column| x.column(column)).sum()
}

fn orthonormal(x: &Mat) -> Mat {
    Svd::new(x).unwrap().vectors(x.ncols().min(x.nrows()))
}

fn centred(x: &Mat) -> Mat {
    Mat::from_fn(x.nrows(), x.ncols(), |row, column| {
        x[(row, column)] - x.column(column).iter().sum::<f64>() / x.nrows() as f64
    })
}

/// The first layer against each, in the order of [`Measure::ALL`]; NaN where undefined.
fn measured_on(device: &Device, layers: &[&Mat], components: Option<usize>) -> Vec<Vec<f64>> {
    let layers: Vec<Matrix> = layers
        .iter()
        .map(|layer| centred(layer))
        .map(|x| Matrix::from_fn(x.nrows(), x.ncols(), |row, at| x[(row, at)] as f32))
        .collect();
    let pairs: Vec<_> = (0..layers.len()).flat_map(|a| (a..layers.len()).map(move |b| (a, b))).collect();
    let found = Comparison { device, layers: &layers, pairs: &pairs, components }.measure(&Measure::ALL).unwrap();
    assert!(found.iter().flatten().all(|each| each.value.is_some() || !each.note.is_empty()));
    found[..layers.len()].iter().map(|pair| pair.iter().map(|each| each.value.unwrap_or(f64::NAN)).collect()).collect()
}

fn measured(x: &Mat, y: &Mat) -> Vec<f64> {
    measured_on(&Device::open(Backend::Cpu, None).unwrap(), &[x, y], None).remove(1)
}

fn defined(x: &Mat, y: &Mat) -> [f64; 5] {
    let (x, y, n) = (centred(x), centred(y), x.nrows() as f64);
    let plain = |a: &Mat, b: &Mat| (a.transposed() * b).norm().powi(2);
    let hsic = |a: &Mat, b: &Mat| {
        let [k, l] = [a, b]
            .map(|x| x * &x.transposed())
            .map(|gram| Mat::from_fn(a.nrows(), a.nrows(), |i, j| if i == j { 0.0 } else { gram[(i, j)] }));
        (&k * &l).trace() + total(&k) * total(&l) / (n - 1.0) / (n - 2.0) - 2.0 / (n - 2.0) * total(&(&k * &l))
    };
    let nuclear = |a: &Mat, b: &Mat| Svd::new(&(a.transposed() * b)).unwrap().values.iter().sum::<f64>();
    let ranks = |x: &Mat| {
        let apart: Vec<f64> = (0..x.nrows())
            .flat_map(|i| (0..i).map(move |j| Mat::from_fn(x.ncols(), 1, |at, _| x[(i, at)] - x[(j, at)]).norm()))
            .collect();
        let mut sorted = apart.clone();
        sorted.sort_by(f64::total_cmp);
        centred(&Mat::from_fn(apart.len(), 1, |pair, _| sorted.partition_point(|&other| other < apart[pair]) as f64))
    };
    let correlations = nuclear(&orthonormal(&x), &orthonormal(&y)) / x.ncols().min(y.ncols()) as f64;
    [
        plain(&x, &y) / (plain(&x, &x) * plain(&y, &y)).sqrt(),
        hsic(&x, &y) / (hsic(&x, &x) * hsic(&y, &y)).sqrt(),
        if x.nrows() > x.ncols() + y.ncols() { correlations } else { f64::NAN },
        (2.0 - 2.0 * nuclear(&x, &y) / x.norm() / y.norm()).sqrt(),
        (ranks(&x).transposed() * &ranks(&y))[(0, 0)] / ranks(&x).norm().powi(2),
    ]
}

#[track_caller]
fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    let is_near = |(a, b): (&f64, &f64)| (a - b).abs() < tolerance || (a.is_nan() && b.is_nan());
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(is_near), "{found:?} is not {expected:?}");
}

fn related(rows: usize, width: usize, seed: u64) -> [Mat; 2] {
    let x = noise(rows, width, seed);
    let y = &(&x * &noise(width, width + 1, seed + 1)) - noise(rows, width + 1, seed + 2);
    [x, y]
}

#[test]
fn every_backend_gives_the_definitions_through_features_and_through_rows() {
    // A low limit cuts a GPU's products into several blocks.
    for device in test_devices::all().into_iter().map(|device| device.within(1 << 20)) {
        for (rows, width) in [(200, 5), (110, 150)] {
            let [x, y] = related(rows, width, 0);
            assert_near(&measured_on(&device, &[&x, &y], None)[1], &defined(&x, &y), 1e-4);
        }
    }
}

#[test]
fn cka_sums_every_tile_of_a_long_layer() {
    let [x, y] = related(2300, 5, 3);
    let plain = |a, b| (centred(a).transposed() * &centred(b)).norm().powi(2);
    assert_near(&measured(&x, &y)[..1], &[plain(&x, &y) / (plain(&x, &x) * plain(&y, &y)).sqrt()], 1e-5);
}

#[test]
fn what_is_undefined_is_not_zero() {
    let (device, x) = (Device::open(Backend::Cpu, None).unwrap(), noise(30, 20, 0));
    let is_defined = |found: Vec<f64>| found.iter().map(|value| u8::from(value.is_finite())).collect::<Vec<_>>();
    assert_eq!(is_defined(measured(&x, &Mat::from_fn(30, 4, |_, _| 2.0))), [0; 5]);
    assert_eq!(is_defined(measured(&noise(1, 2, 0), &noise(1, 2, 1))), [0; 5]);
    assert_eq!(is_defined(measured(&noise(3, 2, 0), &noise(3, 2, 1))), [1, 0, 0, 1, 1]);
    assert_eq!(is_defined(measured(&x, &x)), [1, 1, 0, 1, 1]);
    assert_near(&measured_on(&device, &[&x, &x], Some(5))[1][2..3], &[1.0], 1e-4);
    // Copied features add no dimension.
    let thin = noise(30, 3, 1);
    assert_near(&measured(&thin, &(&thin * &noise(3, 9, 2)))[2..3], &[1.0], 1e-4);
}

#[test]
fn only_the_unbiased_form_sees_that_wide_noise_is_unrelated() {
    let found = measured(&noise(100, 768, 0), &noise(100, 768, 1));
    assert!((found[0] - 0.88).abs() < 0.01 && found[1].abs() < 0.07, "{found:?}");
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_measure_notices_rotation_scale_shift_or_order(seed in 0..1000u64, width in 2..40usize, scale in 0.01..100.0f64) {
        let [x, y] = related(50, width, seed);
        let moved = &(&x * &orthonormal(&noise(width, width, seed + 3)) * scale) - Mat::from_fn(50, width, |_, _| 7.0);
        assert_near(&measured(&moved, &y), &measured(&x, &y), 1e-4);
        assert_near(&measured(&y, &x), &measured(&x, &y), 1e-4);
    }

    #[test]
    fn only_cca_is_blind_to_a_stretch_and_all_notice_shuffled_rows(seed in 0..1000u64, width in 4..8usize) {
        let x = noise(120, width, seed);
        let found = measured(&x, &Mat::from_fn(120, width, |row, at| x[(row, at)] * if at == 0 { 30.0 } else { 1.0 }));
        prop_assert!(found[0] < 0.8 && found[1] < 0.8 && found[2] > 0.9999 && found[3] > 0.5 && found[4] < 0.8, "{found:?}");
        let found = measured(&x, &Mat::from_fn(120, width, |row, at| x[((row + 1) % 120, at)]));
        prop_assert!(found[0] < 0.2 && found[1] < 0.1 && found[2] < 0.4 && found[3] > 1.1 && found[4] < 0.3, "{found:?}");
    }

    #[test]
    fn principal_angles_are_those_that_were_built_in_whatever_the_basis(seed in 0..1000u64, small in 0.01..45.0f64, large in 45.0..=90.0f64) {
        let axes = orthonormal(&noise(6, 6, seed));
        let turned = Mat::from_fn(6, 2, |row, at| {
            let angle = [large, small][at].to_radians();
            axes[(row, at)] * angle.cos() + axes[(row, at + 3)] * angle.sin()
        });
        let mixing = orthonormal(&noise(2, 2, seed + 1)) * 5.0;
        let [a, b] = [axes.columns(0..3), turned * &mixing].map(|basis| Subspace::of_rows(basis.to_rows().values(), 6).unwrap());
        assert_near(&a.angles(&b), &[small, large], 1e-4);
        assert_near(&b.angles(&a), &[small, large], 1e-4);
    }
}
