//! The default CPU backend gives the same bytes on every processor.

use std::process::Command;

use crate::harness::*;

/// Of [`FILES`]. It changes with any change to the arithmetic, and must then still be one value everywhere.
const DIGEST: &str = "2724efee37e1fa6e01798d0b49a03a0a";
const FILES: [&str; 10] = [
    "out/probes.csv",
    "out/summary.csv",
    "out/mdl.csv",
    "out/features.csv",
    "out/weights.safetensors",
    "out/directions.safetensors",
    "compared/similarity.csv",
    "tokens/probes.csv",
    "tokens/summary.csv",
    "tokens/weights.safetensors",
];
const SPARSE_KINDS: &str =
    "[[probe]]\nkind = 'sparse'\nk = 3\nl2 = 0.1\nresamples = 1\n[[probe]]\nname = 'lasso'\nl1 = 0.01\nresamples = 1\n";
const TOKEN_KINDS: &str = "[[probe]]\nkind = 'attention'\nhidden = [[4]]\nmax_iterations = 3\n\
    [[probe]]\nkind = 'multimax'\nmax_iterations = 3\n[[probe]]\nkind = 'token-linear'\naggregate = 'ema'\nl2 = 1\n";

/// The digest takes these columns last, wherever a table has them.
const LAST_COLUMNS: [&str; 8] = ["heads", "window", "aggregate", "k", "l1", "nonzero", "positive", "p_floor"];

fn in_digest_order(table: &[u8]) -> Vec<u8> {
    let lines = csv::ReaderBuilder::new().has_headers(false).from_reader(table).into_records();
    let lines: Vec<_> = lines.map(Result::unwrap).collect();
    let mut order = Vec::from_iter(0..lines[0].len());
    order.sort_by_key(|&column| LAST_COLUMNS.contains(&&lines[0][column]));
    let mut writer = csv::Writer::from_writer(Vec::new());
    lines.iter().for_each(|line| writer.write_record(order.iter().map(|&column| &line[column])).unwrap());
    writer.into_inner().unwrap()
}

fn call_in(emulator: &[&str], sample: &Sample, arguments: &str) {
    let mut words = emulator.iter().copied().chain([env!("CARGO_BIN_EXE_burnprobe")]).chain(arguments.split(' '));
    let mut command = Command::new(words.next().unwrap());
    command.args(words).args(["--backend", "cpu"]).current_dir(sample.path(""));
    sample.finish(command, 0);
}

/// Runs studies of every kind of probe, with the words of `emulator` before the command.
fn digest(emulator: &[&str]) -> String {
    let mut sample = Sample::new().with_values();
    let call = |sample: &Sample, arguments: &str| call_in(emulator, sample, arguments);
    let rest = "[controls]\npermutations = 1\n[evaluate]\nbootstrap = 100\n[output]\nweights = 'all'\nreport = false\n";
    // Emulated scalar code is very slow, so the networks take few steps.
    let kinds = KINDS.replace("dropout", "max_iterations = 8\ndropout").replace("rank =", "max_iterations = 8\nrank =")
        + SPARSE_KINDS;
    let analyses = "[mdl]\nfractions = [0.5]\n[directions]\nresamples = 2\n";
    sample.write(&format!("{CLEAR}{GIVEN_SPLIT}{TASK}{VALUES}name = 'uv'\n{kinds}{analyses}{rest}"));
    call(&sample, "run study.toml --out out");
    call(&sample, "compare x.safetensors --out compared");

    // Tokens so wide are multiplied at 16 bits.
    let narrow = sample.layers["layer_10"].clone();
    let entry = |at: usize| narrow[at / 128 * WIDTH + at % 128 % WIDTH] + (at * at % 23) as f64 / 64.0;
    (sample.layers, sample.width) = ([("layer_10".into(), (0..ROWS * 128).map(entry).collect())].into(), 128);
    let classes = sample.columns["y"].clone();
    sample.set_column("y", |row| classes[row / 4 * 4].clone());
    sample.write(&format!("sequence = 'doc'\nsplit = 'split'\n{TASK}{TOKEN_KINDS}{rest}"));
    call(&sample, "run study.toml --out tokens");

    let contents = FILES.map(|name| {
        let content = std::fs::read(sample.path(name)).unwrap();
        if name.ends_with("probes.csv") || name.ends_with("summary.csv") { in_digest_order(&content) } else { content }
    });
    blake3::hash(&contents.concat()).to_hex()[..32].to_owned()
}

#[test]
fn this_processor_gives_the_stored_digest() {
    assert_eq!(digest(&[]), DIGEST);
}

/// The results of a study of trees.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn trees(emulator: &[&str]) -> [Vec<u8>; 3] {
    let mut sample = Sample::new();
    sample.set_column("head", |row| [[2, 0, 2, 3], [0, 1, 1, 1]][row / 4 % 2][row % 4].to_string());
    let task = "[[task]]\nlabel = 'head'\ntarget = 'tree'\nsentence = 'doc'\n";
    let probes =
        ["structural", "depth"].map(|kind| format!("[[probe]]\nkind = '{kind}'\nrank = 6\nmax_iterations = 5\n"));
    sample.write(&format!("{CLEAR}{GIVEN_SPLIT}{task}{}{NO_CONTROLS}[output]\nreport = false\n", probes.concat()));
    call_in(emulator, &sample, "run study.toml --out out");
    ["out/probes.csv", "out/summary.csv", "out/weights.safetensors"]
        .map(|name| std::fs::read(sample.path(name)).unwrap())
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn so_do_one_with_avx2_and_one_that_takes_the_scalar_code() {
    if Command::new("qemu-x86_64").arg("--version").output().is_err() && std::env::var_os("CI").is_none() {
        return eprintln!("SKIPPED: there is no qemu-x86_64");
    }
    for processor in ["Haswell", "Haswell,-avx2"] {
        assert_eq!(digest(&["qemu-x86_64", "-cpu", processor]), DIGEST, "{processor}");
        assert!(trees(&["qemu-x86_64", "-cpu", processor]) == trees(&[]), "trees on {processor}");
    }
}
