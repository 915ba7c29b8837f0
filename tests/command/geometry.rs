//! Directions, erasure and `compare`.

use std::collections::BTreeMap;

use burnprobe::{Erasure, Finder, Labels, LatentSpace};

use crate::harness::*;

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn cosine(a: &[f64], b: &[f64]) -> f64 {
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
}

/// Each class's mean over the training rows of a row-major `layer`.
fn class_means(sample: &Sample, layer: &[f64]) -> Vec<Vec<f64>> {
    let mut members = BTreeMap::<&str, Vec<usize>>::new();
    sample.rows_in("train").into_iter().for_each(|row| members.entry(&sample.columns["y"][row]).or_default().push(row));
    let mean = |rows: &Vec<usize>, at| rows.iter().map(|row| layer[row * WIDTH + at]).sum::<f64>() / rows.len() as f64;
    members.values().map(|rows| (0..WIDTH).map(|at| mean(rows, at)).collect()).collect()
}

fn value(output: &Output, table: &str, keys: &[(&str, &str)]) -> f64 {
    let rows = output.rows(table, keys);
    rows.iter().map(|row| number(row, "value")).sum::<f64>() / rows.len() as f64
}

#[test]
fn each_direction_meets_its_definition_in_raw_space() {
    let mut sample = Sample::new();
    let y = sample.columns["y"].clone();
    sample.set_column("y", |row| (y[row] == "c1").to_string());
    let output = sample.run(&format!("{GIVEN_SPLIT}{TASK}{NO_CONTROLS}[directions]"));
    let (found, x, scale) = (output.tensors("directions"), &sample.layers["layer_10"], output.tensor("layer_10.scale"));
    let of = |method: &str| &found[&format!("y/layer_10/{method}")];
    let means = class_means(&sample, x);
    let difference: Vec<f64> = (0..WIDTH).map(|at| means[1][at] - means[0][at]).collect();

    // The training rows' covariance about `centre`, times `vector`.
    let spread = |vector: &[f64], centre: &dyn Fn(usize) -> Vec<f64>| {
        let offsets = sample
            .rows_in("train")
            .into_iter()
            .map(|row| x[row * WIDTH..].iter().zip(centre(row)).map(|(x, mean)| x - mean).collect::<Vec<_>>());
        offsets.fold(vec![0.0; WIDTH], |sums, offset| {
            (0..WIDTH).map(|at| sums[at] + offset[at] * dot(&offset, vector) / 360.0).collect()
        })
    };
    let within = |vector: &[f64]| spread(vector, &|row| means[usize::from(y[row] == "c1")].clone());
    let sphere = (0..WIDTH)
        .map(|at| within(&Vec::from_iter((0..WIDTH).map(|own| f64::from(own == at))))[at] / scale[at].powi(2))
        .sum::<f64>()
        / WIDTH as f64;
    let shrunk: Vec<f64> =
        (0..WIDTH).map(|at| 0.9 * within(of("lda"))[at] + 0.1 * sphere * scale[at].powi(2) * of("lda")[at]).collect();
    for (a, b) in [
        (of("probe"), output.tensor(&format!("{}.weight", output.table("summary")[2]["id"]))),
        (of("mean-difference"), difference.clone()),
        (of("pls"), (0..WIDTH).map(|at| difference[at] / scale[at].powi(2)).collect()),
        (of("pca"), spread(of("pca"), &|_| output.tensor("layer_10.mean"))),
        (&shrunk, difference.clone()),
    ] {
        assert_near(cosine(a, &b), 1.0);
    }
    assert!(found.len() == 15 && found.values().all(|direction| (dot(direction, direction) - 1.0).abs() < 1e-6));
    let angle = &output.rows("angles", &[("layer", "layer_2"), ("method", "lda"), ("other_layer", "layer_10")])[0];
    assert_near(number(angle, "degrees").to_radians().cos(), dot(&found["y/layer_2/lda"], of("lda")).abs());
}

