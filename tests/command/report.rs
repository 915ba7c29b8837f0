//! The report, and users' text in pages and spreadsheets.

use std::fs;

use crate::harness::*;

#[test]
fn the_report_shows_the_summary_and_can_be_made_again() {
    let sample = Sample::new();
    let output = sample.run(&format!("{GIVEN_SPLIT}{TASK}type = 'word'"));
    let first = output.page();
    for row in &output.table("summary") {
        for (series, column) in [("real labels", "accuracy"), ("control tasks", "control_accuracy")] {
            assert!(first.contains(&format!("{}, {series}: {:.1}%", row["layer"], 100.0 * number(row, column))));
        }
    }
    assert!(first.contains("selects <strong>layer_10</strong>") && first.contains("Test selectivity by depth"));
    fs::remove_file(sample.path("out/report.html")).unwrap();
    assert_eq!(sample.call("report out", 0).page(), first);
}

#[test]
fn without_test_figures_the_report_says_that_it_shows_validation() {
    let page = Sample::new().run(&format!("{TASK}[evaluate]\ntest = 'none'")).page();
    assert!(
        page.contains("Validation accuracy by depth") && page.contains("optimistic") && !page.contains("Test accuracy")
    );
}

#[test]
fn the_verdict_says_what_keeps_decoding_from_being_established() {
    let page = Sample::new().run(&format!("{TASK}[evaluate]\ntest = 'none'")).page();
    assert!(page.contains("is not established. This layer has no test figures."));
}

#[test]
fn matrices_of_many_layers_are_drawn_for_a_sample_of_them() {
    let mut sample = Sample::new();
    let values: Vec<f64> = sample.layers.values().flatten().copied().collect();
    let layer = |depth: usize| (format!("layer_{depth}"), values[depth * 7..][..ROWS * 3].to_vec());
    sample.layers = (0..70).map(layer).collect();
    sample.width = 3;
    let directions = "[directions]\nmethods = 'probe'\nresamples = 0\nacross_layers = true\n";
    let output = sample.run(&format!("{TASK}{NO_CONTROLS}[[probe]]\nl2 = 1\n[evaluate]\nbootstrap = 0\n{directions}"));
    let angles = output.rows("angles", &[("layer", "layer_2"), ("other_layer", "layer_68")]);
    let mean = angles.iter().map(|row| number(row, "degrees")).sum::<f64>() / 2.0;
    assert!(angles.len() == 2 && output.page().contains(&format!("layer_2, layer_68: {mean:.0}°")));

    let page = sample.call("compare x.safetensors --metrics cka --out out", 0).page();
    assert_eq!([page.matches("<title>layer_2, layer_68:").count(), page.matches("layer_2, layer_67:").count()], [3, 0]);
    assert!(page.contains("Linear CKA (an evenly spaced sample)"));
}

#[test]
fn a_damaged_table_is_refused_with_its_place() {
    let sample = Sample::new();
    let summary = String::from_utf8(sample.run(TASK).bytes("summary.csv")).unwrap();
    fs::write(sample.path("out/summary.csv"), summary.replacen(",10.0,", ",ten,", 1)).unwrap();
    sample.call("report out", 2).assert_says(&["summary.csv", "line 2", "\"ten\"", "\"l2\""]);
}

#[test]
fn names_from_users_files_stay_text() {
    let mut sample = Sample::new();
    let layer = sample.layers.remove("layer_10").unwrap();
    sample.layers.insert("=<script>\u{1b}".into(), layer);
    sample.set_column("y", |row| ["=1+1", "'s", "-1"][row % 3].into());
    let output = sample.run(&format!("{TASK}name = '@<b>'\n[output]\nassignments = true"));
    assert_eq!(cells(&output.table("assignments")[..3], "'@<b>"), ["'=1+1", "''s", "-1"]);
    for table in ["summary", "probes"] {
        let first = &output.table(table)[0];
        assert_eq!([&first["task"], &first["layer"]], ["'@<b>", "'=<script>\u{1b}"]);
    }
    let page = output.page();
    assert!(page.contains("<h2>@&lt;b&gt;") && page.matches("<script").count() == 1 && !page.contains("<b>"));
    assert!(!output.stdout.contains('\u{1b}') && !output.stderr.contains('\u{1b}'));
}
