//! The kernels and solvers on synthetic features: `cargo bench --bench solver`. The profile is the release profile.

use analysis::LabelSpace;
use criterion::{Criterion, Throughput};
use kernels::{Backend, Device, Matrix, Packed, Rows, product};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use train::{Architecture, Grid, Layers, Optimizer, Setting, Source, Target, TrainError, Trainer};

fn noise(rows: usize, columns: usize) -> Matrix {
    let mut random = ChaCha8Rng::seed_from_u64(rows as u64);
    Matrix::from_fn(rows, columns, |_, _| random.random_range(-1.0..1.0))
}

/// An iteration's two products. An element is one floating-point operation.
fn products(criterion: &mut Criterion) {
    let (rows, width) = (16_000, 768);
    let features = noise(rows, width);
    let (to_logits, to_gradient) = (Packed::transposed(&features), Packed::new(&features));
    let mut group = criterion.benchmark_group("product");
    for outputs in [17, 340] {
        group.throughput(Throughput::Elements((2 * rows * width * outputs) as u64));
        for (name, left, right) in
            [("logits", noise(outputs, width), &to_logits), ("gradient", noise(outputs, rows), &to_gradient)]
        {
            group.bench_function(format!("{name} of {outputs} outputs"), |bencher| {
                bencher.iter(|| product(&left, right))
            });
        }
    }
}

struct Noise(Matrix);

impl Source for Noise {
    fn width(&self) -> usize {
        self.0.shape()[1]
    }

    fn total_variance(&self) -> f64 {
        self.width() as f64 / 3.0
    }

    fn read(&self, rows: &[usize]) -> Result<Rows, TrainError> {
        Ok(Rows::Dense(Matrix::new(
            rows.len(),
            self.width(),
            rows.iter().map(|&row| self.0.row(row)).collect::<Vec<_>>().concat(),
        )))
    }
}

/// A whole layer, its decomposition included, on random labels. An element is one probe.
fn layers(criterion: &mut Criterion) {
    let (rows, source) = (Vec::from_iter(0..4500), Noise(noise(4500, 256)));
    let grid = |settings, max_iterations| Grid { settings, seeds: 1, tolerance: 1e-4, max_iterations };
    let linear =
        grid([1.0, 0.1, 0.01, 0.001].map(|l2| Setting::new(Architecture::Linear, Some(l2), None)).into(), 1000);
    let optimizer = Some(Optimizer { learning_rate: 0.003, weight_decay: 0.01, dropout: 0.0 });
    let mlp = grid(vec![Setting::new(Architecture::Mlp(vec![64]), None, optimizer)], 100);

    let mut random = ChaCha8Rng::seed_from_u64(0);
    let mut group = criterion.benchmark_group("layer");
    for (name, grid, classes, sets) in [("linear", &linear, 2, 100), ("linear", &linear, 10, 10), ("mlp", &mlp, 10, 10)]
    {
        let labels: Vec<Vec<_>> =
            (0..sets).map(|_| rows.iter().map(|_| Some(random.random_range(0..classes))).collect()).collect();
        let space = LabelSpace::Classes { count: classes as usize, balance: false };
        let targets: Vec<Target> = labels.iter().map(|labels| Target { labels, space: &space, grid }).collect();
        group.throughput(Throughput::Elements((sets * grid.fits()) as u64));
        let gpu = Some(Device::best()).filter(Device::is_gpu);
        for device in [Backend::Cpu, Backend::NdArray, Backend::Flex]
            .into_iter()
            .flat_map(|backend| Device::open(backend, None))
            .chain(gpu)
        {
            let trainer = Trainer::with_device(device.clone());
            let fit = || {
                trainer.fit_layers(Layers::new(&[&source], &rows[..4000], &rows[4000..]), &targets, &|_, _| ()).unwrap()
            };
            let name = format!("{name}, {classes} classes, {}", device.backend.name());
            group.bench_function(name, |bencher| bencher.iter(fit));
        }
    }
}

fn main() {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    products(&mut criterion);
    layers(&mut criterion);
    criterion.final_summary();
}
