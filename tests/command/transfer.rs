//! Scoring the chosen probes on other sets.

use std::fs;

use crate::harness::*;

const OTHER: &str = "[[transfer]]\nname = 'other'\nactivations = 'other.safetensors'\nlabels = 'other.csv'\n";

/// Gives `sample` the files of `other` as a transfer set.
fn lend(other: &Sample, sample: &Sample) {
    other.write("");
    for (from, to) in [("x.safetensors", "other.safetensors"), ("y.csv", "other.csv")] {
        fs::copy(other.path(from), sample.path(to)).unwrap();
    }
}

fn figure(output: &Output, dataset: &str, metric: &str) -> f64 {
    let wanted = [
        ("layer", "layer_10"),
        ("labels", "real"),
        ("prevalence", "natural"),
        ("dataset", dataset),
        ("metric", metric),
    ];
    number(&output.rows("metrics", &wanted)[0], "value")
}

#[test]
fn a_shifted_set_scores_badly_until_it_is_recentred() {
    let (sample, mut other) = (Sample::new().with_values(), Sample::new().with_values());
    other.layers.values_mut().for_each(|values| values.iter_mut().step_by(WIDTH).for_each(|value| *value += 1.0));
    lend(&other, &sample);
    let recentred = OTHER.replace("'other'", "'centred'");
    let output = sample
        .run(&format!("{GIVEN_SPLIT}{TASK}{VALUES}{OTHER}split = 'split'\n{recentred}recenter = true\n{EVERYTHING}"));
    assert_near(figure(&output, "other", "accuracy"), other.rescore(&output, &output.table("summary")[2], "test").0);
    assert!(figure(&output, "other", "accuracy") < 0.5 && figure(&output, "centred", "accuracy") > 0.85);
    assert!(figure(&output, "other", "r2") < 0.0 && figure(&output, "centred", "r2") > 0.8);
}

#[test]
fn rows_that_the_probes_have_seen_are_left_out() {
    let output = Sample::new().run(&format!("{GIVEN_SPLIT}{TASK}[[transfer]]\nname = 'same'"));
    assert_eq!(figure(&output, "same", "cross_entropy"), figure(&output, "test", "cross_entropy"));
    output.assert_says(&["fitted or chosen on were left out: 480"]);
}

#[test]
fn classes_keep_their_meaning_in_a_set_that_lacks_one() {
    let (sample, mut other) = (Sample::new(), Sample::new());
    other.layers.values_mut().for_each(|values| values[0] += 1.0);
    lend(&other, &sample);
    let output = sample.run(&format!("{GIVEN_SPLIT}{TASK}{OTHER}where = {{ y = ['c1', 'c2'] }}"));
    assert!(figure(&output, "other", "accuracy") > 0.85);
    assert!(
        output
            .rows("metrics", &[("dataset", "other"), ("metric", "auroc")])
            .iter()
            .all(|row| row["value"].is_empty() && !row["note"].is_empty())
    );
}

#[test]
fn a_set_that_does_not_fit_is_refused_with_both_sides() {
    let (sample, mut other) = (Sample::new(), Sample::new());
    sample.write(&format!("{GIVEN_SPLIT}{TASK}{OTHER}"));
    other.layers.values_mut().for_each(|values| values[5 * WIDTH] += 1.0);
    other.columns.get_mut("y").unwrap()[5] = "c7".into();
    lend(&other, &sample);
    sample.assert_refused(&["other.csv has class \"c7\"", "y.csv has \"c0\", \"c1\", \"c2\""]);

    other.width = 5;
    other.layers.values_mut().for_each(|values| values.truncate(ROWS * 5));
    lend(&other, &sample);
    sample.assert_refused(&["is 5 wide in other.safetensors", "10 wide in x.safetensors"]);
}

#[test]
fn rows_of_a_training_group_are_not_transfer_rows() {
    let mut sample = Sample::new();
    sample.set_column("half", |row| (row % 2).to_string());
    let study = format!(
        "{GIVEN_SPLIT}where = {{ half = 0 }}\n{TASK}{NO_CONTROLS}[[transfer]]\nname = 'twins'\nwhere = {{ half = 1 }}"
    );
    let output = sample.run(&study);
    output.assert_says(&["were left out: 240"]);
    assert_eq!(output.manifest()["inputs"]["transfers"][0]["rows"], 60);
}
