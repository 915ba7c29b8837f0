//! Reading activations and labels, and splitting rows.

use std::collections::HashMap;

use safetensors::Dtype;
use safetensors::tensor::TensorView;

use crate::harness::*;

const QUICK: &str = "[controls]\npermutations = 0\n[output]\nassignments = true\n";

#[test]
fn every_float_type_gives_the_same_fits() {
    let mut sample = Sample::new();
    let tables = [Dtype::F32, Dtype::F16, Dtype::BF16, Dtype::F64].map(|dtype| {
        sample.dtype = dtype;
        sample.run(&format!("{GIVEN_SPLIT}{TASK}{QUICK}")).table("probes")
    });
    assert!(tables.iter().all(|table| *table == tables[0]));
}

#[test]
fn a_huge_offset_in_f64_loses_nothing() {
    let mut sample = Sample::new();
    sample.dtype = Dtype::F64;
    let loss =
        |sample: &Sample| number(&sample.run(&format!("{GIVEN_SPLIT}{TASK}{QUICK}")).table("summary")[2], "val_loss");
    let before = loss(&sample);
    sample.layers.values_mut().flatten().for_each(|value| *value += 1e9);
    assert_near(loss(&sample), before);
}

#[test]
fn scaling_is_the_training_mean_and_population_deviation_unless_turned_off() {
    let sample = Sample::new();
    let values: Vec<f64> =
        sample.rows_in("train").iter().map(|row| sample.layers["layer_2"][row * WIDTH + 3]).collect();
    let mean = values.iter().sum::<f64>() / 360.0;
    let deviation = (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / 360.0).sqrt();
    for (standardize, scale) in [(true, deviation), (false, 1.0)] {
        let output = sample.run(&format!("{GIVEN_SPLIT}standardize = {standardize}\n{TASK}{QUICK}"));
        assert_near(output.tensor("layer_2.mean")[3], mean);
        assert_near(output.tensor("layer_2.scale")[3], scale);
        let row = &output.table("summary")[1];
        assert_near(number(row, "val_loss"), sample.rescore(&output, row, "val").1);
    }
}

#[test]
fn a_feature_that_is_constant_to_rounding_gets_no_weight() {
    let mut sample = Sample::new();
    for (row, values) in sample.layers.get_mut("layer_10").unwrap().chunks_mut(WIDTH).enumerate() {
        values[1] = 0.0;
        values[2] = if sample.columns["y"][row] == "c0" { 0.1f32 } else { 0.1f32.next_up() }.into();
    }
    let output = sample.run(&format!("{GIVEN_SPLIT}{TASK}{QUICK}"));
    for weights in output.tensor(&format!("{}.weight", output.table("summary")[2]["id"])).chunks(WIDTH) {
        assert!(weights[0] != 0.0 && weights[1..3] == [0.0, 0.0]);
    }
}

fn assert_groups_whole(sample: &Sample, assignments: &[Row]) {
    let mut sides = HashMap::new();
    for (group, row) in sample.columns["doc"].iter().zip(assignments) {
        assert_eq!(*sides.entry(group).or_insert(&row["split"]), &row["split"]);
    }
}

#[test]
fn a_drawn_split_follows_its_shares() {
    let sample = Sample::new();
    let output = sample.run(&format!("group = 'doc'\nsplit = {{ train = 0.5, val = 0.2, test = 0.3 }}\n{TASK}{QUICK}"));
    assert_groups_whole(&sample, &output.table("assignments"));
    assert_eq!(output.manifest()["rows"], serde_json::json!({ "train": 300, "val": 120, "test": 180 }));
}

#[test]
fn a_given_split_without_validation_rows_draws_them_from_training_groups() {
    let mut sample = Sample::new();
    sample.set_column("split", |row| if row < 400 { " Train" } else { "TEST" }.into());
    let output = sample.run(&format!("{GIVEN_SPLIT}{TASK}{QUICK}"));
    let assignments = output.table("assignments");
    assert_groups_whole(&sample, &assignments);
    assert_eq!(cells(&assignments[400..], "split"), ["test"; 200]);
    output.assert_says(&["no validation rows, so 60 were drawn"]);
}

