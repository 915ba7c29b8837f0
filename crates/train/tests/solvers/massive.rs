//! Layers in which a few rows are massive, against Newton's method in `f64`.

use std::f32::consts::FRAC_PI_2;

use analysis::LabelSpace;
use burnprobe_train::algebra::normal;
use burnprobe_train::{
    Architecture, Fit, Grid, Ranking, Setting, Source, Sparsity, Status, Target, TrainError, Workspace,
};
use kernels::algebra::{Cholesky, Mat};
use kernels::{Device, Matrix, Rows, Sparse};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::reference::Objective;
use crate::samples::*;

const L2: f64 = 1e-4;
const ROWS: usize = 600;
const WIDTH: usize = 16;

/// Normal features, and classes that follow a softmax of them.
fn clean([rows, width]: [usize; 2], classes: usize) -> (Matrix, Labels) {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let x = Matrix::from_fn(rows, width, |_, _| normal(&mut random) as f32);
    let weights = Matrix::from_fn(classes, width, |_, _| 2.0 * normal(&mut random) as f32 / (width as f32).sqrt());
    let mut label = |row: &[f32]| {
        let noisy = |weights: &[f32]| {
            row.iter().zip(weights).map(|(x, weight)| x * weight).sum::<f32>() - (-random.random::<f32>().ln()).ln()
        };
        (0..).zip(weights.rows().map(noisy)).max_by(|a, b| a.1.total_cmp(&b.1)).map(|(class, _)| class)
    };
    let labels = x.rows().map(&mut label).collect();
    (x, labels)
}

fn changed(x: &Matrix, change: impl Fn(usize, usize, f32) -> f32) -> Matrix {
    Matrix::from_fn(x.shape()[0], x.shape()[1], |row, feature| change(row, feature, x.row(row)[feature]))
}

fn standardized(mut x: Matrix) -> Matrix {
    x.centre();
    let variances = x.column_means(|value| f64::from(value).powi(2));
    changed(&x, |_, feature, value| value / variances[feature].sqrt() as f32)
}

/// Three features that are massive together in every 50th row, as on a first token.
fn with_first_tokens(x: &Matrix) -> Matrix {
    changed(x, |row, feature, value| if row % 50 == 0 && feature < 3 { value + 3000.0 } else { value })
}

struct Measured<'a> {
    x: &'a Matrix,
    is_sparse: bool,
}

impl Source for Measured<'_> {
    fn width(&self) -> usize {
        self.x.shape()[1]
    }

    fn total_variance(&self) -> f64 {
        self.x.column_means(|value| f64::from(value).powi(2)).iter().sum()
    }

    fn is_sparse(&self) -> bool {
        self.is_sparse
    }

    fn read(&self, rows: &[usize]) -> Result<Rows, TrainError> {
        if !self.is_sparse {
            return Held(self.x).read(rows);
        }
        let entries =
            |&row: &usize| (0..).zip(self.x.row(row).iter().copied()).filter(|entry| entry.1 != 0.0).collect();
        Ok(Rows::Sparse(Sparse::new(rows.iter().map(entries).collect(), vec![0.0; self.width()])))
    }
}

fn last_fit(device: &Device, x: &Matrix, is_sparse: bool, target: Target) -> Fit {
    let device = burnprobe_train::device_for(device, is_sparse);
    let mut fits = fit_sources(&device, &[&Measured { x, is_sparse }], x.shape()[0], &[target]);
    fits.remove(0).remove(0).pop().unwrap()
}

/// Holds the last fit on every device to the optimum on the features that it reads.
fn assert_optimal(case: &str, x: &Matrix, is_sparse: bool, target: Target) {
    for device in crate::test_devices::all() {
        let fit = last_fit(&device, x, is_sparse, target);
        let read = fit.probe.features.as_ref().map_or(x.clone(), |features| {
            Matrix::from_fn(x.shape()[0], features.len(), |row, at| x.row(row)[features[at] as usize])
        });
        let objective = Objective::new(&read, &target, L2);
        let reached = objective.of_fit(&target, &fit).0;
        let excess = reached / objective.minimum() - 1.0;
        let case = format!("{case} on {:?}, {:?}", device.backend, device.kernels);
        assert!(fit.status == Status::Converged && excess < 3e-4, "{case}: {:?}, {excess:e} above", fit.status);
        assert!((fit.objective.unwrap() / reached - 1.0).abs() < 1e-4, "{case}: {:?} for {reached}", fit.objective);
    }
}

#[test]
fn dense_fits_reach_their_optimum() {
    let grid = path(&[1e-2, L2]);
    for count in [2, 4] {
        let (x, labels) = clean([ROWS, WIDTH], count);
        let space = classes(count);
        let target = Target { labels: &labels, space: &space, grid: &grid };
        let one = changed(&x, |row, _, value| if row == 7 { 1e4 * value } else { value });
        let several = changed(&x, |row, _, value| if row % 60 == 0 { 1e5 * value } else { value });
        let cauchy =
            changed(&x, |row, _, value| value * (FRAC_PI_2 * ((row * 37 % ROWS) as f32 + 0.9) / ROWS as f32).tan());
        assert_optimal("one row, standardised", &standardized(one.clone()), false, target);
        for (case, x) in [("one row", &one), ("several rows", &several), ("Cauchy rows", &cauchy)] {
            assert_optimal(case, x, false, target);
        }

        let alike = relabel(&labels, |row, class| Some(if row % 50 == 0 { 0 } else { class }));
        assert_optimal("first tokens of one class", &with_first_tokens(&x), false, Target { labels: &alike, ..target });
        let gappy = relabel(&labels, |row, class| (row % 60 != 0).then_some(2 * class));
        let space = LabelSpace::Classes { count: 2 * count, balance: true };
        assert_optimal("rows without labels", &several, false, Target { labels: &gappy, space: &space, ..target });
    }
}

