//! What every kind of probe must do, for classes and for values.

use analysis::LabelSpace;
use burnprobe_train::{Architecture, Fit, Grid, Optimizer, Setting, Source, Target, TrainError, Workspace};
use kernels::{Device, Matrix, Rows, Sparse};

use crate::samples::*;

const ROWS: usize = 260;
const TRAIN: usize = 200;

fn kinds() -> Vec<Grid> {
    let dropping = Some(Optimizer { learning_rate: 0.01, weight_decay: 0.1, dropout: 0.3 });
    let settings = [
        convex(Architecture::Linear, Some(0.1)),
        convex(Architecture::Linear, None),
        convex(Architecture::RandomFeatures(20), Some(0.1)),
        Setting { l2: Some(0.01), ..network(Architecture::LowRank(1), 0.01) },
        Setting { optimizer: dropping, ..network(Architecture::Mlp(vec![8, 5]), 0.01) },
        network(Architecture::Bilinear(3), 0.01),
    ];
    // Few steps, so that differences in rounding stay small.
    settings.map(|setting| Grid { max_iterations: 40, tolerance: 1e-7, seeds: 2, ..grid([setting]) }).into()
}

fn tasks() -> (Matrix, [(Labels, LabelSpace); 2]) {
    let (x, four) = sample(ROWS, 6, 1.5);
    let table: Vec<f64> =
        x.rows().flat_map(|row| [f64::from(row[0] + row[1]) * 50.0 + 7.0, f64::from(row[2].abs())]).collect();
    (x, [(four, classes(4)), values(&table, 2)])
}

fn targets<'a>(tasks: &'a [(Labels, LabelSpace)], grids: &'a [Grid]) -> Vec<Target<'a>> {
    tasks.iter().flat_map(|(labels, space)| grids.iter().map(move |grid| Target { labels, space, grid })).collect()
}

#[track_caller]
fn assert_alike(source: &dyn Source, found: &[Fit], expected: &[Fit], case: &str) {
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        let difference = largest_difference(&outputs(source, 0..ROWS, found), &outputs(source, 0..ROWS, expected));
        assert!(difference < 5e-3, "{case}, {:?}: {difference}", expected.probe.architecture);
    }
}

#[test]
fn on_every_backend_a_fit_among_other_probes_and_layers_is_the_fit_alone() {
    let ((x, tasks), grids, other) = (tasks(), kinds(), noise(ROWS, 6, 3));
    let targets = targets(&tasks, &grids);
    let alone: Vec<_> =
        targets.iter().map(|&target| fit_sources(&cpu(), &[&Held(&x)], TRAIN, &[target]).remove(0).remove(0)).collect();
    for device in Device::all_for_tests() {
        let together = fit_sources(&device, &[&Held(&other), &Held(&x)], TRAIN, &targets).remove(1);
        together
            .iter()
            .zip(&alone)
            .for_each(|(found, expected)| assert_alike(&Held(&x), found, expected, device.backend.name()));
    }
}

#[test]
fn every_kind_learns_repeats_itself_and_reports_its_training_score() {
    let ((x, tasks), grids) = (tasks(), kinds());
    let targets = targets(&tasks, &grids);
    let [fits, again] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| fit_sources(&cpu(), &[&Held(&x)], TRAIN, &targets).remove(0))
    });
    for ((&target, fits), again) in targets.iter().zip(fits).zip(again) {
        let kind = &fits[0].probe.architecture;
        assert!(fits.iter().zip(&again).all(|(a, b)| a.probe == b.probe), "{kind:?}");
        assert_eq!(fits[0].probe == fits[1].probe, *kind == Architecture::Linear, "seeds of {kind:?}");
        let chance = if matches!(target.space, LabelSpace::Values(_)) { 0.05 } else { 0.55 };
        assert!(score(&x, TRAIN..ROWS, target, &fits[0]).primary.unwrap() > chance, "{kind:?}");
        assert!(
            (fits[0].primary.unwrap() - score(&x, 0..TRAIN, target, &fits[0]).primary.unwrap()).abs() < 1e-5,
            "{kind:?}"
        );
    }
}

#[test]
fn rows_without_a_label_play_no_part_and_no_labels_at_all_give_finite_outputs() {
    let ((x, mut tasks), grids) = (tasks(), kinds());
    tasks.iter_mut().for_each(|(labels, _)| *labels = relabel(labels, |row, label| (row % 3 != 0).then_some(label)));
    let changed =
        Matrix::from_fn(ROWS, 6, |row, at| if row % 3 == 0 { 1.0 - x.row(row)[5 - at] } else { x.row(row)[at] });
    let fits = fit_sources(&cpu(), &[&Held(&x), &Held(&changed)], TRAIN, &targets(&tasks, &grids));
    fits[0]
        .iter()
        .zip(&fits[1])
        .for_each(|(found, expected)| assert_alike(&Held(&x), found, expected, "unlabelled rows"));

    for fit in fit_sources(&cpu(), &[&Held(&x)], 1, &targets(&tasks, &grids)).concat().concat() {
        assert!(fit.objective.is_none() && outputs(&Held(&x), 0..ROWS, &fit).iter().all(|output| output.is_finite()));
    }
}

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
    let ((x, tasks), grids) = (tasks(), kinds());
    let x = Matrix::from_fn(ROWS, 6, |row, at| x.row(row)[at].max(0.0) - 0.5);
    let [dense, sparse] = [&Held(&x) as &dyn Source, &Thinned(&x)]
        .map(|source| fit_sources(&cpu(), &[source], TRAIN, &targets(&tasks, &grids)).remove(0));
    for (sparse, dense) in sparse.iter().zip(&dense) {
        assert_alike(&Thinned(&x), sparse, dense, "sparse");
        assert!(
            largest_difference(&outputs(&Thinned(&x), 0..ROWS, &dense[0]), &outputs(&Held(&x), 0..ROWS, &dense[0]))
                < 1e-4
        );
    }
}

#[test]
fn the_least_memory_changes_no_bit_on_the_cpu() {
    let ((x, tasks), grids, device) = (tasks(), kinds(), cpu());
    let (targets, scratch) = (targets(&tasks, &grids), std::env::temp_dir());
    let ample = Workspace::ample(&device);
    let [ample, tight] = [ample, Workspace { layer_bytes: 0, stack_bytes: 0, scratch: &scratch, ..ample }]
        .map(|workspace| fit_in(workspace, &[&Held(&x)], TRAIN, &targets).concat().concat());
    assert_eq!(ample.len(), 24);
    assert!(ample.iter().zip(&tight).all(|(a, b)| (&a.probe, a.objective) == (&b.probe, b.objective)));
}

#[test]
fn networks_on_a_layer_past_a_gpus_limit_are_fed_from_the_host() {
    let (x, four) = sample(6000, 6, 1.5);
    let (grid, space) = (Grid { max_iterations: 10, ..grid([network(Architecture::Mlp(vec![4]), 0.01)]) }, classes(4));
    let fit = |device: &Device| {
        fit_sources(device, &[&Held(&x)], 5800, &[Target { labels: &four, space: &space, grid: &grid }])
    };
    for device in Device::all_for_tests().into_iter().filter(Device::is_gpu) {
        assert_alike(&Held(&x), &fit(&device.within(1 << 20))[0][0], &fit(&cpu())[0][0], "streamed");
    }
}
