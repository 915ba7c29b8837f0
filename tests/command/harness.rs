//! A small study in a scratch folder, and ways to run it and read what it wrote.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::rc::Rc;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use tempfile::TempDir;

pub const ROWS: usize = 600;
pub const WIDTH: usize = 10;
/// The keys of `[data]` that name the sample's groups and split.
pub const GIVEN_SPLIT: &str = "group = 'doc'\nsplit = 'split'\n";
pub const TASK: &str = "[[task]]\nlabel = 'y'\n";
pub const NO_CONTROLS: &str = "[controls]\npermutations = 0\n";
pub const EVERYTHING: &str = "[output]\nweights = 'all'\nassignments = true\n";
pub const KINDS: &str = "[[probe]]\nl2 = [1, 0.01]\n[[probe]]\nkind = 'mean-difference'\n\
    [[probe]]\nkind = 'low-rank'\nrank = [1, 2]\nl2 = 0.01\n[[probe]]\nkind = 'mlp'\nhidden = [[8, 4]]\ndropout = 0.1\n\
    [[probe]]\nkind = 'bilinear'\nrank = 3\n[[probe]]\nkind = 'random-features'\nfeatures = 24\nl2 = 0.01\n";
pub const VALUES: &str = "[[task]]\nlabel = ['u', 'v']\ntarget = 'values'\n";
pub const CLEAR: &str = "layers = ['layer_10']\n";

pub type Row = BTreeMap<String, String>;

/// Badly scaled layers in which the three classes of `y` are absent, faint and clear.
pub struct Sample {
    pub layers: BTreeMap<String, Vec<f64>>,
    pub columns: BTreeMap<String, Vec<String>>,
    pub dtype: Dtype,
    /// Of the layers as they are written.
    pub width: usize,
    folder: Rc<TempDir>,
}

