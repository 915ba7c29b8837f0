//! Every kind of probe, on classes and on values.

use crate::harness::*;

#[test]
fn saved_weights_of_every_kind_reproduce_its_figures() {
    let sample = Sample::new();
    let output = sample.run(&format!("{GIVEN_SPLIT}{CLEAR}{TASK}{KINDS}[controls]\npermutations = 1\n{EVERYTHING}"));
    for probe in &output.table("probes") {
        assert_near(number(probe, "train_accuracy"), sample.rescore(&output, probe, "train").0);
        assert_near(number(probe, "val_loss"), sample.rescore(&output, probe, "val").1);
    }
    let summary = output.table("summary");
    assert_eq!(
        cells(&summary, "probe"),
        ["linear", "mean-difference", "low-rank", "mlp", "bilinear", "random-features"]
    );
    for row in &summary {
        assert_near(number(row, "accuracy"), sample.rescore(&output, row, "test").0);
        assert!(number(row, "selectivity") > 0.35, "{row:?}");
    }
    assert_eq!([&summary[2]["rank"], &summary[3]["hidden"], &summary[3]["status"]], ["2", "8x4", "early_stopped"]);
    let ranks = output.rows("capacity", &[("probe", "low-rank")]);
    assert!(
        cells(&ranks, "rank") == ["1", "2"]
            && number(&ranks[0], "val_accuracy") + 0.05 < number(&ranks[1], "val_accuracy")
    );
}

#[test]
fn every_kind_predicts_values_in_their_own_units() {
    let sample = Sample::new().with_values();
    let output =
        sample.run(&format!("{GIVEN_SPLIT}{CLEAR}{VALUES}type = 'word'\n{KINDS}[controls]\ntasks = 2\n{EVERYTHING}"));
    let tested: Vec<usize> = sample.rows_in("test").into_iter().filter(|row| row % 9 != 0).collect();
    for row in &output.table("summary") {
        let [u, v] = [(0, "u"), (1, "v")].map(|(place, column)| {
            let wanted = |row: usize| sample.columns[column][row].parse::<f64>().unwrap();
            let mean =
                |term: &dyn Fn(usize) -> f64| tested.iter().map(|&row| term(row)).sum::<f64>() / tested.len() as f64;
            let (centre, error) =
                (mean(&wanted), mean(&|at| (sample.outputs(&output, row, at)[place] - wanted(at)).powi(2)));
            (1.0 - error / mean(&|row| (wanted(row) - centre).powi(2)), error.sqrt())
        });
        assert_near(number(row, "r2"), (u.0 + v.0) / 2.0);
        assert_near(number(row, "rmse") / (u.1 + v.1), 0.5);
        assert_near(number(row, "selectivity"), number(row, "r2") - number(row, "control_r2").max(0.0));
        assert!(
            number(row, "r2_low") > 0.3 && number(row, "control_r2") < 0.1 && number(row, "p_value") == 0.025,
            "{row:?}"
        );
        assert_eq!([&row["task"], &row["accuracy"]], ["u+v", ""]);
    }
    output.assert_says(&["only some of the values", "67"]);

    let assigned = output.table("assignments");
    assert_eq!(assigned[1]["u+v/control/0/u"], assigned[42]["u+v/control/0/u"], "rows of one word");
    let pairs = |prefix: &str| {
        assigned
            .iter()
            .map(|row| ["u", "v"].map(|column| row[&format!("{prefix}/{column}")].clone()))
            .collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(pairs("u+v"), pairs("u+v/permuted/3"));
}

#[test]
fn constant_values_are_refused() {
    let mut sample = Sample::new().with_values();
    sample.set_column("v", |_| "2.5".into());
    sample.write(VALUES);
    sample.assert_refused(&["y.csv", "\"v\"", "two different values"]);
}

#[test]
fn seeds_are_averaged_and_never_chosen() {
    let sample = Sample::new();
    let probe = "[[probe]]\nkind = 'random-features'\nfeatures = [3, 4]\nl2 = 0.01\nseeds = 3\n";
    let output = sample.run(&format!("{GIVEN_SPLIT}{CLEAR}{TASK}{probe}{NO_CONTROLS}[output]\nassignments = true"));
    let (probes, row) = (output.table("probes"), &output.table("summary")[0]);
    let mean = |seeds: &[Row], figure: &dyn Fn(&Row) -> f64| seeds.iter().map(figure).sum::<f64>() / 3.0;
    let loss = |seeds: &[Row]| mean(seeds, &|seed| number(seed, "val_loss"));
    let chosen = probes.chunks(3).min_by(|a, b| loss(a).total_cmp(&loss(b))).unwrap();
    assert!(row["id"] == chosen[0]["id"] && chosen[0]["val_loss"] != chosen[1]["val_loss"]);
    assert_near(number(row, "val_loss"), loss(chosen));
    assert_near(number(row, "accuracy"), mean(chosen, &|seed| sample.rescore(&output, seed, "test").0));
}

#[test]
fn a_diverged_probe_is_marked_and_never_chosen() {
    let output = Sample::new()
        .run(&format!("{GIVEN_SPLIT}{CLEAR}{TASK}[[probe]]\nkind = 'mlp'\nlearning_rate = [1e6, 0.01]\n{NO_CONTROLS}"));
    let diverged = &output.table("probes")[0];
    assert_eq!([&diverged["status"], &diverged["objective"], &diverged["val_accuracy"]], ["diverged", "", ""]);
    assert_eq!(output.table("summary")[0]["learning_rate"], "0.01");
    output.assert_says(&["1 of 2 probes did not converge", "learning_rate"]);
}

#[test]
fn every_analysis_repeats_byte_for_byte_on_any_thread_count() {
    let sample = Sample::new().with_values();
    let analyses = "[controls]\npermutations = 1\n[curves]\nsizes = [40]\nrepeats = 1\n[mdl]\nfractions = [0.5]\n[[baseline]]\nname = 'b'\nwords = 'word'\n";
    sample.write(&format!("{GIVEN_SPLIT}layers = ['layer_2', 'layer_10']\n{TASK}{VALUES}{KINDS}{analyses}"));
    for backend in ["cpu", "flex"] {
        let files = |threads| {
            let output = sample
                .call(&format!("run study.toml --out out --overwrite --backend {backend} --threads {threads}"), 0);
            output.manifest()["files"]
                .as_array()
                .unwrap()
                .iter()
                .map(|name| output.bytes(name.as_str().unwrap()))
                .collect::<Vec<_>>()
        };
        assert!(files(1) == files(3), "{backend}");
    }
}
