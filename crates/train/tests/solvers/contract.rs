//! What every kind of probe must do, for classes and for values, and by the fused kernels as by the reference.

use std::ops::Range;
use std::sync::Mutex;

use analysis::{LabelSpace, Predictions};
use burnprobe_train::{
    Aggregate, Architecture, Fit, Grid, Layers, Optimizer, Ranking, Setting, Source, Sparsity, Status, Target,
    TrainError, Trainer, WithTokens, Workspace, predict, rank_features,
};
use kernels::{Backend, Device, DeviceError, Kernels, Matrix, Rows, Sparse};

use crate::samples::*;

const ROWS: usize = 260;
const TRAIN: usize = 200;
const WIDTH: usize = 8;
/// A convex fit ends within this share of its optimum.
const TOLERANCE: f64 = 1e-6;
/// In `f32` the duality gap of an L1 fit cannot be brought much lower than this.
const L1_TOLERANCE: f64 = 1e-5;
/// A sum over the rows in `f32` may be wrong by this share.
const ROUNDING: f64 = 2e-6;
/// Networks take the same few steps, so they differ only by rounding.
const STEPS: u32 = 12;

/// How far two solvers may differ in an `objective` of this size, and in any output.
///
/// A convex fit may be above its optimum by its tolerance t. That leaves its outputs off by about √(2t / curvature), which
/// is 10 √t at a curvature of 0.02. The other fits have no slack but rounding.
fn allowed(target: &Target, setting: &Setting, objective: f64) -> (f64, f32) {
    let is_convex = setting.l2.is_some() && setting.network_units(target.space).is_none();
    let tolerance = if is_convex { target.grid.tolerance } else { 0.0 };
    // The closed form of ridge regression finds its objective as a difference from the variance of the values.
    let size = if let LabelSpace::Values(values) = target.space { values.scales[0].powi(2) } else { objective };
    (tolerance * objective + ROUNDING * size, (10.0 * tolerance.sqrt()).max(25.0 * ROUNDING) as f32)
}

/// A grid of each of the ten kinds, and of each ranking, window and aggregate that has code of its own.
fn kinds() -> Vec<Grid> {
    use Architecture::*;
    let path =
        |architecture: Architecture| vec![convex(architecture.clone(), Some(1.0)), convex(architecture, Some(0.03))];
    let sparse = |sparsity, l2| Setting { sparsity, ..convex(Linear, Some(l2)) };
    let top = |ranking| [2, 4].map(|k| sparse(Sparsity::Top { k, ranking }, 0.03)).to_vec();
    let penalised = |architecture| vec![Setting { l2: Some(0.01), ..network(architecture, 0.03) }];
    let dropping = Some(Optimizer { learning_rate: 0.03, weight_decay: 0.1, dropout: 0.3 });
    let grids = [
        path(Linear),
        vec![sparse(Sparsity::L1(0.05), 0.1), sparse(Sparsity::L1(0.1), 0.0), sparse(Sparsity::L1(0.02), 0.0)],
        top(Ranking::MeanDifference),
        top(Ranking::FStatistic),
        top(Ranking::L1),
        vec![convex(Linear, None)],
        path(RandomFeatures(16)),
        penalised(LowRank(1)),
        vec![Setting { optimizer: dropping, ..network(Mlp(vec![8, 4]), 0.03) }],
        penalised(Bilinear(4)),
        penalised(Attention(2, vec![], None)),
        vec![network(Attention(2, vec![4], Some(2)), 0.03)],
        vec![network(MultiMax(2, vec![]), 0.03)],
        path(TokenLinear(Aggregate::Ema)),
        path(TokenLinear(Aggregate::Rolling(2))),
    ];
    let grid = |settings: Vec<Setting>| Grid {
        seeds: 2,
        tolerance: if settings[0].sparsity.l1().is_some() { L1_TOLERANCE } else { TOLERANCE },
        max_iterations: if settings[0].optimizer.is_some() { STEPS } else { 1000 },
        settings,
    };
    grids.map(grid).into()
}

/// Rows that are also sequences of one to four noisy tokens, with three label sets.
struct Data {
    rows: Matrix,
    tokens: Matrix,
    spans: Vec<Range<usize>>,
    tasks: Vec<(Labels, LabelSpace)>,
}

impl Data {
    fn new() -> Self {
        let (rows, four) = sample(ROWS, WIDTH, 1.5);
        let two = relabel(&four, |row, class| (row % 7 > 0).then_some(u32::from(class == 1)));
        let columns = |row: &[f32]| [f64::from(row[0] + row[1]) * 5.0 + 70.0, f64::from(row[2].abs() - row[5])];
        let numbers = values(&Vec::from_iter(rows.rows().flat_map(columns)), 2);
        // With an even number of classes, an L1 penalty has many optima.
        let three = relabel(&four, |_, class| Some(class.min(2)));
        let tasks = vec![(three, classes(3)), (two, LabelSpace::Classes { count: 2, balance: true }), numbers];
        Self::of(rows, tasks)
    }