#[test]
fn a_real_direction_is_stable_and_one_that_flips_with_a_column_is_exposed() {
    let mut sample = Sample::new();
    sample.set_column("side", |row| (row / 300).to_string());
    let flipped = sample.layers["layer_10"]
        .iter()
        .enumerate()
        .map(|(at, x)| if at < 300 * WIDTH { *x } else { 6.5 * 2f64.powi((at % WIDTH) as i32 - 4) - x });
    sample.layers.insert("layer_2".into(), flipped.collect());
    let output = sample.run(&format!(
        "{GIVEN_SPLIT}{TASK}{NO_CONTROLS}[[probe]]\n[[probe]]\nkind = 'mlp'\nseeds = 2\n[directions]\nby = 'side'\nconfounds = 'y'\n[[transfer]]\nname = 'same'"
    ));
    let of = |layer, variation, measure, more: &[(&str, &str)]| {
        value(
            &output,
            "stability",
            &[&[("layer", layer), ("variation", variation), ("measure", measure)], more].concat(),
        )
    };
    assert!(of("layer_10", "resample", "angle", &[]) < 35.0 && of("layer_0", "resample", "angle", &[]) > 35.0);
    for variation in ["resample", "penalty", "seed:mlp"] {
        assert!(of("layer_10", variation, "agreement", &[("dataset", "same")]) > 0.9, "{variation}");
    }
    let across = |layer, against| of(layer, "by:side", "accuracy", &[("variant", "0"), ("against", against)]);
    assert!(across("layer_2", "0") > 0.8 && across("layer_2", "1") < 0.2 && across("layer_10", "1") > 0.8);

    // With the classes themselves regressed out, rows of one class are no closer than any others.
    let gap = |space| {
        ["between_class_distance", "within_class_distance"]
            .map(|measure| of("layer_10", "view", measure, &[("variant", space)]))
    };
    assert!(
        gap("full")[0] > 1.1 * gap("full")[1]
            && (gap("without-confounds")[0] / gap("without-confounds")[1] - 1.0).abs() < 0.03
    );
    assert!(of("layer_10", "view", "neighbourhood_preservation", &[]) > 0.3);
    assert!(output.page().contains("fitted on one side"));
}

#[test]
fn a_direction_that_leans_on_a_faint_axis_says_so() {
    let mut sample = Sample::new();
    let y = sample.columns["y"].clone();
    sample.set_column("y", |row| (y[row] == "c1").to_string());
    sample
        .layers
        .get_mut("layer_0")
        .unwrap()
        .chunks_mut(WIDTH)
        .zip(&y)
        .for_each(|(row, y)| row[5] = row[4] + 0.02 * f64::from(y == "c1"));
    let output = sample.run(&format!("{GIVEN_SPLIT}{TASK}{NO_CONTROLS}[directions]"));
    let share =
        |layer| value(&output, "stability", &[("layer", layer), ("variant", "probe"), ("measure", "null_share")]);
    assert!(share("layer_0") > 0.9 && share("layer_10") < 1e-6);
}

#[test]
fn erasers_remove_the_property_beside_controls_that_do_not_and_can_be_applied() {
    let mut sample = Sample::new();
    sample.set_column("side", |row| (row % 2).to_string());
    let x = sample.layers.get_mut("layer_10").unwrap();
    x.iter_mut().enumerate().for_each(|(at, x)| {
        *x = *x / 2f64.powi((at % WIDTH) as i32 - 4) + f64::from(at % WIDTH < 3) * (at / WIDTH % 2 * 3) as f64
    });
    let output = sample
        .run(&format!("{GIVEN_SPLIT}{CLEAR}{TASK}{NO_CONTROLS}[erasure]\nkeep = 'side'\nconfounds = ['side', 'doc']"));
    let of = |method, matched, measure| {
        value(&output, "erasure", &[("method", method), ("matched_to", matched), ("measure", measure)])
    };
    assert!(
        of("none", "", "linear_accuracy") > 0.85
            && of("none", "", "mlp_accuracy") > 0.85
            && of("none", "", "distortion") == 0.0
    );
    assert!(
        (of("none", "", "mahalanobis") - 1.0).abs() < 0.05
            && (of("leace", "", "mahalanobis") - 0.8f64.sqrt()).abs() < 0.05
    );
    assert!(
        of("leace", "", "linear_accuracy") < 0.48
            && of("inlp", "", "linear_accuracy") < 0.48
            && of("leace", "", "keep:side") > 0.97
    );
    assert!(of("random", "leace", "linear_accuracy") > 0.7 && of("random-edit", "leace", "linear_accuracy") > 0.65);
    assert_near(of("random-edit", "probe", "distortion"), of("probe", "", "distortion"));
    assert!(of("confounds", "", "linear_accuracy") > 0.8 && of("confounds", "", "keep:side") < 0.65);

    sample.call("erase out --activations x.safetensors --out e.safetensors", 2).assert_says(&["--method", "\"inlp\""]);
    sample
        .call("erase out --activations x.safetensors --out x.safetensors --method leace", 2)
        .assert_says(&["is an input"]);
    sample.call("erase out --activations x.safetensors --out out/erased.safetensors --method leace", 0);
    let (erased, saved) = (&output.tensors("erased")["layer_10"], output.tensors("erasers"));
    let means = class_means(&sample, erased);
    (0..WIDTH).for_each(|at| means.iter().for_each(|mean| assert_near(mean[at], saved["y/layer_10/leace.mean"][at])));
    assert_eq!(saved["y/layer_10/leace.read"].len(), 2 * WIDTH);
    assert!(cosine(erased, &sample.layers["layer_10"]) < 0.999);
}

