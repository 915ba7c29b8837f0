//! The search along the penalties, against the fits of a whole grid.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::harness::*;

/// Every penalty that an open search may reach.
const WHOLE: &str = "l2 = [1e7, 1e6, 1e5, 1e4, 1e3, 100, 10, 1, 0.1, 0.01, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7]\n";
const BARE: &str = "[evaluate]\nbootstrap = 0\n[output]\nreport = false\n";

/// The fits of each layer and label set.
fn paths(output: &Output) -> Vec<Vec<Row>> {
    let is_alike = |a: &Row, b: &Row| ["layer", "labels", "labels_seed"].iter().all(|&key| a[key] == b[key]);
    output.table("probes").chunk_by(is_alike).map(<[Row]>::to_vec).collect()
}

/// Its one layer has 60 features of noise, times `scale`, of which the first tells a little of the label.
fn noisy(scale: f64) -> Sample {
    let mut sample = Sample::new();
    let mut random = ChaCha8Rng::seed_from_u64(2);
    let signal = |at: usize| 0.5 * f64::from(at.is_multiple_of(60) && sample.columns["y"][at / 60] == "c0");
    let values = (0..ROWS * 60).map(|at| scale * (random.random_range(-1.0..1.0) + signal(at))).collect();
    sample.layers = [("noisy".into(), values)].into();
    sample.width = 60;
    sample
}

#[test]
fn a_search_makes_few_of_the_whole_grids_fits_and_matches_the_real_choice() {
    let sample = noisy(1.0);
    for (types, kind) in [("type = 'word'\n", "control"), ("", "permuted")] {
        let study = format!("{GIVEN_SPLIT}{TASK}{types}{BARE}[[probe]]\n");
        let whole = sample.run(&format!("{study}{WHOLE}")).table("probes");
        let output = sample.run(&study);
        let (fits, summary) = (output.table("probes"), output.table("summary").remove(0));
        assert!(fits.len() < 40 * 5 && summary["p_floor"] == "0.025", "{}", fits.len());
        for fit in &fits {
            let twin = whole.iter().find(|twin| twin["id"] == fit["id"]).unwrap();
            assert!((number(fit, "val_loss") - number(twin, "val_loss")).abs() < 3e-3, "{fit:?} {twin:?}");
        }
        let at_choice = fits.iter().filter(|fit| fit["labels"] == kind && fit["l2"] == summary["l2"]);
        let controls: Vec<f64> = at_choice.take(5).map(|fit| number(fit, "val_accuracy")).collect();
        assert_near(number(&summary, "val_control_accuracy"), controls.iter().sum::<f64>() / 5.0);
        assert!(paths(&output).iter().all(|path| path[0]["labels"] != "control" || path.len() == 1));
        let metrics = output.table("metrics");
        assert!(metrics.iter().all(|row| fits.iter().any(|fit| fit["id"] == row["id"])));
    }
}

#[test]
fn only_five_permutations_go_as_far_as_the_real_labels() {
    let mut sample = noisy(1.0);
    let classes = sample.columns["y"].clone();
    let values = sample.layers.get_mut("noisy").unwrap();
    (0..ROWS).for_each(|row| values[row * 60 + usize::from(classes[row].as_bytes()[1] - b'0')] += 3.0);
    let output = sample.run(&format!("{GIVEN_SPLIT}{TASK}{BARE}"));
    let chosen = output.table("summary").remove(0).remove("l2").unwrap();
    let matched = output.rows("probes", &[("labels", "permuted"), ("l2", &chosen)]);
    assert_eq!(cells(&matched, "labels_seed"), ["0", "1", "2", "3", "4"]);
}

#[test]
fn every_kind_goes_on_past_the_end_at_which_validation_gains() {
    // Features that are not standardised move the best penalty by the square of their scale.
    for (scale, past_the_end) in [(1e-3, 0.0..1e-4), (1e2, 11.0..1e7)] {
        let mut sample = noisy(scale);
        let values = sample.layers["noisy"].clone();
        let signal = |row: usize| values[row * 60] / scale + (row * 37 % 11) as f64 / 4.0;
        sample.set_column("u", |row| signal(row).to_string());
        sample.set_column("high", |row| (signal(row) > 1.4).to_string());
        let tasks = "[[task]]\nlabel = 'high'\n[[task]]\nlabel = 'u'\ntarget = 'values'\n";
        let kinds =
            "[[probe]]\n[[probe]]\nkind = 'low-rank'\nrank = 1\n[[probe]]\nkind = 'sparse'\nk = 60\nresamples = 0\n";
        let study = format!("{GIVEN_SPLIT}standardize = false\n{tasks}{kinds}[controls]\npermutations = 6\n{BARE}");
        let output = sample.run(&study);
        for row in output.table("summary") {
            assert!(past_the_end.contains(&number(&row, "l2")) && !row["selectivity"].is_empty(), "{row:?}");
        }
        assert!(!output.stderr.contains("weakest penalty") && !output.stderr.contains("converge"), "{}", output.stderr);
    }
}