    fn of(rows: Matrix, tasks: Vec<(Labels, LabelSpace)>) -> Self {
        let owners = Vec::from_iter((0..ROWS).flat_map(|row| vec![row; 1 + row * 5 % 4]));
        let first = |row| owners.partition_point(|&owner| owner < row);
        let jitter = noise(owners.len(), WIDTH, 1);
        let tokens =
            Matrix::from_fn(owners.len(), WIDTH, |token, at| rows.row(owners[token])[at] + jitter.row(token)[at]);
        Self { rows, tokens, spans: (0..ROWS).map(|row| first(row)..first(row + 1)).collect(), tasks }
    }

    fn source(&self) -> impl Source {
        WithTokens { pooled: Held(&self.rows), tokens: Held(&self.tokens), spans: self.spans.clone() }
    }

    fn targets<'a>(&'a self, grids: &'a [Grid]) -> Vec<Target<'a>> {
        let of_task = |(labels, space): &'a _| {
            grids.iter().map(move |grid| Target { labels: Vec::as_slice(labels), space, grid })
        };
        self.tasks.iter().flat_map(of_task).collect()
    }
}

fn fit_all(device: &Device, source: &dyn Source, targets: &[Target]) -> Vec<Vec<Fit>> {
    fit_sources(device, &[source], TRAIN, targets).remove(0)
}

fn flex() -> Device {
    Device::open(Backend::Flex, None).unwrap()
}

/// A fit's outputs, without the shift of all logits that a softmax ignores.
fn answers(source: &dyn Source, target: &Target, fit: &Fit) -> Vec<f32> {
    let mut outputs = outputs(source, 0..ROWS, fit);
    if let LabelSpace::Classes { count: count @ 3.., .. } = *target.space {
        for logits in outputs.chunks_mut(count) {
            let mean = logits.iter().sum::<f32>() / count as f32;
            logits.iter_mut().for_each(|logit| *logit -= mean);
        }
    }
    outputs
}

#[track_caller]
fn assert_alike(source: &dyn Source, targets: &[Target], found: &[Vec<Fit>], expected: &[Vec<Fit>], case: &str) {
    assert_eq!([found.len(), expected.len()], [targets.len(); 2]);
    let mut faults = Vec::new();
    for ((target, found), expected) in targets.iter().zip(found).zip(expected) {
        assert_eq!([found.len(), expected.len()], [target.grid.fits(); 2]);
        for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
            let setting = &target.grid.settings[index / target.grid.seeds];
            let (of_objective, of_outputs) = allowed(target, setting, expected.objective.unwrap());
            let excess = found.objective.unwrap() - expected.objective.unwrap();
            let difference = largest_difference(&answers(source, target, found), &answers(source, target, expected));
            let facts = [found, expected].map(|fit| (fit.status, &fit.probe.features));
            if !(excess.abs() < of_objective && difference < of_outputs && facts[0] == facts[1]) {
                let outputs = target.space.outputs();
                faults.push(format!("{outputs} outputs, {setting:?}: {excess:e} and {difference:e}, {facts:?}"));
            }
        }
    }
    assert!(faults.is_empty(), "{case}:\n{}", faults.join("\n"));
}

#[test]
fn the_fused_fits_are_those_of_the_reference_on_every_backend() {
    let data = Data::new();
    let grids = kinds();
    let source = data.source();
    for device in devices(Kernels::Burn) {
        // A software GPU is slow, so there the label sets take turns: each kind gets one of them.
        let period = if device.is_gpu() { data.tasks.len() } else { 1 };
        let mut targets = data.targets(&grids);
        let mut turns = (0..).map(|place| place / grids.len() + place % grids.len());
        targets.retain(|_| turns.next().is_some_and(|turn| turn % period == 0));
        let fused = fit_all(&cpu(), &source, &targets);
        let reference = fit_all(&device, &source, &targets);
        assert_alike(&source, &targets, &fused, &reference, device.backend.name());
        for ((target, fused), reference) in targets.iter().zip(&fused).zip(&reference) {
            let setting = &target.grid.settings[0];
            assert_ne!(fused[0].probe, reference[0].probe, "the same code ran for {setting:?}");
            let status =
                if setting.network_units(target.space).is_some() { Status::MaxIterations } else { Status::Converged };
            assert!(reference.iter().all(|fit| fit.status == status), "{setting:?}");
        }

        let probes = Vec::from_iter(fused.iter().map(|fits| &fits[0].probe));
        let rows = Vec::from_iter(0..ROWS);
        let by_modules = predict(Workspace::ample(&device), &source, &rows, &probes, |_, outputs| outputs).unwrap();
        for (fits, found) in fused.iter().zip(by_modules) {
            let difference = largest_difference(&found, &outputs(&source, 0..ROWS, &fits[0]));
            assert!(difference < 2e-5, "{:?}, {:?}: {difference:e}", device.backend, fits[0].probe.architecture);
        }
    }
}

