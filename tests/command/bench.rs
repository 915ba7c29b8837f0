//! `burnprobe bench`

use kernels::Device;

use crate::harness::*;

#[test]
fn every_backend_is_timed_on_the_same_sweep_and_they_agree() {
    let output = Sample::new().call("bench --json --rows 360 --width 10 --permutations 3", 0);
    let found: Vec<serde_json::Value> = serde_json::from_str(&output.stdout).unwrap();
    for device in Device::all_for_tests() {
        let own = found.iter().find(|each| each["backend"] == device.backend.name()).unwrap();
        let figure = |name: &str| own[name].as_f64().unwrap();
        assert_eq!((figure("probes"), &own["software"]), (48.0, &device.is_software.into()));
        assert_near(figure("probes_per_second") * figure("seconds"), 48.0);
        assert!(figure("disagreement") < 2e-4 && figure("gflops") > 0.0 && figure("peak_memory") > 0.0, "{own}");
        assert_eq!(
            own["solver"]["launches"],
            12 * u64::from(device.is_gpu()) * own["solver"]["iterations"].as_u64().unwrap()
        );
    }
}

#[test]
fn a_study_of_ones_own_is_timed_in_a_table() {
    let sample = Sample::new();
    sample.write(TASK);
    let table = sample.call("bench study.toml --backend cpu,flex", 0).stdout;
    let lines: Vec<String> = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(lines[..2], ["ndarray flex", "probes 360 360"]);
    assert!(lines.contains(&"largest disagreement 0.0e0 0.0e0".into()));
}
