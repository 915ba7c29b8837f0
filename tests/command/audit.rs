//! The steps of the audit that need no model, and the order in which the report says things.

use serde_json::Value;

use crate::harness::*;

const TYPED: &str = "[[task]]\nlabel = 'y'\ntype = 'word'\n";
const BASELINE: &str = "[[baseline]]\nname = 'word'\ncategories = 'word'\n";
const DIRECTIONS: &str = "[directions]\nmethods = 'probe'\n";

fn audit(output: &Output) -> Value {
    serde_json::from_slice(&output.bytes("audit.json")).unwrap()
}

/// The first audit's first three marks: + for supported, - for not supported and ? for not tested.
fn marks(output: &Output) -> String {
    let audit = audit(output);
    let steps = audit["audits"][0]["steps"].as_array().unwrap();
    assert!(steps.len() == 7 && steps[3..].iter().all(|step| step["mark"] == "not tested"));
    assert!(!output.page().contains("model uses") && !output.page().contains("knows"));
    let sign = |step: &Value| match step["mark"].as_str().unwrap() {
        "supported" => '+',
        "not supported" => '-',
        _ => '?',
    };
    steps[..3].iter().map(sign).collect()
}

#[test]
fn each_mark_follows_its_evidence() {
    let copy = "[[baseline]]\nname = 'copy'\ncategories = 'y'\n";
    for (study, expected) in [
        (format!("{GIVEN_SPLIT}{TYPED}{BASELINE}{DIRECTIONS}"), "+++"),
        (format!("{GIVEN_SPLIT}{TYPED}"), "+??"),
        (format!("{TYPED}{BASELINE}"), "++?"),
        (format!("{GIVEN_SPLIT}{TASK}{NO_CONTROLS}{BASELINE}"), "+??"),
        (format!("{GIVEN_SPLIT}{TYPED}{BASELINE}{copy}"), "+-?"),
        (format!("{GIVEN_SPLIT}layers = ['layer_0']\n{TYPED}{BASELINE}{DIRECTIONS}"), "---"),
        (format!("{GIVEN_SPLIT}{TYPED}{BASELINE}[evaluate]\nbootstrap = 0"), "???"),
        (format!("{GIVEN_SPLIT}{TYPED}{BASELINE}{DIRECTIONS}[evaluate]\ntest = 'none'"), "??+"),
        (
            format!("{GIVEN_SPLIT}[[task]]\nlabel = 'u'\ntarget = 'values'\ntype = 'word'\n{BASELINE}{DIRECTIONS}"),
            "+++",
        ),
        (format!("{GIVEN_SPLIT}{TASK}{BASELINE}"), "+??"),
        (
            format!(
                "{GIVEN_SPLIT}{TYPED}{BASELINE}[[baseline]]\nname = 'r'\nrandom_subspace = 1\nlayers = ['layer_0']"
            ),
            "+??",
        ),
    ] {
        assert_eq!(marks(&Sample::new().with_values().run(&study)), expected, "{study}");
    }
}

#[test]
fn a_probe_is_called_linear_if_its_kind_is() {
    let kinds =
        [("sparse", "k = 2", true), ("low-rank", "max_iterations = 2", true), ("mlp", "max_iterations = 2", false)];
    let probes = kinds.map(|(kind, keys, _)| format!("[[probe]]\nkind = '{kind}'\n{keys}\n")).concat();
    let audit = audit(&Sample::new().run(&format!("{CLEAR}{TASK}{NO_CONTROLS}{probes}")));
    for (place, (kind, _, is_linear)) in kinds.into_iter().enumerate() {
        assert_eq!(audit["methods"][place]["question"].as_str().unwrap().contains("linear"), is_linear, "{kind}");
    }
}

#[test]
fn a_rare_class_is_judged_by_its_ranking() {
    let mut sample = Sample::new();
    let classes = sample.columns["y"].clone();
    sample.set_column("y", |row| (classes[row] == "c0" && row % 6 == 0).to_string());
    let output = sample.run(&format!("{GIVEN_SPLIT}{TASK}"));
    let selected = &output.rows("summary", &[("selected", "true")])[0];
    assert!(number(selected, "accuracy_low") <= number(selected, "majority_accuracy"));
    assert!(marks(&output).starts_with('+') && output.page().contains("Test AUROC"));
}

