//! Results that could mislead are corrected, or come with a word of warning.

use serde_json::Value;

use crate::harness::*;

const TYPED: &str = "[[task]]\nlabel = 'y'\ntype = 'word'\n";
const BASELINE: &str = "[[baseline]]\nname = 'word'\ncategories = 'word'\n";

/// With `harm`: "harmful" where `y` is c0, and else "safe".
fn two_classes() -> Sample {
    let mut sample = Sample::new();
    let y = sample.columns["y"].clone();
    sample.set_column("harm", |row| if y[row] == "c0" { "harmful" } else { "safe" }.into());
    sample.set_column("flag", |row| u8::from(y[row] == "c0").to_string());
    sample
}

fn first_audit(output: &Output) -> Value {
    serde_json::from_slice::<Value>(&output.bytes("audit.json")).unwrap()["audits"][0].take()
}

fn selected(output: &Output) -> Row {
    output.rows("summary", &[("selected", "true")]).remove(0)
}

#[test]
fn a_named_positive_class_gives_the_results_of_ones_and_zeros() {
    let sample = two_classes();
    let run = |task: &str| {
        let rest = "[directions]\nmethods = 'mean-difference'\nresamples = 0\n[output]\npredictions = true";
        let output = sample.run(&format!("{GIVEN_SPLIT}layers = ['layer_2']\n[[task]]\nname = 't'\n{task}\n{rest}"));
        let (row, scores) = (selected(&output), output.table("predictions"));
        let numbers = ["auprc", "recall_at_1pct_fpr"].map(|metric| number(&row, metric));
        let direction = output.tensors("directions").into_values().collect::<Vec<_>>();
        (row["positive"].clone(), (numbers, direction, cells(&scores, "score_1").join(" ")))
    };
    let (named, numbered) = (run("label = 'harm'\npositive = 'harmful'"), run("label = 'flag'"));
    let (default, zero) = (run("label = 'harm'"), run("label = 'flag'\npositive = 0"));
    assert_eq!([&named.0, &numbered.0, &default.0, &zero.0], ["harmful", "1", "safe", "0"]);
    assert!(named.1 == numbered.1 && default.1 == zero.1 && named.1.0 != default.1.0);

    sample.run("[[task]]\nlabel = 'harm'\npositive = 'harmful'");
    sample.call("predict out --activations x.safetensors --out scores.csv", 0);
    let predicted = csv::Reader::from_path(sample.path("scores.csv")).unwrap().into_deserialize::<Row>();
    let right =
        predicted.zip(&sample.columns["harm"]).filter(|(row, label)| row.as_ref().unwrap()["predicted"] == **label);
    assert!(right.count() > ROWS * 8 / 10);
}

#[test]
fn a_positive_class_that_cannot_be_is_refused() {
    let sample = two_classes().with_values();
    for (task, phrase) in [
        ("label = 'harm'\npositive = 'harmfull'", "did you mean \"harmful\""),
        ("label = 'y'\npositive = 'c0'", "applies to two classes"),
        ("label = 'u'\ntarget = 'values'\npositive = 1", "not to values"),
    ] {
        sample.write(&format!("[[task]]\n{task}"));
        sample.assert_refused(&["task.positive", phrase]);
    }
}

#[test]
fn no_step_rests_on_a_fit_that_did_not_converge() {
    let sample = Sample::new();
    let study =
        |probe: &str| format!("{GIVEN_SPLIT}{CLEAR}{TYPED}{BASELINE}[directions]\n[[probe]]\nl2 = 0.001\n{probe}");
    let marks = |audit: &Value| [0, 1, 2].map(|step| audit["steps"][step]["mark"].as_str().unwrap().to_owned());
    assert_eq!(marks(&first_audit(&sample.run(&study("max_iterations = 1")))), ["not tested"; 3]);
    let output = sample.run(&study(""));
    assert_eq!(marks(&first_audit(&output)), ["supported"; 3]);

    // The report reads only the tables, so each other fit can be marked as unfinished there.
    for (name, rows, column, cell, untested) in [
        ("summary", 0..1, "note", "a control did not converge", 1),
        ("summary", 0..1, "note", "a permutation did not converge", 1),
        ("summary", 1..2, "status", "stalled", 1),
        ("stability", 0..usize::MAX, "note", "a refit did not converge", 2),
    ] {
        let file = format!("{name}.csv");
        let (finished, mut edited) = (output.bytes(&file), output.table(name));
        for row in edited.iter_mut().take(rows.end).skip(rows.start) {
            row.insert(column.into(), cell.into());
        }
        let mut table = csv::Writer::from_path(output.folder.join(&file)).unwrap();
        table.write_record(edited[0].keys()).unwrap();
        edited.iter().try_for_each(|row| table.write_record(row.values())).unwrap();
        drop(table);
        let expected = [0, 1, 2].map(|step| if step == untested { "not tested" } else { "supported" });
        assert_eq!(marks(&first_audit(&sample.call("report out", 0))), expected, "{cell}");
        std::fs::write(output.folder.join(&file), finished).unwrap();
    }
}

