//! The fused kernels against the probe module's `forward` and Burn's autodiff.

use burn::tensor::activation::log_softmax;
use burn::tensor::{Tensor, TensorData};
use probe_core::{LinearProbes, Probes};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::rules::LOSS;
use crate::{Device, Features, Kernels, Matrix, Operator, Problem, Rows, cpu, outputs};

/// More than one tile on every device, and a multiple of no vector width.
const ROWS: usize = 1101;
const WIDTH: usize = 19;

fn problem(random: &mut ChaCha8Rng, classes: usize, spread: f32) -> Problem {
    Problem {
        labels: (0..ROWS).map(|_| random.random_range(0..classes as u32)).collect(),
        row_weights: (0..ROWS).map(|_| random.random_range(0..3) as f32 / ROWS as f32).collect(),
        classes,
        start: Matrix::from_fn(outputs(classes), WIDTH, |_, _| random.random_range(-spread..spread)),
        prior_loss: 1.0,
        penalties: vec![1.0],
        tolerance: 1e-4,
        max_iterations: 1,
    }
}

/// The loss at the problem's starting weights, and its gradient.
fn by_autodiff(x: &Matrix, problem: &Problem) -> (f32, Vec<f32>) {
    let device = burn::tensor::Device::flex().autodiff();
    let tensor =
        |values: &[f32], shape: [usize; 2]| Tensor::<2>::from_data(TensorData::new(values.to_vec(), shape), &device);
    let outputs = outputs(problem.classes);
    let weight = tensor(problem.start.values(), [outputs, WIDTH]).reshape([1, outputs, WIDTH]);
    let probes = LinearProbes::new(weight, Tensor::zeros([1, outputs], &device));

    let logits = probes.forward(tensor(x.values(), [ROWS, WIDTH])).reshape([ROWS, outputs]);
    let logits = if outputs == 1 { Tensor::cat(vec![logits.zeros_like(), logits], 1) } else { logits };
    let is_label = |row: usize, class| f32::from(problem.labels[row] == class as u32);
    let targets = Matrix::from_fn(ROWS, problem.classes, |row, class| problem.row_weights[row] * is_label(row, class));
    let loss = -(log_softmax(logits, 1) * tensor(targets.values(), targets.shape())).sum();
    let gradient = probes.weight.grad(&loss.backward()).unwrap();
    (Device::read(loss).unwrap()[0], Device::read(gradient).unwrap())
}

/// Each problem's loss, and all their gradients.
fn by_kernel(device: &Device, x: &Matrix, problems: Vec<Problem>) -> (Vec<f32>, Vec<f32>) {
    #[cfg(feature = "gpu")]
    if let Some(gpu) = device.gpu() {
        return crate::gpu::first_step(&gpu, x, &problems);
    }
    assert!(!device.is_gpu());
    let features =
        Features { values: Operator::new(&Rows::Dense(x.clone())), basis: None, mean_squares: vec![1.0; WIDTH] };
    let mut stack = cpu::CpuStack::new(&features, problems);
    stack.step();
    let gradients = stack.lanes.iter().flat_map(|lane| lane.lbfgs.new_loss_gradient.clone());
    (stack.lanes.iter().map(|lane| lane.state[LOSS]).collect(), gradients.collect())
}

#[test]
fn the_fused_step_gives_the_autodiff_loss_and_gradient() {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let x = Matrix::from_fn(ROWS, WIDTH, |_, _| random.random_range(-1.0..1.0));
    // The wide spreads give logits of several hundred, where a plain softmax overflows.
    let cases = [(2, 0.5), (3, 0.5), (17, 1.0), (2, 100.0), (5, 100.0)];
    let problems = cases.map(|(classes, spread)| problem(&mut random, classes, spread)).to_vec();
    let (losses, gradients): (Vec<f32>, Vec<Vec<f32>>) =
        problems.iter().map(|problem| by_autodiff(&x, problem)).unzip();
    let gradients = gradients.concat();

    for device in crate::test_devices::all().into_iter().filter(|device| device.kernels == Kernels::Fused) {
        let (found_losses, found_gradients) = by_kernel(&device, &x, problems.clone());
        assert_eq!((found_losses.len(), found_gradients.len()), (losses.len(), gradients.len()));
        for (found, expected) in found_losses.iter().zip(&losses) {
            assert!((found / expected - 1.0).abs() < 1e-5, "{:?}: loss {found} is not {expected}", device.backend);
        }
        for (found, expected) in found_gradients.iter().zip(&gradients) {
            assert!((found - expected).abs() < 1e-6, "{:?}: gradient {found} is not {expected}", device.backend);
        }
    }
}
