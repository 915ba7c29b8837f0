//! Metrics, baselines, folds, and many tasks.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::harness::*;

#[test]
fn metrics_agree_with_the_summary_and_with_the_saved_predictions() {
    let sample = Sample::new();
    let output = sample.run(&format!("{GIVEN_SPLIT}{TASK}type = 'word'\n[output]\npredictions = true"));
    let (row, layer) = (&output.table("summary")[1], ("layer", "layer_2"));
    for figure in output.rows("metrics", &[layer, ("labels", "real"), ("prevalence", "natural")]) {
        for (own, end) in [("value", ""), ("low", "_low"), ("high", "_high")] {
            assert_eq!(figure[own], row[&format!("{}{end}", figure["metric"])]);
        }
    }
    let balanced =
        &output.rows("metrics", &[layer, ("labels", "real"), ("prevalence", "balanced"), ("metric", "accuracy")])[0];
    assert_near(number(balanced, "value"), number(row, "balanced_accuracy"));
    let controls =
        output.rows("metrics", &[layer, ("labels", "control"), ("prevalence", "natural"), ("metric", "accuracy")]);
    assert_near(
        controls.iter().map(|control| number(control, "value")).sum::<f64>() / 5.0,
        number(row, "control_accuracy"),
    );

    let predictions = output.rows("predictions", &[layer]);
    assert_eq!(predictions.iter().map(|each| number(each, "row") as usize).collect::<Vec<_>>(), sample.rows_in("test"));
    assert_near(number(&predictions[7], "score_2"), sample.chances(&output, row, sample.rows_in("test")[7])[2]);
    assert_near(
        predictions.iter().filter(|each| each["label"] == each["predicted"]).count() as f64 / 120.0,
        number(row, "accuracy"),
    );
    assert_eq!(output.rows("reliability", &[layer]).iter().map(|bin| number(bin, "n")).sum::<f64>(), 120.0);
}

#[test]
fn any_metric_can_select() {
    // With the test rows as copies of the validation rows, each setting's test figure is the one that validation saw.
    let mut sample = Sample::new();
    for (from, to) in sample.rows_in("val").into_iter().zip(sample.rows_in("test")) {
        sample.layers.values_mut().for_each(|values| values.copy_within(from * WIDTH..(from + 1) * WIDTH, to * WIDTH));
        sample.columns.get_mut("y").unwrap()[to] = sample.columns["y"][from].clone();
    }
    let run = |l2: &str, select: &str| {
        sample
            .run(&format!("{GIVEN_SPLIT}{TASK}[[probe]]\nl2 = {l2}\ntolerance = 1e-7\n{NO_CONTROLS}[evaluate]\nselect = '{select}'"))
            .table("summary")
            .remove(1)
    };
    let each = ["30", "0.3", "0.001"].map(|l2| run(l2, "loss"));
    for (metric, sign) in [("auroc", 1.0), ("auprc", 1.0), ("balanced_accuracy", 1.0), ("brier", -1.0), ("ece", -1.0)] {
        let best = each.iter().map(|row| sign * number(row, metric)).fold(f64::MIN, f64::max);
        assert!((sign * number(&run("[30, 0.3, 0.001]", metric), metric) - best).abs() < 1e-3, "{metric}");
    }
}

#[test]
fn a_class_absent_from_test_leaves_class_averages_empty_with_a_note() {
    let mut sample = Sample::new();
    let (y, split) = (sample.columns["y"].clone(), sample.columns["split"].clone());
    sample.set_column("y", |row| if split[row] == "test" && y[row] == "c2" { String::new() } else { y[row].clone() });
    let output = sample.run(&format!("{GIVEN_SPLIT}{TASK}"));
    let row = &output.table("summary")[2];
    assert!(
        row["auroc"].is_empty()
            && row["balanced_accuracy"].is_empty()
            && row["note"].contains("a class has no test rows")
    );
    assert!(number(row, "accuracy") > 0.8);
    assert!(output.rows("metrics", &[("metric", "auroc")]).iter().all(|row| row["value"].is_empty()));
}