#[test]
fn missing_labels_leave_rows_out_of_their_task_only() {
    let mut sample = Sample::new();
    sample.set_column("z", |row| ["NA", "null", "?", ""][row % 4].into());
    let output = sample.run(&format!("{GIVEN_SPLIT}missing = ['', '?']\n{TASK}[[task]]\nlabel = 'z'\n{QUICK}"));
    assert_eq!(output.manifest()["tasks"]["z"]["classes"], serde_json::json!(["NA", "null"]));
    assert!(
        output.table("probes").iter().all(|probe| probe["n_train"] == if probe["task"] == "y" { "360" } else { "180" })
    );
    assert_eq!(cells(&output.table("summary"), "n_test"), ["120", "120", "120", "60", "60", "60"]);
}

#[test]
fn inspect_shows_tensors_and_columns() {
    let sample = Sample::new();
    sample.write("");
    let lines = |file| -> Vec<String> {
        let stdout = sample.call(&format!("inspect {file}"), 0).stdout;
        stdout.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
    };
    assert_eq!(lines("x.safetensors")[3], "layer_10 [600, 10] f32 layer");
    assert!(lines("y.csv").contains(&"split 3 0 train (360), test (120), val (120)".into()));
}

#[test]
fn the_starter_study_of_a_table_runs() {
    let sample = Sample::new();
    sample.write("");
    let stdout = sample.call("inspect y.csv", 0).stdout;
    let starter = stdout.split_once("# A study to start from:").unwrap().1;
    std::fs::write(sample.path("study.toml"), starter.replace("activations.safetensors", "x.safetensors")).unwrap();
    let output = sample.call("run study.toml --out out --backend cpu", 0);
    assert_eq!([&output.table("summary")[0]["task"], &output.table("summary")[0]["n_test"]], ["y", "120"]);
}

#[test]
fn inspect_of_both_inputs_prints_a_study_that_runs_and_offers_regression() {
    let mut sample = Sample::new();
    sample.set_column("weight", |row| format!("{}.5", row * 7 % 113));
    sample.write("");
    let stdout = sample.call("inspect x.safetensors --labels y.csv", 0).stdout;
    assert_eq!(sample.call("inspect x.safetensors y.csv", 0).stdout, stdout);
    // Both the study as it is printed and its offer, once that is no longer a comment.
    let (study, offer) = stdout.split_once("# [[task]]").unwrap();
    assert!(offer.contains("\"weight\""), "{offer}");
    std::fs::write(sample.path("study.toml"), format!("{study}[[task]]{}", offer.replace("\n# ", "\n"))).unwrap();
    let summary = sample.call("run study.toml --out out --backend cpu", 0).table("summary");
    assert_eq!([&summary[0]["target"], &summary[summary.len() - 1]["target"]], ["classes", "values"]);
}

/// The clear layer as the middle of three tokens, of which the last is padding, with its rows reversed and their ids.
fn write_tokens(sample: &Sample) {
    let token = |row: usize, token| {
        sample.layers["layer_10"][row * WIDTH..][..WIDTH].iter().map(move |value| [0.0, *value, f64::NAN][token])
    };
    let tensors: [(&str, Vec<usize>, Vec<f64>); 3] = [
        (
            "layer_10",
            vec![ROWS, 3, WIDTH],
            (0..ROWS).rev().flat_map(|row| (0..3).flat_map(move |at| token(row, at))).collect(),
        ),
        ("attention_mask", vec![ROWS, 3], [1.0, 1.0, 0.0].repeat(ROWS)),
        ("row", vec![ROWS], (0..ROWS).rev().map(|row| row as f64).collect()),
    ];
    let bytes =
        tensors.each_ref().map(|(.., values)| values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<u8>>());
    let views = tensors
        .iter()
        .zip(&bytes)
        .map(|((name, shape, _), bytes)| (name, TensorView::new(Dtype::F64, shape.clone(), bytes).unwrap()));
    std::fs::write(sample.path("x.safetensors"), safetensors::serialize(views, None).unwrap()).unwrap();
}

