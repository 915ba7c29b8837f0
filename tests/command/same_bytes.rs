//! The default CPU backend gives the same bytes on every processor.

use std::process::Command;

use crate::harness::*;

/// Of [`FILES`]. It changes with any change to the arithmetic, and must then still be one value everywhere.
const DIGEST: &str = "";
const FILES: [&str; 8] = [
    "probes.csv",
    "summary.csv",
    "mdl.csv",
    "erasure.csv",
    "features.csv",
    "weights.safetensors",
    "directions.safetensors",
    "similarity/similarity.csv",
];

/// Runs a study of every kind of probe, with the words of `emulator` before the command.
fn digest(emulator: &[&str]) -> String {
    let sample = Sample::new().with_values();
    let analyses =
        "[controls]\npermutations = 1\n[evaluate]\nbootstrap = 100\n[mdl]\n[directions]\n[erasure]\nrepeats = 1\n";
    let probes = KINDS.replace("dropout", "max_iterations = 40\ndropout");
    sample.write(&format!("{CLEAR}{GIVEN_SPLIT}{TASK}{VALUES}name = 'uv'\n{probes}{analyses}{EVERYTHING}"));
    for arguments in ["run study.toml --out out", "compare x.safetensors --out out/similarity"] {
        let mut words = emulator.iter().copied().chain([env!("CARGO_BIN_EXE_burnprobe")]).chain(arguments.split(' '));
        let mut command = Command::new(words.next().unwrap());
        command.args(words).args(["--backend", "cpu"]).current_dir(sample.path(""));
        sample.finish(command, 0);
    }
    let contents = FILES.map(|name| std::fs::read(sample.path("out").join(name)).unwrap());
    blake3::hash(&contents.concat()).to_hex()[..32].to_owned()
}

#[test]
fn this_processor_gives_the_stored_digest() {
    assert_eq!(digest(&[]), DIGEST);
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn so_do_one_with_avx2_and_one_with_no_wide_or_fused_instructions() {
    if Command::new("qemu-x86_64").arg("--version").output().is_err() && std::env::var_os("CI").is_none() {
        return eprintln!("SKIPPED: there is no qemu-x86_64");
    }
    for processor in ["Haswell", "Nehalem"] {
        assert_eq!(digest(&["qemu-x86_64", "-cpu", processor]), DIGEST, "{processor}");
    }
}
