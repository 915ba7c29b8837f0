//! The tiled route against the stacked one and against `f64`, on problems that are too small to take it unasked.

use std::sync::Mutex;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::sampled_rows;
use crate::rules::{self, LOSS, STEP};
use crate::{Backend, Basis, Device, Features, Matrix, Operator, Precision, Problem, Problems, Rows, Solution, Sparse};
use crate::{Status, cpu};

/// Several tiles, and a multiple of no block.
const ROWS: usize = 2101;
const WIDTH: usize = 7;
const CLASSES: usize = 20;
const PENALTIES: [f32; 3] = [1e3, 0.1, 1e-3];
const TOLERANCE: f32 = 1e-4;

/// Rows in the order of their classes, which are unequal. Some have no weight, and the last feature is empty.
struct Sample {
    values: Matrix,
    problem: Problem,
}

impl Sample {
    fn new() -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(0);
        let labels = Vec::from_iter((0..ROWS).map(|row| (row * row * CLASSES / (ROWS * ROWS)) as u32));
        let centres = Matrix::from_fn(CLASSES, WIDTH, |_, _| random.random_range(-1.5..1.5));
        let values = Matrix::from_fn(ROWS, WIDTH, |row, column| match column {
            0 => 1.0,
            _ if column == WIDTH - 1 => 0.0,
            _ => centres.row(labels[row] as usize)[column] + random.random_range(-1.0..1.0),
        });
        let total: usize = (0..ROWS).map(|row| row % 3).sum();
        let problem = Problem {
            labels,
            row_weights: (0..ROWS).map(|row| (row % 3) as f32 / total as f32).collect(),
            classes: CLASSES,
            start: Matrix::zeros(CLASSES, WIDTH),
            prior_loss: (CLASSES as f32).ln(),
            penalties: PENALTIES.to_vec(),
            tolerance: TOLERANCE,
            max_iterations: 300,
        };
        Self { values, problem }
    }

    fn mean_squares(&self) -> Vec<f32> {
        self.values.column_means(|value| f64::from(value * value)).iter().map(|&mean| mean as f32).collect()
    }

    fn features(&self, values: Operator, basis: Option<Basis>) -> Features {
        let mean_squares = self.mean_squares().into_iter().map(|square| if square > 0.0 { square } else { 1.0 });
        Features { values, basis, mean_squares: mean_squares.collect() }
    }

    fn plain(&self) -> Features {
        self.features(Operator::dense(&self.values, Precision::Full), None)
    }

    /// A fit's objective and its count of right answers.
    fn in_f64(&self, fit: &Solution) -> (f64, usize) {
        let squares: f64 = fit.weights.rows().flat_map(|row| &row[1..]).map(|&weight| f64::from(weight).powi(2)).sum();
        let mut objective = 0.5 * f64::from(PENALTIES[fit.penalty]) * squares;
        let mut correct = 0;
        for ((row, &label), &weight) in self.values.rows().zip(&self.problem.labels).zip(&self.problem.row_weights) {
            let logit = |weights: &[f32]| weights.iter().zip(row).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum();
            let logits: Vec<f64> = fit.weights.rows().map(logit).collect();
            let log_total = logits.iter().map(|logit| logit.exp()).sum::<f64>().ln();
            objective += f64::from(weight) * (log_total - logits[label as usize]);
            correct += usize::from(weight > 0.0 && logits.iter().all(|&other| other <= logits[label as usize]));
        }
        (objective, correct)
    }

    fn assert_optimal(&self, fits: &[Solution], route: &str) {
        let make = |_| Problem { tolerance: 1e-6, ..self.problem.clone() };
        let stacked = one_problem(&make).solve(&cpu(), &self.plain()).unwrap();
        assert_eq!(fits.len(), PENALTIES.len(), "{route}");
        for (fit, optimum) in fits.iter().zip(&stacked) {
            let (objective, correct) = self.in_f64(fit);
            let excess = objective / self.in_f64(optimum).0 - 1.0;
            assert_eq!(fit.status, Status::Converged, "{route}");
            assert!(excess.abs() < 2.0 * f64::from(TOLERANCE), "{route}: {excess} above the optimum");
            assert!(
                (f64::from(fit.objective) / objective - 1.0).abs() < 2e-5,
                "{route}: {fit:?} is not at {objective}"
            );
            assert!(fit.correct.abs_diff(correct) <= 1, "{route}: {} right, and not {correct}", fit.correct);
        }
    }
}

fn cpu() -> Device {
    Device::open(Backend::Cpu, None).unwrap()
}

fn one_problem(make: &(dyn Fn(usize) -> Problem + Sync)) -> Problems<'_> {
    Problems {
        outputs: vec![CLASSES],
        penalties: PENALTIES.len(),
        make,
        on_fit: &|_, _| (),
        ends_path: None,
        room: usize::MAX,
        feature_room: usize::MAX,
    }
}

fn identity(rows: usize) -> Matrix {
    Matrix::from_fn(rows, WIDTH, |row, column| f32::from(row == column))
}

