//! Learning curves and code length.

use crate::harness::*;

#[test]
fn curves_rise_for_every_kind_and_end_at_the_full_fit() {
    let study = format!(
        "{GIVEN_SPLIT}layers = ['layer_10']\n{TASK}{VALUES}{KINDS}[controls]\npermutations = 1\n[curves]\nsizes = [360, 9]\nrepeats = 2"
    );
    let output = Sample::new().with_values().run(&study);
    for row in &output.table("summary") {
        let (score, names) =
            (if row["task"] == "y" { "accuracy" } else { "r2" }, [("task", &*row["task"]), ("probe", &*row["probe"])]);
        let [real, permuted] =
            ["real", "permuted"].map(|labels| output.rows("curves", &[names[0], names[1], ("labels", labels)]));
        assert_eq!((cells(&real, "size"), permuted.len()), (vec!["9", "9", "360", "360"], 4));
        assert!(real[0]["loss"] != real[1]["loss"] && number(&real[0], score) < number(&real[2], score), "{real:?}");
        assert_eq!(
            [&real[3][score], &permuted[3][score]],
            [&row[&format!("val_{score}")], &row[&format!("val_control_{score}")]]
        );
    }
    assert_eq!(
        cells(&output.rows("curves", &[("task", "y")])[..3], "n_train"),
        ["8", "8", "360"],
        "whole groups of four"
    );
}

#[test]
fn a_code_compresses_as_much_as_the_layer_tells_and_controls_do_not() {
    let output = Sample::new().run(&format!("{GIVEN_SPLIT}{TASK}{KINDS}[controls]\npermutations = 1\n[mdl]"));
    for row in &output.table("mdl") {
        assert_near(number(row, "uniform_bits"), 360.0 * 3f64.log2());
        assert_near(number(row, "compression"), number(row, "uniform_bits") / number(row, "bits"));
        let is_readable = row["labels"] == "real" && row["layer"] == "layer_10";
        assert!(
            if is_readable {
                number(row, "compression") > 1.4
            } else {
                row["layer"] == "layer_2" || number(row, "compression") < 1.0
            },
            "{row:?}"
        );
    }
    // Blocks end at 4, 12, 24, 44, 88 or 92, 180 and 360 rows, and each but the first has two settings to choose from.
    let linear = &output.rows("mdl", &[("probe", "linear")])[0];
    assert_eq!((number(linear, "side_bits"), linear["settings"].matches("l2=").count()), (6.0, 6));
}

#[test]
fn a_probe_with_nothing_to_read_costs_the_prior_code() {
    let mut sample = Sample::new();
    sample.layers.get_mut("layer_0").unwrap().fill(1.0);
    // Every group has the classes 3 to 1, so each block's share is the same whatever the shuffle.
    sample.set_column("y", |row| (row % 4 == 0).to_string());
    let output =
        sample.run(&format!("{GIVEN_SPLIT}{TASK}[[probe]]\nl2 = 1\n{NO_CONTROLS}[mdl]\nfractions = [0.1, 0.5]"));
    let block = |seen: f64, rows: f64| {
        [0.75, 0.25].map(|share| -rows * share * ((seen * share + 1.0) / (seen + 2.0)).log2()).iter().sum::<f64>()
    };
    let row = &output.table("mdl")[0];
    for column in ["bits", "prior_bits"] {
        assert_near(number(row, column) / (36.0 + block(36.0, 144.0) + block(180.0, 180.0)), 1.0);
    }
}

#[test]
fn values_have_no_code() {
    let sample = Sample::new().with_values();
    sample.write(&format!("{VALUES}[mdl]"));
    sample.assert_refused(&["mdl", "every task has values"]);
    let output = sample.run(&format!("{VALUES}{TASK}{NO_CONTROLS}[mdl]"));
    output.assert_says(&["task \"u+v\": values have no code length"]);
    assert_eq!(cells(&output.table("mdl"), "task"), ["y"; 3]);
}