impl Sample {
    pub fn new() -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(0);
        let classes: Vec<usize> = (0..ROWS).map(|_| random.random_range(0..3)).collect();
        let layer = |(name, signal): (&str, f64)| {
            let value = |index: usize| {
                let (class, feature) = (classes[index / WIDTH], index % WIDTH);
                let value = random.random_range(-1.0..1.0) + signal * f64::from(feature % 3 == class) + 3.0;
                // Exact in every float type.
                (value * 16.0).round() / 16.0 * 2f64.powi(feature as i32 - 4)
            };
            (name.to_owned(), (0..ROWS * WIDTH).map(value).collect())
        };
        let layers = [("layer_0", 0.0), ("layer_2", 0.3), ("layer_10", 0.8)].map(layer).into();
        let mut sample = Self {
            layers,
            columns: BTreeMap::new(),
            dtype: Dtype::F32,
            width: WIDTH,
            folder: Rc::new(TempDir::new().unwrap()),
        };
        sample.set_column("y", |row| format!("c{}", classes[row]));
        sample.set_column("word", |row| format!("w{}", row * 7 % 41));
        sample.set_column("doc", |row| (row / 4).to_string());
        sample.set_column("split", |row| ["train", "train", "train", "val", "test"][row / 4 % 5].into());
        sample
    }

    pub fn set_column(&mut self, name: &str, cell: impl FnMut(usize) -> String) {
        self.columns.insert(name.into(), (0..ROWS).map(cell).collect());
    }

    pub fn rows_in(&self, part: &str) -> Vec<usize> {
        (0..ROWS).filter(|&row| self.columns["split"][row] == part).collect()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes the inputs and `study.toml`, which has `rest` after the paths of `[data]`.
    pub fn write(&self, rest: &str) {
        let encode = |&value: &f64| match self.dtype {
            Dtype::F16 => half::f16::from_f64(value).to_le_bytes().to_vec(),
            Dtype::BF16 => half::bf16::from_f64(value).to_le_bytes().to_vec(),
            Dtype::F32 => (value as f32).to_le_bytes().to_vec(),
            _ => value.to_le_bytes().to_vec(),
        };
        let bytes: Vec<Vec<u8>> = self.layers.values().map(|values| values.iter().flat_map(encode).collect()).collect();
        let views = self.layers.iter().zip(&bytes).map(|((name, values), bytes)| {
            (name, TensorView::new(self.dtype, vec![values.len() / self.width, self.width], bytes).unwrap())
        });
        fs::write(self.path("x.safetensors"), safetensors::serialize(views, None).unwrap()).unwrap();

        let mut table = csv::Writer::from_path(self.path("y.csv")).unwrap();
        table.write_record(self.columns.keys()).unwrap();
        for row in 0..self.columns["y"].len() {
            table.write_record(self.columns.values().map(|cells| &cells[row])).unwrap();
        }
        let study = format!("[data]\nactivations = 'x.safetensors'\nlabels = 'y.csv'\n{rest}");
        fs::write(self.path("study.toml"), study).unwrap();
    }

    /// Runs `burnprobe ARGUMENTS` in the sample's folder, and requires the exit code.
    pub fn call(&self, arguments: &str, code: i32) -> Output {
        self.finish(self.command(arguments), code)
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_burnprobe"));
        command.args(arguments.split_whitespace()).current_dir(self.folder.path());
        command
    }

    pub fn finish(&self, mut command: Command, code: i32) -> Output {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(code), "{stderr}");
        assert!(!stderr.contains("panicked"), "{stderr}");
        Output { stdout, stderr, folder: self.path("out"), weights: OnceCell::new(), _scratch: self.folder.clone() }
    }

    /// Requires that the study written last is refused with one line that has all of `phrases`, and leaves no results.
    #[track_caller]
    pub fn assert_refused(&self, phrases: &[&str]) {
        let output = self.call("run study.toml --out out --backend cpu", 2);
        output.assert_says(phrases);
        assert_eq!((output.stderr.lines().count(), output.stdout.as_str()), (1, ""), "{}", output.stderr);
        assert!(!output.folder.exists());
    }

    /// Adds the columns `u` and `v`: values that the clear layer predicts, in very different units.
    pub fn with_values(mut self) -> Self {
        let x = self.layers["layer_10"].clone();
        self.set_column("u", |row| (1000.0 + 800.0 * x[row * WIDTH] + (row * 37 % 11) as f64).to_string());
        self.set_column("v", |row| {
            if row % 9 == 0 {
                String::new()
            } else {
                (x[row * WIDTH + 4] / 100.0 + (row % 5) as f64 / 1000.0).to_string()
            }
        });
        self
    }

    /// Writes the study and runs it on the CPU into `out`.
    pub fn run(&self, rest: &str) -> Output {
        self.write(rest);
        self.call("run study.toml --out out --overwrite --backend cpu", 0)
    }

    /// What saved weights of any kind give for a row of raw activations, worked out as the manual says.
    pub fn outputs(&self, output: &Output, probe: &Row, row: usize) -> Vec<f64> {
        let layer = |prefix: &str, x: &[f64]| {
            let [weight, bias] =
                ["weight", "bias"].map(|part| output.weights().get(&format!("{}.{prefix}{part}", probe["id"])));
            let unit = |(weights, bias): (&[f64], &f64)| bias + weights.iter().zip(x).map(|(w, x)| w * x).sum::<f64>();
            Some(weight?.chunks(x.len()).zip(bias?).map(unit).collect::<Vec<f64>>())
        };
        let relu = |x: Vec<f64>| x.into_iter().map(|x| x.max(0.0)).collect::<Vec<_>>();
        let x = &self.layers[&probe["layer"]][row * WIDTH..][..WIDTH];
        let products = |x: Vec<f64>| x.iter().zip(&x[x.len() / 2..]).map(|(a, b)| a * b).collect();
        let hidden = (0..4).fold(x.to_vec(), |x, depth| layer(&format!("hidden{depth}."), &x).map_or(x, relu));
        let features = layer("down.", x).or(layer("factors.", x).map(products)).or(layer("projection.", x).map(relu));
        layer("", x).or_else(|| layer("readout.", &features.unwrap_or(hidden))).unwrap()
    }

    /// The chance of each class.
    pub fn chances(&self, output: &Output, probe: &Row, row: usize) -> Vec<f64> {
        let mut odds: Vec<f64> = self.outputs(output, probe, row).into_iter().map(f64::exp).collect();
        if odds.len() == 1 {
            odds.insert(0, 1.0);
        }
        odds.iter().map(|odd| odd / odds.iter().sum::<f64>()).collect()
    }

    /// Accuracy and mean loss of a probe on one side of the split, from the saved weights and assignments alone.
    pub fn rescore(&self, output: &Output, probe: &Row, part: &str) -> (f64, f64) {
        let column = match probe.get("labels").map(String::as_str) {
            None | Some("real") => probe["task"].clone(),
            Some(kind) => format!("{}/{kind}/{}", probe["task"], probe["labels_seed"]),
        };
        let classes = output.manifest()["tasks"][&probe["task"]]["classes"].as_array().unwrap().clone();
        let (mut rows, mut correct, mut loss) = (0.0, 0.0, 0.0);
        for (row, assigned) in output.table("assignments").iter().enumerate() {
            if assigned["split"] == part && !assigned[&column].is_empty() {
                let chances = self.chances(output, probe, row);
                let own = chances[classes.iter().position(|class| *class == *assigned[&column]).unwrap()];
                rows += 1.0;
                correct += f64::from(chances.iter().all(|&chance| chance <= own));
                loss -= own.ln();
            }
        }
        (correct / rows, loss / rows)
    }
}

