//! What can be counted without hardware, and stacks past the limits, against the CPU.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::stack::Stack;
use super::{Basis, DeviceLayer};
use crate::gpu::counting::counted_launches;
use crate::gpu::{DeviceMatrix, Gpu};
use crate::{Backend, Device, DeviceError, Features, Matrix, Operator, Problem, Problems, Reading, Rows};

const ROWS: usize = 1500;
const WIDTH: usize = 6;

fn entry(layer: usize, row: usize, column: usize) -> f32 {
    if column == 0 { 1.0 } else { ((row * row % 1009 * (column + layer) + row % 3) as f32).sin() * column as f32 }
}

fn mean_squares(values: &Matrix) -> Vec<f32> {
    values.column_means(|value| f64::from(value * value)).iter().map(|&mean| mean as f32).collect()
}

/// The features themselves as coordinates.
fn plain_basis(gpu: &Gpu, values: &Matrix) -> Basis {
    let width = values.shape()[1];
    let axes = gpu.upload_matrix(&Matrix::from_fn(width, width, |row, column| f32::from(row == column))).unwrap();
    Basis { axes, mean_squares: mean_squares(values), largest: width as f32 }
}

fn writer(gpu: &Gpu, values: &Matrix) -> impl Fn(std::ops::Range<usize>, &DeviceMatrix) -> Result<(), DeviceError> {
    |rows, out| gpu.upload_matrix(&values.slice_rows(rows)).map(|rows| gpu.copy(&rows, out))
}

/// Each problem's loss at its starting weights, and all their gradients.
pub(crate) fn first_step(gpu: &Gpu, values: &Matrix, problems: &[Problem]) -> (Vec<f32>, Vec<f32>) {
    let (basis, write) = (plain_basis(gpu, values), writer(gpu, values));
    let layers = [DeviceLayer { basis: &basis, write: &write }];
    let mut stack = Stack::new(gpu, values.shape()[0], &layers, problems, usize::MAX).unwrap();
    stack.start(false).and_then(|()| stack.step()).unwrap();
    stack.losses_and_gradients()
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
        penalties: [1.0, 1e-3, 1e-4][..2 + usize::from(problem == 1)].to_vec(),
        tolerance: 1e-4,
        max_iterations: 100,
    }
}

fn problems(count: usize) -> Problems<'static> {
    let outputs = (0..count).map(|problem| crate::outputs(classes(problem))).collect();
    Problems {
        outputs,
        penalties: 3,
        make: &make,
        on_fit: &|_, _| (),
        ends_path: None,
        room: usize::MAX,
        feature_room: usize::MAX,
    }
}

/// What solving took, once every objective is found to be the CPU's and every fit to be reported once.
fn counted(gpu: Gpu, problems: &Problems, layers: usize) -> Result<Reading, DeviceError> {
    let gpu = &Gpu { meter: Default::default(), ..gpu };
    let values: Vec<Matrix> =
        (0..layers).map(|layer| Matrix::from_fn(ROWS, WIDTH, |row, column| entry(layer, row, column))).collect();
    let parts: Vec<_> = values.iter().map(|values| (plain_basis(gpu, values), writer(gpu, values))).collect();
    let on_gpu: Vec<_> = parts.iter().map(|(basis, write)| DeviceLayer { basis, write }).collect();
    let reported = AtomicUsize::new(0);
    let on_fit = |_, _| _ = reported.fetch_add(1, Ordering::Relaxed);
    let found =
        gpu.solve(ROWS, &on_gpu, &Problems { on_fit: &on_fit, outputs: problems.outputs.clone(), ..*problems })?;

    let on_cpu = |values: &Matrix| {
        let features = Features {
            values: Operator::new(&Rows::Dense(values.clone())),
            basis: None,
            mean_squares: mean_squares(values),
        };
        problems.solve(&Device::open(Backend::Cpu, None).unwrap(), &features).unwrap()
    };
    let [found, expected] = [found, values.iter().map(on_cpu).collect()].map(|layers| {
        let in_order = layers.into_iter().flat_map(|mut fits| {
            fits.sort_by_key(|fit| (fit.problem, fit.penalty));
            fits
        });
        in_order.map(|fit| (fit.status, fit.objective)).collect::<Vec<_>>()
    });
    assert_eq!([found.len(), reported.into_inner()], [expected.len(); 2]);
    let agree = found.iter().zip(&expected).all(|(a, b)| a.0 == b.0 && (a.1 / b.1 - 1.0).abs() < 1e-4);
    assert!(agree, "{found:?} is not {expected:?}");
    Ok(gpu.meter.read())
}

fn gpu() -> Option<Gpu> {
    crate::test_devices::gpu()?.gpu()
}

