//! `search = "early"`, against the search of the whole grid.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::harness::*;

const EARLY: &str = "[[probe]]\nsearch = 'early'\n";

/// The fits of each layer and label set.
fn paths(output: &Output) -> Vec<Vec<Row>> {
    let is_alike = |a: &Row, b: &Row| ["layer", "labels", "labels_seed"].iter().all(|&key| a[key] == b[key]);
    output.table("probes").chunk_by(is_alike).map(<[Row]>::to_vec).collect()
}

/// The fits up to the first whose validation loss has risen, and how many of them lead to the best.
fn own_search(path: &[Row]) -> [usize; 2] {
    let losses: Vec<f64> = path.iter().map(|fit| number(fit, "val_loss")).collect();
    (1..losses.len()).find(|&at| losses[at] > losses[at - 1]).map_or([losses.len(); 2], |at| [at + 1, at])
}

#[test]
fn each_label_set_has_the_first_fits_of_the_whole_grid_as_far_as_its_rule_says() {
    let sample = Sample::new();
    let study = format!("{GIVEN_SPLIT}{TASK}type = 'word'\n[controls]\ntasks = 2\npermutations = 19\n");
    let whole = sample.run(&study);
    let (whole_paths, whole_summary) = (paths(&whole), whole.table("summary"));
    let early = sample.run(&format!("{study}{EARLY}"));

    let mut real_choice = 0;
    for (found, whole) in paths(&early).iter().zip(&whole_paths) {
        let [own, choice] = own_search(whole);
        let expected = match whole[0]["labels"].as_str() {
            "real" => {
                real_choice = choice;
                own
            }
            "control" => real_choice,
            _ => own.max(real_choice),
        };
        assert_eq!(found[..], whole[..expected]);
    }
    assert!(early.table("probes").len() < whole_paths.concat().len() * 4 / 5);
    assert_eq!(early.table("summary"), whole_summary);
}

#[test]
fn p_values_are_valid_when_no_layer_tells_the_label() {
    // Each task is an independent draw of labels, and the 19 permutations give it one of 20 p-values.
    let (mut sample, mut random, mut tasks) = (Sample::new(), ChaCha8Rng::seed_from_u64(1), String::new());
    for task in 0..200 {
        sample.set_column(&format!("y{task}"), |_| random.random_range(0..2).to_string());
        tasks += &format!("[[task]]\nlabel = 'y{task}'\n");
    }
    let rest = "[evaluate]\nbootstrap = 0\n[output]\nreport = false\n";
    let summary = sample.run(&format!("{CLEAR}{GIVEN_SPLIT}{tasks}{EARLY}{rest}")).table("summary");
    let p_values: Vec<f64> = summary.iter().map(|row| number(row, "p_value")).collect();
    for level in [0.05, 0.1, 0.25, 0.5, 0.75] {
        let share = p_values.iter().filter(|&&p| p <= level + 1e-9).count() as f64 / 200.0;
        assert!(share < level + 2.0 * (level * (1.0 - level) / 200.0).sqrt(), "{share} are at most {level}");
    }
    // Large p-values would pass that, and have no power.
    assert!(p_values.iter().sum::<f64>() / 200.0 < 0.58);
}

#[test]
fn it_goes_with_curves_codes_regression_other_probes_and_a_gpu() {
    let sample = Sample::new().with_values();
    let others = "[[probe]]\nkind = 'mean-difference'\n[curves]\nsizes = [100]\n[mdl]\n[controls]\npermutations = 3\n";
    let study = |first: &str| format!("{GIVEN_SPLIT}{TASK}{first}{others}");
    let tables = |output: Output| ["summary", "curves", "capacity"].map(|name| output.table(name));
    assert_eq!(tables(sample.run(&study(EARLY))), tables(sample.run(&study("[[probe]]\n"))));

    let mixed = sample.run(&format!("{GIVEN_SPLIT}{TASK}{VALUES}name = 'uv'\n{EARLY}[controls]\npermutations = 3\n"));
    assert_eq!(mixed.rows("probes", &[("task", "uv")]).len(), 3 * 4 * 6);
    let penalties = |output: &Output| cells(&output.table("probes"), "l2").join(" ");
    let on_cpu = penalties(&mixed);
    if crate::test_devices::gpu().is_some() {
        assert_eq!(penalties(&sample.call("run study.toml --out out --overwrite --backend wgpu", 0)), on_cpu);
    }
}

#[test]
fn only_a_linear_probe_takes_it() {
    let sample = Sample::new();
    sample.write(&format!("{TASK}{EARLY}kind = 'mlp'"));
    sample.assert_refused(&["search", "only for a linear probe"]);
}