#[test]
fn pooling_and_a_join_reach_every_command() {
    let mut sample = Sample::new();
    sample.set_column("row", |row| row.to_string());
    let expected = number(&sample.run(&format!("{GIVEN_SPLIT}{TASK}{QUICK}")).table("summary")[2], "val_loss");

    let keys = "axes = ['row', 'token', 'feature']\npool = 'last'\nmask = 'attention_mask'\nid = 'row'\n";
    sample.write(&format!(
        "{GIVEN_SPLIT}{keys}{TASK}{QUICK}[[baseline]]\nname = 'start'\nactivations = 'x.safetensors'\npool = 'first'"
    ));
    write_tokens(&sample);
    let summary = sample.call("run study.toml --out out --overwrite --backend cpu", 0).table("summary");
    assert!((number(&summary[0], "val_loss") - expected).abs() < 1e-3 && number(&summary[1], "accuracy") < 0.45);

    let flags = "--axes row,token,feature --pool last --mask attention_mask";
    sample.call(
        &format!("run --activations x.safetensors --labels y.csv --label y --id row {flags} --out flags --backend cpu"),
        0,
    );
    assert!(sample.call("predict flags --activations x.safetensors --out scores.csv", 0).stdout.contains("600 rows"));
    assert!(sample.call("inspect x.safetensors", 0).stdout.contains("# mask = \"attention_mask\""));
    assert!(sample.call(&format!("inspect x.safetensors {flags}"), 0).stdout.contains("Layers: 1 of 600 rows"));
    sample.call("inspect x.safetensors --pool last", 2).assert_says(&["--axes", "token"]);
}

#[test]
fn empty_classes_and_offsets_that_cost_digits_are_warned_of() {
    let mut sample = Sample::new();
    sample.dtype = Dtype::F64;
    sample.layers.get_mut("layer_2").unwrap().iter_mut().for_each(|value| *value += 1e8);
    sample.set_column("y", |row| ["a", "", "NA"][row % 3].into());
    sample.set_column("time", |row| (1_700_000_000 + row % 7).to_string());
    let output = sample.run(&format!("missing = 'NA'\n{TASK}[[task]]\nlabel = 'time'\ntarget = 'values'\n{QUICK}"));
    output.assert_says(&[
        "empty cells are a class",
        "task \"time\": the values lie so far",
        "features of \"layer_2\" lie",
    ]);
}

#[test]
fn only_a_feature_that_varies_can_be_too_far_from_zero() {
    let warns = |feature: fn(usize) -> f64, standardize: bool| {
        let mut sample = Sample::new();
        sample.dtype = safetensors::Dtype::F64;
        sample.layers.values_mut().for_each(|layer| (0..ROWS).for_each(|row| layer[row * WIDTH] = feature(row)));
        sample.run(&format!("standardize = {standardize}\n{TASK}{NO_CONTROLS}")).stderr.contains("far from 0")
    };
    for standardize in [true, false] {
        assert!(!warns(|_| 5e5, standardize) && !warns(|row| 4e5 * (row % 2) as f64, standardize));
        assert!(warns(|row| 1e3 + 1e-3 * (row % 2) as f64, standardize));
    }
}

#[test]
fn what_a_baseline_leaves_out_is_told() {
    let mut sample = Sample::new();
    sample.layers.insert("labels".into(), sample.layers["layer_0"].clone());
    sample.write("");
    std::fs::rename(sample.path("x.safetensors"), sample.path("other.safetensors")).unwrap();
    let output = sample.run(&format!("{TASK}{NO_CONTROLS}[[baseline]]\nname = 'b'\nactivations = 'other.safetensors'"));
    output.assert_says(&["other.safetensors: tensors that are not layers were left out"]);
}

#[test]
fn a_covariate_of_doubtful_numbers_asks_for_their_mark() {
    let mut sample = Sample::new();
    sample.set_column("n", |row| format!("1,{}", 100 + row % 50));
    sample.write(&format!("{TASK}[erasure]\nkeep = 'n'"));
    sample.assert_refused(&["\"n\"", "set decimal"]);
}
