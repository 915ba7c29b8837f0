//! Resuming, shards, the memory budget and dry runs.

use std::fs;
use std::path::PathBuf;

use crate::harness::*;

const RUN: &str = "run study.toml --backend cpu --out";
/// A study whose every fit is known ahead: 120 on each layer.
const WHOLE_GRID: &str = "[[task]]\nlabel = 'y'\n[[probe]]\nsearch = 'all'\n[controls]\npermutations = 19\n";

/// Every section, so that all that a unit can hold goes through its file.
/// It has no report, whose memory would be the least budget and leave room for whole layers.
fn rich_sample() -> Sample {
    let sample = Sample::new().with_values();
    sample.write(&format!(
        "group = 'doc'\nsplit = {{ folds = 2 }}\nwhere = {{ split = ['train', 'val'] }}\n{TASK}type = 'word'\n{VALUES}{KINDS}\
         [controls]\ntasks = 1\npermutations = 1\n[evaluate]\nbootstrap = 100\n[curves]\nsizes = [50]\nrepeats = 1\n\
         [mdl]\nfractions = [0.5]\n[[baseline]]\nname = 'words'\ncategories = 'word'\n\
         [[transfer]]\nname = 'rest'\nwhere = {{ split = 'test' }}\n{EVERYTHING}predictions = true\nreport = false"
    ));
    sample
}

/// Every file that has no times in it.
fn results(sample: &Sample, folder: &str) -> Vec<(String, Vec<u8>)> {
    let manifest: serde_json::Value =
        serde_json::from_slice(&fs::read(sample.path(folder).join("run.json")).unwrap()).unwrap();
    let names = manifest["files"].as_array().unwrap().iter().map(|name| name.as_str().unwrap().to_owned());
    names.map(|name| (name.clone(), fs::read(sample.path(folder).join(name)).unwrap())).collect()
}

fn store(sample: &Sample, folder: &str) -> PathBuf {
    fs::read_dir(sample.path(folder)).unwrap().map(|entry| entry.unwrap().path()).find(|path| path.is_dir()).unwrap()
}

#[test]
fn shards_and_the_least_memory_give_the_bytes_of_one_run() {
    let sample = rich_sample();
    let whole = sample.call(&format!("{RUN} whole"), 0).stdout;
    let expected = results(&sample, "whole");
    assert_eq!(expected.len(), 16);

    let refusal = sample.call(&format!("{RUN} out --memory 1KiB"), 2);
    assert!(!refusal.folder.exists());
    let least = refusal.stderr.trim().rsplit_once("the least that would do is ").unwrap().1;
    assert!(sample.call(&format!("{RUN} out {least} --dry-run"), 0).stdout.contains("scratch disk"));
    for shard in 0..3 {
        assert!(sample.call(&format!("{RUN} s{shard} --shard {shard}/3 {least}"), 0).stdout.contains("merge"));
    }
    ["x.safetensors", "y.csv", "study.toml"].iter().for_each(|input| fs::remove_file(sample.path(input)).unwrap());
    assert_eq!(sample.call("merge s2 s0 s1 --out out", 0).stdout, whole);
    assert!(results(&sample, "out") == expected);
}

#[test]
fn a_merge_names_what_is_missing_or_foreign() {
    let sample = Sample::new();
    sample.write(TASK);
    (0..3).for_each(|shard| drop(sample.call(&format!("{RUN} s{shard} --shard {shard}/3"), 0)));
    sample.call("run study.toml --backend flex --out other --shard 1/3", 0);
    sample.call("merge s0 s2 --out out", 2).assert_says(&["\"layer_2\"", "shard 1/3"]);
    sample
        .call("merge other s0 s2 --out out", 2)
        .assert_says(&["other: is of another study, input or backend than s0"]);
    sample.call("merge s0 . --out out", 2).assert_says(&["has no units"]);
    sample.call("report s0", 2).assert_says(&["burnprobe merge"]);
    fs::write(store(&sample, "s2").join("unit-2-0.bin"), "").unwrap();
    let refusal = sample.call("merge s0 s1 s2 --out out", 2);
    refusal.assert_says(&["\"layer_10\" are missing or damaged", "shard 2/3"]);
    assert!(!refusal.folder.exists());
}