#[test]
fn a_perfect_score_does_not_get_a_certain_interval() {
    let mut sample = two_classes();
    let flags = sample.columns["flag"].clone();
    sample.layers.get_mut("layer_10").unwrap().iter_mut().step_by(WIDTH).zip(&flags).for_each(|(value, flag)| {
        *value += if flag == "1" { 9.0 } else { 0.0 };
    });
    let output = sample.run(&format!("{GIVEN_SPLIT}{CLEAR}[[task]]\nlabel = 'flag'\n[erasure]\nmethods = 'leace'"));
    // Thirty groups count as 60 trials.
    let bound = 0.025f64.powf(1.0 / 60.0);
    assert_near(number(&selected(&output), "accuracy_low"), bound);
    assert_near(number(&output.rows("erasure", &[("measure", "linear_accuracy"), ("value", "1.0")])[0], "low"), bound);
}

#[test]
fn a_transfer_set_on_which_the_probe_does_not_hold_is_in_the_verdict_and_the_warnings() {
    let mut sample = two_classes();
    let flags = sample.columns["flag"].clone();
    let other = |row: usize| if flags[row] == "1" { "0" } else { "1" };
    let sets: [(&str, &dyn Fn(usize) -> String); 3] = [
        ("same", &|row| flags[row].clone()),
        ("negated", &|row| other(row).into()),
        ("unrelated", &|row| (row % 2).to_string()),
    ];
    let mut study = format!("{GIVEN_SPLIT}{CLEAR}[[task]]\nlabel = 'flag'\n");
    for (name, label) in sets {
        let rows: String = (0..ROWS).map(|row| format!("{},{}\n", label(row), row / 4)).collect();
        std::fs::write(sample.path(&format!("{name}.csv")), format!("flag,doc\n{rows}")).unwrap();
        study += &format!("[[transfer]]\nname = '{name}'\nlabels = '{name}.csv'\n");
    }
    sample.columns.remove("harm");
    let output = sample.run(&study);
    output.assert_says(&[
        "\"negated\", probe \"linear\" of the selected layer turns over",
        "\"unrelated\", probe \"linear\" of the selected layer fails",
    ]);
    assert!(!output.stderr.contains("on transfer set \"same\""));
    let (audit, page) = (first_audit(&output), output.page());
    assert_eq!(audit["failed_transfers"], serde_json::json!(["negated", "unrelated"]));
    let places = ["on transfer set", "“negated” the probe turns over", "<strong>same</strong>", "<h2>Audit"];
    assert!(places.map(|phrase| page.find(phrase).unwrap()).is_sorted());
}

#[test]
fn selectivity_of_values_is_at_most_their_r2() {
    let mut sample = Sample::new().with_values();
    sample.set_column("split", |row| if row < 16 { "train" } else { ["val", "test"][row / 4 % 2] }.into());
    let row = selected(&sample.run(&format!("{GIVEN_SPLIT}[[task]]\nlabel = 'u'\ntarget = 'values'")));
    assert!(number(&row, "control_r2") < -0.5 && row["selectivity"] == row["r2"]);
    assert!(number(&row, "selectivity_high") <= number(&row, "r2_high"));
}

#[test]
fn recall_from_few_negatives_and_a_p_at_its_floor_are_explained() {
    let sample = two_classes();
    let output =
        sample.run(&format!("{GIVEN_SPLIT}[[task]]\nlabel = 'harm'\n[evaluate]\nselect = 'recall_at_1pct_fpr'"));
    let negatives = sample.rows_in("test").into_iter().filter(|&row| sample.columns["harm"][row] == "harmful").count();
    let (row, phrase) = (selected(&output), format!("needs 100 negatives and has {negatives}"));
    assert!(row["note"].contains(&phrase) && row["note"].contains("p is at its floor") && row["p_floor"] == "0.025");
    assert!(output.rows("metrics", &[("metric", "recall_at_1pct_fpr")])[0]["note"].contains(&phrase));
    output.assert_says(&["100 negatives among the validation rows"]);
    assert!(output.stdout.contains("≤ 0.025") && output.page().contains("none of 39 permutations did as well"));
    assert!(!output.rows("summary", &[("layer", "layer_0")])[0]["note"].contains("floor"));

    let folds = sample.run("group = 'doc'\nsplit = { folds = 3 }\n[[task]]\nlabel = 'harm'");
    assert!(!selected(&folds)["note"].contains("negatives"));
}

