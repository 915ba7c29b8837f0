//! The studies in `configs/`, on the bundled activations.

use crate::harness::*;

fn run(name: &str) -> Output {
    let sample = Sample::new();
    let mut command = sample.command("run --out out --backend cpu");
    command.arg(format!("{}/configs/{name}.toml", env!("CARGO_MANIFEST_DIR")));
    sample.finish(command, 0)
}

fn assert_draws(example: &str, titles: &[&str]) {
    let page = run(example).page();
    for title in titles {
        assert!(page.contains(&format!("<span class=\"title\">{title}")), "{title}");
    }
}

#[test]
fn the_subjects_number_is_found_in_context_only() {
    let output = run("agreement");
    let (embedding, best) = (&output.table("summary")[0], &output.rows("summary", &[("selected", "true")])[0]);
    assert!(number(embedding, "accuracy") < 0.6 && number(embedding, "selectivity") < 0.0);
    assert!(number(best, "accuracy") > 0.9 && number(best, "selectivity_low") > 0.0);
    assert!(output.page().contains("decoded from layer_6 of distilbert&#x2f;distilgpt2"));
}

#[test]
fn the_evidence_example_is_held_against_every_baseline() {
    let audit: serde_json::Value = serde_json::from_slice(&run("evidence").bytes("audit.json")).unwrap();
    assert_eq!(audit["audits"][0]["steps"][1]["mark"], "supported");
}

#[test]
fn the_capacity_example_draws_every_figure() {
    assert_draws(
        "capacity",
        &[
            "Capacity on",
            "Gap to the linear probe by depth",
            "Learning curve of",
            "Compression by depth",
            "Test R² by depth",
        ],
    );
}

#[test]
fn the_subjects_number_beats_every_baseline() {
    let output = run("evidence");
    let selected = &output.rows("summary", &[("selected", "true")])[0];
    let lead = &output
        .rows("comparisons", &[("layer", &selected["layer"]), ("against", "baseline:words"), ("metric", "accuracy")])
        [0];
    assert!(number(lead, "low") > 0.1 && !output.stderr.contains("not clearly better"));
    for phrase in ["The strongest baseline is", "Transfer by depth", "Reliability", "further, classes balanced"] {
        assert!(output.page().contains(phrase), "{phrase}");
    }
}

#[test]
fn the_geometry_example_draws_every_figure() {
    assert_draws(
        "geometry",
        &[
            "Mean angle between methods",
            "Mean angle between layers",
            "Held-out accuracy",
            "Two principal",
            "Erasure beside",
        ],
    );
}
