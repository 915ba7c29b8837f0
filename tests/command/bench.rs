//! `burnprobe bench`

use kernels::Device;
use serde_json::Value;

use crate::harness::*;

fn measured(sample: &Sample, arguments: &str) -> Vec<Value> {
    serde_json::from_str(&sample.call(&format!("bench --json {arguments}"), 0).stdout).unwrap()
}

#[test]
fn every_pair_of_backend_and_kernels_is_timed_on_linear_probes_and_networks_and_they_agree() {
    let found = measured(&Sample::new(), "--case linear,networks --layers 1 --rows 360 --width 10 --permutations 3");
    let mut pairs = vec![("cpu", "fused"), ("ndarray", "burn"), ("flex", "burn")];
    if crate::test_devices::all().iter().any(Device::is_gpu) {
        pairs.extend([("wgpu", "fused"), ("wgpu", "burn")]);
    }
    for (backend, kernels) in pairs {
        // A network's steps amplify rounding, where a convex fit has one optimum.
        for (case, probes, tolerance) in [("linear", 24.0, 2e-4), ("networks", 1.0, 2e-2)] {
            let is_wanted =
                |row: &&Value| row["backend"] == backend && row["kernels"] == kernels && row["case"] == case;
            let row = found.iter().find(is_wanted).unwrap();
            let figure = |name: &str| row[name].as_f64().unwrap();
            assert_eq!(figure("probes"), probes);
            assert!(figure("disagreement") < tolerance && figure("peak_memory") > 0.0, "{row}");
            assert!(figure("product_gflops") > 0.0, "{row}");
            if kernels == "fused" {
                assert_eq!(figure("gflops") > 0.0, case == "linear");
                for phase in ["basis", "fitting", "scoring"] {
                    assert_eq!(
                        row["solver"]["device_seconds"][phase].as_f64() > Some(0.0),
                        backend == "wgpu",
                        "{phase}"
                    );
                }
                assert_eq!(row["solver"]["host_flops"] == row["solver"]["flops"], backend == "cpu");
            }
        }
    }
}

#[test]
fn the_objective_and_the_disagreement_are_those_of_runs_on_each_backend() {
    let sample = Sample::new();
    sample.write(&format!("{CLEAR}{TASK}{NO_CONTROLS}"));
    let found = measured(&sample, "study.toml --backend cpu,ndarray");
    let [fused, plain] = ["cpu", "ndarray"].map(|backend| {
        let fits = sample.call(&format!("run study.toml --out out --overwrite --backend {backend}"), 0).table("probes");
        fits.iter().map(|fit| number(fit, "objective")).collect::<Vec<_>>()
    });
    let worst = fused.iter().zip(&plain).map(|(a, b)| (a - b).abs() / a.max(*b)).fold(0.0, f64::max);
    assert!(worst > 0.0, "the same code ran under two names");
    assert_eq!(found.len(), 2);
    for (row, objectives) in found.iter().zip([fused, plain]) {
        let mean = objectives.iter().sum::<f64>() / objectives.len() as f64;
        assert!((row["objective"].as_f64().unwrap() - mean).abs() < 1e-12 && row["disagreement"] == worst, "{row}");
    }
}

#[test]
fn the_table_has_a_column_for_each_pair_that_was_asked_for() {
    let sample = Sample::new();
    sample.write(&format!("{CLEAR}{TASK}{NO_CONTROLS}"));
    let table = sample.call("bench study.toml --backend cpu,flex", 0).stdout;
    let lines: Vec<String> = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(lines[..3], ["cpu flex", "kernels fused burn", "probes 6 6"]);
    sample.call("bench study.toml --backend cpu,flex --kernels burn", 2).assert_says(&["cpu backend has no burn"]);
}

#[test]
fn networks_show_no_rate_of_the_linear_solver() {
    let table = Sample::new().call("bench --backend cpu --case networks --rows 360 --width 10", 0).stdout;
    let rate = table.lines().find_map(|line| line.strip_prefix("solver GFLOP/s"));
    assert_eq!(rate.map(str::trim), Some("none"));
}