/// With the test above, this holds a stack on a GPU to the fits alone too.
#[test]
fn a_fit_among_other_label_sets_and_layers_is_the_fit_alone() {
    let mut data = Data::new();
    // Each label set gets a neighbour of its own shape, which takes other steps and stops elsewhere.
    let shifted = |(labels, space): &(Labels, LabelSpace)| ([&labels[1..], &labels[..1]].concat(), space.clone());
    data.tasks = data.tasks.iter().map(shifted).chain(data.tasks.clone()).collect();
    let other = Data::of(noise(ROWS, WIDTH, 3), Vec::new());
    let grids = kinds();
    let source = data.source();
    let all = data.targets(&grids);
    let targets = &all[all.len() / 2..];
    let alone = Vec::from_iter(targets.iter().flat_map(|&target| fit_all(&cpu(), &source, &[target])));
    for device in crate::test_devices::all() {
        let together = fit_sources(&device, &[&other.source(), &source], TRAIN, &all).remove(1);
        assert_alike(&source, targets, &together[all.len() / 2..], &alone, device.backend.name());
    }
}

#[test]
fn every_kind_learns_repeats_itself_and_reports_its_training_score() {
    let data = Data::new();
    let mut grids = kinds();
    grids.iter_mut().for_each(|grid| grid.max_iterations = grid.max_iterations.max(5 * STEPS));
    let source = data.source();
    let targets = data.targets(&grids);
    for device in [cpu(), Device::open(Backend::NdArray, None).unwrap()] {
        let [fits, again] = [1, 3].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| fit_all(&device, &source, &targets))
        });
        for ((target, fits), again) in targets.iter().zip(fits).zip(again) {
            let setting = &target.grid.settings[0];
            let case = format!("{:?}, {setting:?}", device.backend);
            assert!(fits.iter().zip(&again).all(|(a, b)| a.probe == b.probe), "{case}");
            let is_random = setting.network_units(target.space).is_some()
                || matches!(setting.architecture, Architecture::RandomFeatures(_));
            assert_eq!(fits[0].probe != fits[1].probe, is_random, "{case}");

            let fit = &fits[fits.len() - 1];
            let score = |rows: Range<usize>, outputs| {
                let labels = target.labels[rows].iter().copied();
                Predictions::new(target.space, labels, outputs).score(target.space).unwrap()
            };
            let on_training = score(0..TRAIN, outputs(&source, 0..TRAIN, fit));
            assert!((fit.primary.unwrap() - on_training.primary.unwrap()).abs() < 1e-5, "{case}");
            // Giving each row the outputs of another shows what the probe would score without the features.
            let mut held_out = outputs(&source, TRAIN..ROWS, fit);
            let loss = score(TRAIN..ROWS, held_out.clone()).loss;
            held_out.rotate_left(target.space.outputs());
            assert!(loss < 0.9 * score(TRAIN..ROWS, held_out).loss, "{case}");
        }
    }
}

#[test]
fn rows_without_a_label_play_no_part_and_no_labels_at_all_give_finite_outputs() {
    let mut data = Data::new();
    for (labels, _) in &mut data.tasks {
        labels.iter_mut().step_by(3).for_each(|label| *label = None);
    }
    let changed = |row: usize, at| {
        if row.is_multiple_of(3) { 1.0 - data.rows.row(row)[WIDTH - 1 - at] } else { data.rows.row(row)[at] }
    };
    let changed = Data::of(Matrix::from_fn(ROWS, WIDTH, changed), Vec::new());
    // A probe of tokens takes each minibatch's mean over all its rows, so only a network that reads one vector is here.
    let mut grids = kinds();
    grids.retain(|grid| grid.settings[0].optimizer.is_none() || !grid.settings[0].architecture.reads_tokens());
    let source = data.source();
    let targets = data.targets(&grids);
    for device in [cpu(), flex()] {
        let fits = fit_sources(&device, &[&source, &changed.source()], TRAIN, &targets);
        assert_alike(&source, &targets, &fits[0], &fits[1], device.backend.name());

        for fit in fit_sources(&device, &[&source], 1, &data.targets(&kinds())).concat().concat() {
            assert!(fit.objective.is_none() && outputs(&source, 0..ROWS, &fit).iter().all(|output| output.is_finite()));
        }
    }
}

/// The rows of a matrix, of which all values but −0.5 are entries.
struct Thinned<'a>(&'a Matrix);