#[test]
fn beating_a_majority_that_the_test_rows_lack_is_not_decoding() {
    let mut sample = Sample::new();
    let (classes, parts) = (sample.columns["y"].clone(), sample.columns["split"].clone());
    // Training rows are mostly "a", and most test rows are "b" whatever their features. None is "c", so AUROC is undefined.
    let label = |row: usize| match (parts[row] == "test", classes[row] == "c0") {
        (false, _) if row < 3 => "c",
        (true, _) if !row.is_multiple_of(3) => "b",
        (_, is_first) => ["a", "b"][usize::from(is_first)],
    };
    sample.set_column("y", |row| label(row).into());
    let output = sample.run(&format!("{GIVEN_SPLIT}{TASK}"));
    let selected = &output.rows("summary", &[("selected", "true")])[0];
    assert!(number(selected, "accuracy_low") > number(selected, "majority_accuracy"));
    assert!(marks(&output).starts_with('-'));
}

#[test]
fn without_groups_decoding_is_judged_on_rows_and_says_so() {
    let audit = &audit(&Sample::new().run(&format!("{CLEAR}{TASK}{NO_CONTROLS}")))["audits"][0];
    assert_eq!(
        [&audit["steps"][0]["mark"], &audit["steps"][0]["claim"]],
        ["supported", "It can be decoded on held-out rows"]
    );
    assert!(audit["conclusion"].as_str().unwrap().starts_with("It can be decoded from layer_10 on held-out rows"));
}

#[test]
fn a_rare_class_is_held_against_controls_and_baselines_by_its_ranking() {
    let mut sample = Sample::new();
    let classes = sample.columns["y"].clone();
    sample.set_column("y", |row| (classes[row] == "c0" && row % 3 == 0).to_string());
    sample.write(&format!("group = 'doc'\nsplit = {{ folds = 3 }}\n{CLEAR}{TASK}type = 'doc'\n{BASELINE}"));
    // This seed's control tasks are as rare as the real class, so accuracy cannot tell them apart.
    let study = std::fs::read_to_string(sample.path("study.toml")).unwrap();
    std::fs::write(sample.path("study.toml"), format!("seed = 1\n{study}")).unwrap();
    let output = sample.call("run study.toml --out out --backend cpu", 0);
    let selected = &output.rows("summary", &[("selected", "true")])[0];
    assert!(
        number(selected, "selectivity_low") < 0.0 && number(selected, "auroc_selectivity_low") > 0.0,
        "{selected:?}"
    );
    assert_near(number(selected, "auroc_selectivity"), number(selected, "auroc") - number(selected, "control_auroc"));
    assert!(number(&output.rows("comparisons", &[("metric", "accuracy")])[0], "low") < 0.0);
    assert_eq!(marks(&output), "++?");
    assert!(output.page().contains("judged by AUROC") && !output.stderr.contains("not clearly better"));
}

#[test]
fn types_that_explain_nothing_are_named_and_earn_no_claim() {
    let mut sample = Sample::new().with_values();
    let classes = sample.columns["y"].clone();
    sample.set_column("row", |row| row.to_string());
    sample.set_column("hint", |row| format!("{}{}", if row % 2 == 0 { &classes[row] } else { "" }, row % 7));
    let values = sample.columns["u"].clone();
    sample.set_column("size", |row| (values[row].parse::<f64>().unwrap() / 20.0).round().to_string());
    for (task, role, phrase) in [
        ("label = 'y'\ntype = 'row'", "unseen", "beyond what the baselines explain. Hardly any test row"),
        ("label = 'y'\ntype = 'word'", "unrelated", "beyond what the baselines explain. The types do not predict"),
        ("label = 'y'\ntype = 'hint'", "predictive", "beyond what the controls and baselines explain"),
        ("label = 'u'\ntarget = 'values'\ntype = 'word'", "unrelated", "The types do not predict"),
        ("label = 'u'\ntarget = 'values'\ntype = 'size'", "predictive", "It can be decoded"),
    ] {
        let audit = &audit(&sample.run(&format!("{GIVEN_SPLIT}{CLEAR}[[task]]\n{task}\n{BASELINE}")))["audits"][0];
        assert!(
            audit["type_role"] == role && audit["conclusion"].as_str().unwrap().contains(phrase),
            "{task}: {audit}"
        );
    }
}