#[test]
fn only_missing_and_damaged_units_are_fitted_again() {
    let sample = Sample::new();
    sample.run(WHOLE_GRID);
    let (expected, store) = (results(&sample, "out"), store(&sample, "out"));
    sample.call(&format!("{RUN} out"), 0).assert_says(&["3 of 3 units are finished", "Fitting 0 probes"]);

    let mut bytes = fs::read(store.join("unit-1-0.bin")).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(store.join("unit-1-0.bin"), bytes).unwrap();
    fs::remove_file(store.join("unit-2-0.bin")).unwrap();
    assert!(sample.call(&format!("{RUN} out --dry-run"), 0).stdout.contains("2 left of 3"));
    sample.call(&format!("{RUN} out"), 0).assert_says(&["Fitting about 240 probes", "unit of \"layer_2\" is damaged"]);
    assert!(results(&sample, "out") == expected);

    // A sound unit under another's name is no use either.
    fs::copy(store.join("unit-0-0.bin"), store.join("unit-1-0.bin")).unwrap();
    sample.call(&format!("{RUN} out"), 0).assert_says(&["Fitting about 120 probes"]);
    assert!(results(&sample, "out") == expected);
}

#[test]
fn a_rerun_keeps_where_each_unit_was_fitted_until_it_refits() {
    let sample = Sample::new();
    let first = sample.run(WHOLE_GRID).manifest();
    assert_eq!(first["fitted_on"][0]["units"], serde_json::json!(["layer_0", "layer_2", "layer_10"]));
    let mut edited = first.clone();
    (edited["device"], edited["versions"]["burnprobe"]) = ("another machine".into(), "0.0.1".into());
    fs::write(sample.path("out/run.json"), edited.to_string()).unwrap();
    let again = sample.call(&format!("{RUN} out"), 0).manifest();
    assert_eq!([&again["device"], &again["versions"]], [&edited["device"], &edited["versions"]]);

    assert!(sample.call(&format!("{RUN} out --refit --dry-run"), 0).stdout.contains("360"));
    let refitted = sample.call(&format!("{RUN} out --refit"), 0);
    refitted.assert_says(&["Fitting about 360 probes"]);
    assert_eq!(refitted.manifest()["device"], first["device"]);
}

#[test]
fn units_of_the_first_release_keep_the_device_of_their_manifest() {
    let sample = Sample::new();
    let stored = format!("{}/tests/stored/format-1", env!("CARGO_MANIFEST_DIR"));
    let old: serde_json::Value = serde_json::from_slice(&fs::read(format!("{stored}/run.json")).unwrap()).unwrap();
    for (from, to) in [(&*stored, "first"), ("first", "out")] {
        let mut command = sample.command(&format!("merge --out {to}"));
        command.arg(from);
        sample.finish(command, 0);
    }
    let merged: serde_json::Value = serde_json::from_slice(&fs::read(sample.path("out/run.json")).unwrap()).unwrap();
    assert_eq!([&merged["fitted_on"][0]["device"], &merged["versions"]], [&old["device"], &old["versions"]]);
}

#[cfg(unix)]
#[test]
fn labels_from_a_pipe_are_whole_and_serve_a_transfer_set_too() {
    let sample = Sample::new();
    let rest = format!(
        "where = {{ split = ['train', 'val'] }}\n{TASK}{NO_CONTROLS}[[transfer]]\nname = 'rest'\nwhere = {{ split = 'test' }}"
    );
    let expected = sample.run(&rest).bytes("metrics.csv");
    let study = fs::read_to_string(sample.path("study.toml")).unwrap();
    fs::write(sample.path("study.toml"), study.replace("y.csv", "/dev/stdin")).unwrap();
    let mut command = std::process::Command::new("sh");
    let script = format!("cat y.csv | \"$0\" {RUN} out --refit");
    command.args(["-c", &script, env!("CARGO_BIN_EXE_burnprobe")]).current_dir(sample.path(""));
    assert!(sample.finish(command, 0).bytes("metrics.csv") == expected);
}

