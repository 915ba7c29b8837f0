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
        (format!("{TYPED}{BASELINE}"), "?+?"),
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
    // Training rows are mostly "a". Every test row but a few is "b", whatever its features.
    sample.set_column("y", |row| {
        if (parts[row] == "test" && row % 3 > 0) || classes[row] == "c0" { "b" } else { "a" }.into()
    });
    let output = sample.run(&format!("{GIVEN_SPLIT}{TASK}"));
    let selected = &output.rows("summary", &[("selected", "true")])[0];
    assert!(number(selected, "accuracy_low") > number(selected, "majority_accuracy"));
    assert!(marks(&output).starts_with('-'));
}

#[test]
fn the_lines_that_it_offers_make_every_step_testable() {
    let sample = Sample::new();
    let first = audit(&sample.run(&format!("{TASK}{NO_CONTROLS}")));
    let lines = |step: usize| first["audits"][0]["steps"][step]["to_test"].as_str().unwrap().to_owned();
    let group = lines(0).replace("[data]", "").replace("COLUMN", "doc");
    let study = format!(
        "{group}\n{TASK}{}\n{}",
        lines(1).replace("TEXT_COLUMN", "word").replace("TYPE_COLUMN", "word"),
        lines(2)
    );
    assert_eq!(marks(&Sample::new().run(&study)), "+++");
}

#[test]
fn warnings_that_change_the_reading_come_before_the_verdict() {
    let mut sample = Sample::new();
    sample.set_column("doc", |row| (row / 20).to_string());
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
        "39 permutations of the labels (within groups) and 1 baseline (word)",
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
