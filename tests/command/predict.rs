//! `burnprobe predict`

use burnprobe::Probes;
use burnprobe::burn::tensor::{Device, Tensor, TensorData};

use crate::harness::*;

const PREDICT: &str = "predict out --activations x.safetensors --out out/scores.csv";

#[test]
fn every_kind_gives_what_its_saved_weights_say() {
    let sample = Sample::new().with_values();
    let output = sample.run(&format!("{GIVEN_SPLIT}{TASK}{VALUES}{KINDS}{NO_CONTROLS}"));
    for row in &output.rows("summary", &[("selected", "true")]) {
        let scores =
            sample.call(&format!("{PREDICT} --task {} --probe {}", row["task"], row["probe"]), 0).table("scores");
        assert_eq!(scores.len(), ROWS);
        if row["task"] == "y" {
            assert_near(number(&scores[599], "p/c1"), sample.chances(&output, row, 599)[1]);
        } else {
            assert_near(number(&scores[599], "predicted/u") / sample.outputs(&output, row, 599)[0], 1.0);
        }
    }
}

#[test]
fn any_layer_or_saved_fit_can_be_named() {
    let sample = Sample::new();
    let output = sample.run(&format!("{GIVEN_SPLIT}{TASK}{EVERYTHING}"));
    let (layer, fit) = (&output.table("summary")[1], &output.table("probes")[9]);
    for (flag, probe) in [("--layer layer_2".into(), layer), (format!("--id {}", fit["id"]), fit)] {
        assert_near(
            number(&sample.call(&format!("{PREDICT} {flag}"), 0).table("scores")[3], "p/c0"),
            sample.chances(&output, probe, 3)[0],
        );
    }
}

#[test]
fn what_cannot_be_applied_is_named() {
    let mut sample = Sample::new().with_values();
    let unsaved = sample.run(&format!("{GIVEN_SPLIT}{TASK}{VALUES}")).table("probes").remove(9);
    for (flags, phrase) in [
        (PREDICT.to_owned(), "needs --task, which is one of \"y\", \"u+v\""),
        (format!("{PREDICT} --task y --layer layer_3"), "no layer \"layer_3\""),
        (format!("{PREDICT} --id p0"), "no fit \"p0\""),
        (format!("{PREDICT} --id {}", unsaved["id"]), "no weights"),
        ("predict out --task y --activations x.safetensors --out out/summary.csv".into(), "will not be replaced"),
    ] {
        sample.call(&flags, 2).assert_says(&[phrase]);
    }
    sample.width = 5;
    sample.write("");
    sample.call(&format!("{PREDICT} --task y"), 2).assert_says(&["10 wide in this run", "5 wide in x.safetensors"]);
    assert!(!sample.path("out/scores.csv").exists());
}

#[test]
fn a_table_of_scores_is_replaced_only_while_it_is_unchanged() {
    let sample = Sample::new();
    sample.run(&format!("{GIVEN_SPLIT}{TASK}{NO_CONTROLS}"));
    sample.call(PREDICT, 0);
    sample.call(&format!("{PREDICT} --layer layer_2"), 0);
    let file = sample.path("out/scores.csv");
    let written = std::fs::read_to_string(&file).unwrap();
    let without_last_row = &written[..=written.trim_end().rfind('\n').unwrap()];
    for edited in [&written.replace('\n', ",seen\n"), &written.replacen("\n1,", "\n7,", 1), without_last_row] {
        std::fs::write(&file, edited).unwrap();
        sample.call(PREDICT, 2).assert_says(&["scores.csv", "not an unchanged output", "remove it"]);
        assert_eq!(std::fs::read_to_string(&file).unwrap(), edited);
    }
}

#[test]
fn the_burn_module_of_a_probe_of_unit_rows_takes_rows_of_any_length() {
    let sample = Sample::new();
    let output = sample.run(&format!("normalize = 'unit'\n{CLEAR}{GIVEN_SPLIT}{TASK}{NO_CONTROLS}"));
    let (row, device) = (&output.table("summary")[0], Device::flex());
    let probe = burnprobe::load_probe(sample.path("out"), &row["id"], &device).unwrap();
    let longer = Vec::from_iter(sample.layers["layer_10"][..WIDTH].iter().map(|&value| 7.0 * value as f32));
    let logits = probe.forward(Tensor::from_data(TensorData::new(longer, [1, WIDTH]), &device)).into_data();
    let odds = Vec::from_iter(logits.iter::<f32>().map(|logit| f64::from(logit).exp()));
    assert_near(odds[1] / odds.iter().sum::<f64>(), number(&sample.call(PREDICT, 0).table("scores")[0], "p/c1"));
}
