//! What can be counted without hardware, and stacks past the limits, against the CPU.

use super::recheck::confirm;
use crate::{Backend, Device, DeviceError, Features, Matrix, Operator, Problem, Problems, Reading, Rows, Solution};

const ROWS: usize = 1500;
const WIDTH: usize = 6;

fn entry(layer: usize, row: usize, column: usize) -> f32 {
    if column == 0 { 1.0 } else { ((row * row % 1009 * (column + layer) + row % 3) as f32).sin() * column as f32 }
}

fn layer(layer: usize) -> Features {
    let values = Matrix::from_fn(ROWS, WIDTH, |row, column| entry(layer, row, column));
    let mean_squares = values.column_means(|value| f64::from(value * value)).iter().map(|&mean| mean as f32).collect();
    Features { values: Operator::new(&Rows::Dense(values)), mean_squares }
}

fn classes(problem: usize) -> usize {
    2 + problem % 2
}

fn make(problem: usize) -> Problem {
    let (classes, noise) = (classes(problem), |row: usize| ((row * (problem + 7)) as f32).cos());
    let label = |row| ((entry(0, row, 2) + entry(1, row, 1) + noise(row)).abs() as usize % classes) as u32;
    Problem {
        labels: (0..ROWS).map(label).collect(),
        row_weights: vec![1.0 / ROWS as f32; ROWS],
        classes,
        start: Matrix::zeros(crate::outputs(classes), WIDTH),
        prior_loss: (classes as f32).ln(),
        penalties: vec![1.0, 1e-3],
        tolerance: 1e-4,
        max_iterations: 100,
    }
}

fn problems(count: usize) -> Problems<'static> {
    let outputs = (0..count).map(|problem| crate::outputs(classes(problem))).collect();
    Problems { outputs, penalties: 2, make: &make, on_fit: &|_, _| (), room: usize::MAX, feature_room: usize::MAX }
}

fn on_cpu(problems: &Problems, layers: &[&Features]) -> Vec<Vec<Solution>> {
    problems.solve(&Device::open(Backend::Cpu, None).unwrap(), layers).unwrap()
}

/// What solving took, once every objective is found to be the CPU's. `None` without an adapter.
fn counted(problems: &Problems, layers: usize, binding_limit: usize) -> Option<Reading> {
    let device = Device::all_for_tests().into_iter().find(Device::is_gpu)?.with_binding_limit(binding_limit);
    let layers: Vec<Features> = (0..layers).map(layer).collect();
    let layers: Vec<&Features> = layers.iter().collect();
    let [found, expected] = [problems.solve(&device, &layers).unwrap(), on_cpu(problems, &layers)].map(|layers| {
        let in_order = layers.into_iter().flat_map(|mut fits| {
            fits.sort_by_key(|fit| (fit.problem, fit.penalty));
            fits
        });
        in_order.map(|fit| fit.objective).collect::<Vec<_>>()
    });
    assert_eq!(found.len(), 2 * problems.outputs.len() * layers.len());
    assert!(found.iter().zip(&expected).all(|(a, b)| (a / b - 1.0).abs() < 1e-4), "{found:?} is not {expected:?}");
    Some(device.meter.read())
}

/// The features of a layer, padded.
const LAYER_BYTES: u64 = 1504 * 32 * 4;

#[test]
fn launches_and_read_backs_do_not_grow_with_problems_or_layers() {
    let mut iterations = Vec::new();
    for (count, layers) in [(1, 1), (15, 1), (15, 3)] {
        let Some(reading) = counted(&problems(count), layers, 1 << 27) else { return };
        assert_eq!(reading.launches, 12 * reading.iterations);
        assert_eq!(reading.read_backs, reading.iterations / 4 + 1);
        assert_eq!(reading.uploaded_bytes, layers as u64 * LAYER_BYTES);
        iterations.push(reading.iterations);
    }
    assert!(iterations[2] < 2 * iterations[1], "three layers share their iterations: {iterations:?}");
}

#[test]
fn layers_past_the_binding_limit_are_cut_into_bands_and_uploaded_once() {
    let Some(reading) = counted(&problems(25), 2, 512 * 32 * 4) else { return };
    assert_eq!(reading.uploaded_bytes, 2 * 3 * 512 * 32 * 4);
}

#[test]
fn layers_past_the_memory_are_streamed() {
    let Some(reading) = counted(&Problems { feature_room: 512 * 32 * 4, ..problems(3) }, 1, 1 << 27) else { return };
    assert!(reading.uploaded_bytes > 2 * reading.iterations * LAYER_BYTES);
}

#[test]
fn the_recheck_catches_a_wrong_objective_and_a_false_optimum() {
    let (features, problems) = (layer(0), problems(1));
    let right = on_cpu(&problems, &[&features]).remove(0).remove(1);
    // What a driver gives whose gradients are all zero: the starting weights, with their true objective.
    let stuck = Solution { weights: make(0).start, objective: 2f32.ln(), ..right.clone() };
    let misreported = Solution { objective: 1.01 * right.objective, ..right.clone() };
    assert!(confirm(&features, &problems, &[right]).is_ok());
    for (wrong, phrase) in [(stuck, "not at its optimum"), (misreported, "objective is")] {
        let error = confirm(&features, &problems, &[wrong]).unwrap_err();
        assert!(matches!(&error, DeviceError::Mismatch(cause) if cause.contains(phrase)));
        assert!(error.to_string().ends_with("--backend cpu"));
    }
}
