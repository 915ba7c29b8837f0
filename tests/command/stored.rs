//! Results that a release wrote must open in every later one. `tests/stored/README.md` says how they were made.

use std::fs;
use std::path::Path;

use crate::harness::*;

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

fn stored() -> Sample {
    let sample = Sample::new();
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored"), &sample.path(""));
    sample
}

/// Format 1 began with intervals that were too narrow, and a selectivity that could exceed R². Notes are for reading.
fn is_corrected(column: &str) -> bool {
    ["low", "high", "selectivity", "note"].iter().any(|end| column.ends_with(end))
}

fn read(sample: &Sample, file: &str) -> Vec<Row> {
    csv::Reader::from_path(sample.path(file)).unwrap().deserialize().map(Result::unwrap).collect()
}

/// Later releases may add columns and metrics, and another processor may round a last digit otherwise.
#[track_caller]
fn assert_keeps(sample: &Sample, old: &str, new: &str) {
    let [old, mut new] = [old, new].map(|file| read(sample, file));
    new.retain(|row| old.iter().any(|known| known.get("metric") == row.get("metric")));
    assert!(!old.is_empty() && old.len() == new.len());
    for (column, old, new) in
        old.iter().zip(&new).flat_map(|(old, new)| old.iter().map(move |(column, cell)| (column, cell, &new[column])))
    {
        if is_corrected(column) {
            continue;
        }
        let is_near =
            old.parse::<f64>().ok().zip(new.parse::<f64>().ok()).is_some_and(|(old, new)| (old - new).abs() < 1e-5);
        assert!(old == new || is_near, "{column}: {old} became {new}");
    }
}

#[test]
fn format_1_is_reported_applied_and_merged() {
    let sample = stored();
    sample.call("report format-1", 0);
    assert!(fs::read_to_string(sample.path("format-1/report.html")).unwrap().contains("Learning curve of"));

    sample.call("predict format-1 --activations inputs --task y --probe mlp --out scores.csv", 0);
    assert_keeps(&sample, "format-1-scores.csv", "scores.csv");

    let merged = sample.call("merge format-1 --out out", 0);
    // Later releases may add tables too.
    for file in fs::read_dir(sample.path("format-1")).unwrap() {
        let file = file.unwrap().file_name().into_string().unwrap();
        if file.ends_with(".csv") {
            assert_keeps(&sample, &format!("format-1/{file}"), &format!("out/{file}"));
        }
    }
    for row in merged.table("summary") {
        let score = if row["target"] == "values" { "r2" } else { "accuracy" };
        let [low, value, high] = ["_low", "", "_high"].map(|end| number(&row, &format!("{score}{end}")));
        assert!(low < high && (low..=high).contains(&value), "{row:?}");
        assert_near(number(&row, "selectivity"), value - number(&row, &format!("control_{score}")).max(0.0));
    }
    assert!(merged.bytes("weights.safetensors") == fs::read(sample.path("format-1/weights.safetensors")).unwrap());
}

/// Leaves the stored `folder` as a run that was stopped before its second unit would have.
fn unfinish(sample: &Sample, folder: &str, copy_to: &str) {
    let entries = fs::read_dir(sample.path(folder)).unwrap().map(Result::unwrap);
    let store = entries.filter(|entry| entry.path().is_dir()).last().unwrap();
    let copied = sample.path(copy_to).join(store.file_name());
    copy(&store.path(), &copied);
    fs::remove_file(copied.join("unit-1-0.bin")).unwrap();
}

#[test]
fn an_unfinished_run_on_what_was_ndarray_resumes_on_cpu() {
    let sample = stored();
    unfinish(&sample, "units-1/results", "out");
    let run = "run units-1/study.toml --out out --backend";
    sample.call(&format!("{run} ndarray"), 2).assert_says(&["go on with --backend cpu"]);
    assert!(sample.call(&format!("{run} cpu --dry-run"), 0).stdout.contains("1 left of 3"));
    let output = sample.call(&format!("{run} cpu"), 0);
    output.assert_says(&["2 of 3 units are finished"]);
    assert_eq!([&output.manifest()["backend"], &output.manifest()["kernels"]], ["cpu", "fused"]);
    assert_keeps(&sample, "units-1/results/summary.csv", "out/summary.csv");
    sample.call(&format!("{run} cpu"), 0).assert_says(&["3 of 3 units are finished"]);
}

