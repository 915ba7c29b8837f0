//! Training by AdamW: what it reaches, when it stops, and what it keeps.

use analysis::LabelSpace;
use burnprobe_train::{Architecture, Fit, Grid, Setting, Status, Target};
use kernels::{Device, Matrix};

use crate::samples::*;

fn xor(rows: usize) -> (Matrix, Labels) {
    let x = noise(rows, 4, 0);
    let labels = x.rows().map(|row| Some(u32::from(row[0] * row[1] > 0.0))).collect();
    (x, labels)
}

fn train(device: &Device, x: &Matrix, rows: usize, target: Target) -> Vec<Fit> {
    fit_sources(device, &[&Held(x)], rows, &[target]).remove(0).remove(0)
}

#[test]
fn only_nonlinear_probes_read_xor() {
    let (x, labels) = xor(800);
    let nonlinear = [
        network(Architecture::Mlp(vec![32]), 0.003),
        network(Architecture::Bilinear(4), 0.003),
        convex(Architecture::RandomFeatures(128), Some(1e-4)),
    ];
    let grid = Grid {
        max_iterations: 50_000,
        ..grid([convex(Architecture::Linear, Some(0.01))].into_iter().chain(nonlinear))
    };
    let target = Target { labels: &labels, space: &classes(2), grid: &grid };
    let fits = train(&cpu(), &x, 500, target);
    let accuracies: Vec<f64> = fits.iter().map(|fit| score(&x, 500..800, target, fit).primary.unwrap()).collect();
    assert!(accuracies[0] < 0.65 && accuracies[1..].iter().all(|&accuracy| accuracy > 0.9), "{accuracies:?}");
    assert!(fits.iter().all(|fit| fit.status.is_finished()));
}

#[test]
fn an_mlp_waits_out_its_first_plateau() {
    for seed in 0..2 {
        let signs = noise(3200, 20, seed);
        let x = Matrix::from_fn(3200, 20, |row, at| signs.row(row)[at].signum());
        let labels: Labels = x.rows().map(|row| Some(u32::from(row[..4].iter().product::<f32>() > 0.0))).collect();
        let grid = Grid { max_iterations: 2500, ..grid([network(Architecture::Mlp(vec![64]), 0.003)]) };
        let target = Target { labels: &labels, space: &classes(2), grid: &grid };
        let accuracy = score(&x, 2400..3200, target, &train(&cpu(), &x, 2400, target)[0]).primary.unwrap();
        assert!(accuracy > 0.9, "{accuracy}");
    }
}

#[test]
fn on_noise_training_stops_early_and_goes_back_to_its_best_state() {
    let (x, labels) = (noise(400, 200, 1), relabel(&sample(400, 1, 0.0).1, |_, class| Some(class % 2)));
    let grid = grid([network(Architecture::Mlp(vec![32]), 0.01)]);
    let target = Target { labels: &labels, space: &classes(2), grid: &grid };
    let fit = &train(&cpu(), &x, 200, target)[0];
    assert!(fit.status == Status::EarlyStopped && fit.iterations >= 200);
    // The last state has memorised the training rows, and has a validation loss above 2.
    assert!(score(&x, 200..400, target, fit).loss < 2f64.ln());
}

#[test]
fn a_diverging_probe_is_marked_and_harms_no_neighbour() {
    let (x, labels) = xor(200);
    let rates = |rates: &[f64]| Grid {
        max_iterations: 12,
        ..grid(rates.iter().map(|&rate| network(Architecture::Mlp(vec![8]), rate)))
    };
    let (mixed, sound, space) = (rates(&[1e30, 0.05, 1e3]), rates(&[0.05]), classes(2));
    let alone = train(&cpu(), &x, 150, Target { labels: &labels, space: &space, grid: &sound }).remove(0);
    for device in crate::test_devices::all() {
        let fits = train(&device, &x, 150, Target { labels: &labels, space: &space, grid: &mixed });
        assert_eq!(
            fits.iter().map(|fit| fit.status).collect::<Vec<_>>(),
            [Status::Diverged, Status::MaxIterations, Status::Diverged]
        );
        assert!(largest_difference(&outputs(&Held(&x), 0..200, &fits[1]), &outputs(&Held(&x), 0..200, &alone)) < 1e-3);
    }
}

#[test]
fn a_full_rank_is_the_linear_probe() {
    let (x, four) = sample(300, 6, 1.0);
    let low_rank = |rank| Setting { l2: Some(0.1), ..network(Architecture::LowRank(rank), 0.003) };
    let grid = grid([convex(Architecture::Linear, Some(0.1)), low_rank(3), low_rank(9)]);
    let fits = train(&cpu(), &x, 300, Target { labels: &four, space: &classes(4), grid: &grid });
    for (fit, rank) in fits[1..].iter().zip([3, 9]) {
        assert_eq!((fit.objective, fit.probe.layers[0].weight.shape()), (fits[0].objective, [rank, 6]));
        assert!(largest_difference(&outputs(&Held(&x), 0..300, fit), &outputs(&Held(&x), 0..300, &fits[0])) < 1e-4);
    }
}

/// With labels of rank one, the best linear probe has rank one too, so AdamW must come close to its objective.
#[test]
fn a_low_rank_probe_is_penalised_on_its_product() {
    let half = noise(512, 5, 2);
    // The validation rows are the training rows, so that stopping early hides nothing.
    let x = Matrix::from_fn(1024, 5, |row, at| half.row(row % 512)[at]);
    let (labels, space) = values(
        &x.rows().flat_map(|row| [1.0, -1.0, 1.0].map(|sign| sign * f64::from(row[0] + row[1]))).collect::<Vec<_>>(),
        3,
    );
    let mut low_rank = Setting { l2: Some(1.0), ..network(Architecture::LowRank(1), 0.003) };
    low_rank.optimizer.iter_mut().for_each(|optimizer| optimizer.weight_decay = 0.0);
    let grid = grid([convex(Architecture::Linear, Some(1.0)), low_rank]);
    let fits = train(&cpu(), &x, 512, Target { labels: &labels, space: &space, grid: &grid });
    let excess = fits[1].objective.unwrap() / fits[0].objective.unwrap() - 1.0;
    assert!((0.0..0.02).contains(&excess), "{excess}");
}

#[test]
fn balancing_makes_a_network_without_signal_predict_evenly() {
    let (x, labels): (_, Labels) = (Matrix::zeros(200, 2), (0..200).map(|row| Some(u32::from(row % 5 == 0))).collect());
    let grid = grid([network(Architecture::Mlp(vec![4]), 0.003)]);
    for (balance, logit) in [(false, 0.25f32.ln()), (true, 0.0)] {
        let fit = &train(
            &cpu(),
            &x,
            150,
            Target { labels: &labels, space: &LabelSpace::Classes { count: 2, balance }, grid: &grid },
        )[0];
        assert!((outputs(&Held(&x), 0..1, fit)[0] - logit).abs() < 0.02);
    }
}