#[test]
fn baselines_expose_a_shortcut_and_are_never_selected() {
    let mut sample = Sample::new();
    let y = sample.columns["y"].clone();
    sample.set_column("length", |row| format!("{}.{}", &y[row][1..], row % 5));
    sample.set_column("text", |row| format!("The {}, number {}!", y[row].to_uppercase(), row % 50));
    let baselines = [
        ("length", "numbers = ['length']"),
        ("word", "categories = ['word']"),
        ("bag", "words = 'text'"),
        ("random", "random_subspace = [1, 10]"),
        ("other", "activations = 'x.safetensors'\nlayers = ['layer_0']"),
    ];
    let baselines: String =
        baselines.iter().map(|(name, keys)| format!("[[baseline]]\nname = '{name}'\n{keys}\n")).collect();
    let output = sample.run(&format!("{GIVEN_SPLIT}{TASK}{baselines}"));
    let accuracy = |layer: &str| number(&output.rows("summary", &[("layer", layer)])[0], "accuracy");
    assert_eq!(cells(&output.rows("summary", &[("selected", "true")]), "layer"), ["layer_10"]);
    assert!(accuracy("baseline:length") == 1.0 && accuracy("baseline:bag") == 1.0 && accuracy("baseline:word") < 0.45);
    assert_eq!(accuracy("baseline:other"), accuracy("layer_0"));
    assert!(accuracy("baseline:random/layer_10/1") + 0.1 < accuracy("baseline:random/layer_10/10"));
    output.assert_says(&["not clearly better than \"baseline:length\", \"baseline:bag\""]);

    let comparisons = output.rows("comparisons", &[("layer", "layer_2"), ("metric", "accuracy")]);
    let against = "layer_0 layer_10 baseline:length baseline:word baseline:bag baseline:random/layer_2/1 baseline:random/layer_2/10 baseline:other";
    assert_eq!(cells(&comparisons, "against").join(" "), against);
    for row in &comparisons {
        assert_near(number(row, "difference"), accuracy("layer_2") - accuracy(&row["against"]));
        assert!((number(row, "low")..number(row, "high")).contains(&number(row, "difference")));
    }
}

#[test]
fn every_kind_reads_a_bag_of_words() {
    let mut sample = Sample::new();
    let y = sample.columns["y"].clone();
    sample.set_column("text", |row| format!("{} w{}", y[row], row % 7));
    sample.set_column("u", |row| y[row][1..].into());
    sample.set_column("v", |row| (3 * y[row][1..].parse::<usize>().unwrap()).to_string());
    let output = sample.run(&format!(
        "{GIVEN_SPLIT}layers = ['layer_0']\n{TASK}{VALUES}{KINDS}{NO_CONTROLS}[[baseline]]\nname = 'b'\nwords = 'text'"
    ));
    for row in &output.rows("summary", &[("layer", "baseline:b")]) {
        assert!(number(row, if row["task"] == "y" { "accuracy" } else { "r2" }) > 0.9, "{row:?}");
    }
}

#[test]
fn folds_choose_for_themselves_and_pool_every_row_once() {
    let sample = Sample::new();
    let output = sample.run(&format!("group = 'doc'\nsplit = {{ folds = 3 }}\n{TASK}type = 'word'\n{EVERYTHING}"));
    let (assigned, mut hits) = (output.table("assignments"), 0.0);
    for (fold, column) in ["split", "split/1", "split/2"].into_iter().enumerate() {
        let own = output.rows("probes", &[("layer", "layer_2"), ("labels", "real"), ("fold", &fold.to_string())]);
        let chosen = own.iter().min_by(|a, b| number(a, "val_loss").total_cmp(&number(b, "val_loss"))).unwrap();
        for row in (0..ROWS).filter(|&row| assigned[row][column] == "test") {
            let chances = sample.chances(&output, chosen, row);
            hits += f64::from(
                chances.iter().all(|&chance| chance <= chances[assigned[row]["y"][1..].parse::<usize>().unwrap()]),
            );
        }
    }
    let summary = output.table("summary");
    assert_eq!([&summary[1]["n_test"], &summary[1]["n_test_groups"], &summary[2]["selected"]], ["600", "150", "true"]);
    assert_near(number(&summary[1], "accuracy"), hits / 600.0);
    assert_near(
        number(&summary[1], "selectivity"),
        number(&summary[1], "accuracy") - number(&summary[1], "control_accuracy"),
    );
    assert_ne!(output.tensor("layer_2.mean"), output.tensor("layer_2.mean/1"));
}

/// 50 layers of noise, and many tasks of labels that follow their groups but no layer.
fn noise(tasks: usize) -> Sample {
    let (mut sample, mut random) = (Sample::new(), ChaCha8Rng::seed_from_u64(5));
    let mut layer =
        |depth| (format!("noise_{depth}"), (0..ROWS * WIDTH).map(|_| random.random_range(-1.0..1.0)).collect());
    sample.layers = (0..50).map(&mut layer).collect();
    for task in 0..tasks {
        let labels: Vec<bool> = (0..ROWS / 4).map(|_| random.random()).collect();
        sample.set_column(&format!("task_{task}"), |row| {
            if random.random_bool(0.2) { String::new() } else { labels[row / 4].to_string() }
        });
    }
    sample
}