#[test]
fn memorising_types_that_do_not_predict_the_label_is_not_held_against_a_probe() {
    let mut sample = Sample::new();
    sample.set_column("country", |row| (row % 7).to_string());
    // Seven of the features give the country away, so every control task is learned whole.
    for (index, value) in sample.layers.get_mut("layer_10").unwrap().iter_mut().enumerate() {
        if index % WIDTH >= 3 {
            *value = f64::from(index / WIDTH % 7 + 3 == index % WIDTH);
        }
    }
    let output = sample.run(&format!("{GIVEN_SPLIT}{CLEAR}{TASK}type = 'country'\n{BASELINE}"));
    assert!(number(&output.table("summary")[0], "selectivity") < 0.0);
    assert_eq!(marks(&output), "++?");
}

#[test]
fn a_mean_difference_and_a_further_linear_probe_are_refitted_themselves() {
    let difference = "[[probe]]\nkind = 'mean-difference'\n";
    let sample = Sample::new();
    let alone =
        |layer: &str| marks(&sample.run(&format!("{GIVEN_SPLIT}layers = ['{layer}']\n{TASK}{difference}{DIRECTIONS}")));
    assert_eq!([alone("layer_10"), alone("layer_0")], ["+?+", "---"]);

    let linear = "[[probe]]\nname = 'a'\nl2 = 0.1\n[[probe]]\nname = 'b'\nl2 = 0.1\n";
    let output = sample.run(&format!("{GIVEN_SPLIT}{CLEAR}{TASK}{NO_CONTROLS}{linear}{difference}{DIRECTIONS}"));
    let angle =
        |variation| number(&output.rows("stability", &[("variation", variation), ("measure", "angle")])[0], "value");
    assert!((angle("resample") - angle("resample:b")).abs() < 0.1);
    assert!((angle("resample") - angle("resample:mean-difference")).abs() > 0.1);
    assert!(audit(&output)["audits"].as_array().unwrap().iter().all(|audit| audit["steps"][2]["mark"] == "supported"));
}

#[test]
fn folds_that_choose_different_layers_are_held_against_each_ones_own_baseline() {
    let mut sample = Sample::new();
    // Each layer is a little worse on other rows, so the folds differ.
    let clear = sample.layers["layer_10"].clone();
    for (place, layer) in sample.layers.values_mut().enumerate() {
        let source = |index: usize| if index / WIDTH % 30 == place { (index + WIDTH) % clear.len() } else { index };
        *layer = (0..clear.len()).map(|index| clear[source(index)]).collect();
    }
    let study = |size: usize| {
        let baseline = format!("[[baseline]]\nname = 'random'\nrandom_subspace = {size}\n");
        format!(
            "group = 'doc'\nsplit = {{ folds = 4 }}\n{TYPED}[[probe]]\nl2 = 0.01\n{baseline}[output]\npredictions = true"
        )
    };
    assert_eq!(marks(&sample.run(&study(1))), "++?");
    let output = sample.run(&study(WIDTH));
    assert_eq!(marks(&output), "+-?");
    output.assert_says(&["not clearly better than \"baseline:random/per-fold\""]);

    let fold_layers = output.rows("summary", &[("layer", "per-fold")])[0]["fold_layers"].clone();
    assert!(output.page().contains(&format!("different layers</strong> ({fold_layers})")));
    let of_fold = |(fold, layer): (usize, &str)| {
        output.rows("predictions", &[("fold", &fold.to_string()), ("layer", &format!("baseline:random/{layer}"))])
    };
    let predictions: Vec<Row> = fold_layers.split(", ").enumerate().flat_map(of_fold).collect();
    let right = predictions.iter().filter(|row| row["label"] == row["predicted"]).count() as f64;
    let pooled = &output.rows("summary", &[("layer", "baseline:random/per-fold")])[0];
    assert_near(number(pooled, "accuracy"), right / ROWS as f64);
}

