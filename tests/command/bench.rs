//! `burnprobe bench`

use kernels::Device;

use crate::harness::*;

#[test]
fn every_backend_is_timed_on_linear_probes_and_networks_and_they_agree() {
    let output = Sample::new().call("bench --json --case linear,networks --rows 360 --width 10 --permutations 3", 0);
    let found: Vec<serde_json::Value> = serde_json::from_str(&output.stdout).unwrap();
    for device in Device::all_for_tests() {
        // A network's steps amplify rounding, where a convex fit has one optimum.
        for (case, probes, tolerance) in [("linear", 48.0, 2e-4), ("networks", 2.0, 2e-2)] {
            let own =
                found.iter().find(|each| each["backend"] == device.backend.name() && each["case"] == case).unwrap();
            let figure = |name: &str| own[name].as_f64().unwrap();
            assert_eq!((figure("probes"), &own["software"]), (probes, &device.is_software.into()));
            assert!(figure("disagreement") < tolerance && figure("peak_memory") > 0.0, "{own}");
            assert_eq!(figure("gflops") > 0.0, case == "linear");
            for phase in ["basis", "fitting", "scoring"] {
                assert_eq!(own["solver"]["device_seconds"][phase].as_f64() > Some(0.0), device.is_gpu(), "{phase}");
            }
            assert_eq!(own["solver"]["host_flops"] == own["solver"]["flops"], !device.is_gpu());
        }
    }
}

#[test]
fn a_study_of_ones_own_is_timed_in_a_table() {
    let sample = Sample::new();
    sample.write(TASK);
    let table = sample.call("bench study.toml --backend cpu,flex", 0).stdout;
    let lines: Vec<String> = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(lines[..2], ["ndarray flex", "probes 360 360"]);
    assert!(lines.iter().any(|line| line.contains("only networks can rank")));
}

#[test]
fn networks_show_no_rate_of_the_linear_solver() {
    let table = Sample::new().call("bench --backend cpu --case networks --rows 360 --width 10", 0).stdout;
    let rate = table.lines().find_map(|line| line.strip_prefix("solver GFLOP/s"));
    assert_eq!(rate.map(str::trim), Some("none"));
}
