//! The linear solver on synthetic features: `cargo bench --bench solver`. The profile is the release profile.

use criterion::{Criterion, Throughput};
use kernels::{Backend, Device, Matrix, Packed, product};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use train::{Design, PenaltyPath, Target, fit_linear};

fn noise(rows: usize, columns: usize) -> Matrix {
    let mut random = ChaCha8Rng::seed_from_u64(rows as u64);
    Matrix::from_fn(rows, columns, |_, _| random.random_range(-1.0..1.0))
}

/// An iteration's two products. An element is one floating-point operation.
fn products(criterion: &mut Criterion) {
    let (rows, width, outputs) = (16_000, 768, 340);
    let features = noise(rows, width);
    let mut group = criterion.benchmark_group("product");
    group.throughput(Throughput::Elements((2 * rows * width * outputs) as u64));
    for (name, left, right) in [
        ("logits", noise(outputs, width), Packed::transposed(&features)),
        ("gradient", noise(outputs, rows), Packed::new(&features)),
    ] {
        group.bench_function(name, |bencher| bencher.iter(|| product(&left, &right)));
    }
}

/// A whole layer, its decomposition included, on random labels. An element is one probe.
fn layers(criterion: &mut Criterion) {
    let (rows, features) = (4000, noise(4000, 256));
    let path = PenaltyPath { l2: vec![1.0, 0.1, 0.01, 0.001], tolerance: 1e-4, max_iterations: 1000 };
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let mut group = criterion.benchmark_group("layer");
    for (classes, sets) in [(2, 100), (10, 10)] {
        let mut draw = |_| (0..rows).map(|_| Some(random.random_range(0..classes))).collect();
        let labels: Vec<Vec<_>> = (0..sets).map(&mut draw).collect();
        let target = |labels| Target { labels, classes: classes.into(), balance: false, path: &path };
        let targets: Vec<Target> = labels.iter().map(Vec::as_slice).map(target).collect();
        group.throughput(Throughput::Elements((sets * path.l2.len()) as u64));
        let gpu = Some(Device::best()).filter(|device| device.backend == Backend::Wgpu);
        for device in Device::open(Backend::Cpu, None).into_iter().chain(gpu) {
            let fit = || fit_linear(&device, Design::new(features.clone()).unwrap(), &targets, |_, _| ()).unwrap();
            group
                .bench_function(format!("{classes} classes on {}", device.backend.name()), |bencher| bencher.iter(fit));
        }
    }
}

fn main() {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    products(&mut criterion);
    layers(&mut criterion);
    criterion.final_summary();
}