#[test]
fn leace_erases_a_rare_class_in_any_unit_and_with_copied_features() {
    let mut sample = Sample::new();
    sample.set_column("y", |row| ["a", "b", "rare"][if row == 0 { 2 } else { row % 2 }].into());
    sample.layers.get_mut("layer_10").unwrap().chunks_mut(WIDTH).for_each(|row| {
        row[9] = row[0];
        row.iter_mut().for_each(|x| *x /= 2f64.powi(20));
    });
    let output =
        sample.run(&format!("{GIVEN_SPLIT}{CLEAR}{TASK}{NO_CONTROLS}[erasure]\nmethods = 'leace'\nrepeats = 1"));
    sample.call("erase out --activations x.safetensors --out out/erased.safetensors", 0);
    let (means, scale) = (class_means(&sample, &output.tensors("erased")["layer_10"]), output.tensor("layer_10.scale"));
    (0..WIDTH).for_each(|at| assert_near(means[2][at] / scale[at], means[0][at] / scale[at]));
}

#[test]
fn inlp_goes_on_while_a_rare_class_can_still_be_ranked() {
    let mut sample = Sample::new();
    sample.set_column("y", |row| (row % 9 == 0).to_string());
    // Two noisy copies of the label in very different units, so that one projection leaves one of them.
    let layer = sample.layers.get_mut("layer_0").unwrap();
    for row in layer.chunks_mut(WIDTH).step_by(9) {
        [0, 9].into_iter().for_each(|at| row[at] += 1.2 * 2f64.powi(at as i32 - 4));
    }
    let output = sample.run(&format!("{GIVEN_SPLIT}layers = ['layer_0']\n{TASK}{NO_CONTROLS}[erasure]\nrepeats = 1"));
    let area = |method| value(&output, "erasure", &[("method", method), ("measure", "linear_auroc")]);
    assert!(area("none") > 0.75, "{}", area("none"));
    assert!(output.tensors("erasers")["y/layer_0/inlp.read"].len() > WIDTH);
}

#[test]
fn a_huge_feature_hides_no_other_from_leace_or_cca_and_equal_distances_tie() {
    let mut sample = Sample::new();
    let mut huge = sample.layers["layer_10"].clone();
    huge.iter_mut().step_by(WIDTH).for_each(|x| *x *= 2f64.powi(26));
    sample.layers.insert("layer_2".into(), huge);
    let output = sample.run(&format!(
        "{GIVEN_SPLIT}standardize = false\nlayers = ['layer_2']\n{TASK}{NO_CONTROLS}[erasure]\nmethods = 'leace'\nrepeats = 1"
    ));
    sample.call("erase out --activations x.safetensors --out out/erased.safetensors", 0);
    let means = class_means(&sample, &output.tensors("erased")["layer_2"]);
    (1..WIDTH).for_each(|at| assert_near(means[0][at], means[2][at]));

    // Corners of a simplex, and the same corners in another order of features: two distances in all.
    for (name, turn) in [("layer_3", 0), ("layer_4", 3)] {
        let corner = |at: usize| 0.3 * f64::from((at / WIDTH % 7 + turn) % WIDTH == at % WIDTH);
        sample.layers.insert(name.into(), (0..ROWS * WIDTH).map(corner).collect());
    }
    sample.write("");
    let output = sample.call("compare x.safetensors --out out --backend cpu", 0);
    let of = |a, b, metric| value(&output, "similarity", &[("layer_a", a), ("layer_b", b), ("metric", metric)]);
    assert_near(of("layer_0", "layer_2", "cca"), of("layer_0", "layer_10", "cca"));
    assert_near(of("layer_3", "layer_4", "rsa"), 1.0);
}

