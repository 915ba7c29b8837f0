//! k-NN probes on every device, against their Burn module, which sorts every cosine and shares no code with the search.

use analysis::{LabelSpace, Predictions};
use burn::tensor::{Tensor, TensorData};
use burnprobe_train::{Architecture, Fit, Labelled, Probe, Target, Workspace, predict, predictions, scores};
use kernels::{Device, Kernels, Matrix};
use probe_core::{Probes, Temperature};

use crate::samples::*;

const ROWS: usize = 500;
const TRAIN: usize = 350;

fn knn(k: usize, temperature: f64) -> burnprobe_train::Setting {
    convex(Architecture::Knn(k, Temperature(temperature)), None)
}

fn by_module(fit: &Fit, x: &Matrix) -> Vec<f32> {
    let device = burn::tensor::Device::flex();
    let queries = x.slice_rows(TRAIN..ROWS);
    let queries = Tensor::from_data(TensorData::new(queries.values().to_vec(), queries.shape()), &device);
    Device::read(fit.probe.module(&device).forward(queries)).unwrap()
}

#[test]
fn every_device_gives_the_same_bits_in_any_room_and_those_are_the_modules_outputs() {
    let (distinct, four) = sample(ROWS, 9, 1.0);
    // Copies have different labels, so the rule for ties shows.
    let x = Matrix::from_fn(ROWS, 9, |row, at| distinct.row(if row < TRAIN { row % 120 } else { row })[at]);
    let two = relabel(&four, |row, class| (row % 7 > 0).then_some(u32::from(class == 1)));
    let numbers = values(&Vec::from_iter(noise(ROWS, 2, 1).values().iter().copied().map(f64::from)), 2);
    let tasks = [(four, classes(4)), (two, LabelSpace::Classes { count: 2, balance: true }), numbers];
    let grid = grid([knn(1, 0.07), knn(10, f64::INFINITY), knn(40, 0.5), knn(1000, 0.07)]);
    let targets = tasks.each_ref().map(|(labels, space)| Target { labels, space, grid: &grid });
    let fits = fit_sources(&cpu(), &[&Held(&x)], TRAIN, &targets).concat().concat();
    let probes: Vec<&Probe> = fits.iter().map(|fit| &fit.probe).collect();

    let rows = Vec::from_iter(TRAIN..ROWS);
    let apply = |workspace: Workspace| predict(workspace, &Held(&x), &rows, &probes, |_, outputs| outputs).unwrap();
    let expected = apply(Workspace::ample(&cpu()));
    for (fit, outputs) in fits.iter().zip(&expected) {
        assert!(largest_difference(outputs, &by_module(fit, &x)) < 1e-4, "{:?}", fit.probe.architecture);
    }
    for device in [devices(Kernels::Fused), devices(Kernels::Burn)].concat() {
        for stack_bytes in [0, 1 << 30] {
            assert!(apply(Workspace { stack_bytes, ..Workspace::ample(&device) }) == expected, "{}", device.name);
        }
    }
}

#[test]
fn scores_and_tiles_of_many_classes_are_those_of_the_whole_outputs() {
    const QUERIES: usize = 7100;
    let x = noise(TRAIN + QUERIES, 3, 0);
    let rows = Vec::from_iter(TRAIN..TRAIN + QUERIES);
    let class =
        |row: usize| (!row.is_multiple_of(9)).then_some((x.row(row)[0].atan2(x.row(row)[1]) * 4.0 + 13.0) as u32);
    let labels = &Vec::from_iter((0..TRAIN + QUERIES).map(class));
    let space = &classes(300);
    let grid = &grid([knn(6, f64::INFINITY), knn(305, 0.07)]);
    let device = cpu();
    let workspace = Workspace { scratch: &std::env::temp_dir(), ..Workspace::ample(&device) };
    for fit in fit_sources(&device, &[&Held(&x)], TRAIN, &[Target { labels, space, grid }]).concat().concat() {
        let outputs = outputs(&Held(&x), TRAIN..TRAIN + QUERIES, &fit);
        let whole = Predictions::new(space, labels[TRAIN..].iter().copied(), outputs);
        let probes = [Labelled { probe: &fit.probe, labels, space }];
        let tiled = predictions(workspace, &Held(&x), &rows, &probes, |_, tiled| tiled).unwrap().remove(0);
        assert!(tiled.labels == whole.labels && tiled.outputs.to_vec() == whole.outputs.to_vec());
        let found = scores(workspace, &Held(&x), &rows, &probes).unwrap()[0].unwrap();
        let expected = whole.score(space).unwrap();
        assert!(found.primary == expected.primary && (found.loss - expected.loss).abs() < 1e-5, "{found:?}");
    }
}
