//! Small problems, and short ways to fit them.

use analysis::{LabelSpace, Predictions, Score, Values};
use burnprobe_train::{
    Architecture, Fit, Grid, Layers, Optimizer, Setting, Source, Target, TrainError, Trainer, Workspace, predict,
};
use kernels::{Backend, Device, Kernels, Matrix, Rows};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub type Labels = Vec<Option<u32>>;

/// Correlated features, not quite centred, in which four classes of unequal size stand `signal` apart.
pub fn sample(rows: usize, width: usize, signal: f32) -> (Matrix, Labels) {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let labels: Labels = (0..rows).map(|_| Some([0, 0, 0, 0, 1, 1, 2, 3][random.random_range(0..8)])).collect();
    let centres = Matrix::from_fn(4, width, |_, _| random.random_range(-signal..=signal));
    let mut previous = 0.0;
    let x = Matrix::from_fn(rows, width, |row, feature| {
        previous = 0.9 * previous + random.random_range(-1.0..1.0);
        previous + centres.row(labels[row].unwrap() as usize)[feature]
    });
    (x, labels)
}

pub fn noise(rows: usize, width: usize, seed: u64) -> Matrix {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    Matrix::from_fn(rows, width, |_, _| random.random_range(-1.7..1.7))
}

pub fn relabel(labels: &Labels, class: impl Fn(usize, u32) -> Option<u32>) -> Labels {
    labels.iter().enumerate().map(|(row, label)| class(row, label.unwrap())).collect()
}

pub fn classes(count: usize) -> LabelSpace {
    LabelSpace::Classes { count, balance: false }
}

/// Each row of the row-major `table` as a label of its own.
pub fn values(table: &[f64], columns: usize) -> (Labels, LabelSpace) {
    let all: Vec<u32> = (0..(table.len() / columns) as u32).collect();
    (all.iter().copied().map(Some).collect(), LabelSpace::Values(Values::new(table, columns, &all)))
}

pub fn grid(settings: impl IntoIterator<Item = Setting>) -> Grid {
    Grid { settings: settings.into_iter().collect(), seeds: 1, tolerance: 1e-4, max_iterations: 1000 }
}

pub fn convex(architecture: Architecture, l2: Option<f64>) -> Setting {
    Setting::new(architecture, l2, None)
}

pub fn path(l2: &[f64]) -> Grid {
    grid(l2.iter().map(|&l2| convex(Architecture::Linear, Some(l2))))
}

pub fn network(architecture: Architecture, learning_rate: f64) -> Setting {
    Setting::new(architecture, Some(0.0), Some(Optimizer { learning_rate, weight_decay: 0.01, dropout: 0.0 }))
}

pub fn cpu() -> Device {
    Device::open(Backend::Cpu, None).unwrap()
}

/// Every device here that has these kernels.
pub fn devices(kernels: Kernels) -> Vec<Device> {
    crate::test_devices::all().into_iter().filter_map(|device| device.with_kernels(Some(kernels)).ok()).collect()
}

pub struct Held<'a>(pub &'a Matrix);

impl Source for Held<'_> {
    fn width(&self) -> usize {
        self.0.shape()[1]
    }

    fn total_variance(&self) -> f64 {
        self.width() as f64
    }

    fn read(&self, rows: &[usize]) -> Result<Rows, TrainError> {
        Ok(Rows::Dense(Matrix::from_fn(rows.len(), self.width(), |row, feature| self.0.row(rows[row])[feature])))
    }
}

/// Trains on the first `train` rows, and validates on the others.
pub fn fit_sources(device: &Device, sources: &[&dyn Source], train: usize, targets: &[Target]) -> Vec<Vec<Vec<Fit>>> {
    fit_in(Workspace::ample(device), sources, train, targets)
}

pub fn fit_in(workspace: Workspace, sources: &[&dyn Source], train: usize, targets: &[Target]) -> Vec<Vec<Vec<Fit>>> {
    let rows: Vec<usize> = (0..targets[0].labels.len()).collect();
    let layers = Layers::new(sources, &rows[..train], &rows[train..]);
    let mut fits = Trainer::within(workspace).fit_layers(layers, targets, &|_, _| ()).unwrap();
    (0..sources.len()).map(|layer| (0..targets.len()).map(|target| fits.take(layer, target)).collect()).collect()
}

/// On all rows.
pub fn fit(device: &Device, x: &Matrix, targets: &[Target]) -> Vec<Vec<Fit>> {
    fit_sources(device, &[&Held(x)], x.shape()[0], targets).remove(0)
}

/// Row after row.
pub fn outputs(source: &dyn Source, rows: std::ops::Range<usize>, fit: &Fit) -> Vec<f32> {
    predict(Workspace::ample(&cpu()), source, &rows.collect::<Vec<_>>(), &[&fit.probe], |_, outputs| outputs)
        .unwrap()
        .remove(0)
}

pub fn score(x: &Matrix, rows: std::ops::Range<usize>, target: Target, fit: &Fit) -> Score {
    let labels = target.labels[rows.clone()].iter().copied();
    Predictions::new(target.space, labels, outputs(&Held(x), rows, fit)).score(target.space).unwrap()
}

pub fn largest_difference(a: &[f32], b: &[f32]) -> f32 {
    assert!(a.len() == b.len() && a.iter().chain(b).all(|value| value.is_finite()));
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max)
}