#[test]
fn figures_without_evidence_are_empty_and_names_that_collide_are_refused() {
    let mut sample = Sample::new();
    let split = sample.columns["split"].clone();
    sample.set_column("late", |row| if split[row] == "train" { String::new() } else { (row % 2).to_string() });
    let output = sample.run(&format!(
        "{GIVEN_SPLIT}{CLEAR}{TASK}{NO_CONTROLS}[[probe]]\nkind = 'mlp'\nseeds = 2\n[directions]\nby = 'late'\n[erasure]\nkeep = 'late'\nrepeats = 1"
    ));
    for (table, keys, phrase) in [
        ("stability", [("variation", "by:late"), ("measure", "angle")], "no training row"),
        ("stability", [("variation", "seed:mlp"), ("measure", "angle")], "whole layer"),
        ("erasure", [("method", "none"), ("measure", "keep:late")], "has a value"),
    ] {
        let row = &output.rows(table, &keys)[0];
        assert!(row["value"].is_empty() && row["note"].contains(phrase), "{row:?}");
    }

    let layer = sample.layers["layer_10"].clone();
    sample.layers.insert("b/layer_10".into(), layer);
    sample.write("[[task]]\nlabel = 'y'\nname = 'a'\n[[task]]\nlabel = 'y'\nname = 'a/b'\n[directions]");
    sample.call("run study.toml --out other", 2).assert_says(&["a/b/layer_10"]);
}

#[test]
fn one_training_group_keeps_its_eraser_and_an_absent_class_turns_no_direction() {
    let mut sample = Sample::new();
    let (split, y) = (sample.columns["split"].clone(), sample.columns["y"].clone());
    sample.set_column("doc", |row| split[row].clone());
    sample.set_column("y", |row| if y[row] == "c2" && split[row] == "train" { String::new() } else { y[row].clone() });
    for sign in [1.0, -1.0] {
        sample.layers.get_mut("layer_10").unwrap().iter_mut().for_each(|x| *x *= sign);
        drop(std::fs::remove_dir_all(sample.path("out")));
        let output = sample.run(&format!(
            "{GIVEN_SPLIT}{CLEAR}{TASK}{NO_CONTROLS}[[probe]]\nl2 = 0.0\n[directions]\n[erasure]\nmethods = 'leace'"
        ));
        // The first of these is of the rows without a label.
        let means = class_means(&sample, &sample.layers["layer_10"]);
        let difference: Vec<f64> = (0..WIDTH).map(|at| means[2][at] - means[1][at]).collect();
        assert_near(cosine(&output.tensors("directions")["y/layer_10/mean-difference"], &difference), 1.0);
        assert!(output.rows("stability", &[("variation", "resample")])[0]["note"].contains("one training group"));
        let penalties = output.rows("stability", &[("variation", "penalty"), ("measure", "angle")]);
        assert!(penalties.windows(2).all(|pair| pair[0]["variant"] != pair[1]["variant"]) && penalties.len() == 4);
        assert!(output.rows("erasure", &[("method", "leace")])[0]["note"].contains("on half"));
        assert_eq!(output.tensors("erasers")["y/layer_10/leace.read"].len(), WIDTH);
    }

    std::fs::remove_dir_all(sample.path("out")).unwrap();
    sample.layers.get_mut("layer_10").unwrap().fill(1.0);
    sample.run(&format!("{GIVEN_SPLIT}{CLEAR}{TASK}{NO_CONTROLS}[erasure]"));
    sample.call("erase out --activations x.safetensors --out e.safetensors", 2).assert_says(&["has no erasers"]);
}