pub struct Output {
    pub stdout: String,
    pub stderr: String,
    pub folder: PathBuf,
    weights: OnceCell<BTreeMap<String, Vec<f64>>>,
    _scratch: Rc<TempDir>,
}

impl Output {
    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.folder.join(name)).unwrap()
    }

    pub fn table(&self, name: &str) -> Vec<Row> {
        csv::Reader::from_reader(&self.bytes(&format!("{name}.csv"))[..]).deserialize().map(Result::unwrap).collect()
    }

    pub fn manifest(&self) -> serde_json::Value {
        serde_json::from_slice(&self.bytes("run.json")).unwrap()
    }

    pub fn weights(&self) -> &BTreeMap<String, Vec<f64>> {
        self.weights.get_or_init(|| self.tensors("weights"))
    }

    pub fn tensors(&self, name: &str) -> BTreeMap<String, Vec<f64>> {
        let floats = |bytes: &[u8]| bytes.as_chunks().0.iter().map(|&value| f32::from_le_bytes(value).into()).collect();
        let bytes = self.bytes(&format!("{name}.safetensors"));
        SafeTensors::deserialize(&bytes)
            .unwrap()
            .iter()
            .map(|(name, tensor)| (name.into(), floats(tensor.data())))
            .collect()
    }

    pub fn tensor(&self, name: &str) -> Vec<f64> {
        self.weights()[name].clone()
    }

    /// The rows of a table that have all of these cells. There is at least one.
    #[track_caller]
    pub fn rows(&self, name: &str, wanted: &[(&str, &str)]) -> Vec<Row> {
        let rows: Vec<Row> = self
            .table(name)
            .into_iter()
            .filter(|row| wanted.iter().all(|&(column, cell)| row[column] == cell))
            .collect();
        assert!(!rows.is_empty(), "{name} has no row with {wanted:?}");
        rows
    }

    pub fn page(&self) -> String {
        String::from_utf8(self.bytes("report.html")).unwrap()
    }

    #[track_caller]
    pub fn assert_says(&self, phrases: &[&str]) {
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "{phrase:?} is not in: {}", self.stderr);
        }
    }
}

#[track_caller]
pub fn number(row: &Row, column: &str) -> f64 {
    row[column].parse().unwrap_or_else(|_| panic!("{column} is {:?}", row[column]))
}

#[track_caller]
pub fn assert_near(found: f64, expected: f64) {
    assert!((found - expected).abs() < 1e-5, "{found} is not {expected}");
}

pub fn cells<'a>(rows: &'a [Row], column: &str) -> Vec<&'a str> {
    rows.iter().map(|row| row[column].as_str()).collect()
}
