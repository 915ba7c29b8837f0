//! What a run may and may not replace.

use std::fs;

use crate::harness::*;

const RUN: &str = "run study.toml --out out --backend cpu";

/// Apart from the lock, and with the digits of a store's name left out.
fn listing(sample: &Sample) -> Vec<String> {
    let entries = fs::read_dir(sample.path("out")).unwrap();
    let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.retain(|name| name != ".burnprobe.lock");
    names.iter_mut().filter(|name| name.starts_with("units-")).for_each(|name| name.truncate(5));
    names.sort();
    names
}

#[test]
fn the_same_study_completes_what_a_kill_left() {
    let sample = Sample::new();
    let summary = sample.run(TASK).bytes("summary.csv");
    fs::rename(sample.path("out/summary.csv"), sample.path("out/.burnprobe-a1b2c3.partial")).unwrap();
    assert_eq!(sample.call(RUN, 0).bytes("summary.csv"), summary);
    assert_eq!(
        listing(&sample),
        [
            "audit.json",
            "classes.csv",
            "comparisons.csv",
            "confusion.csv",
            "metrics.csv",
            "probes.csv",
            "reliability.csv",
            "report.html",
            "run.b3",
            "run.json",
            "study.toml",
            "summary.csv",
            "units",
            "weights.safetensors"
        ]
    );
}

#[test]
fn a_changed_study_input_or_backend_leaves_results_untouched() {
    let mut sample = Sample::new();
    let manifest = sample.run(TASK).bytes("run.json");
    sample.call("run study.toml --out out --backend flex", 2).assert_says(&["--overwrite"]);
    sample.write(&format!("{TASK}balance = true"));
    sample.call(RUN, 2);
    sample.layers.get_mut("layer_2").unwrap()[3000] += 1.0;
    sample.write(TASK);
    assert_eq!(sample.call(RUN, 2).bytes("run.json"), manifest);
}

#[test]
fn overwrite_removes_stale_results_and_keeps_other_files() {
    let sample = Sample::new();
    sample.run(&format!("{TASK}[output]\nassignments = true"));
    fs::write(sample.path("out/notes.txt"), "mine").unwrap();
    sample.run(&format!("{TASK}[output]\nweights = 'none'\nreport = false"));
    assert_eq!(
        listing(&sample),
        [
            "classes.csv",
            "comparisons.csv",
            "confusion.csv",
            "metrics.csv",
            "notes.txt",
            "probes.csv",
            "reliability.csv",
            "run.b3",
            "run.json",
            "study.toml",
            "summary.csv",
            "units"
        ]
    );
}

#[test]
fn no_run_removes_what_only_resembles_its_own_files() {
    let sample = Sample::new();
    sample.run(&format!("{TASK}{NO_CONTROLS}"));
    let mut entries = fs::read_dir(sample.path("out")).unwrap().map(|entry| entry.unwrap().path());
    let store = entries.find(|path| path.is_dir()).unwrap();
    let beside = [
        ".burnprobe-backup",
        ".burnprobe-notes/notes.txt",
        ".burnprobe-a1b2c3.partial/notes.txt",
        "units-0123456789abcdef/unit-notes.txt",
        "directions.gguf",
    ];
    let files =
        Vec::from_iter(beside.map(|name| sample.path("out").join(name)).into_iter().chain([store.join("notes.txt")]));
    for file in &files {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "mine").unwrap();
    }
    sample.call(RUN, 0);
    sample.run(&format!("{CLEAR}{TASK}{NO_CONTROLS}"));
    assert!(files.iter().all(|file| fs::read(file).unwrap() == b"mine"));
    assert_eq!(fs::read_dir(store).unwrap().count(), 1);
    sample.call("merge out --out merged", 0);

    fs::remove_file(sample.path("out/metrics.csv")).unwrap();
    fs::create_dir(sample.path("out/metrics.csv")).unwrap();
    sample.call(&format!("{RUN} --overwrite"), 2).assert_says(&["metrics.csv that burnprobe did not write"]);
}

#[test]
fn a_control_vector_lasts_as_long_as_its_study() {
    let sample = Sample::new();
    sample.run(&format!("{TASK}{NO_CONTROLS}"));
    sample.call("export out --towards c0 --layers layer_2", 0);
    sample.call(RUN, 0);
    assert!(sample.path("out/directions.gguf").exists());
    sample.run(&format!("{CLEAR}{TASK}{NO_CONTROLS}"));
    assert!(!sample.path("out/directions.gguf").exists());
}

#[test]
fn a_users_file_is_never_replaced() {
    let sample = Sample::new();
    sample.write(TASK);
    fs::create_dir(sample.path("out")).unwrap();
    fs::write(sample.path("out/summary.csv"), "mine").unwrap();
    sample.call(RUN, 2).assert_says(&["is not empty"]);
    assert_eq!(sample.call(&format!("{RUN} --overwrite"), 2).bytes("summary.csv"), b"mine");
}

#[test]
fn a_result_that_is_now_an_input_is_never_replaced() {
    let sample = Sample::new();
    sample.run(&format!("{TASK}[output]\nassignments = true"));
    let reuse = "run --activations x.safetensors --labels out/assignments.csv --label y --out out --overwrite";
    sample.call(reuse, 2).assert_says(&["assignments.csv is an input"]);
}

#[cfg(unix)]
#[test]
fn an_interrupted_run_exits_with_130_and_leaves_no_results() {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    let sample = Sample::new();
    sample.write(&format!("{TASK}[controls]\npermutations = 20000"));
    let mut child = sample.command(RUN).stderr(Stdio::piped()).spawn().unwrap();
    let first_line = BufReader::new(child.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert!(first_line.starts_with("Fitting"), "{first_line}");
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    assert_eq!((child.wait().unwrap().code(), listing(&sample)), (Some(130), vec!["units".into()]));
}

#[test]
fn no_command_replaces_a_users_page_or_table() {
    let sample = Sample::new();
    sample.run(&format!("{TASK}{NO_CONTROLS}"));
    (0..2).for_each(|_| drop(sample.call("predict out --activations x.safetensors --out scores.csv", 0)));
    sample
        .call("predict out --activations x.safetensors --out y.csv", 2)
        .assert_says(&["y.csv", "will not be replaced"]);
    fs::write(sample.path("out/report.html"), "mine").unwrap();
    for command in [RUN, "report out", "compare x.safetensors --out out"] {
        assert_eq!(sample.call(command, 2).page(), "mine");
    }
}
