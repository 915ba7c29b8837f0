//! The report rests on typed results: a column is never missed in silence, and a warning is known by its kind.

use std::fs;

use serde_json::Value;

use crate::harness::*;

const BASELINES: &str =
    "[[baseline]]\nname = 'r/layer_2'\nrandom_subspace = [1, 2]\n[[baseline]]\nname = 'w'\ncategories = 'word'\n";

fn edit_manifest(sample: &Sample, edit: impl FnOnce(&mut Value)) {
    let mut manifest = serde_json::from_slice(&fs::read(sample.path("out/run.json")).unwrap()).unwrap();
    edit(&mut manifest);
    fs::write(sample.path("out/run.json"), manifest.to_string()).unwrap();
}

#[test]
fn a_missing_column_is_refused_where_it_would_drop_a_condition() {
    let sample = Sample::new();
    let summary = String::from_utf8(sample.run(TASK).bytes("summary.csv")).unwrap();
    fs::write(sample.path("out/summary.csv"), summary.replacen("p_adjusted", "p_other", 1)).unwrap();
    sample.call("report out", 2).assert_says(&["summary.csv", "no column \"p_adjusted\""]);
}

#[test]
fn a_table_from_before_a_metric_existed_is_read() {
    let sample = Sample::new();
    let summary = String::from_utf8(sample.run(TASK).bytes("summary.csv")).unwrap();
    fs::write(sample.path("out/summary.csv"), summary.replace("brier", "unknown")).unwrap();
    sample.call("report out", 0);
    // Half of a metric is damage, and so is the lack of the score that every release has had.
    for column in ["brier_low", "accuracy"] {
        fs::write(sample.path("out/summary.csv"), summary.replace(&format!(",{column},"), ",unknown,")).unwrap();
        sample.call("report out", 2).assert_says(&[&format!("no column {column:?}")]);
    }
}

#[test]
fn a_warning_is_ranked_by_its_kind_and_not_by_its_words() {
    let sample = Sample::new();
    sample.run(&format!("{TASK}{NO_CONTROLS}"));
    edit_manifest(&sample, |manifest| {
        manifest["warnings"] = serde_json::json!(["column \"did not converge\" was trimmed", "reworded"]);
        manifest["warning_kinds"] = serde_json::json!(["a_later_kind", "no_groups"]);
    });
    let page = sample.call("report out", 0).page();
    let (grave, rest) = page.split_once("<section id=\"verdicts\">").unwrap();
    assert!(grave.contains("<li>reworded</li>") && !grave.contains("was trimmed") && rest.contains("was trimmed"));
}

#[test]
fn a_manifest_of_the_first_release_gives_the_same_page() {
    let mut sample = Sample::new();
    let parts = sample.columns["split"].clone();
    sample.set_column("split", |row| if parts[row] == "test" { "test" } else { "train" }.into());
    let page = sample.run(&format!("{GIVEN_SPLIT}{TASK}{NO_CONTROLS}{BASELINES}")).page();
    assert!(page.contains("We drew validation rows") && page.contains("Read with care"));
    edit_manifest(&sample, |manifest| {
        for key in ["warning_kinds", "baselines", "has_drawn_validation"] {
            assert!(!manifest.as_object_mut().unwrap().remove(key).unwrap().is_null());
        }
    });
    fs::remove_file(sample.path("out/run.b3")).unwrap();
    assert!(sample.call("report out", 0).page() == page);
}

#[test]
fn the_library_writes_the_report_and_lets_go_of_the_folder() {
    let sample = Sample::new();
    let page = sample.run(&format!("{TASK}{NO_CONTROLS}")).page();
    let mut options = burnprobe::RunOptions::new(sample.path("library"));
    options.backend = burnprobe::Backend::Cpu;
    let kept = burnprobe::Study::open(sample.path("study.toml")).unwrap().run(&options).unwrap();
    let merged = burnprobe::merge(&[sample.path("out")], sample.path("merged"), false).unwrap();
    assert_eq!(kept.warnings, merged.warnings);
    for folder in ["library", "merged"] {
        let written = fs::read_to_string(sample.path(folder).join("report.html")).unwrap();
        assert!(written.split("<dl>").next() == page.split("<dl>").next(), "{folder}");
        assert!(fs::File::open(sample.path(folder).join(".burnprobe.lock")).unwrap().try_lock().is_ok());
    }
}

#[test]
fn the_librarys_summary_has_numbers_only_where_the_table_does() {
    let sample = Sample::new();
    sample.write(&format!("{GIVEN_SPLIT}{TASK}name = '7'\n{NO_CONTROLS}"));
    let mut options = burnprobe::RunOptions::new(sample.path("out"));
    options.backend = burnprobe::Backend::Cpu;
    let row = burnprobe::Study::open(sample.path("study.toml")).unwrap().run(&options).unwrap().summary.remove(0);
    assert_eq!((row.text("task"), row.number("task"), row.number("r2")), (Some("7"), None, None));
    for column in ["accuracy", "accuracy_low", "l2", "n_test"] {
        assert_eq!(row.number(column), Some(row.text(column).unwrap().parse().unwrap()), "{column}");
    }
}