#[test]
fn an_unfinished_run_keeps_the_defaults_that_it_was_begun_with() {
    let sample = stored();
    let folder = "defaults-1/results";
    // A script may well give --overwrite every time.
    for (out, flags) in [("resumed", ""), ("overwritten", "--overwrite")] {
        unfinish(&sample, folder, out);
        let output = sample.call(&format!("run defaults-1/study.toml --out {out} --backend cpu {flags}"), 0);
        output.assert_says(&["2 of 3 units are finished", "keeps that release's defaults"]);
        let [old, new] = [folder, out].map(|folder| read(&sample, &format!("{folder}/probes.csv")));
        assert_eq!(cells(&old, "id"), cells(&new, "id"));
        for (old, new) in old.iter().zip(&new) {
            assert!((number(old, "objective") / number(new, "objective") - 1.0).abs() < 1e-3, "{old:?} {new:?}");
        }
    }
}

#[test]
fn an_unfinished_run_reads_and_splits_its_inputs_as_it_began() {
    let sample = stored();
    for study in ["rows", "groups"] {
        unfinish(&sample, &format!("splits-1/{study}"), study);
        let output = sample.call(&format!("run splits-1/{study}.toml --out {study} --backend cpu"), 0);
        output.assert_says(&["1 of 2 units are finished"]);
        let [old, new] = ["splits-1/", ""].map(|place| read(&sample, &format!("{place}{study}/probes.csv")));
        assert_eq!(cells(&old, "id"), cells(&new, "id"));
        for (old, new) in old.iter().zip(&new) {
            assert!((number(old, "objective") / number(new, "objective") - 1.0).abs() < 1e-3, "{old:?} {new:?}");
        }
    }
}

#[test]
fn todays_defaults_take_the_place_of_earlier_ones_only_when_asked() {
    let sample = stored();
    let run = "run defaults-1/study.toml --out out --backend cpu";
    let permutations = |flags: &str| {
        sample.call(&format!("{run} {flags}"), 0).manifest()["study"]["controls"]["permutations"].as_u64().unwrap()
    };
    unfinish(&sample, "defaults-1/results", "out");
    assert_eq!(["", "", "--refit", "--overwrite", ""].map(permutations), [19, 19, 19, 39, 39]);

    // A key that the user has written since is another study, even if it is today's default.
    fs::remove_dir_all(sample.path("out")).unwrap();
    unfinish(&sample, "defaults-1/results", "out");
    let study = fs::read_to_string(sample.path("defaults-1/study.toml")).unwrap();
    fs::write(sample.path("defaults-1/study.toml"), format!("controls = {{ permutations = 39 }}\n{study}")).unwrap();
    sample.call(run, 2).assert_says(&["another study"]);
}

#[test]
fn a_stored_shard_merges_with_one_that_is_run_today_in_its_copy() {
    let sample = stored();
    unfinish(&sample, "units-1/results", "old");
    unfinish(&sample, "units-1/results", "copy");
    sample.call("merge old copy --out out", 2).assert_says(&["missing or damaged"]);
    for shard in 0..3 {
        sample.call(&format!("run units-1/study.toml --out copy --backend cpu --shard {shard}/3"), 0);
    }
    for order in ["old copy", "copy old"] {
        sample.call(&format!("merge {order} --out out"), 0);
        assert_keeps(&sample, "units-1/results/features.csv", "out/features.csv");
    }
    sample.call("run units-1/study.toml --out fresh --backend cpu", 0);
    sample.call("merge old fresh --out mixed", 2).assert_says(&["another release's defaults"]);
}

#[test]
fn a_stored_report_names_todays_backend_and_knows_its_linear_probes() {
    let sample = stored();
    for (folder, linear, others) in [("units-1/results", 2, 0), ("monitor-1/results", 1, 2)] {
        sample.call(&format!("report {folder}"), 0);
        let page = fs::read_to_string(sample.path(folder).join("report.html")).unwrap();
        assert!(page.contains("on cpu with fused kernels"));
        let counts = ["Can a linear readout", "Can a stronger readout"].map(|words| page.matches(words).count());
        assert_eq!(counts, [linear, others], "{folder}");
    }
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let sample = stored();
    let manifest = fs::read_to_string(sample.path("format-1/run.json")).unwrap();
    fs::write(sample.path("format-1/run.json"), manifest.replace("\"format_version\": 1", "\"format_version\": 99"))
        .unwrap();
    for command in [
        "report format-1",
        "predict format-1 --activations inputs --out scores.csv",
        "merge format-1 --out out",
        "run study.toml --backend cpu --out format-1 --overwrite",
    ] {
        sample.call(command, 2).assert_says(&["run.json", "format_version is 99"]);
    }
}