#[test]
fn the_lines_that_it_offers_make_every_step_testable() {
    let sample = Sample::new();
    let first = audit(&sample.run(&format!("{TASK}{NO_CONTROLS}")));
    let lines = |step: usize| first["audits"][0]["steps"][step]["to_test"].as_str().unwrap().to_owned();
    let study =
        format!("{TASK}{}\n{}", lines(1).replace("TEXT_COLUMN", "word").replace("TYPE_COLUMN", "word"), lines(2));
    assert_eq!(marks(&Sample::new().run(&study)), "+++");
}

#[test]
fn warnings_that_change_the_reading_come_before_the_verdict() {
    let mut sample = Sample::new();
    sample.set_column("doc", |row| (row / 30).to_string());
    let rival = "[[baseline]]\nname = 'copy'\ncategories = 'y'\n[[probe]]\nmax_iterations = 1\n";
    for (study, phrases) in [
        (format!("group = 'doc'\n{TASK}{rival}"), ["did not converge", "intervals need", "not clearly better"]),
        (format!("{TASK}{NO_CONTROLS}[[probe]]\nmax_iterations = 1"), ["did not converge", "no group", "no controls"]),
    ] {
        sample.write(&study);
        let page = sample.call("run study.toml --out out --backend cpu --overwrite", 0).page();
        let places = phrases.into_iter().chain(["Validation selects", "<h2>Audit"]).map(|own| page.find(own).unwrap());
        assert!(places.is_sorted(), "{study}");
    }
}

#[test]
fn the_methods_paragraph_says_what_was_run() {
    let study =
        format!("{GIVEN_SPLIT}{TASK}type = 'word'\n[[probe]]\nl2 = [1, 0.01]\n[controls]\ntasks = 3\n{BASELINE}");
    let paragraph = audit(&Sample::new().run(&study))["paragraph"].as_str().unwrap().to_owned();
    for phrase in [
        "3 layers of a frozen model for y",
        "given split of 360 training, 120 validation and 120 test rows; no doc was on two sides",
        "linear probes (L2 penalty 1, 0.01)",
        "3 control tasks giving each word a random label",
        "39 permutations of the labels (rotated within groups) and 1 baseline (word)",
        "a jackknife over the test groups",
    ] {
        assert!(paragraph.contains(phrase), "{phrase}: {paragraph}");
    }
    let bare = audit(&Sample::new().run(&format!("{TASK}{NO_CONTROLS}[evaluate]\ntest = 'none'")));
    assert!(["control", "permutation", "Intervals"].iter().all(|word| !bare["paragraph"].to_string().contains(word)));
    let few = "group = 'few'\nwhere = { split = 'train' }\n[[task]]\nlabel = 'u'\ntarget = 'values'\n[directions]";
    let mut sample = Sample::new().with_values();
    sample.set_column("few", |row| (row / 30).to_string());
    let paragraph = audit(&sample.run(few))["paragraph"].to_string();
    assert!(paragraph.contains("where split is train") && paragraph.contains("by squared error"), "{paragraph}");
    assert!(!paragraph.contains("LDA") && !paragraph.contains("Intervals"), "{paragraph}");
    assert_eq!(bare["methods"][0]["controls"], "None");
}

#[test]
fn each_group_is_saved_with_its_side() {
    let sample = Sample::new();
    let groups = sample.run(&format!("{GIVEN_SPLIT}{TASK}")).table("group_splits");
    let expected = |column: &str| sample.columns[column].iter().step_by(4).cloned().collect::<Vec<_>>();
    assert_eq!([cells(&groups, "group"), cells(&groups, "split")], [expected("doc"), expected("split")]);
}
