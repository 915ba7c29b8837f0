//! Controls, and the figures made from them.

use crate::harness::*;

#[test]
fn selectivity_is_against_controls_at_the_same_penalty() {
    let sample = Sample::new();
    for (types, kind, count) in [("type = 'word'\n", "control", 5), ("", "permuted", 3)] {
        let output = sample.run(&format!("{GIVEN_SPLIT}{TASK}{types}[controls]\npermutations = 3\n{EVERYTHING}"));
        let probes = output.table("probes");
        for row in &output.table("summary") {
            let matched = probes.iter().filter(|probe| ["layer", "l2"].iter().all(|&key| probe[key] == row[key]));
            let controls = matched.filter(|probe| probe["labels"] == kind);
            let accuracies: Vec<f64> = controls.map(|probe| sample.rescore(&output, probe, "test").0).collect();
            assert_eq!((row["control_kind"].as_str(), accuracies.len()), (kind, count));
            assert_near(number(row, "control_accuracy"), accuracies.iter().sum::<f64>() / count as f64);
            assert_near(number(row, "selectivity"), number(row, "accuracy") - number(row, "control_accuracy"));
            assert!(
                (number(row, "selectivity_low")..number(row, "selectivity_high")).contains(&number(row, "selectivity"))
            );
            assert!(row["p_value"].is_empty() && row["note"].contains("19 permutations"));
        }
    }
}

#[test]
fn p_values_let_each_permutation_make_its_own_choices() {
    let sample = Sample::new();
    let output = sample.run(&format!("{GIVEN_SPLIT}{TASK}{EVERYTHING}[[probe]]\nsearch = 'all'"));
    let (probes, summary) = (output.table("probes"), output.table("summary"));
    let permuted_losses = |row: &Row| -> Vec<f64> {
        let permuted: Vec<_> =
            probes.iter().filter(|probe| probe["layer"] == row["layer"] && probe["labels"] == "permuted").collect();
        let chosen = permuted
            .chunk_by(|a, b| a["labels_seed"] == b["labels_seed"])
            .map(|path| path.iter().min_by(|a, b| number(a, "val_loss").total_cmp(&number(b, "val_loss"))));
        chosen.map(|probe| sample.rescore(&output, probe.unwrap(), "test").1).collect()
    };
    let losses: Vec<Vec<f64>> = summary.iter().map(permuted_losses).collect();
    for (row, own) in summary.iter().zip(&losses) {
        let p = |is_as_low: &dyn Fn(usize) -> bool| (1 + (0..39).filter(|&seed| is_as_low(seed)).count()) as f64 / 40.0;
        let loss = number(row, "cross_entropy");
        assert_near(number(row, "p_value"), p(&|seed| own[seed] <= loss));
        assert_near(number(row, "p_adjusted"), p(&|seed| losses.iter().any(|layer| layer[seed] <= loss)));
    }
    assert!(number(&summary[0], "p_adjusted") > 0.1 && number(&summary[2], "p_adjusted") == 0.025);
    assert_eq!(output.manifest()["tasks"]["y"]["permutation"]["scheme"], "rotate");
}

#[test]
fn permuting_across_groups_gives_no_p_value() {
    let output = Sample::new().run(&format!("{GIVEN_SPLIT}{TASK}[controls]\npermute = 'rows'"));
    assert_eq!(cells(&output.table("summary"), "p_value"), [""; 3]);
    output.assert_says(&["no p-value"]);
}

#[test]
fn few_test_groups_give_no_interval_and_say_why() {
    let mut sample = Sample::new();
    sample.set_column("doc", |row| (row / 30).to_string());
    let output = sample.run(&format!("group = 'doc'\n{TASK}"));
    let row = &output.table("summary")[2];
    assert!(
        row["accuracy_low"].is_empty() && row["selectivity_high"].is_empty() && row["note"].contains("10 test groups")
    );
    output.assert_says(&["intervals need 10 test groups"]);
}

#[test]
fn the_majority_class_comes_from_the_training_rows() {
    let mut sample = Sample::new();
    let split = sample.columns["split"].clone();
    sample.set_column("y", |row| ((row % 4 == 0) == (split[row] == "train")).to_string());
    assert_eq!(number(&sample.run(&format!("{GIVEN_SPLIT}{TASK}")).table("summary")[0], "majority_accuracy"), 0.25);
}