#[test]
fn fits_of_sparse_input_reach_their_optimum() {
    let (x, labels) = clean([ROWS, WIDTH], 2);
    let x = with_first_tokens(&changed(&x, |_, _, value| (value - 0.5).max(0.0)));
    let variances = x.column_means(|value| f64::from(value).powi(2));
    let scaled = changed(&x, |_, feature, value| value / variances[feature].sqrt() as f32);
    let target = Target { labels: &labels, space: &classes(2), grid: &path(&[1e-2, L2]) };
    assert_optimal("raw", &x, true, target);
    assert_optimal("scaled", &scaled, true, target);
}

#[test]
fn k_sparse_fits_reach_their_optimum() {
    let (x, labels) = clean([ROWS, WIDTH], 2);
    let shifted = changed(&x, |row, feature, value| value + if row % 50 == 0 { 1e5 * x.row(1)[feature] } else { 0.0 });
    let setting = |k| Setting {
        sparsity: Sparsity::Top { k, ranking: Ranking::FStatistic },
        ..convex(Architecture::Linear, Some(L2))
    };
    let target = Target { labels: &labels, space: &classes(2), grid: &grid([setting(2), setting(8)]) };
    assert_optimal("shifted rows", &shifted, false, target);
}

#[test]
fn ridge_regression_reaches_its_optimum() {
    let (x, _) = clean([ROWS, WIDTH], 2);
    let x = changed(&x, |_, _, value| (value - 0.5).max(0.0));
    let table: Vec<f64> =
        x.rows().flat_map(|row| [row[0] - row[1] + row[5].sin(), row[2].cos()]).map(f64::from).collect();
    let (all, space) = values(&table, 2);
    let LabelSpace::Values(wanted) = &space else { unreachable!() };
    let x = with_first_tokens(&x);
    let gappy = relabel(&all, |row, label| (row % 50 != 0).then_some(label));
    for (labels, is_sparse) in [(&all, true), (&all, false), (&gappy, false)] {
        let rows: Vec<usize> = (0..ROWS).filter(|&row| labels[row].is_some()).collect();
        let design =
            Mat::from_fn(rows.len(), WIDTH + 1, |at, feature| x.row(rows[at]).get(feature).map_or(1.0, |&x| x.into()));
        let y = Mat::from_fn(rows.len(), 2, |at, column| wanted.of(rows[at] as u32)[column].into());
        let penalty =
            Mat::from_fn(WIDTH + 1, WIDTH + 1, |a, b| f64::from(a == b && a < WIDTH) * L2 * rows.len() as f64);
        let mut gram = design.transposed() * &design;
        gram += penalty.clone();
        let objective = |weights: &Mat| (&y - &design * weights).norm().powi(2) + weights.dot(&(&penalty * weights));
        let least = objective(&Cholesky::new(&gram).unwrap().solve(design.transposed() * &y));
        for device in crate::test_devices::all() {
            let fit = last_fit(&device, &x, is_sparse, Target { labels, space: &space, grid: &path(&[L2]) });
            let layer = &fit.probe.layers[0];
            let weight = |at: usize, output: usize| *layer.weight.row(output).get(at).unwrap_or(&layer.bias[output]);
            let excess = objective(&Mat::from_fn(WIDTH + 1, 2, |at, output| weight(at, output).into())) / least - 1.0;
            let case = format!("{} rows, sparse: {is_sparse}, {:?}", rows.len(), device.backend);
            assert!(fit.status == Status::Converged && excess < 1e-4, "{case}: {:?}, {excess:e} above", fit.status);
        }
    }
}

#[test]
fn a_layer_wider_than_its_rows_reaches_the_optimum() {
    let (x, labels) = clean([40, 60], 2);
    let x = changed(&x, |row, _, value| if row % 15 == 0 { 1e4 * value } else { value });
    assert_optimal("few rows", &x, false, Target { labels: &labels, space: &classes(2), grid: &path(&[L2]) });
}

#[test]
fn finished_fits_have_the_same_bits_in_any_stack_and_memory() {
    let (x, labels) = clean([ROWS, WIDTH], 3);
    let x = changed(&x, |row, _, value| if row % 60 == 0 { 1e4 * value } else { value });
    let other = relabel(&labels, |row, class| Some((class + row as u32 % 2) % 3));
    let target = Target { labels: &labels, space: &classes(3), grid: &path(&[1e-2, L2]) };
    let device = cpu();
    let scratch = std::env::temp_dir();
    let tight = Workspace { layer_bytes: 0, stack_bytes: 0, scratch: &scratch, ..Workspace::ample(&device) };
    let source = Measured { x: &x, is_sparse: false };
    let stacked = fit_in(tight, &[&source], ROWS, &[Target { labels: &other, ..target }, target]);
    assert_eq!(stacked[0][1][1].probe, last_fit(&device, &x, false, target).probe);
}

#[test]
fn a_fit_that_runs_out_of_iterations_says_so() {
    let (x, labels) = clean([ROWS, WIDTH], 2);
    let x = changed(&x, |row, _, value| if row % 60 == 0 { 1e5 * value } else { value });
    let grid = Grid { max_iterations: 2, ..path(&[L2]) };
    let fit = last_fit(&cpu(), &x, false, Target { labels: &labels, space: &classes(2), grid: &grid });
    assert_eq!(fit.status, Status::MaxIterations);
}