#[test]
fn a_strong_shared_component_does_not_end_the_search() {
    let mut sample = Sample::new().with_values();
    let mut random = ChaCha8Rng::seed_from_u64(3);
    for row in sample.layers.get_mut("layer_10").unwrap().chunks_mut(WIDTH) {
        let shared = random.random_range(-500.0..500.0);
        row.iter_mut().zip(-4..).for_each(|(value, power)| *value = *value / 2f64.powi(power) + shared);
    }
    let study = format!("{GIVEN_SPLIT}{CLEAR}{TASK}{VALUES}{NO_CONTROLS}{BARE}[[probe]]\n");
    let [found, best] = ["", WHOLE].map(|l2| sample.run(&format!("{study}{l2}")).table("summary"));
    for (found, best) in found.iter().zip(&best) {
        assert!(number(found, "l2") < 1e-4 && number(found, "val_loss") < 1.05 * number(best, "val_loss"), "{found:?}");
    }
}

#[test]
fn a_users_list_is_fitted_whole_unless_its_search_is_early() {
    let sample = noisy(1.0);
    let study =
        format!("{GIVEN_SPLIT}{TASK}[controls]\npermutations = 8\n{BARE}[[probe]]\nl2 = [1, 0.1, 0.01, 1e-3]\n");
    let whole = paths(&sample.run(&study));
    let early = paths(&sample.run(&format!("{study}search = 'early'")));
    assert!(whole.iter().all(|path| path.len() == 4) && early[8].len() < 4);
    assert_eq!(early[8], whole[8][..early[8].len()]);
}

#[test]
fn p_values_are_valid_when_no_layer_tells_the_label() {
    // Each task is an independent draw of labels, and the 19 permutations give it one of 20 p-values.
    let (mut sample, mut random, mut tasks) = (noisy(10.0), ChaCha8Rng::seed_from_u64(1), String::new());
    for task in 0..200 {
        sample.set_column(&format!("y{task}"), |_| random.random_range(0..2).to_string());
        tasks += &format!("[[task]]\nlabel = 'y{task}'\n");
    }
    let study = format!("{GIVEN_SPLIT}standardize = false\n{tasks}[controls]\npermutations = 19\n{BARE}");
    let p_values: Vec<f64> = sample.run(&study).table("summary").iter().map(|row| number(row, "p_value")).collect();
    for level in [0.05, 0.1, 0.25, 0.5, 0.75] {
        let share = p_values.iter().filter(|&&p| p <= level + 1e-9).count() as f64 / 200.0;
        assert!(share < level + 2.0 * (level * (1.0 - level) / 200.0).sqrt(), "{share} are at most {level}");
    }
    // Large p-values would pass that, and have no power.
    assert!(p_values.iter().sum::<f64>() / 200.0 < 0.58);
}

#[test]
fn it_goes_with_folds_curves_codes_seeds_other_probes_and_the_least_memory() {
    let sample = Sample::new().with_values();
    let probes = "[[probe]]\n[[probe]]\nkind = 'mean-difference'\n\
        [[probe]]\nkind = 'random-features'\nfeatures = [8, 16]\nseeds = 2\nchoose_seed = true\n";
    let effort = "[curves]\nsizes = [100]\nrepeats = 1\n[mdl]\nfractions = [0.2]\n[controls]\npermutations = 6\n";
    let output = sample.run(&format!("split = {{ folds = 2 }}\n{TASK}{VALUES}{probes}{effort}{BARE}"));
    let of_probe = |table: &str| output.rows(table, &[("task", "y"), ("layer", "layer_10"), ("probe", "linear")]);
    assert_eq!([of_probe("curves").len(), of_probe("mdl").len()], [2 * 6, 2 * 7]);
    assert!(number(&of_probe("mdl")[0], "compression") > 1.2);
    for (table, column) in [("curves", "loss"), ("mdl", "bits"), ("capacity", "val_control_accuracy")] {
        assert!(output.rows(table, &[("task", "y")]).iter().all(|row| !row[column].is_empty()), "{table}");
    }

    let expected = output.bytes("probes.csv");
    let run = "run study.toml --out out --refit --backend cpu";
    let refusal = sample.call(&format!("{run} --memory 1KiB"), 2);
    let least = refusal.stderr.trim().rsplit_once("the least that would do is ").unwrap().1;
    assert!(sample.call(&format!("{run} {least} --threads 1"), 0).bytes("probes.csv") == expected);
}

#[test]
fn every_backend_searches_alike() {
    let sample = Sample::new().with_values();
    sample.write(&format!("{GIVEN_SPLIT}{TASK}{VALUES}[controls]\npermutations = 3\n{BARE}"));
    let losses = |backend: &str| -> Vec<f64> {
        let output = sample.call(&format!("run study.toml --out out --overwrite --backend {backend}"), 0);
        output.table("summary").iter().map(|row| number(row, "val_loss")).collect()
    };
    let expected = losses("cpu");
    for backend in ["ndarray"].into_iter().chain(crate::test_devices::gpu().map(|_| "wgpu")) {
        let is_near = |(found, expected): (&f64, &f64)| (found / expected - 1.0).abs() < 5e-3;
        assert!(losses(backend).iter().zip(&expected).all(is_near), "{backend}");
    }
}

#[test]
fn a_search_needs_l2_penalties_to_go_along() {
    let sample = Sample::new();
    sample.write(&format!("{TASK}[[probe]]\nsearch = 'early'\nkind = 'mean-difference'"));
    sample.assert_refused(&["search", "does not apply to a mean-difference probe"]);
}