/// The features of a layer, padded.
const LAYER_BYTES: usize = ROWS * 8 * 4;

#[test]
fn launches_and_read_backs_do_not_grow_with_problems_or_layers() {
    let Some(gpu) = gpu() else { return };
    let mut iterations = Vec::new();
    for (count, layers) in [(1, 1), (15, 1), (15, 3)] {
        let reading = counted(Gpu { units: None, ..gpu.clone() }, &problems(count), layers).unwrap();
        // The rest set the stack up and take its fits down.
        assert!((26 * reading.iterations..26 * reading.iterations + 40).contains(&reading.launches), "{reading:?}");
        assert!(reading.read_backs <= reading.iterations / 4 + 4, "{reading:?}");
        iterations.push(reading.iterations);
    }
    assert!(iterations[2] < 2 * iterations[1], "three layers share their iterations: {iterations:?}");
}

#[test]
fn layers_past_the_binding_limit_are_cut_into_bands() {
    let Some(gpu) = gpu() else { return };
    let whole = counted(gpu.clone(), &problems(9), 2).unwrap();
    let cut = counted(Gpu { binding_limit: 200_000, ..gpu.clone() }, &problems(9), 2).unwrap();
    assert!(cut.launches > whole.launches + 8 * whole.iterations, "{cut:?} {whole:?}");
    assert_eq!(cut.uploaded_bytes / 1000, whole.uploaded_bytes / 1000);
    assert_eq!(whole.tensor_cores, gpu.units.is_some());
}

#[test]
fn layers_past_the_memory_are_streamed() {
    let Some(gpu) = gpu() else { return };
    let reading = counted(gpu, &Problems { feature_room: LAYER_BYTES / 2, ..problems(3) }, 1).unwrap();
    assert!(reading.uploaded_bytes > 2 * reading.iterations * LAYER_BYTES as u64);
}

#[test]
fn layers_that_do_not_fit_together_take_turns_and_are_not_streamed() {
    let Some(gpu) = gpu() else { return };
    let together = counted(gpu.clone(), &problems(3), 2).unwrap();
    let in_turn = counted(gpu, &Problems { feature_room: 3 * LAYER_BYTES / 2, ..problems(3) }, 2).unwrap();
    assert!(in_turn.iterations > together.iterations);
    assert!(in_turn.uploaded_bytes < 2 * together.uploaded_bytes, "{in_turn:?} {together:?}");
}

#[test]
fn out_of_memory_shrinks_the_stack_and_at_last_is_an_error() {
    let Some(gpu) = gpu() else { return };
    let whole = counted(gpu.clone(), &problems(8), 2).unwrap();
    let shrunk = counted(Gpu { capacity: 300_000, ..gpu.clone() }, &problems(8), 2).unwrap();
    assert!(shrunk.iterations > 2 * whole.iterations);
    assert!(matches!(counted(Gpu { capacity: 20_000, ..gpu }, &problems(8), 2), Err(DeviceError::OutOfMemory)));
}

/// The narrowest product or pass in an iteration of a full stack of `sets` label sets on each of `layers`.
fn narrowest_launch(gpu: &Gpu, [layers, rows, width, axes]: [usize; 4], sets: usize, classes: usize) -> usize {
    let coordinates = if axes < width { Basis::first_axis(width) + axes } else { width };
    let (axes, _) = counted_launches(|| gpu.matrix([1, axes, width]).unwrap());
    let basis = Basis { axes, mean_squares: vec![1.0; coordinates], largest: 1.0 };
    let problem = Problem {
        labels: vec![0; rows],
        row_weights: vec![0.0; rows],
        classes,
        start: Matrix::zeros(crate::outputs(classes), coordinates),
        ..make(0)
    };
    let (layers, problems) = (vec![DeviceLayer { basis: &basis, write: &|_, _| Ok(()) }; layers], vec![problem; sets]);
    let (mut stack, _) = counted_launches(|| Stack::new(gpu, rows, &layers, &problems, usize::MAX).unwrap());
    counted_launches(|| stack.start(gpu.units.is_some()).unwrap());
    let (_, launches) = counted_launches(|| stack.step().map(|()| stack.turn()).unwrap());
    launches.into_iter().min().unwrap()
}

#[test]
fn every_product_and_pass_of_a_full_stack_has_a_thousand_workgroups() {
    let Some(gpu) = gpu() else { return };
    let gpu = Gpu { binding_limit: 1 << 31, capacity: usize::MAX, ..gpu };
    let wide = narrowest_launch(&gpu, [16, 10_000, 4097, 384], 52, 2);
    let tags = narrowest_launch(&gpu, [7, 18_338, 769, 769], 25, 17);
    println!("the narrowest launches have {wide} and {tags} workgroups");
    assert!(wide.min(tags) >= 1000);
}
