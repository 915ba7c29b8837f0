//! Bad input ends in exit code 2, one message that names the cause, and no results.

use std::fs;

use safetensors::Dtype;

use crate::harness::*;

#[test]
fn wrong_settings_are_named() {
    let sample = Sample::new();
    for (data, rest, phrases) in [
        ("", "[controls]\npermutatoins = 1", &["study.toml: line 8", "did you mean \"permutations\""][..]),
        ("", "[evaluate]\ntest = 'layer'", &["did you mean \"layers\""]),
        ("", "[evaluate]\nbootstrap = 3", &["evaluate.bootstrap", "at least 100"]),
        ("", "[[probe]]\nl2 = [1, -0.5]", &["l2", "-0.5"]),
        ("", "[[probe]]\nl2 = [nan]", &["l2", "NaN"]),
        ("", "[[probe]]\nl2 = []", &["l2", "lists 0"]),
        ("", "[[probe]]\nl2 = [1, 2, 1]", &["1.0 twice"]),
        ("", "[[probe]]\nl2 = 'weak'", &["l2 = 'weak'", "a number"]),
        ("", "[[probe]]\nkind = 'mpl'", &["did you mean \"mlp\""]),
        ("", "[[probe]]\nkind = 'low-rank'\nrank = [2, 0]", &["rank of probe \"low-rank\"", "has 0"]),
        ("", "[[probe]]\nkind = 'bilinear'\nrank = -1", &["rank = -1", "whole number"]),
        ("", "[[probe]]\nkind = 'mlp'\nhidden = [[8, 0]]", &["hidden", "has 0"]),
        ("", "[[probe]]\nkind = 'mlp'\nhidden = [[]]", &["hidden", "has 0"]),
        ("", "[[probe]]\nkind = 'mlp'\nhidden = [64, 32]", &["hidden", "two networks"]),
        ("", "[[probe]]\nkind = 'mlp'\ndropout = 1", &["dropout"]),
        ("", "[[probe]]\nkind = 'mlp'\nlearning_rate = [0]", &["learning_rate"]),
        ("", "[[probe]]\nkind = 'mlp'\nseeds = 0", &["seeds"]),
        ("", "[[probe]]\nkind = 'mlp'\nrank = [2]", &["rank", "does not apply to a mlp"]),
        ("", "[[probe]]\nkind = 'random-features'\nfeatures = [0]", &["features"]),
        ("", "[[probe]]\nseeds = 9999", &["the grid", "59994"]),
        ("", "[curves]\nsizes = [10, 421]", &["curves.sizes", "421", "420 training rows"]),
        ("", "[curves]\nsizes = [0]", &["curves.sizes"]),
        ("", "[curves]\nrepeats = 0", &["curves.repeats"]),
        ("", "[directions]\nmethods = ['pcb']", &["did you mean \"pca\""]),
        ("", "[directions]\nby = 'doc'", &["directions.by", "150 different values"]),
        ("", "[erasure]\nkeep = ['wrd']", &["no column \"wrd\""]),
        ("", "[erasure]\nmethods = []", &["erasure.methods"]),
        ("", "[mdl]\nfractions = [10, 100]", &["mdl.fractions", "to 1.0"]),
        ("", "target = 'values'", &["y.csv", "line 2 (row 0", "\"y\"", "number"]),
        ("", "target = 'values'\nbalance = true", &["task.balance"]),
        ("", "[evaluate]\nselect = 'auc'", &["evaluate.select", "\"auroc\""]),
        ("", "[evaluate]\nselect = 'r2'", &["evaluate.select", "task \"y\""]),
        ("", "[[task]]\nlabel = 'z*'", &["no column \"z*\""]),
        ("", "[[baseline]]\nname = 'b'", &["baseline \"b\"", "exactly one"]),
        ("", "[[baseline]]\nname = 'b'\nnumbers = ['word']", &["line 2", "\"w0\""]),
        ("", "[[baseline]]\nname = 'b'\nrandom_subspace = [11]", &["has 11", "10 wide"]),
        ("", "[[transfer]]\nname = 'test'", &["transfer.name"]),
        ("where = { split = ['trian'] }", "", &["\"trian\" in no row", "did you mean \"train\""]),
        ("where = { split = 'val', doc = 0 }", "", &["no row meets"]),
        ("split = { repeats = 0 }", "", &["data.split.repeats"]),
        ("split = { folds = 5, repeats = 201 }", "", &["data.split.repeats", "200"]),
        ("split = { folds = 1 }", "", &["data.split.folds"]),
        ("split = { folds = 3, test = 0.2 }", "", &["folds = 5"]),
        ("group = 'split'\nsplit = { folds = 3 }", "", &["too few groups"]),
        ("", "[[probe]]\ntolerance = nan", &["tolerance"]),
        ("", "[[probe]]\nmax_iterations = 0", &["max_iterations"]),
        ("", "[[probe]]\n[[probe]]", &["probe.name"]),
        ("", "[controls]\ntasks = -1", &["tasks = -1", "whole number"]),
        ("", "[controls]\npermutations = 9999999999", &["at most"]),
        ("", "[controls]\npermute = 'within'", &["controls.permute", "changes nothing"]),
        ("group = 'doc'", "[controls]\npermute = 'groups'", &["controls.permute", "several labels"]),
        ("", TASK, &["task.name"]),
        ("", "[[task]]\nlabel = 'yy'", &["y.csv", "\"yy\"", "did you mean \"y\"", "\"word\""]),
        ("", "type = 'lemma'", &["no column \"lemma\""]),
        ("layers = ['layer_15']", "", &["x.safetensors", "layer_15", "layer_10"]),
        ("layers = ['layer_0', 'layer_0']", "", &["twice"]),
        ("axes = ['row', 'tokens']", "", &["did you mean \"token\""]),
        ("axes = ['row', 'token', 'feature']", "", &["data.pool", "\"mean\""]),
        ("pool = 'mean'", "", &["data.axes"]),
        ("id = 'doc'", "", &["no tensor \"doc\""]),
        ("layers = []", "", &["data.layers"]),
        ("split = { train = 0.7, val = 0.2, test = 0.2 }", "", &["data.split", "sum to 1"]),
        ("split = { train = 0.7, vla = 0.2, test = 0.1 }", "", &["did you mean \"val\""]),
        ("split = 'word'", "", &["line 2", "\"w0\""]),
    ] {
        sample.write(&format!("{data}\n{TASK}{rest}"));
        sample.assert_refused(phrases);
    }
}