#[test]
fn baselines_are_drawn_at_their_own_layers_whatever_those_are_called() {
    let mut sample = Sample::new();
    let [noise, clear] = ["layer_0", "layer_10"].map(|name| sample.layers[name].clone());
    sample.layers = [("8".into(), noise), ("9".into(), clear)].into();
    let baselines = "[[baseline]]\nname = 'r'\nrandom_subspace = [8, 9]\n\
        [[baseline]]\nname = 'one'\nrandom_subspace = 10\nlayers = ['9']\n";
    let page = sample.run(&format!("{GIVEN_SPLIT}{TASK}{NO_CONTROLS}{baselines}")).page().replace("&#x2f;", "/");
    let titles = page.split("<title>").filter_map(|rest| rest.split_once("%</title>")?.0.split_once(": "));
    let dots: Vec<(&str, bool)> = titles
        .filter(|(name, _)| name.contains(", baseline:"))
        .map(|(name, score)| (name, score.parse::<f64>().unwrap() > 55.0))
        .collect();
    let expected = ["8, baseline:r/8", "8, baseline:r/9", "9, baseline:one", "9, baseline:r/8", "9, baseline:r/9"];
    assert!(dots.len() == 5 && expected.iter().all(|name| dots.contains(&(name, name.starts_with('9')))), "{dots:?}");
}

#[test]
fn rows_that_repeat_an_id_stay_on_one_side() {
    use safetensors::{Dtype, tensor::TensorView};

    let mut sample = Sample::new();
    sample.set_column("id", |row| row.to_string());
    sample.write(&format!("id = 'id'\n{TASK}{EVERYTHING}"));
    let ids = (0..ROWS).chain(0..100);
    let rows = ids.clone().flat_map(|id| &sample.layers["layer_10"][id * WIDTH..][..WIDTH]);
    let values: Vec<u8> = rows.flat_map(|value| value.to_le_bytes()).collect();
    let ids: Vec<u8> = ids.flat_map(|id| (id as i64).to_le_bytes()).collect();
    let tensors = [
        ("h", TensorView::new(Dtype::F64, vec![ROWS + 100, WIDTH], &values).unwrap()),
        ("id", TensorView::new(Dtype::I64, vec![ROWS + 100], &ids).unwrap()),
    ];
    std::fs::write(sample.path("x.safetensors"), safetensors::serialize(tensors, None).unwrap()).unwrap();
    let output = sample.call("run study.toml --out out --backend cpu", 0);
    let assigned = output.table("assignments");
    assert_eq!(cells(&assigned[..100], "split"), cells(&assigned[ROWS..], "split"));
}

#[test]
fn minus_one_is_not_fitted_as_a_class_without_a_word() {
    let mut sample = two_classes();
    let flags = sample.columns["flag"].clone();
    sample.set_column("flag", |row| if row % 21 == 0 { "-1".into() } else { flags[row].clone() });
    sample.run("[[task]]\nlabel = 'flag'").assert_says(&["-1 is taken as a class", "missing = [\"\", \"-1\"]"]);
    assert!(!sample.run("missing = ['', '-1']\n[[task]]\nlabel = 'flag'").stderr.contains("-1"));
}

#[test]
fn comparisons_are_the_same_however_few_lines_are_in_memory() {
    let sample = Sample::new();
    let rest = "[[baseline]]\nname = 'r'\nrandom_subspace = [2, 4]\n[[probe]]\nkind = 'mean-difference'\n[[probe]]";
    let ample = sample.run(&format!("group = 'doc'\nsplit = {{ folds = 2 }}\n{TASK}{BASELINE}{rest}"));
    let expected = ["comparisons.csv", "summary.csv"].map(|name| ample.bytes(name));
    let refusal = sample.call("run study.toml --out tight --backend cpu --memory 1KiB", 2).stderr;
    let least =
        refusal.split_whitespace().rev().find(|word| word.contains("iB")).unwrap().trim_end_matches([',', '.', ';']);
    sample.call(&format!("run study.toml --out tight --backend cpu --memory {least}"), 0);
    assert!(
        expected
            == ["comparisons.csv", "summary.csv"].map(|name| std::fs::read(sample.path("tight").join(name)).unwrap())
    );
}

#[cfg(target_os = "linux")]
#[test]
fn the_memory_budget_holds_for_hundreds_of_layers() {
    let mut sample = two_classes();
    let noise = sample.layers["layer_0"].clone();
    sample.layers = (0..300).map(|head| (format!("head_{head}"), noise.clone())).collect();
    sample.write(&format!("{GIVEN_SPLIT}[[task]]\nlabel = 'flag'\n[[probe]]\nl2 = 1\n{NO_CONTROLS}"));
    let mut command = sample.command("run study.toml --out out --backend cpu --threads 1 --memory 16MiB -q");
    let (mut child, mut peak) = (command.stdout(std::process::Stdio::null()).spawn().unwrap(), 0);
    while child.try_wait().unwrap().is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let kib =
            status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next()?.parse().ok());
        peak = kib.unwrap_or(0).max(peak);
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    // The program's own share is allowed as much again.
    assert!(child.wait().unwrap().success() && (1..32 << 10).contains(&peak), "{peak} KiB");
}