#[test]
fn on_noise_the_selected_layer_is_at_chance_and_adjusted_p_values_keep_their_level() {
    let light = "[[probe]]\nl2 = [1, 0.01]\n[controls]\npermutations = 19\n[evaluate]\nbootstrap = 0\n\
        [output]\nweights = 'none'\nreport = false";
    let summary = noise(120).run(&format!("{GIVEN_SPLIT}[[task]]\nlabel = 'task_*'\n{light}")).table("summary");
    let selected: Vec<&Row> = summary.iter().filter(|row| row["selected"] == "true").collect();
    let mean = |figure: &dyn Fn(&Row) -> f64| selected.iter().map(|row| figure(row)).sum::<f64>() / 120.0;
    // One task's accuracy has a deviation of about 0.07, so their mean's is 0.006.
    assert!(
        (mean(&|row| number(row, "accuracy")) - 0.5).abs() < 0.02 && mean(&|row| number(row, "val_accuracy")) > 0.55
    );
    assert!(mean(&|row| f64::from(number(row, "p_adjusted") <= 0.05)) <= 0.05);

    // Over all layers a p-value is uniform on its 20 steps. The selected layer's errs high, as its lucky validation
    // rows favour the weak penalty, which test rows then punish.
    let p_values = || summary.iter().map(|row| number(row, "p_value"));
    assert!((p_values().sum::<f64>() / 6000.0 - 0.525).abs() < 0.03);
    assert!((0.035..0.065).contains(&(p_values().filter(|&p| p <= 0.05).count() as f64 / 6000.0)));
    // 6 tasks are expected to have a layer that passes, with a deviation of 2.4. Unadjusted, most have one.
    let passing = |column| summary.chunks(50).filter(|task| task.iter().any(|row| number(row, column) <= 0.05)).count();
    assert!(passing("p_adjusted") <= 11 && passing("p_value") > 60);
}

#[test]
fn folds_that_choose_different_layers_are_scored_on_their_own_choices() {
    let output = noise(32).run(&format!("group = 'doc'\nsplit = {{ folds = 4 }}\n[[task]]\nlabel = 'task_*'\n[[probe]]\nl2 = 0.01\n{NO_CONTROLS}[evaluate]\nbootstrap = 0"));
    let selected = output.rows("summary", &[("selected", "true")]);
    assert_eq!(cells(&selected, "layer"), ["per-fold"; 32]);
    assert!((selected.iter().map(|row| number(row, "auroc")).sum::<f64>() / 32.0 - 0.5).abs() < 0.03);
    assert!(output.page().contains("different layers") && output.stderr.lines().count() < 6);
}

#[test]
fn each_fold_keeps_the_predictions_of_its_own_choice() {
    let hidden = "[evaluate]\ntest = 'selected'\n[output]\npredictions = true";
    let output = noise(1).run(&format!("group = 'doc'\nsplit = {{ folds = 4 }}\n[[task]]\nlabel = 'task_*'\n[[probe]]\nl2 = 0.01\n{NO_CONTROLS}{hidden}"));
    let (selected, predictions) = (&output.rows("summary", &[("selected", "true")])[0], output.table("predictions"));
    let right = predictions.iter().filter(|row| row["label"] == row["predicted"]).count() as f64;
    assert_eq!((&*selected["layer"], predictions.len() as f64), ("per-fold", number(selected, "n_test")));
    assert!((right / predictions.len() as f64 - number(selected, "accuracy")).abs() < 1e-9);
}

#[test]
fn where_keeps_rows_in_their_places_and_equals_a_smaller_file() {
    let (mut sample, study) = (Sample::new(), format!("{TASK}{NO_CONTROLS}{EVERYTHING}"));
    sample.set_column("half", |row| (row / 300).to_string());
    sample.layers.get_mut("layer_0").unwrap()[3] = f64::NAN;
    let output = sample.run(&format!("{GIVEN_SPLIT}where = {{ half = [1] }}\n{study}"));
    let (probes, assigned) = (output.bytes("probes.csv"), output.table("assignments"));
    assert_eq!(
        [&assigned[299]["split"], &assigned[300]["split"], &assigned[300]["y"]],
        ["", "train", &sample.columns["y"][300]]
    );

    sample.layers.values_mut().for_each(|values| drop(values.drain(..300 * WIDTH)));
    sample.columns.values_mut().for_each(|cells| drop(cells.drain(..300)));
    assert!(probes == sample.run(&format!("{GIVEN_SPLIT}{study}")).bytes("probes.csv"));
}
