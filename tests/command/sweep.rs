//! Fitting, choosing and scoring.

use kernels::Device;

use crate::harness::*;

const FEW: &str = "[[probe]]\nl2 = [0.001, 1, 0.03]\n[controls]\ntasks = 2\npermutations = 1\n";

#[test]
fn saved_weights_reproduce_every_figure_on_every_backend() {
    let mut sample = Sample::new();
    let y = sample.columns["y"].clone();
    sample.set_column("is_first", |row| if row % 7 == 0 { String::new() } else { (y[row] == "c0").to_string() });
    sample.write(&format!("{GIVEN_SPLIT}{TASK}type = 'word'\n[[task]]\nlabel = 'is_first'\n{FEW}{EVERYTHING}"));
    for backend in crate::test_devices::all().iter().map(|device| device.backend.name()) {
        let output = sample.call(&format!("run study.toml --out out --overwrite --backend {backend}"), 0);
        assert_eq!(output.manifest()["backend"], backend);
        let probes = output.table("probes");
        assert_eq!(probes.len(), 3 * 3 * (4 + 2));
        for probe in &probes {
            let ((train_accuracy, train_loss), val) =
                (sample.rescore(&output, probe, "train"), sample.rescore(&output, probe, "val"));
            let (weight, scale) = (
                output.tensor(&format!("{}.weight", probe["id"])),
                output.tensor(&format!("{}.scale", probe["layer"])),
            );
            let square: f64 =
                weight.iter().zip(scale.iter().cycle()).map(|(weight, scale)| (weight * scale).powi(2)).sum();
            assert_eq!(probe["status"], "converged");
            assert_near(number(probe, "objective"), train_loss + number(probe, "l2") / 2.0 * square);
            assert_near(number(probe, "train_accuracy"), train_accuracy);
            assert_near(number(probe, "val_accuracy"), val.0);
            assert_near(number(probe, "val_loss"), val.1);
        }
        for row in &output.table("summary") {
            let (accuracy, loss) = sample.rescore(&output, row, "test");
            assert_near(number(row, "accuracy"), accuracy);
            assert_near(number(row, "cross_entropy"), loss);
            assert!(number(row, "accuracy_low") < accuracy && accuracy < number(row, "accuracy_high"));
        }
    }
}

#[test]
fn validation_chooses_the_penalty_and_the_layer() {
    for (select, column, sign) in [("loss", "val_loss", 1.0), ("accuracy", "val_accuracy", -1.0)] {
        let output = Sample::new().run(&format!("{GIVEN_SPLIT}{TASK}[evaluate]\nselect = '{select}'"));
        let (probes, summary) = (output.table("probes"), output.table("summary"));
        assert_eq!(cells(&summary, "layer"), ["layer_0", "layer_2", "layer_10"]);
        assert_eq!(cells(&summary, "selected"), ["false", "false", "true"]);
        for row in &summary {
            let rivals = probes.iter().filter(|probe| probe["layer"] == row["layer"] && probe["labels"] == "real");
            assert_eq!(
                sign * number(row, column),
                rivals.map(|probe| sign * number(probe, column)).fold(f64::MAX, f64::min)
            );
        }
        assert!(output.stdout.contains("layer_10 *"));
    }
}

#[test]
fn test_rows_change_no_fit_and_no_choice() {
    let (mut sample, study) = (Sample::new(), format!("{GIVEN_SPLIT}{TASK}type = 'word'\n{FEW}"));
    let files = |output: Output| [output.bytes("probes.csv"), output.bytes("weights.safetensors")];
    let before = files(sample.run(&study));
    for row in sample.rows_in("test") {
        sample.layers.values_mut().for_each(|values| values[row * WIDTH] *= 50.0);
    }
    assert!(before == files(sample.run(&study)));
}

#[test]
fn the_test_mode_decides_which_layers_show_test_figures() {
    let sample = Sample::new();
    let summary = |mode| sample.run(&format!("{GIVEN_SPLIT}{TASK}[evaluate]\ntest = '{mode}'")).table("summary");
    let (all, selected, none) = (summary("layers"), summary("selected"), summary("none"));
    assert_eq!(selected[2], all[2]);
    for row in selected[..2].iter().chain(&none) {
        for column in ["accuracy", "control_accuracy", "selectivity", "p_value", "majority_accuracy", "cross_entropy"] {
            assert_eq!(row[column], "");
        }
        assert!(row["note"].contains("scored") && number(row, "val_control_accuracy") > 0.0);
    }
}

#[test]
fn kernels_are_recorded_and_refused_where_a_backend_lacks_them() {
    let sample = Sample::new();
    sample.write(&format!("{CLEAR}{TASK}{NO_CONTROLS}[[probe]]\nl2 = 0.1"));
    let mut pairs = vec![("--backend cpu", "cpu", "fused"), ("--backend ndarray", "ndarray", "burn")];
    if crate::test_devices::all().iter().any(Device::is_gpu) {
        pairs.extend([("--backend wgpu", "wgpu", "fused"), ("--backend wgpu --kernels burn", "wgpu", "burn")]);
    }
    for (flags, backend, kernels) in pairs {
        let output = sample.call(&format!("run study.toml --out out --overwrite {flags}"), 0);
        assert_eq!([&output.manifest()["backend"], &output.manifest()["kernels"]], [backend, kernels]);
        assert!(output.page().contains(&format!("on {backend} with {kernels} kernels")));
    }
    for command in ["run study.toml", "compare x.safetensors", "predict out --activations x.safetensors"] {
        let refusal = sample.call(&format!("{command} --out other --backend flex --kernels fused"), 2);
        refusal.assert_says(&["flex backend has no fused kernels"]);
    }
}