#[test]
fn constant_layers_and_values_give_reasons_and_shards_give_the_same_bytes() {
    let mut sample = Sample::new().with_values();
    sample.layers.get_mut("layer_0").unwrap().fill(2.0);
    let output = sample.run(&format!("{GIVEN_SPLIT}{TASK}{VALUES}{NO_CONTROLS}[directions]\n[erasure]\nrepeats = 1"));
    for table in ["stability", "erasure"] {
        assert!(output.table(table).iter().all(|row| !row["value"].is_empty() || !row["note"].is_empty()));
        assert!(output.rows(table, &[("layer", "layer_0")])[0]["note"].contains("constant"));
    }
    assert!(output.tensors("directions").keys().all(|name| !name.contains("layer_0")));
    assert_eq!(output.tensors("directions")["u+v/layer_10/pls"].len(), 2 * WIDTH);
    assert_eq!(
        output.rows("stability", &[("task", "u+v"), ("layer", "layer_10"), ("variant", "lda")])[0]["note"],
        "LDA needs classes"
    );
    assert!(
        value(
            &output,
            "erasure",
            &[("task", "u+v"), ("layer", "layer_10"), ("method", "leace"), ("measure", "linear_r2")]
        ) < 0.1
    );

    (0..2).for_each(|shard| {
        drop(sample.call(&format!("run study.toml --backend cpu --threads 3 --out s{shard} --shard {shard}/2"), 0))
    });
    sample.call("merge s0 s1 --out merged", 0);
    for name in output.manifest()["files"].as_array().unwrap().iter().filter_map(|name| name.as_str()) {
        assert!(output.bytes(name) == std::fs::read(sample.path("merged").join(name)).unwrap(), "{name}");
    }
}

#[test]
fn compare_takes_one_model_or_two_by_stimuli_and_joins_a_report() {
    let mut sample = Sample::new();
    sample.run(&format!("{TASK}{NO_CONTROLS}"));
    let output = sample.call("compare x.safetensors --out out --backend cpu --labels y.csv --by split", 0);
    assert_eq!(output.table("similarity").len(), 4 * 6 * 5);
    assert_near(
        value(&output, "similarity", &[("layer_a", "layer_2"), ("layer_b", "layer_2"), ("metric", "cka")]),
        1.0,
    );
    assert!(
        ["Test accuracy by depth", "Unbiased CKA", "on split=val"].iter().all(|phrase| output.page().contains(phrase))
    );

    let two = "compare x.safetensors x.safetensors --out out --backend cpu --metrics rsa,cka";
    sample.call(two, 2).assert_says(&["--overwrite"]);
    assert_eq!(sample.call(&format!("{two} --overwrite"), 0).table("similarity").len(), 9 * 2);

    std::fs::rename(sample.path("x.safetensors"), sample.path("long.safetensors")).unwrap();
    sample.layers.values_mut().for_each(|values| values.truncate(50));
    sample.write("");
    sample
        .call("compare long.safetensors x.safetensors --out new", 2)
        .assert_says(&["x.safetensors: has 5 rows", "600"]);
    sample.call("compare x.safetensors --out new --backend cpu", 0);
    sample.call("report new", 0);
    assert!(
        std::fs::read_to_string(sample.path("new/report.html"))
            .unwrap()
            .contains("Note on cca: it needs more than 20 rows")
    );
}

#[test]
fn a_latent_space_runs_finders_and_erasers_and_refuses_what_does_not_fit() {
    let sample = Sample::new();
    sample.write("");
    let space =
        LatentSpace::open(sample.path("x.safetensors")).unwrap().with_layer("flat", 2, [1f32; 2 * ROWS]).unwrap();
    let labels = Labels::new(&sample.columns["y"]).groups(&sample.columns["doc"]).types(&sample.columns["word"]);
    let probe = space.linear_probe("layer_10", &labels).unwrap();
    assert!(probe.accuracy > 0.85 && probe.selectivity > 0.4);
    let (concept, residual) = probe.decompose(&sample.layers["layer_10"][..WIDTH]).unwrap();
    assert!(
        probe.direction.iter().all(|weights| cosine(weights, &residual).abs() < 1e-5) && dot(&concept, &concept) > 0.0
    );
    assert_eq!(probe.decompose(&[0.0]), None);

    assert!(space.fit(&Finder::Probe, "layer_10", &labels).unwrap().metrics["accuracy"] > 0.85);
    let erased = space.fit(&Erasure::Leace, "layer_10", &labels).unwrap();
    assert!(erased.directions.len() == 2 && erased.metrics["linear_accuracy"] < 0.5);
    for (layer, labels, phrase) in [
        ("flat", &labels, "undefined: the layer is constant"),
        ("layer_1", &labels, "did you mean"),
        ("flat", &Labels::new([0, 1]), "600 rows"),
    ] {
        assert!(space.fit(&Erasure::Leace, layer, labels).unwrap_err().to_string().contains(phrase), "{phrase}");
    }
}