#[test]
fn a_comparison_in_the_least_memory_gives_the_same_figures() {
    let sample = Sample::new();
    sample.write(TASK);
    let compare = "compare x.safetensors --backend cpu --labels y.csv --by y --overwrite --out out";
    let whole = sample.call(compare, 0).table("similarity");
    let refusal = sample.call(&format!("{compare} --memory 1KiB"), 2);
    let least = refusal.stderr.trim().rsplit_once("the least that would do is ").unwrap().1;
    let in_blocks = sample.call(&format!("{compare} {least}"), 0).table("similarity");
    assert_eq!((whole.len(), cells(&in_blocks, "layer_b")), (120, cells(&whole, "layer_b")));
    whole.iter().zip(&in_blocks).for_each(|(a, b)| assert_near(number(b, "value"), number(a, "value")));
}

#[test]
fn an_unfinished_folder_is_kept_from_other_studies_and_other_processes() {
    let sample = Sample::new();
    sample.write(TASK);
    sample.call(&format!("{RUN} out --shard 0/2"), 0);
    fs::remove_file(sample.path("out/run.json")).unwrap();
    sample.call("run study.toml --backend flex --out out", 2).assert_says(&["--backend cpu and --kernels fused"]);
    sample.write(&format!("{TASK}balance = true"));
    sample.call(&format!("{RUN} out"), 2).assert_says(&["another study"]);
    sample.write(TASK);

    let lock = fs::File::open(sample.path("out/.burnprobe.lock")).unwrap();
    lock.lock().unwrap();
    sample.call(&format!("{RUN} out --overwrite"), 2).assert_says(&["another burnprobe"]);
    lock.unlock().unwrap();
    sample.call(&format!("{RUN} out"), 0).assert_says(&["2 of 3 units are finished"]);
}

#[cfg(unix)]
#[test]
fn a_write_that_fails_keeps_the_units_and_leaves_nothing_that_looks_finished() {
    let sample = Sample::new();
    sample.run(WHOLE_GRID);
    let expected = results(&sample, "out");
    // A limit on the size of files stands in for a full disk. A unit is within it, and metrics.csv is not.
    let mut command = std::process::Command::new("bash");
    let script = format!("ulimit -f 48; exec \"$0\" {RUN} full");
    command.args(["-c", &script, env!("CARGO_BIN_EXE_burnprobe")]).current_dir(sample.path(""));
    sample.finish(command, 1).assert_says(&["cannot write", "metrics.csv"]);
    assert!(!sample.path("full/summary.csv").exists() && !sample.path("full/run.json").exists());
    sample.call(&format!("{RUN} full"), 0).assert_says(&["3 of 3 units are finished"]);
    assert!(results(&sample, "full") == expected);
}

#[test]
fn a_dry_run_checks_the_inputs_and_writes_nothing() {
    let mut sample = Sample::new();
    sample.write(&format!("{WHOLE_GRID}[curves]\nsizes = [100]"));
    let output = sample.call(&format!("{RUN} out --dry-run"), 0);
    let lines: Vec<Vec<&str>> = output.stdout.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!([&lines[1][..], &lines[2][..]], [["probes", "1440"], ["units", "3"]]);
    assert!(!output.folder.exists());
    assert_eq!(sample.call(&format!("{RUN} out"), 0).manifest()["probes"], 1440);

    sample.layers.get_mut("layer_10").unwrap()[77] = f64::NAN;
    sample.write(TASK);
    sample.call(&format!("{RUN} new --dry-run"), 2).assert_says(&["NaN at row 7"]);
}