#[test]
fn tiles_on_the_cpu_reach_the_optimum_with_the_same_bits_in_any_room() {
    let sample = Sample::new();
    let make = |_| sample.problem.clone();
    let basis = Basis { axes: Operator::dense(&identity(WIDTH), Precision::Half), means: vec![0.0; WIDTH] };
    for (route, features) in [
        ("f32", sample.plain()),
        ("16 bits", sample.features(Operator::dense(&sample.values, Precision::Half), Some(basis))),
        ("sparse", sample.features(Operator::new(&Rows::Sparse(Sparse::of_dense(&sample.values))), None)),
    ] {
        let [alone, together] = [(1, 0), (3, usize::MAX)].map(|(threads, room)| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| cpu::solve_tiled(&features, &Problems { room, ..one_problem(&make) }, 0, &cpu()).unwrap())
        });
        sample.assert_optimal(&alone, route);
        assert!(alone.iter().zip(&together).all(|(a, b)| a.weights == b.weights && a.objective == b.objective));
    }
}

#[cfg(feature = "gpu")]
#[test]
fn tiles_on_a_gpu_reach_the_optimum_in_any_room_and_on_a_sketch() {
    use crate::gpu::{self, DeviceLayer, DeviceMatrix};

    let Some(gpu) = crate::test_devices::gpu().and_then(|device| device.gpu()) else { return };
    let sample = Sample::new();
    let write =
        |rows, out: &DeviceMatrix| gpu.upload_matrix(&sample.values.slice_rows(rows)).map(|rows| gpu.copy(&rows, out));
    let whole = (identity(WIDTH), sample.mean_squares());
    // Two features are axes. The others are the rest, which is padded.
    let sketch = (identity(3).slice_rows(1..3), vec![1.0; gpu::Basis::first_axis(WIDTH) + 2]);
    // In the small room the rows are in several bands, which are written again for each pass, and each has several tiles.
    for (route, (axes, mean_squares), room, feature_room) in
        [("whole", whole, 0, ROWS * 24), ("sketch", sketch, usize::MAX, usize::MAX)]
    {
        let basis = gpu::Basis { axes: gpu.upload_matrix(&axes).unwrap(), mean_squares, largest: 3.0 };
        let start = Matrix::zeros(CLASSES, basis.coordinates());
        let make = |_| Problem { start: start.clone(), ..sample.problem.clone() };
        let layer = DeviceLayer { basis: &basis, write: &write };
        let fits = gpu.solve_tiled(ROWS, &layer, 0, &Problems { room, feature_room, ..one_problem(&make) }, 0);
        sample.assert_optimal(&fits.unwrap(), route);
    }
}

#[test]
fn a_path_is_reported_fit_by_fit_and_ends_where_it_is_told() {
    let sample = Sample::new();
    let make = |_| sample.problem.clone();
    let reported = Mutex::new(Vec::new());
    let on_fit = |_, penalty| reported.lock().unwrap().push(penalty);
    let ends_path = |_, fits: &[Solution]| fits.iter().map(|fit| fit.penalty == 1).collect();
    let problems = Problems { on_fit: &on_fit, ends_path: Some(&ends_path), ..one_problem(&make) };
    assert_eq!(cpu::solve_tiled(&sample.plain(), &problems, 0, &cpu()).unwrap().len(), 2);
    assert_eq!(reported.into_inner().unwrap(), [0, 1]);
}

#[test]
fn a_step_that_the_sample_misjudges_is_tried_again_until_the_loss_falls() {
    // One row's loss falls until a step of 1, and another's then rises more steeply.
    let loss = |step: f32| (5.0 - 5.0 * step).exp().ln_1p() + (20.0 * step - 20.0).min(80.0).exp().ln_1p();
    let slope = |step: f32| 20.0 / (1.0 + (20.0 - 20.0 * step).exp()) - 5.0 / (1.0 + (5.0 * step - 5.0).exp());
    for (proposed, is_kept) in [(0.9, true), (0.01, false), (4.0, false)] {
        let mut state = rules::initial_state(&Sample::new().problem);
        state[LOSS] = loss(0.0);
        rules::begin_search(&mut state, slope(0.0), 0.0, 0.0);
        state[STEP] = proposed;
        let mut is_settled = |_: &usize| {
            let step = state[STEP];
            rules::keeps_step(&mut state, loss(step), slope(step))
        };
        let retries = (0..10).find(&mut is_settled).unwrap();
        assert_eq!(retries == 0, is_kept);
        assert!(loss(state[STEP]) < 0.5 * loss(0.0), "{proposed} led to {}", state[STEP]);
    }
}

#[test]
fn the_sample_spans_the_rows_and_does_not_grow_with_them() {
    let runs = sampled_rows(1_280_000);
    assert_eq!(runs.iter().cloned().flatten().count(), 2048);
    assert!(runs.windows(2).all(|pair| pair[1].start - pair[0].start == 40_000));
}