type Damage = fn(&mut Sample);

fn set_cell(sample: &mut Sample, column: &str, row: usize, cell: &str) {
    sample.columns.get_mut(column).unwrap()[row] = cell.into();
}

#[test]
fn wrong_data_is_named() {
    let cases: [(Damage, &[&str]); 9] = [
        (
            |sample| sample.columns.values_mut().for_each(|cells| cells.truncate(599)),
            &["y.csv", "599", "x.safetensors", "600"],
        ),
        (|sample| sample.layers.get_mut("layer_2").unwrap().truncate(50), &["\"layer_2\" has 5 rows"]),
        (|sample| sample.layers.clear(), &["holds no layer"]),
        (|sample| sample.set_column("y", |_| "c0".into()), &["two classes", "\"c0\""]),
        (|sample| sample.set_column("y", |row| row.to_string()), &["right column"]),
        (
            |sample| sample.set_column("y", |row| if row < 8 { (row % 2).to_string() } else { String::new() }),
            &["validation row"],
        ),
        (|sample| sample.set_column("split", |_| "train".into()), &["no test rows"]),
        (
            |sample| set_cell(sample, "split", 9, "test"),
            &["group \"2\"", "\"doc\"", "train on line 10, test on line 11"],
        ),
        (|sample| set_cell(sample, "doc", 9, " "), &["line 11", "needs a group"]),
    ];
    for (damage, phrases) in cases {
        let mut sample = Sample::new();
        damage(&mut sample);
        sample.write(&format!("{GIVEN_SPLIT}{TASK}"));
        sample.assert_refused(phrases);
    }
}

#[test]
fn values_that_are_not_finite_are_placed() {
    let mut sample = Sample::new();
    for dtype in [Dtype::F16, Dtype::BF16, Dtype::F32, Dtype::F64] {
        for (value, shown) in [(f64::NAN, "NaN"), (f64::NEG_INFINITY, "-inf")] {
            sample.dtype = dtype;
            sample.layers.get_mut("layer_10").unwrap()[599 * WIDTH + 3] = value;
            sample.write(TASK);
            sample.assert_refused(&[&format!("layer \"layer_10\" has {shown} at row 599, feature 3")]);
        }
    }
}

#[test]
fn values_that_would_overflow_are_refused() {
    for part in ["train", "test"] {
        let mut sample = Sample::new();
        let row = sample.rows_in(part)[3];
        sample.layers.get_mut("layer_2").unwrap()[row * WIDTH + 4] = 1e200;
        sample.dtype = Dtype::F64;
        sample.write(&format!("{GIVEN_SPLIT}{TASK}"));
        let output = sample.call("run study.toml --out out --backend cpu", 2);
        output.assert_says(&["\"layer_2\", feature 4", "too extreme"]);
        assert!(!output.folder.exists());
    }
}

#[test]
fn a_dry_run_finds_a_held_out_value_that_scaling_would_make_too_large() {
    let mut sample = Sample::new();
    let row = sample.rows_in("test")[3];
    let values = sample.layers.get_mut("layer_2").unwrap();
    values.iter_mut().skip(4).step_by(WIDTH).for_each(|value| *value *= 1e-10);
    values[row * WIDTH + 4] = 1e8;
    sample.write(&format!("{GIVEN_SPLIT}{TASK}"));
    let output = sample.call("run study.toml --out out --backend cpu --dry-run", 2);
    output.assert_says(&["\"layer_2\", feature 4", "too extreme"]);
}

#[test]
fn damaged_files_are_named() {
    let sample = Sample::new();
    for (file, kept, phrase) in [
        ("x.safetensors", 72_000, "cut short"),
        ("x.safetensors", 30, "cut short"),
        ("x.safetensors", 0, "not a safetensors file"),
        ("y.csv", 20, "line 2"),
        ("y.csv", 0, "is empty"),
        ("study.toml", 0, "\"data\" is missing"),
    ] {
        sample.write(TASK);
        fs::File::options().write(true).open(sample.path(file)).unwrap().set_len(kept).unwrap();
        sample.assert_refused(&[file, phrase]);
        fs::remove_file(sample.path(file)).unwrap();
        sample.assert_refused(&[file, "cannot be read"]);
    }
}

#[test]
fn wrong_usage_is_refused() {
    let sample = Sample::new();
    sample.write(TASK);
    for (arguments, phrase) in [
        ("run", "STUDY"),
        ("run study.toml --label y", "cannot be used with"),
        ("run --activations x.safetensors --label y", "--labels"),
        ("run study.toml --threads 0", "--threads"),
        ("run study.toml --backend flex --device 0", "--device"),
        ("run study.toml --out y.csv", "results folder"),
        ("run study.toml --memory 8", "unit"),
        ("run study.toml --shard 3/3", "from 0"),
        ("run study.toml --pool last", "cannot be used with"),
        ("report .", "run.json"),
    ] {
        sample.call(arguments, 2).assert_says(&[phrase]);
    }
}