#[test]
fn cpu_runs_repeat_byte_for_byte_on_any_thread_count() {
    let sample = Sample::new();
    sample.write(&format!("group = 'doc'\n{TASK}type = 'word'\n{EVERYTHING}"));
    for backend in ["cpu", "ndarray", "flex"] {
        let files = |threads| {
            let output = sample
                .call(&format!("run study.toml --out out --overwrite --backend {backend} --threads {threads}"), 0);
            ["probes.csv", "summary.csv", "weights.safetensors", "assignments.csv"].map(|name| output.bytes(name))
        };
        assert!(files(1) == files(3), "{backend}");
    }
}

#[test]
fn more_layers_and_controls_change_no_other_fit() {
    let sample = Sample::new();
    let small = sample.run(&format!("{GIVEN_SPLIT}layers = ['layer_2']\n{TASK}type = 'word'\n{FEW}")).table("probes");
    let large = format!(
        "{GIVEN_SPLIT}[[task]]\nlabel = 'word'\n{TASK}type = 'word'\n{}",
        FEW.replace("tasks = 2", "tasks = 4")
    );
    let large = sample.run(&large).table("probes");
    for probe in &small {
        let twin = large.iter().find(|twin| twin["id"] == probe["id"]).unwrap();
        assert_eq!(twin["objective"], probe["objective"]);
    }
}

#[test]
fn unconverged_probes_are_marked_and_warned_about() {
    let output = Sample::new().run(&format!("{GIVEN_SPLIT}{TASK}[[probe]]\nl2 = [0.0001]\nmax_iterations = 1"));
    let best = &output.table("summary")[2];
    assert!(best["status"] == "max_iterations" && best["note"].contains("did not converge"));
    assert!(output.stdout.contains("0.0001 !"));
    output.assert_says(&["warning:", "did not converge", "max_iterations"]);
    assert!(output.manifest()["warnings"][0].as_str().unwrap().contains("did not converge"));
}

#[test]
fn choosing_the_weakest_of_the_users_penalties_is_warned_about() {
    let output = Sample::new().run(&format!("{GIVEN_SPLIT}{TASK}[[probe]]\nl2 = [10, 1]"));
    output.assert_says(&["weakest penalty, 1,", "\"layer_10\""]);
}

#[test]
fn a_class_without_training_rows_leaves_losses_finite() {
    let mut sample = Sample::new();
    for row in [sample.rows_in("val")[0], sample.rows_in("test")[0]] {
        sample.columns.get_mut("y").unwrap()[row] = "a_stranger".into();
    }
    let output = sample.run(&format!("{GIVEN_SPLIT}{TASK}{EVERYTHING}"));
    output.assert_says(&["no training rows", "a_stranger"]);
    let best = &output.table("summary")[2];
    assert_near(number(best, "cross_entropy"), sample.rescore(&output, best, "test").1);
    assert!(number(best, "accuracy") > 0.8);
}

#[test]
fn balancing_makes_a_probe_without_signal_predict_evenly() {
    let mut sample = Sample::new();
    sample.set_column("y", |row| (row % 4 == 0).to_string());
    for (balance, chance) in [(false, 0.25), (true, 0.5)] {
        let output = sample.run(&format!("{GIVEN_SPLIT}{TASK}balance = {balance}\n[[probe]]\nl2 = [1000]"));
        assert!((sample.chances(&output, &output.table("summary")[0], 0)[1] - chance).abs() < 0.01);
    }
}

#[test]
fn flags_give_the_bytes_of_the_same_study_file() {
    let sample = Sample::new().with_values();
    let expected =
        sample.run(&format!("{GIVEN_SPLIT}{CLEAR}[[task]]\nlabel = 'u'\ntarget = 'values'")).bytes("summary.csv");
    let run = "run --activations x.safetensors --labels y.csv --label u --group doc --backend cpu --out flags";
    sample.call(&format!("{run} --target values --split split --layers layer_10"), 0);
    assert!(std::fs::read(sample.path("flags/summary.csv")).unwrap() == expected);
}

#[test]
fn flags_alone_run_a_study_and_fall_back_to_the_cpu() {
    let sample = Sample::new();
    sample.write("");
    let without_gpu = |arguments: &str, code| {
        let mut command = sample.command(arguments);
        command.env("VK_DRIVER_FILES", "/nonexistent").env("VK_ICD_FILENAMES", "/nonexistent");
        sample.finish(command, code)
    };
    let run = "run --activations x.safetensors --labels y.csv --label y --group doc --type word";
    assert!(sample.call(run, 0).stdout.contains("against control tasks"));
    assert!(sample.path("results/x/report.html").exists());
    // Only Vulkan's drivers can be hidden this way.
    if cfg!(target_os = "linux") {
        without_gpu(&format!("{run} --out out"), 0).assert_says(&["on cpu", "no GPU was found"]);
        without_gpu(&format!("{run} --backend wgpu"), 2).assert_says(&["no Vulkan"]);
        assert!(without_gpu("devices", 0).stdout.contains("auto picks cpu"));
    }
}