impl Source for Thinned<'_> {
    fn width(&self) -> usize {
        Held(self.0).width()
    }

    fn total_variance(&self) -> f64 {
        Held(self.0).total_variance()
    }

    fn is_sparse(&self) -> bool {
        true
    }

    fn read(&self, rows: &[usize]) -> Result<Rows, TrainError> {
        let entries = |&row: &usize| {
            (0..).zip(self.0.row(row)).map(|(at, value)| (at, value + 0.5)).filter(|&(_, value)| value != 0.0).collect()
        };
        Ok(Rows::Sparse(Sparse::new(rows.iter().map(entries).collect(), vec![0.5; self.width()])))
    }
}

#[test]
fn sparse_features_give_the_fits_of_their_dense_form() {
    let data = Data::new();
    let grids = kinds();
    let targets = data.targets(&grids);
    let x = Matrix::from_fn(ROWS, WIDTH, |row, at| data.rows.row(row)[at].max(0.0) - 0.5);
    let dense = fit_all(&cpu(), &Held(&x), &targets);
    for device in [cpu(), flex()] {
        assert_alike(&Thinned(&x), &targets, &fit_all(&device, &Thinned(&x), &targets), &dense, device.backend.name());
    }
    for fit in dense.iter().flatten() {
        assert!(largest_difference(&outputs(&Thinned(&x), 0..ROWS, fit), &outputs(&Held(&x), 0..ROWS, fit)) < 1e-4);
    }
}

#[test]
fn the_least_memory_changes_no_bit_on_the_cpu_and_no_fit_of_the_reference() {
    let data = Data::new();
    let grids = kinds();
    let source = data.source();
    let targets = data.targets(&grids);
    let scratch = std::env::temp_dir();
    let [fused, reference] = [cpu(), flex()].map(|device| {
        let tight = Workspace { layer_bytes: 0, stack_bytes: 0, scratch: &scratch, ..Workspace::ample(&device) };
        fit_in(tight, &[&source], TRAIN, &targets).remove(0)
    });
    let ample = fit_all(&cpu(), &source, &targets);
    assert_alike(&source, &targets, &reference, &ample, "tight");
    assert!(ample.concat().iter().zip(fused.concat()).all(|(a, b)| (&a.probe, a.objective) == (&b.probe, b.objective)));
}

#[test]
fn the_reference_tells_of_each_fit_once_and_stops_when_asked() {
    let data = Data::new();
    let grids = kinds();
    let source = data.source();
    let sources: [&dyn Source; 1] = [&source];
    let rows = Vec::from_iter(0..ROWS);
    let layers = || Layers::new(&sources, &rows[..TRAIN], &rows[TRAIN..]);
    let targets = &data.targets(&grids)[..grids.len()];

    let heard = Mutex::new(Vec::new());
    let on_fit = |target, fit| heard.lock().unwrap().push((target, fit));
    Trainer::with_device(flex()).fit_layers(layers(), targets, &on_fit).unwrap();
    let mut heard = heard.into_inner().unwrap();
    heard.sort_unstable();
    let all = grids.iter().enumerate().flat_map(|(target, grid)| (0..grid.fits()).map(move |fit| (target, fit)));
    assert_eq!(heard, Vec::from_iter(all));

    let stopped = flex();
    stopped.stop.request();
    for target in targets.chunks(1) {
        let outcome = Trainer::with_device(stopped.clone()).fit_layers(layers(), target, &|_, _| panic!("a fit ended"));
        assert!(matches!(outcome, Err(TrainError::Device(DeviceError::Stopped))));
    }
}

#[test]
fn both_rank_the_features_of_a_layer_alike() {
    let data = Data::new();
    let mut grids = kinds();
    grids.retain(|grid| grid.settings[0].sparsity.k().is_some());
    let targets = data.targets(&grids);
    let rows = Vec::from_iter(0..TRAIN);
    let [fused, reference] = [cpu(), flex()]
        .map(|device| rank_features(Workspace::ample(&device), &Held(&data.rows), &rows, &targets).unwrap());
    assert!(fused == reference && fused.len() == 9 && fused.iter().all(|order| order.len() == 4), "{reference:?}");
}

#[test]
fn networks_on_a_layer_past_a_gpus_limit_are_fed_from_the_host() {
    let (x, four) = sample(6000, 6, 1.5);
    let grid = Grid { max_iterations: 10, ..grid([network(Architecture::Mlp(vec![4]), 0.01)]) };
    let targets = [Target { labels: &four, space: &classes(4), grid: &grid }];
    let fit = |device: &Device| fit_sources(device, &[&Held(&x)], 5800, &targets).remove(0);
    for device in crate::test_devices::all().into_iter().filter(Device::is_gpu) {
        assert_alike(&Held(&x), &targets, &fit(&device.within(1 << 20)), &fit(&cpu()), "streamed");
    }
}
